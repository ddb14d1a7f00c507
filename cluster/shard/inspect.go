package shard

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/cluster/replica"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const inspectedItems = 100

// inspect reads leases on the loop, and then the history off it.
func (l *leader) inspect(ctx context.Context, hub uint64, id string) (*peerv1.Inspection, error) {
	found := new(peerv1.Inspection)
	err := l.g.Do(ctx, func() error {
		h := l.hub(hub)
		if h == nil {
			return errHubDeleted
		}
		if r := l.load(h, id); r.exists() {
			found.Actor, found.Work = r.withoutPayloads(), l.inspectWork(r)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if found.Actor.GetInstance() == nil || orchestration.Finished(found.Actor.Instance.Status) {
		return found, nil
	}
	return found, l.g.View(ctx, func(s replica.Snapshot) error {
		for _, event := range orchestration.Unanswered(historyEvents(s, keysOf(hub), found.Actor)) {
			if event.GetTaskScheduled() == nil && len(found.Awaited) < inspectedItems {
				found.Awaited = append(found.Awaited, withoutInput(event))
			}
		}
		return nil
	})
}

func (r *resident) withoutPayloads() *storev1.Actor {
	a := proto.CloneOf(r.stored)
	for _, field := range payloadFields(a) {
		if field != nil {
			*field = nil
		}
	}
	return a
}

func withoutInput(event *pb.HistoryEvent) *pb.HistoryEvent {
	if child := event.GetSubOrchestrationInstanceCreated(); child != nil {
		child.Input = nil
	} else if call := event.GetEntityOperationCalled(); call != nil {
		call.Input = nil
	}
	return event
}

func (l *leader) inspectWork(r *resident) (all []*peerv1.Inspection_Work) {
	add := func(route RouteKey, ticket *storev1.Ticket, name string) {
		ln := r.hub.lanes[route]
		all = append(all, &peerv1.Inspection_Work{
			Route: route.route(), Ticket: proto.CloneOf(ticket), Name: name,
			Leased: l.dispatch.leased[ticket.Seq] != nil, Throttled: ln != nil && ln.wallet.Waiting(),
		})
	}
	if r.stored.Ticket != nil {
		add(r.route(), r.stored.Ticket, r.stored.Instance.GetName())
	}
	for _, activity := range r.activities() {
		if len(all) == inspectedItems {
			break
		}
		if activity.Request.OrchestrationInstance.ExecutionId.GetValue() == r.stored.Instance.ExecutionId {
			add(KeyOf(activity.Route), activity.Ticket, activity.Request.Name)
		}
	}
	return all
}
