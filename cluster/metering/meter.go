// Package metering is where all use is counted: the usage behind bills, which the metering shard keeps, and the
// traffic behind metrics and live charts, which stays in each node's memory. Package billing has the rules.
//
// A node counts usage in memory. Every second it saves its running totals to its own disk and sends them to the shard,
// which keeps the highest total from each source. So a resend never counts twice, a partition loses nothing,
// and a crash loses at most a second. The shard's leader also hands out connection slots, applies load rules,
// and keeps the roster of connections whose end must be announced.
package metering

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
	_ "time/tzdata" // The container image has no zone files.

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/perdure-dev/perdure/actors/billing"
	"github.com/perdure-dev/perdure/cluster/beat"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/replica"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	reportInterval = time.Second
	// collectTimeout is how long a statement waits for a node's latest counts.
	collectTimeout = 2 * time.Second
)

// Config holds what a Meter needs of its node.
type Config struct {
	// File keeps the counts that the shard may not have yet.
	File    string
	Network *peer.Network
	Host    *replica.Host
	Catalog *catalog.Catalog
	Router  *replica.Router
	// DeadAfter is how long a silent node's connections stay reserved.
	DeadAfter time.Duration
	// Now is the clock by which usage is dated.
	Now    func() time.Time
	Logger *slog.Logger
}

// Meter is one node's access to the metering shard.
type Meter struct {
	cfg      Config
	recorder *recorder
	traffic  *traffic
	slots    slots
	roster   *Roster
	// announceOrphan is set before the shard is opened.
	announceOrphan func(*storev1.RosterEntry) bool
	ledger         atomic.Pointer[ledger]
	// late is set while this node holds counts that it failed to report.
	late atomic.Bool

	report    *peer.Method[*storev1.Tallies, *emptypb.Empty]
	outside   *peer.Method[*peerv1.OutsideUsage, *peerv1.OutsideReceipt]
	statement *peer.Method[*peerv1.StatementRequest, *storev1.Statement]
	claim     *peer.Method[*peerv1.SlotClaim, *peerv1.SlotGrant]
	occupancy *peer.Method[*emptypb.Empty, *peerv1.Occupancy]
	collect   *peer.Method[*emptypb.Empty, *emptypb.Empty]
}

// New assigns the shard's role on the host, so it must be called before the group is opened.
func New(cfg Config) (*Meter, error) {
	recorder, err := openRecorder(cfg.File, cfg.Now)
	if err != nil {
		return nil, err
	}
	m := &Meter{cfg: cfg, recorder: recorder, traffic: newTraffic(cfg.Network, cfg.Catalog)}
	m.late.Store(len(recorder.unsent().Tallies) > 0)
	m.slots = slots{boot: rand.Uint64(), held: map[uint64]uint32{}, changed: true, wake: make(chan struct{}, 1)}
	m.report = onLeader(m, "meter.report", (*ledger).merge)
	m.outside = onLeader(m, "meter.outside", (*ledger).addOutside)
	m.statement = onLeader(m, "meter.statement", (*ledger).statement)
	m.claim = onLeader(m, "meter.claim", (*ledger).claim)
	m.occupancy = onLeader(m, "meter.occupancy", (*ledger).occupancy)
	changeRoster := onLeader(m, "meter.roster", (*ledger).changeRoster)
	m.roster = &Roster{
		wake: make(chan struct{}, 1), enrolled: map[*Enrolment]struct{}{},
		kept: func() bool { return cfg.Catalog.View().Level() >= rosterLevel },
		ask: func(ctx context.Context, req *peerv1.RosterRequest) (*peerv1.RosterResponse, error) {
			return ask(ctx, m, changeRoster, req)
		},
	}
	m.announceOrphan = func(*storev1.RosterEntry) bool { return false }
	m.collect = peer.NewMethod(cfg.Network, peer.Control, "meter.collect", func(ctx context.Context, _ string, none *emptypb.Empty) (*emptypb.Empty, error) {
		return none, m.Flush(ctx)
	})
	cfg.Host.Assign(catalog.GroupMeter, replica.Role{Lead: m.lead})
	return m, nil
}

func onLeader[Req, Resp proto.Message](
	m *Meter, name string, serve func(*ledger, context.Context, string, Req) (Resp, error),
) *peer.Method[Req, Resp] {
	return peer.NewMethod(m.cfg.Network, peer.Control, name, func(ctx context.Context, from string, req Req) (none Resp, _ error) {
		if l := m.ledger.Load(); l != nil {
			return serve(l, ctx, from, req)
		}
		return none, m.cfg.Host.NotLeader(catalog.GroupMeter)
	})
}

