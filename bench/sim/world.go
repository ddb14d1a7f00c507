package main

import (
	"fmt"
	"io"
	"math"
	"runtime/debug"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/actors/resources"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// The settings of every simulated cluster.
const (
	turnTimeout    = 5 * time.Second
	workerTimeout  = 4 * time.Second
	workerGrace    = 1500 * time.Millisecond
	requestTimeout = 3 * time.Second

	// mainHub's work is checked. sideHub's competes with it, and the hub may be deleted.
	mainHub = 2
	sideHub = 3
	// opsHub has a schedule and a bulk job, and no workers.
	opsHub = 9
	// slowQueue has a rate limit. parkedQueue is always paused.
	slowQueue   = "slow"
	slowRate    = 10
	parkedQueue = "parked"
	// From level 2 on, these have the limits that addFlowQueues gives them.
	cappedQueue    = "capped"
	keyedQueue     = "keyed"
	impatientQueue = "impatient"
)

// world is one cluster with its workers and clients.
type world struct {
	*agenda
	defect defect.Defect
	// catalog is the latest revision, which each node learns in its own time.
	catalog    *resources.Index
	nodes      []*node
	shards     []*shard
	allocator  *allocator
	allocators uint64
	// automator is nil at level 1.
	automator *automator
	workers   []*simWorker

	network    network
	faults     *faults
	app        *application
	workload   *workload
	operations *operations
	ledger     *ledger
	flow       *flowChecker
	// splitsToCome counts those that have been planned and have not ended.
	splitsToCome int
}

// simulate runs one seed, and returns the digest of its trace.
func simulate(seed uint64, planted defect.Defect, trace io.Writer) (digest uint64, err error) {
	w := &world{agenda: newAgenda(seed, trace), defect: planted}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("at %v: panic: %v\n%s", w.now, cause, debug.Stack())
		}
	}()
	w.build()
	w.workload.begin(w.faults.length)
	w.operations.begin()
	w.faults.begin()
	w.planSplits()
	w.runUntil(w.faults.length)
	w.faults.end()
	w.operations.stop()
	w.audit()
	return w.digest.Sum64(), w.err
}

func (w *world) build() {
	w.network = calmNetwork
	w.faults = newFaults(w)
	w.ledger = newLedger(w)
	w.flow = newFlowChecker(w)
	w.app = newApplication(w)
	w.workload = &workload{world: w}
	w.operations = newOperations(w)

	nodes, shards := pick(w.agenda, 1, 3, 3, 3, 4), w.between(1, 4)
	w.catalog = resources.NewIndex(firstCatalog(nodes, shards, w.chance(0.15)))
	w.note("%d nodes, %d shards, level %d", nodes, shards, w.catalog.Level())
	for number := range shards {
		w.shards = append(w.shards, newShard(w, uint32(number)))
	}
	for _, member := range w.catalog.Members {
		w.nodes = append(w.nodes, newNode(w, member.Id))
	}
	for _, n := range w.nodes {
		n.boot()
	}
	w.watchLeaders()
	for i := range w.between(2, 4) {
		w.addWorker(mainHub, i > 0 && w.chance(0.4))
	}
	w.addWorker(sideHub, false)
}

func firstCatalog(nodes, shards int, beforeUpgrade bool) *storev1.Catalog {
	queues := []*storev1.TaskQueue{{Id: 4, Name: slowQueue, ActionsPerSecond: slowRate}, {Id: 5, Name: parkedQueue, Paused: true}}
	hubs := []*storev1.Hub{{Id: mainHub, Name: "main", Queues: queues}, {Id: opsHub, Name: "ops"}, {Id: sideHub, Name: "side"}}
	record := &storev1.Catalog{
		Revision: 1, NextId: 10, Level: actors.LevelRecords, Schedulers: []*storev1.Scheduler{{Id: 1, Name: resources.Default, Hubs: hubs}},
	}
	if beforeUpgrade {
		record.Level = resources.FirstLevel
	} else {
		addFlowQueues(record)
	}
	for i := range nodes {
		record.Members = append(record.Members, &storev1.Member{Id: fmt.Sprint("n", i+1)})
	}
	for number := range uint64(shards) {
		record.Shards = append(record.Shards, &storev1.ShardRange{Shard: uint32(number), FirstHash: math.MaxUint64 / uint64(shards) * number})
	}
	return record
}

func (w *world) changeCatalog(what string, change func(*storev1.Catalog)) {
	record := proto.CloneOf(w.catalog.Catalog)
	record.Revision++
	change(record)
	w.catalog = resources.NewIndex(record)
	w.note("revision %d %s", record.Revision, what)
	w.announce()
}

// announce has each node learn, in its own time, of the catalog and of who leads.
func (w *world) announce() {
	for _, n := range w.nodes {
		n.on(n.cutFor()+w.upTo(w.network.newsDelay), n.catchUp)
	}
}

// watchLeaders holds an election in each group whose leader the others cannot reach.
func (w *world) watchLeaders() {
	for _, s := range w.shards {
		if !s.electing && (s.leader == nil || !s.leader.isReachable()) {
			s.elect()
		}
	}
	if w.allocator == nil || !w.allocator.isReachable() {
		w.electAllocator()
	}
	w.after(w.upTo(400*time.Millisecond), w.watchLeaders)
}

// healthyNode returns nil if there is none.
func (w *world) healthyNode() *node {
	var healthy []*node
	for _, n := range w.nodes {
		if n.isHealthy() {
			healthy = append(healthy, n)
		}
	}
	if len(healthy) == 0 {
		return nil
	}
	return pick(w.agenda, healthy...)
}

func (w *world) newID() string {
	return fmt.Sprintf("%016x%016x", w.random.Uint64(), w.random.Uint64())
}
