package host

import (
	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/engine/state"
	"github.com/perdure-dev/perdure/actors/entity"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// Describe returns the actor as clients see it: an instance, an entity that has a state, or neither.
func (a *Actor) Describe(payloads bool) (*pb.OrchestrationState, *pb.EntityMetadata) {
	switch record := a.stored.Record; {
	case record.Instance != nil:
		return orchestration.Describe(record.Instance, payloads), nil
	case record.Entity.GetState() != nil:
		return nil, entity.Describe(record.Entity, state.Backlog(record), payloads)
	}
	return nil, nil
}

// Survey returns each hub's size and backlogs. It asks heldBy what limit a lane is waiting for.
func (r *Runtime) Survey(heldBy func(*queue.Lane) peerv1.Limit) (hubs []*peerv1.HubSurvey) {
	detached := r.detachedActivities()
	for _, h := range r.hubs {
		survey := &peerv1.HubSurvey{Hub: h.ID, Bytes: h.Bytes(), UnknownQueues: h.UnknownQueues(), Backlogs: detached[h.ID]}
		for _, lane := range h.lanes.Lanes() {
			if lane.Waiting()+lane.Leased() > 0 {
				survey.Backlogs = append(survey.Backlogs, &peerv1.Backlog{
					Route: lane.Proto, Waiting: lane.Waiting(), Leased: lane.Leased(), Oldest: r.cfg.Queues.Oldest(lane), HeldBy: heldBy(lane),
					BusiestKeys: r.cfg.Queues.BusiestKeys(lane),
				})
			}
		}
		for route, count := range h.lanes.BackOffs.All() {
			survey.Backlogs = append(survey.Backlogs, &peerv1.Backlog{Route: route.Proto(), Waiting: count, BackingOff: count})
		}
		hubs = append(hubs, survey)
	}
	return hubs
}

// detachedActivities counts, by hub and route, those that are in no lane and still fill a slot: they have timed out, or been
// dropped or moved.
func (r *Runtime) detachedActivities() map[uint64][]*peerv1.Backlog {
	leases := r.cfg.Queues.Leases()
	byHub, byRoute := map[uint64][]*peerv1.Backlog{}, map[queue.Route]*peerv1.Backlog{}
	isDetached := func(lease *queue.Lease) bool {
		return lease.Token.Kind == queue.Activity && leases.OnTicket(lease.Token.Ticket) != lease
	}
	for _, lease := range leases.Where(isDetached) {
		route := queue.Route{Hub: lease.Token.Hub, Kind: queue.Activity, Queue: lease.Queue}
		if lease.Lane != nil {
			route = lease.Lane.Route
		}
		if byRoute[route] == nil {
			byRoute[route] = &peerv1.Backlog{Route: route.Proto()}
			byHub[route.Hub] = append(byHub[route.Hub], byRoute[route])
		}
		byRoute[route].Leased++
		if lease.TimedOut || !r.hasLeft(route.Hub, lease.Token.Id) {
			byRoute[route].Unawaited++
		}
	}
	return byHub
}
