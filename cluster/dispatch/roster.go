package dispatch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/perdure-dev/perdure/cluster/dispatch/pool"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const pollTimeout = time.Second

// Workers lists a hub's workers on every node that answers, and how near any comes to taking each route.
func (d *Dispatcher) Workers(ctx context.Context, hub uint64, routes ...*storev1.Route) ([]*adminv1.Worker, []peerv1.Fit) {
	all := d.poll(ctx, &peerv1.WorkersRequest{Hub: hub, Routes: routes})
	slices.SortFunc(all.Workers, func(a, b *adminv1.Worker) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), a.Connected.AsTime().Compare(b.Connected.AsTime()))
	})
	return all.Workers, all.Fits
}

// Fits says how near any worker comes to taking each route.
func (d *Dispatcher) Fits(ctx context.Context, hub uint64, routes ...*storev1.Route) []peerv1.Fit {
	return d.poll(ctx, &peerv1.WorkersRequest{Hub: hub, Routes: routes, OmitWorkers: true}).Fits
}

// Holders says who has each piece of an instance's or entity's work, by ticket, and how near any worker comes to taking each route.
func (d *Dispatcher) Holders(ctx context.Context, hub uint64, id string, routes ...*storev1.Route) (map[uint64]*peerv1.Holder, []peerv1.Fit) {
	all := d.poll(ctx, &peerv1.WorkersRequest{Hub: hub, Routes: routes, InstanceId: id})
	return all.Holders, all.Fits
}

func (d *Dispatcher) poll(ctx context.Context, req *peerv1.WorkersRequest) *peerv1.WorkersResponse {
	all := &peerv1.WorkersResponse{Fits: make([]peerv1.Fit, len(req.Routes)), Holders: map[uint64]*peerv1.Holder{}}
	for _, answer := range d.workers.Poll(ctx, d.cfg.Catalog.View().MemberIDs(), pollTimeout, req) {
		all.Workers = append(all.Workers, answer.GetWorkers()...)
		maps.Copy(all.Holders, answer.GetHolders())
		for i, fit := range answer.GetFits() {
			all.Fits[i] = pool.Nearer(all.Fits[i], fit)
		}
	}
	return all
}

func (d *Dispatcher) describeWorkers(_ context.Context, _ string, req *peerv1.WorkersRequest) (resp *peerv1.WorkersResponse, _ error) {
	node := d.cfg.Catalog.View().Member(d.cfg.Network.Self()).GetName()
	d.step(func(time.Time) { resp = d.pool.Describe(node, req) })
	return resp, nil
}
