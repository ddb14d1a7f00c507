package budget

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/ratelimit"
	"github.com/perdure-dev/perdure/actors/resources"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// A leader reports at least this often while any queue has a cap, which is how a new allocator hears of it.
const reportInterval = 200 * time.Millisecond

// Permits counts those that one leader of a shard holds, and reports them to the allocator.
//
// It counts the activities of every queue, so that a new cap holds from the start.
type Permits struct {
	shard  uint32
	leader uint64
	index  *resources.Index
	held   map[ratelimit.PermitKey]int

	// term is that of the latest allocator that has been heard of.
	term                uint64
	lastAsk, lastReport uint64
	openAsks            map[uint64]bool

	// These two hold what the next report is to say, unless that must be complete.
	changed    map[ratelimit.PermitKey]bool
	closedAsks []uint64

	mustBeComplete, isDue, isReporting bool
	nextReport                         time.Duration
}

// NewPermits takes a number for the leader that is above those of the shard's earlier ones.
func NewPermits(shard uint32, leader uint64, index *resources.Index) *Permits {
	return &Permits{
		shard: shard, leader: leader, index: index, mustBeComplete: true, isDue: true,
		held: map[ratelimit.PermitKey]int{}, openAsks: map[uint64]bool{}, changed: map[ratelimit.PermitKey]bool{},
	}
}

// SetResources takes a new revision of the catalog.
func (p *Permits) SetResources(index *resources.Index) {
	p.index = index
	p.startOver()
	p.isDue = true
}

func (p *Permits) startOver() {
	p.mustBeComplete = true
	p.closedAsks = nil
	clear(p.changed)
}

// Hold counts permits against a key and its queue.
func (p *Permits) Hold(key ratelimit.PermitKey, count int) { p.add(key, count) }

// Return gives permits back, for other work to have.
func (p *Permits) Return(key ratelimit.PermitKey, count int) {
	if count > 0 {
		p.add(key, -count)
		p.isDue = p.isDue || p.Limit(key)
	}
}

// spend takes a permit out of a wallet. A lease is about to hold it, so there is nothing to report.
func (p *Permits) spend(key ratelimit.PermitKey) { p.add(key, -1) }

func queueOf(key ratelimit.PermitKey) ratelimit.PermitKey {
	return ratelimit.PermitKey{Hub: key.Hub, Queue: key.Queue}
}

func (p *Permits) add(key ratelimit.PermitKey, change int) {
	if key.Key != "" {
		p.add(queueOf(key), change)
	}
	p.held[key] += change
	if p.held[key] == 0 {
		delete(p.held, key)
	}
	if !p.mustBeComplete && p.isCapped(key) {
		p.changed[key] = true
	}
}

// Limit reports whether a cap applies to a key's activities: its own, or its queue's.
func (p *Permits) Limit(key ratelimit.PermitKey) bool {
	return p.isCapped(key) || p.isCapped(queueOf(key))
}

func (p *Permits) isCapped(key ratelimit.PermitKey) bool {
	hub := p.index.HubByID(key.Hub)
	switch {
	case hub == nil:
		return false
	case key.Key == "":
		return hub.Queue(key.Queue).GetConcurrency() > 0
	}
	return hub.Queue(key.Queue).GetKeyConcurrency() > 0
}

func (p *Permits) openAsk() *peerv1.PermitAsk {
	p.lastAsk++
	p.openAsks[p.lastAsk] = true
	return &peerv1.PermitAsk{Shard: p.shard, Leader: p.leader, Number: p.lastAsk, Term: p.term}
}

// closeAsk reports whether what an ask has won may be used.
func (p *Permits) closeAsk(ask *peerv1.PermitAsk, grant ratelimit.Grant) bool {
	delete(p.openAsks, ask.Number)
	p.learnTerm(grant.Term)
	if grant.Term == 0 {
		// The ask may yet reach the allocator, and only a complete report makes it void.
		p.startOver()
		p.isDue = true
	} else if grant.Tokens > 0 && !p.mustBeComplete {
		p.closedAsks = append(p.closedAsks, ask.Number)
	}
	return ask.Term == p.term
}

func (p *Permits) learnTerm(term uint64) {
	if term > p.term {
		p.term = term
		p.startOver()
		p.isDue = true
	}
}

// Term returns that of the latest allocator that has been heard of.
func (p *Permits) Term() uint64 { return p.term }

// NextReport returns when Report will have one.
func (p *Permits) NextReport() time.Duration {
	switch {
	case !p.index.HasCaps() || p.isReporting:
		return queue.Never
	case p.isDue:
		return 0
	}
	return p.nextReport
}

// Report returns the report that is to be sent now, or nil. It must be answered with Reported, if only with nil.
// The leader must know of every lease by then.
func (p *Permits) Report(now time.Duration) *peerv1.PermitReport {
	if now < p.NextReport() {
		return nil
	}
	p.lastReport++
	report := &peerv1.PermitReport{
		Shard: p.shard, Leader: p.leader, Number: p.lastReport, Term: p.term, Revision: p.index.Revision,
		Complete: p.mustBeComplete, ClosedAsks: p.closedAsks,
	}
	keys := maps.Keys(p.changed)
	if report.Complete {
		keys = maps.Keys(p.held)
		report.OpenAsks = slices.Sorted(maps.Keys(p.openAsks))
		report.LastAsk = p.lastAsk
	}
	for _, key := range slices.SortedFunc(keys, compareKeys) {
		if p.isCapped(key) {
			report.Held = append(report.Held, &peerv1.PermitReport_Held{Hub: key.Hub, Queue: key.Queue, Key: key.Key, Count: uint32(p.held[key])})
		}
	}
	p.startOver()
	p.mustBeComplete = false
	p.isDue = false
	p.isReporting = true
	p.nextReport = now + reportInterval
	return report
}

func compareKeys(a, b ratelimit.PermitKey) int {
	return cmp.Or(cmp.Compare(a.Hub, b.Hub), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Key, b.Key))
}

// Reported takes the answer to the last report.
func (p *Permits) Reported(receipt *peerv1.PermitReceipt) {
	p.isReporting = false
	p.learnTerm(receipt.GetTerm())
	if receipt.GetTerm() != p.term {
		p.startOver()
	}
}
