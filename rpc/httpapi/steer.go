package httpapi

import (
	"context"
	"net/http"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/cluster/caller"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
)

func gone(state *pb.OrchestrationState) error {
	cause := fault.WrongState.Errorf("the orchestration '%s' has finished, and is %s", state.InstanceId, orchestration.StatusTitle(state.OrchestrationStatus))
	return &httpError{error: cause, status: http.StatusGone}
}

// checkUnfinished refuses what the SDKs' calls would drop in silence.
func (x *exchange) checkUnfinished(ctx context.Context, a admitted) error {
	state, err := x.find(ctx, a, false)
	if err == nil && orchestration.Finished(state.OrchestrationStatus) {
		return gone(state)
	}
	return err
}

// steer makes a change to an instance that has not finished.
func (x *exchange) steer(change func(context.Context, admitted) error) error {
	return x.call(func(ctx context.Context, a admitted) error {
		if err := x.checkUnfinished(ctx, a); err != nil {
			return err
		}
		return writeAccepted(x.w, change(ctx, a))
	})
}

func (x *exchange) reason() *wrapperspb.StringValue {
	if x.query.reason == "" {
		return nil
	}
	return wrapperspb.String(x.query.reason)
}

func (x *exchange) terminate() error {
	return x.steer(func(ctx context.Context, a admitted) error {
		req := &pb.TerminateRequest{InstanceId: x.target.id}
		// The reason becomes the output, which SDKs read as JSON.
		if x.query.reason != "" {
			req.Output = wrapperspb.String(string(quote(x.query.reason)))
		}
		_, err := x.gateway.Terminate(caller.WithReason(ctx, x.query.reason), a.hub, req)
		return err
	})
}

func (x *exchange) suspend() error {
	return x.steer(func(ctx context.Context, a admitted) error {
		_, err := x.gateway.Suspend(ctx, a.hub, &pb.SuspendRequest{InstanceId: x.target.id, Reason: x.reason()})
		return err
	})
}

func (x *exchange) resume() error {
	return x.steer(func(ctx context.Context, a admitted) error {
		_, err := x.gateway.Resume(ctx, a.hub, &pb.ResumeRequest{InstanceId: x.target.id, Reason: x.reason()})
		return err
	})
}

func (x *exchange) rewind() error {
	return x.call(func(ctx context.Context, a admitted) error {
		state, err := x.find(ctx, a, false)
		if err != nil {
			return err
		}
		if state.OrchestrationStatus == orchestration.Completed || state.OrchestrationStatus == orchestration.Terminated {
			return gone(state)
		}
		_, err = x.gateway.Rewind(ctx, a.hub, &pb.RewindInstanceRequest{InstanceId: x.target.id, Reason: x.reason()})
		return writeAccepted(x.w, err)
	})
}
