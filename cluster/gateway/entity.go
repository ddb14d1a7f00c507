package gateway

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"

	"github.com/google/uuid"

	"github.com/perdure-dev/perdure/actors/entity"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/cluster/catalog"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

var uuidPattern = regexp.MustCompile(`^[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}$`)

// Signal queues an operation for an entity. An SDK's resend of one signal has the same request id, and is dropped.
func (g *Gateway) Signal(ctx context.Context, hub *catalog.Hub, req *pb.SignalEntityRequest) (*pb.SignalEntityResponse, error) {
	id, err := limit.EntityID(req.InstanceId)
	if err := limit.First(err, limit.Operation(req.Name, req.RequestId, req.Input, req.ScheduledTime)); err != nil {
		return nil, err
	}
	event := &pb.EntityOperationSignaledEvent{RequestId: req.RequestId, Operation: req.Name, Input: req.Input, ScheduledTime: req.ScheduledTime}
	if !uuidPattern.MatchString(event.RequestId) {
		event.RequestId = uuid.NewString()
	}
	requestID := sha256.Sum256(fmt.Appendf(nil, "%d %s %s", hub.Id, event.RequestId, id))
	signal := g.telling(hub, id, entity.Signal(event))
	g.nameByClient(signal, requestID[:16])
	_, err = g.send(ctx, hub, signal)
	return &pb.SignalEntityResponse{}, err
}

// GetEntity reads an entity that has a state.
func (g *Gateway) GetEntity(ctx context.Context, hub *catalog.Hub, req *pb.GetEntityRequest) (*pb.GetEntityResponse, error) {
	id, err := limit.EntityID(req.InstanceId)
	if err != nil {
		return nil, err
	}
	resp, err := g.get(ctx, hub, id, &peerv1.Get{Payloads: req.IncludeState})
	return &pb.GetEntityResponse{Exists: resp.GetEntity() != nil, Entity: resp.GetEntity()}, err
}

// CleanEntities finds nothing to do: an empty entity is deleted, and a lock is released, in the step that makes it so.
func (g *Gateway) CleanEntities(context.Context, *catalog.Hub, *pb.CleanEntityStorageRequest) (*pb.CleanEntityStorageResponse, error) {
	return &pb.CleanEntityStorageResponse{}, nil
}
