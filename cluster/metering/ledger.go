package metering

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/perdure-dev/perdure/actors/billing"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/replica"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// The shard's keys. Numbers are big-endian, so that they sort.
const (
	lastAllocationKey = "l" // The last Allocation that was copied from the catalog.
	allocationPrefix  = "a" // + resource, 0, sequence: an Allocation.
	tallyPrefix       = "t" // + account, day, source: a Tally.
	recordPrefix      = "r" // + account, id: the Tally that came from outside under that id.
	slotsPrefix       = "s" // + node: its Slots.
	sessionPrefix     = "n" // + session: a RosterSession.
	entryPrefix       = "e" // + session, connection: a RosterEntry.

	outsideSource = "outside"
)

func number(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }

func allocationsKey(resource string) string { return allocationPrefix + resource + "\x00" }

func dayKey(account uint64, day uint32) string {
	return tallyPrefix + number(account) + number(uint64(day))
}

// ledger is the shard's leader, for one leadership. Its methods' from is the calling node.
type ledger struct {
	cfg        Config
	leadership *replica.Leadership
	// hasSessions spares an idle shard a commit each second.
	hasSessions atomic.Bool
	// holders belongs to the leadership's loop.
	holders map[string]*holder
	// So do sessions and minute.
	sessions map[uint64]*nodeSession
	minute   minute
}

func (m *Meter) lead(ctx context.Context, leadership *replica.Leadership) error {
	l := &ledger{cfg: m.cfg, leadership: leadership}
	l.loadHolders()
	l.loadSessions()
	ctx, cancel := context.WithCancel(ctx)
	var duties sync.WaitGroup
	defer duties.Wait()
	defer cancel()
	duties.Go(func() { newOverseer(l).run(ctx) })
	duties.Go(func() { repeat(ctx, func() { l.announceOrphans(ctx, m.announceOrphan) }) })
	m.ledger.Store(l)
	defer m.ledger.Store(nil)
	return leadership.Run(ctx, replica.Hooks{})
}

// commit runs a job on the loop, and returns what it made once its writes have been applied.
func commit[T any](ctx context.Context, l *ledger, job func() (*T, error)) (*T, error) {
	var made *T
	err := l.leadership.Do(ctx, func() (err error) {
		made, err = job()
		return err
	})
	if err != nil {
		return nil, err
	}
	return made, nil
}

// checkMeasures refuses counts of an unknown measure, which may be a sum or a peak. Their sender keeps them.
func checkMeasures(tallies []*storev1.Tally) error {
	for _, t := range tallies {
		if len(t.Counts) > len(storev1.Measure_name) {
			return fault.WrongState.Errorf("the meter's leader does not know measure %d; upgrade it", len(t.Counts)-1)
		}
	}
	return nil
}

func (l *ledger) merge(ctx context.Context, _ string, report *storev1.Tallies) (*emptypb.Empty, error) {
	if err := checkMeasures(report.Tallies); err != nil {
		return nil, err
	}
	return commit(ctx, l, func() (*emptypb.Empty, error) {
		for _, t := range report.Tallies {
			if !report.Late {
				l.notePeaks(t)
			}
			l.update(t, t.Source, billing.Counts.Latest)
		}
		return &emptypb.Empty{}, nil
	})
}

func (l *ledger) update(t *storev1.Tally, source string, combine func(billing.Counts, billing.Counts) billing.Counts) {
	key, stored := dayKey(t.Account, t.Day)+source, new(storev1.Tally)
	kv.Load(l.leadership, key, stored)
	l.leadership.Save(key, &storev1.Tally{Account: t.Account, Day: t.Day, Counts: combine(stored.Counts, t.Counts)})
}

func (l *ledger) addOutside(ctx context.Context, _ string, usage *peerv1.OutsideUsage) (*peerv1.OutsideReceipt, error) {
	if err := checkMeasures(usage.Records); err != nil {
		return nil, err
	}
	return commit(ctx, l, func() (*peerv1.OutsideReceipt, error) {
		fresh := map[string]*storev1.Tally{}
		for _, record := range usage.Records {
			key := recordPrefix + number(record.Account) + record.Source
			earlier := fresh[key]
			if stored := new(storev1.Tally); kv.Load(l.leadership, key, stored) {
				earlier = stored
			}
			if earlier == nil {
				fresh[key] = record
			} else if !proto.Equal(earlier, record) {
				return nil, fault.Exists.Errorf("the id %q already belongs to a record with another day or other amounts; nothing was recorded", record.Source)
			}
		}
		for key, record := range fresh {
			l.leadership.Save(key, record)
			l.update(record, outsideSource, billing.Counts.Plus)
		}
		return &peerv1.OutsideReceipt{Duplicates: uint32(len(usage.Records) - len(fresh))}, nil
	})
}

// copyAllocations stores the catalog's changes of capacity that the shard does not have.
func (l *ledger) copyAllocations(ctx context.Context, allocations []*storev1.Allocation) error {
	return l.leadership.Do(ctx, func() error {
		last := new(storev1.Allocation)
		kv.Load(l.leadership, lastAllocationKey, last)
		for _, a := range allocations {
			if a.Sequence > last.Sequence {
				l.leadership.Save(allocationsKey(a.Resource)+number(a.Sequence), a)
				l.leadership.Save(lastAllocationKey, a)
			}
		}
		return nil
	})
}

func (l *ledger) statement(ctx context.Context, _ string, req *peerv1.StatementRequest) (*storev1.Statement, error) {
	view, err := l.cfg.Catalog.Sync(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.copyAllocations(ctx, view.Allocations); err != nil {
		return nil, err
	}
	statement := new(storev1.Statement)
	return statement, l.leadership.View(ctx, func(r kv.Snapshot) error {
		accounts, prefix := slices.Clone(req.Accounts), allocationsKey(req.Resource)
		for _, value := range r.Scan(prefix, kv.PrefixEnd(prefix)) {
			if a := new(storev1.Allocation); kv.Decode(r, value, a) {
				statement.Allocations, accounts = append(statement.Allocations, a), append(accounts, a.Account)
			}
		}
		slices.Sort(accounts)
		for _, account := range slices.Compact(accounts) {
			statement.Tallies = append(statement.Tallies, sumDays(r, account, req.FirstDay, req.LastDay)...)
		}
		return nil
	})
}

// sumDays returns a tally for each day on which an account counted anything.
func sumDays(r kv.Reader, account uint64, first, last uint32) (days []*storev1.Tally) {
	for _, value := range r.Scan(dayKey(account, first), dayKey(account, last+1)) {
		t := new(storev1.Tally)
		if !kv.Decode(r, value, t) {
			break
		}
		if n := len(days); n > 0 && days[n-1].Day == t.Day {
			days[n-1].Counts = billing.Counts(days[n-1].Counts).Plus(t.Counts)
		} else {
			days = append(days, t)
		}
	}
	return days
}
