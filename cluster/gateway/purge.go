package gateway

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/cluster/catalog"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A purge goes in batches of this size, so that other work gets its turns between them.
const purgeBatch = 256

type target = peerv1.Purge_Target

// purge is one request's progress.
type purge struct {
	g         *Gateway
	hub       *catalog.Hub
	recursive bool
	by        *storev1.Attribution
	count     atomic.Int32
	// unfinished counts the descendants that were left.
	unfinished atomic.Uint32
}

// Purge deletes finished instances. Children go before their parents, so a purge that was cut short can be repeated.
func (g *Gateway) Purge(ctx context.Context, hub *catalog.Hub, req *pb.PurgeInstancesRequest) (*pb.PurgeInstancesResponse, error) {
	resp, _, err := g.PurgeAndCount(ctx, hub, req)
	return resp, err
}

// PurgeAndCount also counts the descendants that it left because they have not finished. The protocol cannot say that.
func (g *Gateway) PurgeAndCount(ctx context.Context, hub *catalog.Hub, req *pb.PurgeInstancesRequest) (_ *pb.PurgeInstancesResponse, unfinished uint32, err error) {
	p, complete := &purge{g: g, hub: hub, recursive: req.Recursive, by: g.by(ctx)}, true
	if req.Recursive {
		if err := g.awaitLinks(ctx); err != nil {
			return nil, 0, err
		}
	}
	switch what := req.Request.(type) {
	case *pb.PurgeInstancesRequest_InstanceId:
		err = p.byID(ctx, []string{what.InstanceId}, true)
	case *pb.PurgeInstancesRequest_InstanceBatch:
		if err = checkBatch(what.InstanceBatch.InstanceIds); err == nil {
			err = p.byID(ctx, what.InstanceBatch.InstanceIds, false)
		}
	case *pb.PurgeInstancesRequest_PurgeInstanceFilter:
		complete, err = p.byFilter(ctx, what.PurgeInstanceFilter)
	default:
		err = fault.Invalid.Errorf("a purge needs an instance id, a batch of them or a filter")
	}
	if p.count.Load() > 0 {
		err = partial(err)
	}
	return &pb.PurgeInstancesResponse{DeletedInstanceCount: p.count.Load(), IsComplete: wrapperspb.Bool(complete)}, p.unfinished.Load(), err
}

func (p *purge) byID(ctx context.Context, ids []string, strict bool) error {
	targets := make([]*target, len(ids))
	for i, id := range ids {
		stored, err := actorID(id)
		if err != nil {
			return err
		}
		targets[i] = &target{Id: stored}
	}
	return p.families(ctx, targets, strict)
}

func (p *purge) byFilter(ctx context.Context, filter *pb.PurgeInstanceFilter) (complete bool, err error) {
	statuses := []pb.OrchestrationStatus{orchestration.Completed, orchestration.Failed, orchestration.Terminated}
	if len(filter.RuntimeStatus) > 0 {
		statuses = slices.DeleteFunc(statuses, func(s pb.OrchestrationStatus) bool { return !slices.Contains(filter.RuntimeStatus, s) })
	}
	if len(statuses) == 0 {
		return true, nil
	}
	// It stops early enough to say how far it got.
	budget := time.Duration(1<<63 - 1)
	if deadline, ok := ctx.Deadline(); ok {
		budget = time.Until(deadline) * 4 / 5
	}
	if timeout := filter.Timeout.AsDuration(); timeout > 0 {
		budget = min(budget, timeout)
	}
	began := time.Now()
	for after := []byte(nil); ; {
		found, err := p.g.scan(ctx, p.hub, &peerv1.Scan{
			Order: peerv1.Order_ORDER_CREATED, Statuses: statuses, From: Bound(filter.CreatedTimeFrom), To: Bound(filter.CreatedTimeTo),
			Limit: purgeBatch,
		}, after)
		rows, more := found.Rows, found.Through != nil
		if err != nil || len(rows) == 0 {
			return true, err
		}
		targets := make([]*target, len(rows))
		for i, row := range rows {
			targets[i] = &target{Id: row.Instance.InstanceId, ExecutionId: row.Instance.ExecutionId.GetValue()}
		}
		if err := p.families(ctx, targets, false); err != nil || !more || time.Since(began) > budget {
			return !more, err
		}
		after = found.Through
	}
}

// families purges targets and, if asked, their finished descendants first.
func (p *purge) families(ctx context.Context, targets []*target, strict bool) error {
	if p.recursive {
		if err := p.descendants(ctx, targets); err != nil {
			return err
		}
	}
	return p.delete(ctx, targets, strict)
}

// descendants goes down one batch of children at a time, so it holds no more than a batch for each generation.
func (p *purge) descendants(ctx context.Context, parents []*target) error {
	// The lock lets parents be read side by side, while only one batch is purged.
	var mu sync.Mutex
	var batch []*target
	_, err := each(parents, func(parent *target) (none struct{}, err error) {
		return none, p.eachPageOfChildren(ctx, parent, func(children []*target) error {
			mu.Lock()
			defer mu.Unlock()
			batch = append(batch, children...)
			if len(batch) < purgeBatch {
				return nil
			}
			full := batch
			batch = nil
			return p.families(ctx, full, false)
		})
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return p.families(ctx, batch, false)
}

func (p *purge) delete(ctx context.Context, targets []*target, strict bool) error {
	byShard, view := map[uint32][]*target{}, p.g.view()
	for _, t := range targets {
		shard := view.ShardOf(p.hub.Id, t.Id)
		byShard[shard] = append(byShard[shard], t)
	}
	_, err := each(slices.Collect(maps.Keys(byShard)), func(shard uint32) (none struct{}, err error) {
		for batch := range slices.Chunk(byShard[shard], purgeBatch) {
			if err := p.deleteOn(ctx, shard, batch, strict); err != nil {
				return none, err
			}
		}
		return none, nil
	})
	return err
}

func (p *purge) deleteOn(ctx context.Context, shard uint32, targets []*target, strict bool) error {
	req := &peerv1.ShardRequest{
		Shard: shard, Hub: p.hub.Id, RequestId: newRequestID(), By: p.by,
		Op: &peerv1.ShardRequest_Purge{Purge: &peerv1.Purge{Targets: targets, Strict: strict}},
	}
	if len(targets) == 1 {
		req.Id = targets[0].Id
	}
	resp, err := p.g.cfg.Shards.Call(ctx, req)
	p.count.Add(int32(resp.GetCount()))
	// A split has taken some of them, and a request for one id finds its own way.
	if resp.GetRedirect() != nil {
		_, err = each(targets, func(t *target) (none struct{}, err error) { return none, p.deleteOn(ctx, shard, []*target{t}, strict) })
	}
	return err
}
