package gateway

import (
	"context"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/cluster/caller"
	"github.com/perdure-dev/perdure/cluster/catalog"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const batchIDs = 500

func (g *Gateway) instance(ctx context.Context, hub *catalog.Hub, req *pb.GetInstanceRequest, until peerv1.Until) (*pb.GetInstanceResponse, error) {
	check := limit.InstanceID
	if until == peerv1.Until_UNTIL_UNSPECIFIED {
		check = limit.AnyID
	}
	if err := check(req.InstanceId); err != nil {
		return nil, err
	}
	resp, err := g.get(ctx, hub, req.InstanceId, &peerv1.Get{Payloads: req.GetInputsAndOutputs, Until: until})
	return &pb.GetInstanceResponse{Exists: resp.GetInstance() != nil, OrchestrationState: resp.GetInstance()}, fault.Harmless(err)
}

// Get reads an instance.
func (g *Gateway) Get(ctx context.Context, hub *catalog.Hub, req *pb.GetInstanceRequest) (*pb.GetInstanceResponse, error) {
	return g.instance(ctx, hub, req, peerv1.Until_UNTIL_UNSPECIFIED)
}

// WaitForStart returns once an instance exists and is no longer pending.
func (g *Gateway) WaitForStart(ctx context.Context, hub *catalog.Hub, req *pb.GetInstanceRequest) (*pb.GetInstanceResponse, error) {
	return g.instance(ctx, hub, req, peerv1.Until_UNTIL_STARTED)
}

// WaitForCompletion returns once an instance exists and has finished.
func (g *Gateway) WaitForCompletion(ctx context.Context, hub *catalog.Hub, req *pb.GetInstanceRequest) (*pb.GetInstanceResponse, error) {
	return g.instance(ctx, hub, req, peerv1.Until_UNTIL_FINISHED)
}

// steer sends a message that the audit records to an instance, unless its id or one of the checks is bad.
func (g *Gateway) steer(ctx context.Context, hub *catalog.Hub, id string, message *storev1.Message, checks ...error) error {
	if err := limit.First(limit.InstanceID(id), limit.First(checks...)); err != nil {
		return err
	}
	req := g.telling(hub, id, message)
	req.By = g.by(ctx)
	_, err := g.send(ctx, hub, req)
	return err
}

// RaiseEvent queues an event for an instance.
func (g *Gateway) RaiseEvent(ctx context.Context, hub *catalog.Hub, req *pb.RaiseEventRequest) (*pb.RaiseEventResponse, error) {
	if err := limit.First(limit.InstanceID(req.InstanceId), checkEvent(req)); err != nil {
		return nil, err
	}
	_, err := g.send(ctx, hub, g.telling(hub, req.InstanceId, eventMessage(req)))
	return &pb.RaiseEventResponse{}, err
}

func eventMessage(req *pb.RaiseEventRequest) *storev1.Message {
	raised := &pb.EventRaisedEvent{Name: req.Name, Input: req.Input}
	return actors.Notify("", &pb.HistoryEvent{EventType: &pb.HistoryEvent_EventRaised{EventRaised: raised}})
}

func checkEvent(req *pb.RaiseEventRequest) error {
	return limit.First(limit.Name("the event's name", req.Name), limit.Payload("the event's data", req.Input))
}

// Terminate ends an instance at once. Of one that has finished, it drops the activities that are left.
// A missing id is NotFound, unless the request is recursive and the id still leads to descendants.
func (g *Gateway) Terminate(ctx context.Context, hub *catalog.Hub, req *pb.TerminateRequest) (*pb.TerminateResponse, error) {
	if req.Recursive {
		if err := g.awaitLinks(ctx); err != nil {
			return nil, err
		}
	}
	message := &storev1.Message{Kind: &storev1.Message_Terminate{Terminate: &storev1.Terminate{Output: req.Output, Recursive: req.Recursive}}}
	return &pb.TerminateResponse{}, g.steer(ctx, hub, req.InstanceId, message, limit.Payload("the output", req.Output))
}

// ForceTerminate ends a batch of instances, and lists those that it did not.
func (g *Gateway) ForceTerminate(
	ctx context.Context, hub *catalog.Hub, req *pb.SkipGracefulOrchestrationTerminationsRequest,
) (*pb.SkipGracefulOrchestrationTerminationsResponse, error) {
	ids := req.InstanceBatch.GetInstanceIds()
	if err := limit.First(checkBatch(ids), limit.Payload("the reason", req.Reason)); err != nil {
		return nil, err
	}
	message := &storev1.Message{Kind: &storev1.Message_Terminate{Terminate: &storev1.Terminate{Output: req.Reason, Strict: true}}}
	ctx = caller.WithReason(ctx, req.Reason.GetValue())
	refused, err := each(ids, func(id string) (bool, error) {
		err := g.steer(ctx, hub, id, message)
		if fault.WrongState.Is(err) || fault.Invalid.Is(err) {
			return true, nil
		}
		return false, partial(err)
	})
	resp := new(pb.SkipGracefulOrchestrationTerminationsResponse)
	for i, id := range ids {
		if refused[i] {
			resp.UnterminatedInstanceIds = append(resp.UnterminatedInstanceIds, id)
		}
	}
	return resp, err
}

// partial is for the failure of one of a request's several changes, others of which may have been committed.
func partial(err error) error {
	if fault.Unavailable.Is(err) {
		return fault.Uncertain.Errorf("%v", err)
	}
	return err
}

func checkBatch(ids []string) error {
	if len(ids) > batchIDs {
		return fault.Invalid.Errorf("a batch may name %d instances, and this one names %d", batchIDs, len(ids))
	}
	return nil
}

// Suspend holds back an instance's events.
func (g *Gateway) Suspend(ctx context.Context, hub *catalog.Hub, req *pb.SuspendRequest) (*pb.SuspendResponse, error) {
	message := &storev1.Message{Kind: &storev1.Message_Suspend{Suspend: &storev1.Suspend{Reason: req.Reason}}}
	ctx = caller.WithReason(ctx, req.Reason.GetValue())
	return &pb.SuspendResponse{}, g.steer(ctx, hub, req.InstanceId, message, limit.Payload("the reason", req.Reason))
}

// Resume undoes Suspend.
func (g *Gateway) Resume(ctx context.Context, hub *catalog.Hub, req *pb.ResumeRequest) (*pb.ResumeResponse, error) {
	message := &storev1.Message{Kind: &storev1.Message_Resume{Resume: &storev1.Resume{Reason: req.Reason}}}
	ctx = caller.WithReason(ctx, req.Reason.GetValue())
	return &pb.ResumeResponse{}, g.steer(ctx, hub, req.InstanceId, message, limit.Payload("the reason", req.Reason))
}
