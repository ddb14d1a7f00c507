package pool

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine/queue"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// How many items a node lists for one worker, and for all of them together.
const (
	itemsPerWorker = 200
	itemsPerNode   = 10_000
)

// fitOrder lists the fits from the furthest to the nearest.
var fitOrder = []peerv1.Fit{
	peerv1.Fit_FIT_UNSPECIFIED, peerv1.Fit_FIT_FILTERED, peerv1.Fit_FIT_TOO_LARGE, peerv1.Fit_FIT_INACTIVE, peerv1.Fit_FIT_TAKES,
}

// Nearer returns the fit that comes nearer to taking the work.
func Nearer(a, b peerv1.Fit) peerv1.Fit {
	if slices.Index(fitOrder, b) > slices.Index(fitOrder, a) {
		return b
	}
	return a
}

// Describe says which workers the node has, or which of them have an instance's work, and how near any comes to taking each route.
func (p *Pool) Describe(node string, req *peerv1.WorkersRequest) *peerv1.WorkersResponse {
	resp := &peerv1.WorkersResponse{Fits: make([]peerv1.Fit, len(req.Routes))}
	if req.InstanceId != "" {
		resp.Holders = p.holdersOf(req.Hub, req.InstanceId, node)
	}
	settings, h := p.index.HubByID(req.Hub), p.hubs[req.Hub]
	if settings == nil || h == nil {
		return resp
	}
	for _, g := range h.groups {
		// A node of level 1 does not know the fit of an inactive worker.
		inactive := !slices.ContainsFunc(g.workers, (*Worker).takesWork) && p.index.Level() >= actors.LevelRecords
		for i, route := range req.Routes {
			fit := g.profile.fit(settings, queue.RouteOf(route))
			if fit == peerv1.Fit_FIT_TAKES && inactive {
				fit = peerv1.Fit_FIT_INACTIVE
			}
			resp.Fits[i] = Nearer(resp.Fits[i], fit)
		}
	}
	if req.InstanceId != "" || req.OmitWorkers {
		return resp
	}
	for _, w := range h.workers {
		described := w.describe(node)
		described.Items = w.oldestItems(min(itemsPerWorker, itemsPerNode/len(h.workers)))
		resp.Workers = append(resp.Workers, described)
	}
	return resp
}

func (p *Pool) holdersOf(hub uint64, id, node string) map[uint64]*peerv1.Holder {
	holders := map[uint64]*peerv1.Holder{}
	for _, held := range p.held {
		if held.token.Hub == hub && held.token.Id == id && len(holders) < itemsPerNode {
			worker := held.worker.describe(node)
			worker.Filters = nil
			holders[held.token.Ticket] = &peerv1.Holder{Worker: worker, Since: timestamppb.New(held.since)}
		}
	}
	return holders
}

func (w *Worker) describe(node string) *adminv1.Worker {
	slots := func(kind storev1.WorkKind) *adminv1.Worker_Slots {
		if w.filters != nil && w.versions[kind] == nil {
			return new(adminv1.Worker_Slots)
		}
		return &adminv1.Worker_Slots{Limit: uint32(w.slots[kind]), Busy: uint32(w.busy[kind])}
	}
	described := &adminv1.Worker{
		Id: w.ID, Address: w.Connection, Node: node, UserAgent: w.UserAgent, Connected: timestamppb.New(w.connected), State: string(w.health.state),
		Filters: w.filters, Orchestrations: slots(queue.Turn), Activities: slots(queue.Activity), Entities: slots(queue.EntityBatch),
	}
	if w.LastHeard != nil {
		described.LastHeard = timestamppb.New(w.LastHeard())
	}
	return described
}

func (w *Worker) oldestItems(most int) (items []*adminv1.Worker_Item) {
	all := slices.SortedFunc(maps.Values(w.held), func(a, b *holding) int {
		return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.token.Lease, b.token.Lease))
	})
	for _, held := range all[:min(len(all), most)] {
		items = append(items, &adminv1.Worker_Item{
			Kind: queue.KindName(held.route.Kind), Name: held.route.Name, InstanceId: held.token.Id, Since: timestamppb.New(held.since),
		})
	}
	return items
}
