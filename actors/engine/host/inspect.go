package host

import (
	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/engine/state"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// An inspection is one step of the engine, so it reads at most this many activities, and about this many bytes.
const (
	examinedActivities = 2000
	examinedBytes      = 8 << 20
)

// Inspect returns the actor's record and its work. It asks heldBy what limit a key of a lane is waiting for.
func (a *Actor) Inspect(heldBy func(lane *queue.Lane, key string) peerv1.Limit) *peerv1.Inspection {
	if !a.stored.Exists() {
		return new(peerv1.Inspection)
	}
	leases := a.runtime.cfg.Queues.Leases()
	groups := workGroups{byCause: map[workCause]*peerv1.Inspection_Work{}}
	add := func(route queue.Route, ticket *storev1.Ticket, name string) bool {
		cause := workCause{route: route, name: name, leased: leases.OnTicket(ticket.Seq) != nil || ticket.Loan != nil}
		if !cause.leased {
			cause.heldBy = heldBy(a.hub.lanes.LaneOf(ticket), ticket.Key)
		}
		return groups.add(cause, ticket)
	}
	if route, ok := a.ready(); ok {
		add(route, a.stored.Record.Ticket, a.stored.Record.Instance.GetName())
	}
	found := &peerv1.Inspection{Actor: a.stored.WithoutPayloads()}
	var examined uint32
	var bytes uint64
	for seq, activity := range a.stored.Activities() {
		if examined == examinedActivities || bytes > examinedBytes || !add(queue.RouteOf(activity.Route), activity.Ticket, activity.Request.Name) {
			found.Unlisted = a.stored.Record.Activities - examined
			found.UnlistedLeased = a.leasedActivitiesFrom(seq)
			break
		}
		examined++
		bytes += activity.Footprint
	}
	found.Work = groups.list
	return found
}

// leasedActivitiesFrom counts, without reading the store, the activities from a number on that a worker has.
func (a *Actor) leasedActivitiesFrom(seq uint64) uint32 {
	leases := a.runtime.cfg.Queues.Leases()
	return uint32(len(leases.Where(func(lease *queue.Lease) bool {
		token := lease.Token
		isOwn := token.Hub == a.hub.ID && token.Id == a.stored.ID && token.Kind == queue.Activity
		return isOwn && token.Activity >= seq && leases.OnTicket(token.Ticket) == lease
	})))
}

// workCause is equal for items that would be explained in the same words.
type workCause struct {
	route            queue.Route
	name             string
	leased, backsOff bool
	heldBy           peerv1.Limit
	attempts         uint32
	// key is set only if its own limit holds the work back.
	lastCause, key string
}

type workGroups struct {
	list    []*peerv1.Inspection_Work
	byCause map[workCause]*peerv1.Inspection_Work
}

// add counts an item, and reports false if it would need a group for which there is no room.
func (g *workGroups) add(cause workCause, ticket *storev1.Ticket) bool {
	cause.backsOff = ticket.RetryAt != 0
	cause.attempts = ticket.Attempts
	cause.lastCause = ticket.LastCause
	if cause.heldBy == peerv1.Limit_LIMIT_KEY_RATE || cause.heldBy == peerv1.Limit_LIMIT_KEY_CONCURRENCY {
		cause.key = ticket.Key
	}
	group := g.byCause[cause]
	if group == nil {
		if len(g.list) == state.InspectedItems {
			return false
		}
		group = &peerv1.Inspection_Work{Route: cause.route.Proto(), Name: cause.name, Leased: cause.leased, HeldBy: cause.heldBy}
		g.byCause[cause] = group
		g.list = append(g.list, group)
	}
	if group.Ticket == nil || ticket.RetryAt < group.Ticket.RetryAt {
		group.Ticket = proto.CloneOf(ticket)
	}
	group.Count++
	return true
}
