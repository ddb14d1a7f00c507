package dispatch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/perdure-dev/perdure/cluster/shard"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const rosterTimeout = time.Second

// Workers lists a hub's workers on every node that answers, and how near any comes to taking each route.
func (d *Dispatcher) Workers(ctx context.Context, hub uint64, routes ...*storev1.Route) ([]*adminv1.Worker, []peerv1.Fit) {
	answers := d.workers.Poll(ctx, d.catalog.View().MemberIDs(), rosterTimeout, &peerv1.WorkersRequest{Hub: hub, Routes: routes})
	var workers []*adminv1.Worker
	fits := make([]peerv1.Fit, len(routes))
	for _, answer := range answers {
		workers = append(workers, answer.GetWorkers()...)
		for i, fit := range answer.GetFits() {
			fits[i] = max(fits[i], fit)
		}
	}
	slices.SortFunc(workers, func(a, b *adminv1.Worker) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), a.Connected.AsTime().Compare(b.Connected.AsTime()))
	})
	return workers, fits
}

func (d *Dispatcher) describeWorkers(_ context.Context, _ string, req *peerv1.WorkersRequest) (*peerv1.WorkersResponse, error) {
	view := d.catalog.View()
	settings, resp := view.HubByID(req.Hub), &peerv1.WorkersResponse{Fits: make([]peerv1.Fit, len(req.Routes))}
	d.mu.Lock()
	defer d.mu.Unlock()
	if settings == nil || d.hubs[req.Hub] == nil {
		return resp, nil
	}
	for _, w := range d.hubs[req.Hub].workers {
		slots := func(kind storev1.WorkKind) *adminv1.Worker_Slots {
			return &adminv1.Worker_Slots{Limit: uint32(w.slots[kind]), Busy: uint32(w.busy[kind])}
		}
		resp.Workers = append(resp.Workers, &adminv1.Worker{
			Id: w.ID, Node: view.Member(d.shards.Network.Self()).GetName(), UserAgent: w.UserAgent, Connected: timestamppb.New(w.connected),
			Filters: w.filters, Orchestrations: slots(turnKind), Activities: slots(activityKind), Entities: slots(entityKind),
		})
		for i, route := range req.Routes {
			resp.Fits[i] = max(resp.Fits[i], w.fit(settings, shard.KeyOf(route)))
		}
	}
	return resp, nil
}