// ask repeats a call through elections. Every call of this package is safe to repeat.
func ask[Req, Resp proto.Message](ctx context.Context, m *Meter, method *peer.Method[Req, Resp], req Req) (resp Resp, err error) {
	err = m.cfg.Router.Do(ctx, catalog.GroupMeter, func(ctx context.Context, node string) (err error) {
		resp, err = method.Call(ctx, node, req)
		return err
	})
	return resp, err
}

// Run reports counts and connections until ctx ends. It then makes a last report, and saves what that left unsent.
func (m *Meter) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	// Saving has a goroutine of its own, since a report may wait for an election.
	tasks.Go(func() { repeat(ctx, m.save) })
	tasks.Go(func() { repeat(ctx, func() { _ = m.Flush(ctx) }) }) // What fails stays unsent.
	tasks.Go(func() { m.claimSlots(ctx) })
	tasks.Go(func() { m.roster.run(ctx) })
	tasks.Wait()

	m.save()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	m.roster.close(ctx)
	m.claimOnce(ctx)
	if m.Flush(ctx) == nil {
		m.save()
	}
}

func repeat(ctx context.Context, step func()) {
	ticker := beat.NewTicker(reportInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			step()
		case <-ctx.Done():
			return
		}
	}
}

func (m *Meter) save() {
	if err := m.recorder.save(); err != nil {
		m.cfg.Logger.Error("could not save usage counts", "cause", err)
	}
}

// Roster returns this node's side of the roster.
func (m *Meter) Roster() *Roster { return m.roster }

// OnOrphan sets what announces the end of a connection whose node has fallen silent. It reports false if it could not try.
// OnOrphan must be called before the shard is opened.
func (m *Meter) OnOrphan(announce func(*storev1.RosterEntry) bool) { m.announceOrphan = announce }

// Now returns the time by which usage is dated.
func (m *Meter) Now() time.Time { return m.cfg.Now() }

// Account returns the counter of a Web PubSub replica or a scheduler. It may be kept.
func (m *Meter) Account(id uint64) *Account { return m.recorder.account(id) }

// Flush sends the shard whatever this node has counted and it has not confirmed.
func (m *Meter) Flush(ctx context.Context) error {
	unsent := m.recorder.unsent()
	if len(unsent.Tallies) == 0 {
		return nil
	}
	unsent.Late = m.late.Load()
	_, err := ask(ctx, m, m.report, unsent)
	if m.late.Store(err != nil); err != nil {
		return err
	}
	m.recorder.confirm(unsent)
	return nil
}

// Record adds amounts that were counted elsewhere, and returns how many of them it had already.
// Each tally's source is its unique id.
func (m *Meter) Record(ctx context.Context, records []*storev1.Tally) (duplicates uint32, err error) {
	receipt, err := ask(ctx, m, m.outside, &peerv1.OutsideUsage{Records: records})
	return receipt.GetDuplicates(), err
}

// Usage returns the days of a resource's accounts: those that were ever allocated to it, and any that are named.
// It includes the latest counts of every node that answers.
func (m *Meter) Usage(ctx context.Context, resource string, first, last billing.Day, accounts ...uint64) ([]*billing.Usage, error) {
	m.collect.Poll(ctx, m.cfg.Catalog.View().MemberIDs(), collectTimeout, &emptypb.Empty{}) // A silent node's counts come when it is back.
	statement, err := ask(ctx, m, m.statement, &peerv1.StatementRequest{
		Resource: resource, Accounts: accounts, FirstDay: uint32(first), LastDay: uint32(last),
	})
	if err != nil {
		return nil, err
	}
	return billing.Days(statement, first, last, m.Now(), Zone), nil
}

// Connections returns how many connections each replica has in the whole cluster.
func (m *Meter) Connections(ctx context.Context) (map[uint64]uint32, error) {
	occupancy, err := ask(ctx, m, m.occupancy, &emptypb.Empty{})
	return occupancy.GetConnections(), err
}

var zones sync.Map

// Zone implements billing.Zones.
func Zone(name string) (*time.Location, error) {
	cached, _ := zones.Load(name)
	if zone, ok := cached.(*time.Location); ok {
		return zone, nil
	}
	if name == "Local" {
		return nil, errors.New("nodes need not share a local zone")
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}
