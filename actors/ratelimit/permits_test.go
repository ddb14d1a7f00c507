package ratelimit

import (
	"testing"
	"time"

	"github.com/perdure-dev/perdure/actors/resources"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const term = 7

// capped is the allocator of two shards and a queue that runs three activities at once, and two for each key.
type capped struct {
	*Allocator
	now     time.Duration
	numbers uint64
}

func newCapped() *capped {
	hubs := []*storev1.Hub{{Id: 1, Queues: []*storev1.TaskQueue{{Id: 2, Name: "api", Concurrency: 3, KeyConcurrency: 2, Changed: 1}}}}
	index := resources.NewIndex(&storev1.Catalog{Revision: 1, Shards: []*storev1.ShardRange{{Shard: 0}, {Shard: 1}}, Schedulers: []*storev1.Scheduler{{Hubs: hubs}}})
	return &capped{Allocator: NewAllocator(0, term, func(k *Ask) Rules { return RulesOf(index, k) }), now: time.Second}
}

func (c *capped) pass(span time.Duration) {
	c.now += span
	c.Renew(c.now)
	c.Serve(c.now)
}

// ask returns where its answer will be.
func (c *capped) ask(shard uint32, req *peerv1.QuotaRequest) *Grant {
	c.numbers++
	req.Hub, req.Queue, req.Revision = 1, "api", 1
	req.Permit = &peerv1.PermitAsk{Shard: shard, Leader: 1, Number: c.numbers, Term: term}
	answer := new(Grant)
	c.Add(c.now, AskOf(req, func(g Grant) { *answer = g }))
	c.pass(0)
	return answer
}

// report says what a leader holds in the queue. It leaves open the asks from one on.
func (c *capped) report(shard uint32, leader uint64, held uint32, firstOpen uint64) {
	c.numbers++
	c.Report(c.now, &peerv1.PermitReport{
		Shard: shard, Leader: leader, Number: c.numbers, Term: term, Revision: 1, Complete: true, LastAsk: firstOpen - 1,
		Held: []*peerv1.PermitReport_Held{{Hub: 1, Queue: "api", Count: held}},
	})
	c.pass(0)
}

func expectTokens(t *testing.T, when string, g *Grant, want int) {
	t.Helper()
	if g.Tokens != want {
		t.Errorf("%s, the ask has %d permits, want %d", when, g.Tokens, want)
	}
}

func TestANewAllocatorKeepsItsTermToItselfWhileItsPredecessorMayGrant(t *testing.T) {
	c := newCapped()
	report := &peerv1.PermitReport{Leader: 1, Number: 1, Term: term - 1, Revision: 1, Complete: true}
	if early, late := c.Report(leaseTime, report), c.Report(takeoverWait, report); early.Term != 0 || late.Term != term {
		t.Errorf("a shard is told of the term %d, and then of %d", early.Term, late.Term)
	}
}

func TestANewAllocatorGrantsOnlyWhatEveryShardHasLeft(t *testing.T) {
	c := newCapped()
	c.report(0, 1, 0, 1)
	g := c.ask(0, &peerv1.QuotaRequest{Want: 5})
	if receipt := c.Report(c.now, &peerv1.PermitReport{Shard: 1, Leader: 1, Number: 1, Term: term - 1, Revision: 1, Complete: true}); receipt.Term != term {
		t.Errorf("a shard is told of the term %d", receipt.Term)
	}
	c.pass(time.Minute)
	expectTokens(t, "while a shard may still take an earlier allocator's grants", g, 0)
	c.report(1, 1, 2, 1)
	expectTokens(t, "once both have reported", g, 1)
}

func TestPermitsStayWithAShardUntilItsNewLeaderReports(t *testing.T) {
	c := newCapped()
	c.report(0, 1, 0, 1)
	c.report(1, 1, 0, 1)
	expectTokens(t, "at first", c.ask(1, &peerv1.QuotaRequest{Want: 3}), 3)
	g := c.ask(0, &peerv1.QuotaRequest{Want: 3})
	c.report(1, 2, 3, 1)
	c.report(1, 1, 0, 100)
	expectTokens(t, "after a word from the old leader", g, 0)
	c.report(1, 2, 1, 1)
	expectTokens(t, "after two have ended", g, 2)
}

func TestAGrantThatWasLostComesBack(t *testing.T) {
	c := newCapped()
	c.report(0, 1, 0, 1)
	c.report(1, 1, 0, 1)
	c.ask(1, &peerv1.QuotaRequest{Want: 3})
	g := c.ask(0, &peerv1.QuotaRequest{Want: 3})
	c.report(1, 1, 0, 1)
	expectTokens(t, "while the other ask is open", g, 0)
	c.report(1, 1, 0, 100)
	expectTokens(t, "once it has been given up", g, 3)
}

func TestAKeyAtItsCapIsToldSoAndHoldsUpNoOther(t *testing.T) {
	c := newCapped()
	c.report(0, 1, 0, 1)
	c.report(1, 1, 0, 1)
	expectTokens(t, "for the first key", c.ask(0, &peerv1.QuotaRequest{Want: 9, Key: "ann"}), 2)
	if g := c.ask(1, &peerv1.QuotaRequest{Want: 9, Key: "ann"}); g.KeyLimit != peerv1.Limit_LIMIT_KEY_CONCURRENCY {
		t.Errorf("its next ask gets %+v", g)
	}
	patient := c.ask(1, &peerv1.QuotaRequest{Want: 9, Key: "ann", Patient: true})
	expectTokens(t, "for another key", c.ask(1, &peerv1.QuotaRequest{Want: 9, Key: "bob"}), 1)
	if *patient != (Grant{}) {
		t.Errorf("a patient ask was answered with %+v", patient)
	}
}

func TestFreedPermitsAreKeptForUrgentWorkThatIsAboutToAskAgain(t *testing.T) {
	c := newCapped()
	c.report(0, 1, 0, 1)
	c.report(1, 1, 3, 1)
	usual := c.ask(0, &peerv1.QuotaRequest{Want: 9})
	urgent := c.ask(0, &peerv1.QuotaRequest{Want: 9, Rank: -2})
	c.report(1, 1, 2, 1)
	expectTokens(t, "for urgent work", urgent, 1)
	c.report(1, 1, 1, 1)
	expectTokens(t, "a moment later, for the usual work", usual, 0)
	c.pass(reservationTime)
	expectTokens(t, "once the urgent work has not come back", usual, 1)
}
