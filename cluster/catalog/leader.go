package catalog

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/actors/audit"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/cluster/clock"
	"github.com/perdure-dev/perdure/cluster/replica"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

type leader struct {
	leadership *replica.Leadership
	record     *storev1.Catalog
	audit      *audit.Log
	began      time.Time
	// confirmed holds, by node, the time.Time at which it was last told that it is a member.
	confirmed sync.Map
}

func (c *Catalog) lead(ctx context.Context, leadership *replica.Leadership, duties []Duty) error {
	l := &leader{leadership: leadership, record: new(storev1.Catalog), audit: audit.Open(leadership), began: time.Now()}
	if !kv.Load(leadership, RecordKey, l.record) {
		seed := c.cfg.Seed()
		if seed == nil {
			return errors.New("only a founder can write the first catalog")
		}
		l.save(seed)
	}
	c.leader.Store(l)
	defer c.leader.Store(nil)

	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for _, duty := range duties {
		running.Go(func() { duty(ctx, leadership) })
	}
	return leadership.Run(ctx, replica.Hooks{})
}

// SinceConfirmed returns a time in which no leader has told a node that it is a member. Only the leader knows of any.
func (c *Catalog) SinceConfirmed(node string) time.Duration {
	l := c.leader.Load()
	if l == nil {
		return 0
	}
	latest, _ := l.confirmed.LoadOrStore(node, l.began)
	return time.Since(latest.(time.Time)) //nolint:forcetypeassert // Only times are stored.
}

// accept reports whether a change is in the record, now or from an earlier attempt.
func (l *leader) accept(next *storev1.Catalog) bool {
	if next.Revision == l.record.Revision+1 {
		l.recordChange(next)
		l.save(next)
		return true
	}
	return slices.Contains(l.record.RecentChanges, next.RecentChanges[len(next.RecentChanges)-1])
}

// recordChange writes the audit's records in the batch that makes their change.
func (l *leader) recordChange(next *storev1.Catalog) {
	if next.ChangedBy == nil {
		return
	}
	now := clock.Now().Wall
	for i, record := range audit.OfCatalog(l.record, next) {
		record.Time = now
		record.By = next.ChangedBy
		l.audit.Add(next.Revision<<32+uint64(i), record)
	}
}

func (l *leader) save(next *storev1.Catalog) {
	l.record = next
	l.leadership.Save(RecordKey, next)
	// Followers learn of a commit from the next entry, so one follows at once.
	l.leadership.After(func(err error) {
		if err == nil {
			l.leadership.After(func(error) {})
		}
	})
}
