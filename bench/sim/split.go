package main

import (
	"math"
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/actors/resources"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// This stands in for package split, from the moment at which the new shard's group is ready.

func (w *world) planSplits() {
	w.splitsToCome = pick(w.agenda, 0, 1, 1, 2, 3)
	for range w.splitsToCome {
		w.after(w.upTo(w.faults.length), func() {
			w.stallMail()
			w.after(w.upTo(mailStall/2), w.beginSplit)
		})
	}
}

const mailStall = time.Second

// stallMail holds what the present shards send each other, so that an actor can move while its messages are still behind it.
func (w *world) stallMail() {
	if w.chance(0.5) {
		return
	}
	w.note("mail between the shards stalls")
	for _, s := range w.shards {
		s.stalledUntil = w.now + mailStall
	}
}

func (w *world) beginSplit() {
	if w.catalog.Split != nil || w.catalog.Level() < actors.LevelRecords || !w.workload.childrenAreLinked() {
		w.after(100*time.Millisecond, w.beginSplit)
		return
	}
	ranges := w.catalog.Shards
	i := w.between(0, len(ranges)-1)
	end := uint64(math.MaxUint64)
	if i+1 < len(ranges) {
		end = ranges[i+1].FirstHash
	}
	// Giving most of a range away puts more actors to the test.
	kept := (end - ranges[i].FirstHash) / pick(w.agenda, uint64(2), 4, 100)
	split := &storev1.Split{From: ranges[i].Shard, To: uint32(len(w.shards)), FirstHash: ranges[i].FirstHash + kept, Phase: storev1.SplitPhase_SPLIT_PHASE_MOVING}
	w.changeCatalog("begins a split", func(c *storev1.Catalog) { c.Split = split })
	w.note("shard %d moves actors to shard %d", split.From, split.To)
	added := newShard(w, split.To)
	added.childrenLinked = true
	w.shards = append(w.shards, added)
	for _, n := range w.nodes {
		n.leaders = append(n.leaders, nil)
		n.connections = append(n.connections, nil)
	}
	w.awaitSurvey(split.From, func(resp *peerv1.ShardResponse) bool { return resp.GetMovedTo() == split.To }, w.switchMap)
}

func (w *world) switchMap() {
	w.changeCatalog("gives the new shard its range", func(c *storev1.Catalog) {
		c.Shards = resources.AfterSplit(c.Shards, c.Split)
		c.Split.Phase = storev1.SplitPhase_SPLIT_PHASE_SWITCHING
	})
	to, left := w.catalog.Split.To, len(w.shards)
	for _, s := range w.shards {
		w.awaitSurvey(s.number, func(resp *peerv1.ShardResponse) bool { return resp.GetSwitchedTo() == to }, func() {
			left--
			if left == 0 {
				w.changeCatalog("ends the split", func(c *storev1.Catalog) { c.Split = nil })
				w.splitsToCome--
			}
		})
	}
}

func (w *world) awaitSurvey(shard uint32, holds func(*peerv1.ShardResponse) bool, then func()) {
	survey := &peerv1.ShardRequest{Shard: shard, Op: &peerv1.ShardRequest_Survey{Survey: &peerv1.Survey{}}}
	w.workload.send(survey, func(resp *peerv1.ShardResponse, err error) {
		if err == nil && holds(resp) {
			then()
		} else {
			w.after(w.upTo(200*time.Millisecond), func() { w.awaitSurvey(shard, holds, then) })
		}
	})
}

// query checks that a list of all instances has every root that was acknowledged before it began.
func (c *workload) query() {
	var required []string
	for _, r := range c.roots {
		if r.started == acknowledged {
			required = append(required, r.id)
		}
	}
	ranges, listed := c.catalog.Shards, map[string]bool{}
	open, isComplete := 0, true
	var scan func(req *peerv1.ShardRequest)
	scan = func(req *peerv1.ShardRequest) {
		open++
		c.insist(req, func(resp *peerv1.ShardResponse, _ error) {
			isComplete = isComplete && int(resp.GetShardCount()) <= len(ranges)
			for _, row := range resp.GetRows() {
				listed[row.Instance.InstanceId] = true
			}
			if rest := engine.RestOfScan(req, resp); rest != nil {
				scan(rest)
			}
			open--
			for _, id := range required {
				if open == 0 && isComplete && !listed[id] {
					c.fail("%s was started, and a later query does not list it", id)
				}
			}
		})
	}
	for _, r := range ranges {
		scan(&peerv1.ShardRequest{Shard: r.Shard, Hub: mainHub, Op: &peerv1.ShardRequest_Scan{Scan: &peerv1.Scan{Order: peerv1.Order_ORDER_CREATED, Limit: math.MaxInt32}}})
	}
}

// awaitRoot checks that a wait for an instance ends, wherever the instance goes meanwhile.
func (c *workload) awaitRoot(r *root) {
	req := c.request(mainHub, r.id)
	req.Op = &peerv1.ShardRequest_Get{Get: &peerv1.Get{Until: peerv1.Until_UNTIL_STARTED}}
	c.insist(req, func(resp *peerv1.ShardResponse, err error) {
		if err != nil || resp.Instance == nil {
			c.fail("a wait for %s gave {%v}, %v", r.id, resp, err)
		}
	})
}
