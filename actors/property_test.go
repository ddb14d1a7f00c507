package actors_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Families of orchestrations count on shared entities, by signals and by reading and writing under locks,
// while messages, workers, clients and the clock take turns in any order.
func TestAnyOrderOfMessages(t *testing.T) {
	// Fixed seeds, unless -rapid.seed asks for others.
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		seed, calm := rapid.Uint64().Draw(t, "seed"), rapid.IntRange(0, 20).Draw(t, "calm")
		(&run{t: t, random: rand.New(rand.NewPCG(seed, 0)), choices: 1000 - 40*calm}).play()
	})
}

type run struct {
	*world
	t      *rapid.T
	random *rand.Rand
	// choices counts those that are still to be made at random.
	choices int
	roots   []string
	// handouts may hold several copies of one piece of work, as after a timeout.
	handouts   []*handout
	raised     map[string]int
	terminated bool
	// sent and ran list request ids by entity.
	sent, ran map[string][]string
}

func (r *run) failf(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf(format, args...)
}

// choose falls back on the first option once the choices have run out.
func (r *run) choose(options int) int {
	if r.choices == 0 {
		return 0
	}
	r.choices--
	return r.random.IntN(options)
}

func (r *run) play() {
	r.world, r.raised, r.sent, r.ran = newWorld(), map[string]int{}, map[string][]string{}, map[string][]string{}
	r.trace = r.noteOperation
	for i := range 2 + r.choose(3) {
		r.roots = append(r.roots, fmt.Sprint("root", i))
		r.tell(r.roots[i], actors.Start(&pb.ExecutionStartedEvent{Name: "Run", Input: wrapperspb.String(r.program(true))}))
	}
	mayTerminate := r.choose(2) == 0
	for r.choices > 0 {
		if r.choose(8) == 0 {
			r.interfere(mayTerminate)
		} else if moves := r.moves(); len(moves) > 0 {
			moves[r.choose(len(moves))]()
		}
	}
	for _, id := range r.roots {
		for r.raised[id] < mostSteps {
			r.raise(id)
		}
		r.tell(id, &storev1.Message{Kind: &storev1.Message_Resume{Resume: &storev1.Resume{}}})
	}
	for moves := r.moves(); len(moves) > 0; moves = r.moves() {
		moves[0]()
	}
	r.check()
}

func (r *run) tell(id string, message *storev1.Message) {
	if err := r.at(id).receive(message); err != nil {
		r.failf("%s refused %v: %v", id, message, err)
	}
}

func (r *run) raise(id string) {
	r.raised[id]++
	event := &pb.EventRaisedEvent{Name: strconv.Itoa(r.raised[id])}
	r.tell(id, actors.Notify("", &pb.HistoryEvent{EventType: &pb.HistoryEvent_EventRaised{EventRaised: event}}))
}

func (r *run) interfere(mayTerminate bool) {
	switch id, what := r.roots[r.choose(len(r.roots))], r.choose(12); {
	case what == 0 && mayTerminate:
		ids := slices.DeleteFunc(slices.Sorted(maps.Keys(r.residents)), func(id string) bool { return id[0] == '@' })
		r.terminated = true
		r.tell(ids[r.choose(len(ids))], &storev1.Message{Kind: &storev1.Message_Terminate{Terminate: &storev1.Terminate{Recursive: r.choose(2) == 0}}})
	case what == 1:
		r.tell(id, &storev1.Message{Kind: &storev1.Message_Suspend{Suspend: &storev1.Suspend{}}})
	case what < 7:
		r.tell(id, &storev1.Message{Kind: &storev1.Message_Resume{Resume: &storev1.Resume{}}})
	default:
		r.raise(id)
	}
}

// moves lists all that could happen next. Messages keep their order only between one pair of actors.
func (r *run) moves() (moves []func()) {
	for i, h := range r.handouts {
		moves = append(moves, func() {
			r.handouts = slices.Delete(r.handouts, i, i+1)
			r.work(h)
		})
	}
	pairs := map[[2]string]bool{}
	for i, l := range r.inFlight {
		if pair := [2]string{l.from, l.to}; !pairs[pair] {
			pairs[pair] = true
			moves = append(moves, func() {
				if err := r.deliver(i); err != nil {
					r.failf("%s refused %v: %v", l.to, l.message, err)
				}
			})
		}
	}
	for i, request := range r.activities {
		moves = append(moves, func() {
			if err := r.finishActivity(i, &pb.ActivityResponse{Result: request.Input}); err != nil {
				r.failf("a result was refused: %v", err)
			}
		})
	}
	for _, id := range slices.Sorted(maps.Keys(r.residents)) {
		if a := r.residents[id]; a.orchestration.Runnable() || a.entity.Next() != nil {
			moves = append(moves, func() { r.handouts = append(r.handouts, a.handOut(1+r.choose(4))) })
		}
	}
	if len(r.reminders) > 0 {
		moves = append(moves, func() { r.advance(r.reminders[0].at) })
	}
	return moves
}

func (r *run) work(h *handout) {
	if h.void() {
		return
	}
	var err error
	if h.entity.State != nil {
		err = h.commit(r.operate(h))
	} else {
		err = h.commit(r.replay(h))
	}
	if err != nil {
		r.failf("%s refused an answer: %v", h.id, err)
	}
}

func (r *run) noteOperation(_, verb string, details ...any) {
	if verb != "tells" {
		return
	}
	target, _ := details[0].(string)
	message, _ := details[1].(*storev1.Message)
	if id, _, _ := operationOf(message.GetEntity().GetEvent()); id != "" {
		r.sent[target] = append(r.sent[target], id)
	}
}

func (r *run) check() {
	for id, a := range r.residents {
		if id[0] == '@' {
			r.checkEntity(a)
			continue
		}
		s := a.orchestration.State
		switch {
		case !orchestration.Finished(s.Status):
			r.failf("%s is stuck on %v", id, orchestration.Unanswered(a.History()))
		case s.Status == orchestration.Failed || !r.terminated && s.Status != orchestration.Completed:
			r.failf("%s ended as %v: %v", id, s.Status, s.Failure)
		case s.Status == orchestration.Completed && s.Output.GetValue() != id:
			r.failf("%s has the output %v", id, s.Output)
		}
	}
}

func (r *run) checkEntity(a *resident) {
	if a.entity.State.GetLock() != nil || len(a.inbox)+len(a.holder) > 0 {
		r.failf("%s is left as %s", a.id, a.summary())
	}
	if sent, ran := slices.Sorted(slices.Values(r.sent[a.id])), slices.Sorted(slices.Values(r.ran[a.id])); !slices.Equal(sent, ran) {
		r.failf("%s was sent %v and ran %v", a.id, sent, ran)
	}
	// A write on top of a read that another has overtaken would lose a count.
	counts := len(slices.DeleteFunc(r.ran[a.id], func(id string) bool { return strings.HasSuffix(id, "get") }))
	if got, _ := strconv.Atoi(a.entity.State.GetState().GetValue()); got != counts {
		r.failf("%s counts %d after %d increments", a.id, got, counts)
	}
}
