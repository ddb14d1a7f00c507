package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/engine/state"
	"github.com/perdure-dev/perdure/actors/tag"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/dispatch/pool"
	"github.com/perdure-dev/perdure/cluster/gateway"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// GetBacklog sums a hub's unfinished work over all shards.
func (s *Service) GetBacklog(ctx context.Context, req *adminv1.GetBacklogRequest) (*adminv1.GetBacklogResponse, error) {
	hub, err := s.cfg.Catalog.Hub(ctx, req.Hub)
	if err != nil {
		return nil, err
	}
	survey, err := s.cfg.Gateway.Survey(ctx)
	if err != nil {
		return nil, err
	}
	found := survey.Hubs[hub.Id]
	backlogs := found.GetBacklogs()
	return &adminv1.GetBacklogResponse{
		StoredBytes: found.GetBytes(), Lanes: sumLanes(hub, backlogs, s.fitsOfWaiting(ctx, hub, backlogs)), BusiestKeys: sumKeys(hub, backlogs),
		UnknownQueues: sumUnknownQueues(hub, found.GetUnknownQueues(), time.Now()),
	}, nil
}

// fitsOfWaiting says how well the connected workers suit each route that has work waiting.
func (s *Service) fitsOfWaiting(ctx context.Context, hub *catalog.Hub, backlogs []*peerv1.Backlog) map[queue.Route]peerv1.Fit {
	fits := map[queue.Route]peerv1.Fit{}
	var routes []*storev1.Route
	for _, part := range backlogs {
		route := queue.RouteOf(part.Route)
		if _, listed := fits[route]; !listed && part.Waiting > 0 {
			fits[route] = peerv1.Fit_FIT_UNSPECIFIED
			routes = append(routes, part.Route)
		}
	}
	if len(routes) == 0 {
		return nil
	}
	for i, fit := range s.cfg.Dispatcher.Fits(ctx, hub.Id, routes...) {
		fits[queue.RouteOf(routes[i])] = fit
	}
	return fits
}

func sumLanes(hub *catalog.Hub, backlogs []*peerv1.Backlog, fits map[queue.Route]peerv1.Fit) (lanes []*adminv1.GetBacklogResponse_Lane) {
	limits := gateway.LimitsOf(hub, backlogs)
	byRoute := map[queue.Route]*adminv1.GetBacklogResponse_Lane{}
	for _, part := range backlogs {
		route := queue.Route{Kind: part.Route.Kind, Name: part.Route.Name, Version: part.Route.Version, Queue: part.Route.Queue, Rank: part.Route.Rank}
		if byRoute[route] == nil {
			byRoute[route] = &adminv1.GetBacklogResponse_Lane{
				Kind: queue.KindName(route.Kind), Name: route.Name, Version: route.Version, Queue: route.Queue, Priority: uint32(tag.DefaultPriority + route.Rank),
			}
			lanes = append(lanes, byRoute[route])
		}
		l := byRoute[route]
		l.Waiting += uint32(part.Waiting)
		l.BackingOff += uint32(part.BackingOff)
		l.Running += uint32(part.Leased)
		l.Unawaited += uint32(part.Unawaited)
		if part.Waiting == 0 {
			continue
		}
		_, noWorker := explainFit(hub, part.Route, fits[queue.RouteOf(part.Route)])
		l.NoWorker = cmp.Or(l.NoWorker, noWorker)
		l.HeldBy = cmp.Or(l.HeldBy, gateway.LimitNames[limits.Resolve(part.Route, part.HeldBy)])
		if hub.Queue(route.Queue).GetPaused() {
			l.HeldBy = "pause"
		}
		if part.Oldest > 0 && (l.Oldest == nil || part.Oldest < actors.Micros(l.Oldest)) {
			l.Oldest = actors.Timestamp(part.Oldest)
		}
	}
	slices.SortFunc(lanes, func(a, b *adminv1.GetBacklogResponse_Lane) int {
		return cmp.Or(
			cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version),
		)
	})
	return lanes
}

const keysPerQueue = 10

func sumKeys(hub *catalog.Hub, backlogs []*peerv1.Backlog) (busiest []*adminv1.GetBacklogResponse_Key) {
	type name struct{ queue, key string }
	sums := map[name]*adminv1.GetBacklogResponse_Key{}
	for _, backlog := range backlogs {
		for _, part := range backlog.BusiestKeys {
			n := name{hub.Queue(backlog.Route.Queue).GetName(), part.Key}
			if sums[n] == nil {
				sums[n] = &adminv1.GetBacklogResponse_Key{Queue: n.queue, Key: n.key}
			}
			sums[n].Waiting += uint32(part.Waiting)
			sums[n].Running += uint32(part.Leased)
		}
	}
	mostFirst := slices.SortedFunc(maps.Values(sums), func(a, b *adminv1.GetBacklogResponse_Key) int {
		return cmp.Or(cmp.Compare(b.Waiting+b.Running, a.Waiting+a.Running), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Key, b.Key))
	})
	listed := map[string]int{}
	for _, sum := range mostFirst {
		if listed[sum.Queue] < keysPerQueue {
			listed[sum.Queue]++
			busiest = append(busiest, sum)
		}
	}
	return busiest
}

// A tag that names no queue is shown for this long after its last work has run.
const unknownQueueLife = 7 * 24 * time.Hour

func sumUnknownQueues(hub *catalog.Hub, parts []*storev1.UnknownQueue, now time.Time) (sums []*adminv1.GetBacklogResponse_UnknownQueue) {
	byName := map[string]*adminv1.GetBacklogResponse_UnknownQueue{}
	latestFirst := slices.SortedFunc(slices.Values(parts), func(a, b *storev1.UnknownQueue) int { return cmp.Compare(b.LastSeen, a.LastSeen) })
	for _, part := range latestFirst {
		if hub.Queue(part.Name) != nil || now.Sub(time.UnixMicro(part.LastSeen)) > unknownQueueLife {
			continue
		}
		if byName[part.Name] == nil {
			byName[part.Name] = &adminv1.GetBacklogResponse_UnknownQueue{Name: part.Name, LastSeen: actors.Timestamp(part.LastSeen)}
			sums = append(sums, byName[part.Name])
		}
		byName[part.Name].Items += part.Items
	}
	return sums[:min(len(sums), state.MaxUnknownQueues)]
}

// ListWorkers lists a hub's workers on every node that answers.
func (s *Service) ListWorkers(ctx context.Context, req *adminv1.ListWorkersRequest) (*adminv1.ListWorkersResponse, error) {
	hub, err := s.cfg.Catalog.Hub(ctx, req.Hub)
	if err != nil {
		return nil, err
	}
	workers, _ := s.cfg.Dispatcher.Workers(ctx, hub.Id)
	eligible := map[string]uint32{}
	for _, settings := range hub.Queues {
		eligible[settings.Name] = 0
		for _, worker := range workers {
			if pool.IsEligible(worker.Filters, settings) {
				eligible[settings.Name]++
			}
		}
	}
	return &adminv1.ListWorkersResponse{Workers: workers, EligibleWorkers: eligible}, nil
}
