package main

import (
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/actors/ratelimit"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// An allocator runs on the catalog's leader. It stands in for package quota.
// One that has been succeeded never learns of it: its commits just stop succeeding.
type allocator struct {
	*ratelimit.Allocator
	node       *node
	life       int
	committing bool
	alarm      time.Duration
}

func (a *allocator) isReachable() bool { return a.node.life == a.life && a.node.isHealthy() }

func (w *world) electAllocator() {
	n := w.healthyNode()
	if n == nil {
		return
	}
	w.note("%s allocates tokens", n.id)
	w.allocators++
	rules := func(k *ratelimit.Ask) ratelimit.Rules { return ratelimit.RulesOf(n.index, k) }
	w.allocator = &allocator{Allocator: ratelimit.NewAllocator(n.clock().Monotonic, w.allocators, rules), node: n, life: n.life}
	if n.index.Level() >= actors.LevelRecords {
		w.electAutomator(n)
	}
	w.announce()
}

func (a *allocator) step() {
	n, now := a.node, a.node.clock().Monotonic
	if a.WantsLease(now) && !a.committing {
		a.committing = true
		n.on(n.cutFor()+n.upTo(n.network.commitTime), func() {
			if n.allocator == a || n.defect == defect.AllocatorLease {
				a.committing = false
				a.Renew(now)
				a.step()
			}
		})
	}
	if next := a.Serve(now); next != ratelimit.Never && next != a.alarm {
		a.alarm = next
		n.on(next-now, a.step)
	}
}

func (a *allocator) isAlive() bool { return a != nil && a.node.life == a.life }

func (n *node) likeliestAllocator() *allocator {
	if n.now < n.misledUntil {
		return n.misled
	}
	return n.knownAllocator
}

// askAllocator repeats a request whenever it may have been lost, until it is granted or goOn returns false.
// An ask for permits fails instead, and may still reach the allocator or wait there.
func (n *node) askAllocator(request *peerv1.QuotaRequest, goOn func() bool, granted func(sent time.Duration, grant ratelimit.Grant)) {
	a, sent := n.likeliestAllocator(), n.clock().Monotonic
	over, waiting := false, false
	ask := ratelimit.AskOf(request, func(grant ratelimit.Grant) {
		waiting = false
		n.post(a.node, n, func() {
			if !over {
				over = true
				granted(sent, grant)
			}
		})
	})
	if a != nil {
		n.post(n, a.node, func() {
			if a.isAlive() && (!over || request.Permit != nil) {
				waiting = true
				a.Add(a.node.clock().Monotonic, ask)
				a.step()
			}
		})
	}
	var check func()
	check = func() {
		if over {
			return
		}
		if waiting && a.isAlive() && a == n.likeliestAllocator() && goOn() {
			n.on(attemptTimeout, check)
			return
		}
		over = true
		if waiting && (request.Permit == nil || n.chance(0.5)) {
			a.Cancel(ask)
		}
		if request.Permit != nil {
			granted(sent, ratelimit.Grant{})
		} else if goOn() {
			n.askAllocator(request, goOn, granted)
		}
	}
	n.on(attemptTimeout, check)
}

// reportToAllocator gives nil for a report that may have been lost.
func (n *node) reportToAllocator(report *peerv1.PermitReport, done func(*peerv1.PermitReceipt)) {
	over := false
	once := func(receipt *peerv1.PermitReceipt) {
		if !over {
			over = true
			done(receipt)
		}
	}
	n.on(attemptTimeout, func() { once(nil) })
	a := n.likeliestAllocator()
	if a == nil {
		return
	}
	n.post(n, a.node, func() {
		if a.isAlive() {
			receipt := a.Report(a.node.clock().Monotonic, report)
			a.step()
			n.post(a.node, n, func() { once(receipt) })
		}
	})
}
