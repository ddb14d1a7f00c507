package gateway

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/cluster/catalog"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Bound converts one end of a range of times, which may be absent.
func Bound(t *timestamppb.Timestamp) *int64 {
	if t == nil {
		return nil
	}
	return new(actors.Micros(t))
}

// Query lists instances in the order of their creation.
func (g *Gateway) Query(ctx context.Context, hub *catalog.Hub, req *pb.QueryInstancesRequest) (*pb.QueryInstancesResponse, error) {
	q := req.Query
	page, err := g.page(ctx, hub, &peerv1.Scan{
		Order: peerv1.Order_ORDER_CREATED, Statuses: q.GetRuntimeStatus(), From: Bound(q.GetCreatedTimeFrom()), To: Bound(q.GetCreatedTimeTo()),
		IdPrefix: q.GetInstanceIdPrefix().GetValue(), Payloads: q.GetFetchInputsAndOutputs(), Resumable: true,
	}, int(q.GetMaxInstanceCount()), q.GetContinuationToken().GetValue())
	resp := &pb.QueryInstancesResponse{ContinuationToken: page.Next()}
	for _, row := range page.Rows {
		resp.OrchestrationState = append(resp.OrchestrationState, row.Instance)
	}
	return resp, err
}

// ListIDs lists finished instances in the order in which they finished. The last page has a key too, since exporters
// save each key and stop at an empty page.
func (g *Gateway) ListIDs(ctx context.Context, hub *catalog.Hub, req *pb.ListInstanceIdsRequest) (*pb.ListInstanceIdsResponse, error) {
	page, err := g.page(ctx, hub, &peerv1.Scan{
		Order: peerv1.Order_ORDER_COMPLETED, Statuses: req.RuntimeStatus, From: Bound(req.CompletedTimeFrom), To: Bound(req.CompletedTimeTo),
	}, int(req.PageSize), req.LastInstanceKey.GetValue())
	resp := &pb.ListInstanceIdsResponse{LastInstanceKey: page.After}
	for _, row := range page.Rows {
		resp.InstanceIds = append(resp.InstanceIds, row.Instance.InstanceId)
	}
	return resp, err
}

// QueryEntities lists entities in the order of their ids.
func (g *Gateway) QueryEntities(ctx context.Context, hub *catalog.Hub, req *pb.QueryEntitiesRequest) (*pb.QueryEntitiesResponse, error) {
	q := req.Query
	name, key, hasKey := strings.Cut(strings.TrimPrefix(q.GetInstanceIdStartsWith().GetValue(), "@"), "@")
	prefix := "@" + strings.ToLower(name)
	if hasKey {
		prefix += "@" + key
	}
	page, err := g.page(ctx, hub, &peerv1.Scan{
		Order: peerv1.Order_ORDER_ENTITIES, IdPrefix: prefix, From: Bound(q.GetLastModifiedFrom()), To: Bound(q.GetLastModifiedTo()),
		Payloads: q.GetIncludeState(), Transient: q.GetIncludeTransient(), Resumable: true,
	}, int(q.GetPageSize().GetValue()), q.GetContinuationToken().GetValue())
	resp := &pb.QueryEntitiesResponse{ContinuationToken: page.Next()}
	for _, row := range page.Rows {
		resp.Entities = append(resp.Entities, row.Entity)
	}
	return resp, err
}

// History passes an instance's committed events to send, in chunks that every SDK can receive.
// An instance or an execution that does not exist has none.
func (g *Gateway) History(ctx context.Context, hub *catalog.Hub, req *pb.StreamInstanceHistoryRequest, send func(*pb.HistoryChunk) error) error {
	if err := limit.AnyID(req.InstanceId); err != nil {
		return err
	}
	for read := (&peerv1.ReadHistory{ExecutionId: req.ExecutionId.GetValue(), Replay: req.ForWorkItemProcessing}); ; {
		call := g.about(hub, req.InstanceId)
		call.Op = &peerv1.ShardRequest_ReadHistory{ReadHistory: read}
		resp, err := g.cfg.Shards.Call(ctx, call)
		if err != nil || len(resp.History.Events) == 0 {
			return err
		}
		part := new(storev1.HistoryPart)
		if err := proto.Unmarshal(resp.History.Events, part); err != nil {
			return err
		}
		if err := send(&pb.HistoryChunk{Events: part.Events}); err != nil || resp.History.NextPart == 0 {
			return err
		}
		read = &peerv1.ReadHistory{ExecutionId: resp.History.ExecutionId, FromPart: resp.History.NextPart, Replay: read.Replay}
	}
}
