package state

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/page"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

var allStatuses = []pb.OrchestrationStatus{orchestration.Running, orchestration.Suspended, orchestration.Completed, orchestration.Failed}

// fill stores instances with rare tags, common ones and too many, and then changes and purges some.
func fill(random *rand.Rand, count int) (*kv.Memory, map[string]*storev1.Instance) {
	store, all := kv.NewMemory(), map[string]*storev1.Instance{}
	kv.SaveNumber(store, kv.LevelKey, actors.LevelRecords)
	h := open(store)
	for i := range count + count/4 {
		id := fmt.Sprint("i", i%count)
		a := create(h, id, random.Int64N(1000)+1, oneOf(random, allStatuses...))
		s := a.Record.Instance
		s.Name = oneOf(random, "Order", "Ship")
		s.Version = oneOf(random, nil, wrapperspb.String("V2"))
		s.Completed = s.Created + random.Int64N(500)
		s.Tags = map[string]string{"order": fmt.Sprint(i), "region": oneOf(random, "eu", "eu", "us", "")}
		if s.Status == orchestration.Failed {
			s.Failure = &pb.TaskFailureDetails{ErrorType: "TaskFailed", InnerFailure: &pb.TaskFailureDetails{ErrorType: oneOf(random, "Timeout", "Declined")}}
		}
		for n := range oneOf(random, append(make([]int, 200), 1, 1, mostIndexedTags)...) {
			s.Tags[fmt.Sprint("extra", n)] = "x"
		}
		all[id] = s
		if random.IntN(10) == 0 {
			a.Record.Instance = nil
			delete(all, id)
		}
		h.actors.Save(0)
	}
	return store, all
}

func randomFilter(random *rand.Rand, count int) *storev1.InstanceFilter {
	bound := func() *int64 { return oneOf(random, nil, nil, nil, nil, new(random.Int64N(1200))) }
	return &storev1.InstanceFilter{
		Statuses: oneOf(random, nil, nil, allStatuses[:1], allStatuses[2:]), Name: oneOf(random, "", "", "ship"), IdPrefix: oneOf(random, "", "", "i1"),
		Version: oneOf(random, nil, nil, nil, new(""), new("v2")), ErrorType: oneOf(random, "", "", "", "timeout"),
		CreatedFrom: bound(), CreatedTo: bound(), FinishedFrom: bound(), FinishedTo: bound(),
		Tags: oneOf(random, nil, map[string]string{"region": "eu"}, map[string]string{"region": ""}, map[string]string{"extra0": ""},
			map[string]string{"extra9": "x", "region": "eu"}, map[string]string{"order": fmt.Sprint(random.IntN(count)), "region": ""}),
	}
}

func listAll(t *testing.T, snapshot kv.Snapshot, scan *peerv1.Scan) (ids []string, pages int) {
	t.Helper()
	for {
		rows, err := NewView(snapshot, 1).Query(scan, func() bool { return false })
		if err != nil {
			t.Fatal(err)
		}
		found := page.Merge(rows, page.IsBackwards(scan.Order))
		for _, row := range found.Rows {
			ids = append(ids, string(row.Position[kv.NumberBytes:]))
		}
		pages++
		if found.Through == nil {
			return ids, pages
		}
		scan.After = found.Through
	}
}

func TestEveryIndexGivesWhatAFilterMatchesInOrder(t *testing.T) {
	const count = 1500
	random := rand.New(rand.NewPCG(2, 2))
	store, all := fill(random, count)
	matches := 0
	for range 300 {
		filter := randomFilter(random, count)
		var positions, want []string
		for id, s := range all {
			at := s.Created
			if orchestration.BoundsFinish(filter) {
				at = s.Completed
			}
			if orchestration.Matches(s, filter) {
				positions = append(positions, kv.Key("", uint64(at))+id)
			}
		}
		slices.Sort(positions)
		for _, position := range slices.Backward(positions) {
			want = append(want, position[kv.NumberBytes:])
		}
		scan := ScanOf(filter, oneOf(random, peerv1.Detail_DETAIL_UNSPECIFIED, peerv1.Detail_DETAIL_NAME, peerv1.Detail_DETAIL_BRIEF))
		scan.Limit = oneOf[uint32](random, 40, 1000)
		if got, _ := listAll(t, store, scan); !slices.Equal(got, want) {
			t.Fatalf("{%v} lists %v, want %v", filter, got, want)
		}
		matches += len(want)
	}
	if matches < 10*count {
		t.Errorf("the filters matched only %d", matches)
	}
}

// counted counts the keys that are read.
type counted struct {
	*kv.Memory
	keys int
}

func (c *counted) Get(key string) []byte {
	c.keys++
	return c.Memory.Get(key)
}

func (c *counted) ScanBack(from, to string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		c.Memory.ScanBack(from, to)(func(key string, value []byte) bool {
			c.keys++
			return yield(key, value)
		})
	}
}

func TestARareTagIsFoundWithoutReadingTheOthersOnceTheIndexIsWhole(t *testing.T) {
	store, all := fill(rand.New(rand.NewPCG(3, 3)), 2000)
	filter := &storev1.InstanceFilter{Tags: all["i1234"].Tags}
	for cursor, mostKeys := range map[string]int{"": 40, kv.HubsPrefix: 5000} {
		snapshot := &counted{Memory: store.Clone()}
		if cursor != "" {
			snapshot.Put(kv.UpgradeCursorKey, []byte(cursor))
			table := kv.HubKeys(1).Key(kv.TagTable)
			snapshot.DeleteRange(table, kv.PrefixEnd(table))
		}
		if got, _ := listAll(t, snapshot, ScanOf(filter, 0)); !slices.Equal(got, []string{"i1234"}) || snapshot.keys > mostKeys {
			t.Errorf("with the cursor %q it found %v in %d keys", cursor, got, snapshot.keys)
		}
	}
}

func TestALongSearchStopsAndGoesOn(t *testing.T) {
	store := kv.NewMemory()
	h := open(store)
	const count = 21_000
	for i := range count {
		create(h, fmt.Sprintf("%05d", i), int64(i+1), orchestration.Running)
	}
	h.Load("00000").Record.Instance.Version = wrapperspb.String("1")
	h.actors.Save(0)
	if got, pages := listAll(t, store, ScanOf(&storev1.InstanceFilter{Version: new("1")}, 0)); !slices.Equal(got, []string{"00000"}) || pages != 2 {
		t.Errorf("it found %v in %d pages", got, pages)
	}
}
