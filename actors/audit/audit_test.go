package audit

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

func TestOldRecordsGoInSlicesAndLeaveNoKey(t *testing.T) {
	store := kv.NewMemory()
	log := Open(store)
	const count = 2*expiriesPerBatch + 10
	for i := range count {
		log.Add(uint64(i), &storev1.AuditRecord{Time: int64(i), By: By("ana", "", ""), Action: Instance + "purge", Target: fmt.Sprint(i % 2)})
	}
	batches := 1
	for log.Expire(count-3+time.Second.Microseconds(), time.Second) {
		batches++
	}
	keys := 0
	for range kv.ScanPrefix(store, "\x01") {
		keys++
	}
	rows := Read(store, &peerv1.AuditQuery{InstanceId: "1", Limit: 10})
	if batches != 3 || keys != 6 || len(rows) != 2 || rows[0].Audit.Time != count-1 {
		t.Errorf("%d batches left %d keys, and these records of one instance: %v", batches, keys, rows)
	}
}

func TestAChangeOfTheCatalogIsDescribedWithoutItsSecrets(t *testing.T) {
	before := &storev1.Catalog{
		Schedulers: []*storev1.Scheduler{{Name: "billing", Hubs: []*storev1.Hub{
			{Id: 1, Name: "orders", Queues: []*storev1.TaskQueue{{Name: "cards"}, {Name: "mail"}}}, {Id: 2, Name: "old"},
		}}},
		PubSubs: []*storev1.PubSub{{Name: "chat", PrimaryKey: "secret one"}},
		Members: []*storev1.Member{{Id: "1", Name: "n1"}},
	}
	after := proto.CloneOf(before)
	scheduler := after.Schedulers[0]
	scheduler.CapacityUnits = 2
	scheduler.Hubs = scheduler.Hubs[:1]
	scheduler.Hubs[0].Queues[0].Paused = true
	scheduler.Hubs[0].Queues[1].ActivityTimeoutNanos = int64(time.Minute)
	after.PubSubs[0].PrimaryKey = "secret two"
	after.RevokedSubjects = map[string]int64{"shop": 1}
	after.Members[0].Release = "later"
	after.Secret = []byte("secret three")

	var lines []string
	for _, r := range OfCatalog(before, after) {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(r.Action, r.Hub, r.Target, r.Detail)), " "))
	}
	const want = `scheduler.update billing capacity_units=2
queue.pause billing/orders cards
queue.update billing/orders mail activity_timeout=1m0s
hub.delete billing/old old
pubsub.update chat primary_key
subject.revoke shop`
	if got := strings.Join(lines, "\n"); got != want {
		t.Errorf("the records are:\n%s\nwant:\n%s", got, want)
	}
}
