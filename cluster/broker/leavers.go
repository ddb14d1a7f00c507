package broker

import (
	"context"
	"slices"
	"time"

	"github.com/perdure-dev/perdure/cluster/beat"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/replica"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	leaverCheckInterval = time.Second
	// contactMargin allows for clocks that run at different rates.
	contactMargin = time.Second
)

// LeaverTracker returns the duty that keeps two things in the catalog: which members have said farewell, for the nodes that
// start later, and which former members may still answer calls.
func (b *Broker) LeaverTracker(c *catalog.Catalog) catalog.Duty {
	isQuiet := func(node string) bool {
		return b.saidFarewell(node) || c.SinceConfirmed(node) > b.standing.limit+contactMargin
	}
	isMisjudged := func(m *storev1.Member) bool { return m.SaidFarewell != b.saidFarewell(m.Id) }
	correct := func(record *storev1.Catalog) error {
		record.Departed = slices.DeleteFunc(record.Departed, isQuiet)
		for _, member := range record.Members {
			member.SaidFarewell = b.saidFarewell(member.Id)
		}
		return nil
	}
	return func(ctx context.Context, _ *replica.Leadership) {
		for ctx.Err() == nil {
			view := c.View()
			b.local.noteFarewells(view)
			if b.atHandoverLevel() && (slices.ContainsFunc(view.Departed, isQuiet) || slices.ContainsFunc(view.Members, isMisjudged)) {
				_, _ = c.Update(ctx, correct) // The next round tries again.
			}
			select {
			case <-view.Superseded():
			case <-beat.Next(leaverCheckInterval):
			case <-ctx.Done():
			}
		}
	}
}

// noteFarewells keeps the catalog's word on each member, since that goes with the member's removal.
func (r *registry) noteFarewells(view *catalog.View) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, member := range view.Members {
		r.reportedFarewells[member.Id] = member.SaidFarewell
	}
}

// suspectRemoved acts once a node is no member, and can answer no more calls. If it has vanished, it may have answered
// sends and commands that never came here, and it will not be back to say so.
func (b *Broker) suspectRemoved(node string) {
	view := b.catalog.View()
	if view.Member(node) != nil || slices.Contains(view.Departed, node) || !b.hasVanished(node) {
		return
	}
	if b.local.count() > 0 {
		b.logger.Warn("closing all Web PubSub connections, since a node was removed that had not stopped cleanly", "node", node)
	}
	b.local.missed(map[uint64]int64{withdrawalOf(everyTopic): 0})
}

func (r *registry) count() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.byID)
}
