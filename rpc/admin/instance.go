package admin

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/cluster/caller"
	"github.com/perdure-dev/perdure/cluster/catalog"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

const (
	historyPageBytes = 8 << 20
	purgeSlice       = 2 * time.Second
)

func payload(text *string) *wrapperspb.StringValue {
	if text == nil {
		return nil
	}
	return wrapperspb.String(*text)
}

// GetInstance returns an instance with its payloads.
func (s *Service) GetInstance(ctx context.Context, req *adminv1.GetInstanceRequest) (*adminv1.GetInstanceResponse, error) {
	_, state, err := s.instance(ctx, req.Hub, req.InstanceId, true)
	return &adminv1.GetInstanceResponse{Instance: state}, err
}

// instance finds an instance. Unlike the SDKs' calls, the service reports a mistyped id.
func (s *Service) instance(ctx context.Context, path, id string, payloads bool) (*catalog.Hub, *dt.OrchestrationState, error) {
	hub, err := s.cfg.Catalog.Hub(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	found, err := s.cfg.Gateway.Get(ctx, hub, &dt.GetInstanceRequest{InstanceId: id, GetInputsAndOutputs: payloads})
	if err == nil && !found.Exists {
		err = orchestration.NotFound(id)
	}
	return hub, found.GetOrchestrationState(), err
}

// unfinished finds an instance that can still be steered. For one that cannot, the SDKs' calls do nothing in silence.
func (s *Service) unfinished(ctx context.Context, path, id string) (*catalog.Hub, error) {
	hub, state, err := s.instance(ctx, path, id, false)
	if err == nil && orchestration.Finished(state.OrchestrationStatus) {
		err = fault.WrongState.Errorf("the instance %q has finished already", id)
	}
	return hub, err
}

// GetHistory returns a page of an instance's events.
func (s *Service) GetHistory(ctx context.Context, req *adminv1.GetHistoryRequest) (*adminv1.GetHistoryResponse, error) {
	hub, state, err := s.instance(ctx, req.Hub, req.InstanceId, false)
	if err != nil {
		return nil, err
	}
	page := &adminv1.GetHistoryResponse{ExecutionId: state.ExecutionId.GetValue()}
	if req.ExecutionId != "" && req.ExecutionId != page.ExecutionId {
		return nil, fault.WrongState.Errorf("the instance has begun a new execution; read its history from the start")
	}
	skip, size, full := int(req.Skip), 0, errors.New("the page is full")
	read := &dt.StreamInstanceHistoryRequest{InstanceId: req.InstanceId, ExecutionId: state.ExecutionId}
	err = s.cfg.Gateway.History(ctx, hub, read, func(chunk *dt.HistoryChunk) error {
		if page.More = size > historyPageBytes; page.More {
			return full
		}
		skipped := min(skip, len(chunk.Events))
		skip, chunk.Events = skip-skipped, chunk.Events[skipped:]
		page.Events, size = append(page.Events, chunk.Events...), size+proto.Size(chunk)
		return nil
	})
	if errors.Is(err, full) {
		return page, nil
	}
	if err != nil {
		return nil, err
	}
	steered, err := s.cfg.Gateway.Steered(ctx, hub, req.InstanceId)
	for _, record := range steered {
		shown := showRecord(record)
		shown.Hub = hub.Path()
		shown.Target = req.InstanceId
		page.Steered = append(page.Steered, shown)
	}
	return page, err
}

// StartInstance starts an orchestration.
func (s *Service) StartInstance(ctx context.Context, req *adminv1.StartInstanceRequest) (*adminv1.StartInstanceResponse, error) {
	hub, err := s.cfg.Catalog.Hub(ctx, req.Hub)
	if err != nil {
		return nil, err
	}
	started, err := s.cfg.Gateway.Start(ctx, hub, &dt.CreateInstanceRequest{
		InstanceId: req.InstanceId, Name: req.Name, Version: payload(req.Version), Input: payload(req.Input),
		Tags: req.Tags, ScheduledStartTimestamp: req.StartAt,
		// A mistyped id must not replace the record of an earlier run.
		OrchestrationIdReusePolicy: &dt.OrchestrationIdReusePolicy{},
	}, false)
	return &adminv1.StartInstanceResponse{InstanceId: started.GetInstanceId()}, err
}

// RaiseEvent sends an event to an instance.
func (s *Service) RaiseEvent(ctx context.Context, req *adminv1.RaiseEventRequest) (*adminv1.RaiseEventResponse, error) {
	hub, err := s.unfinished(ctx, req.Hub, req.InstanceId)
	if err == nil {
		_, err = s.cfg.Gateway.RaiseEvent(ctx, hub, &dt.RaiseEventRequest{InstanceId: req.InstanceId, Name: req.Name, Input: payload(req.Input)})
	}
	return &adminv1.RaiseEventResponse{}, err
}

// SteerInstance suspends, resumes, terminates or rewinds an instance.
func (s *Service) SteerInstance(ctx context.Context, req *adminv1.SteerInstanceRequest) (*adminv1.SteerInstanceResponse, error) {
	id, reason := req.InstanceId, payload(req.Reason)
	hub, err := s.unfinished(ctx, req.Hub, id)
	if fault.WrongState.Is(err) && s.steersFinished(ctx, hub, req) {
		err = nil
	}
	if fault.NotFound.Is(err) && req.Steering == adminv1.Steering_STEERING_TERMINATE && req.Recursive {
		if purged := s.cfg.Catalog.View().Hub(req.Hub); purged != nil && s.cfg.Gateway.HasLeftChildren(ctx, purged, id) {
			hub, err = purged, nil
		}
	}
	if err != nil {
		return nil, err
	}
	switch req.Steering {
	case adminv1.Steering_STEERING_SUSPEND:
		_, err = s.cfg.Gateway.Suspend(ctx, hub, &dt.SuspendRequest{InstanceId: id, Reason: reason})
	case adminv1.Steering_STEERING_RESUME:
		_, err = s.cfg.Gateway.Resume(ctx, hub, &dt.ResumeRequest{InstanceId: id, Reason: reason})
	case adminv1.Steering_STEERING_TERMINATE:
		_, err = s.cfg.Gateway.Terminate(caller.WithReason(ctx, unquote(req.GetReason())), hub, &dt.TerminateRequest{InstanceId: id, Output: reason, Recursive: req.Recursive})
	case adminv1.Steering_STEERING_REWIND:
		_, err = s.cfg.Gateway.Rewind(ctx, hub, &dt.RewindInstanceRequest{InstanceId: id, Reason: reason})
	default:
		err = fault.Invalid.Errorf("the field steering must say what to do")
	}
	if err != nil {
		return nil, err
	}
	_, state, _ := s.instance(ctx, req.Hub, id, false) // The change stands, whether or not its result can be shown.
	return &adminv1.SteerInstanceResponse{Instance: state}, nil
}

// unquote returns the text of a reason that has been written as JSON, since it becomes an output.
func unquote(reason string) (text string) {
	if json.Unmarshal([]byte(reason), &text) != nil {
		return reason
	}
	return text
}

// steersFinished reports whether a request can still do something to an instance that has finished.
func (s *Service) steersFinished(ctx context.Context, hub *catalog.Hub, req *adminv1.SteerInstanceRequest) bool {
	if req.Steering != adminv1.Steering_STEERING_TERMINATE {
		return req.Steering == adminv1.Steering_STEERING_REWIND
	}
	if req.Recursive {
		return true
	}
	found, err := s.cfg.Gateway.Inspect(ctx, hub, req.InstanceId)
	return err != nil || len(explain(hub, found).Waits) > 0
}

// RestartInstance starts an instance again from its input.
func (s *Service) RestartInstance(ctx context.Context, req *adminv1.RestartInstanceRequest) (*adminv1.RestartInstanceResponse, error) {
	hub, err := s.cfg.Catalog.Hub(ctx, req.Hub)
	if err != nil {
		return nil, err
	}
	restarted, err := s.cfg.Gateway.Restart(ctx, hub, &dt.RestartInstanceRequest{InstanceId: req.InstanceId, RestartWithNewInstanceId: req.NewId}, false)
	return &adminv1.RestartInstanceResponse{InstanceId: restarted.GetInstanceId()}, err
}

// PurgeInstances deletes one finished instance, or for a few seconds those that pass a filter.
func (s *Service) PurgeInstances(ctx context.Context, req *adminv1.PurgeInstancesRequest) (*adminv1.PurgeInstancesResponse, error) {
	hub, err := s.cfg.Catalog.Hub(ctx, req.Hub)
	if err != nil {
		return nil, err
	}
	purge := &dt.PurgeInstancesRequest{Recursive: req.Recursive}
	switch {
	case slices.ContainsFunc(req.Statuses, func(status dt.OrchestrationStatus) bool { return !slices.Contains(catalog.FinishedStatuses, status) }):
		return nil, fault.Invalid.Errorf("only finished instances can be purged; terminate the others first")
	case req.InstanceId != "" && req.CreatedTo == nil && len(req.Statuses) == 0:
		purge.Request = &dt.PurgeInstancesRequest_InstanceId{InstanceId: req.InstanceId}
	case req.InstanceId == "" && req.CreatedTo != nil:
		purge.Request = &dt.PurgeInstancesRequest_PurgeInstanceFilter{PurgeInstanceFilter: &dt.PurgeInstanceFilter{
			CreatedTimeTo: req.CreatedTo, RuntimeStatus: req.Statuses, Timeout: durationpb.New(purgeSlice),
		}}
	default:
		return nil, fault.Invalid.Errorf("a purge takes either an instance's id, or a time with any statuses")
	}
	done, unfinished, err := s.cfg.Gateway.PurgeAndCount(ctx, hub, purge)
	if err == nil && req.InstanceId != "" && done.DeletedInstanceCount == 0 && unfinished == 0 {
		err = orchestration.NotFound(req.InstanceId)
	}
	return &adminv1.PurgeInstancesResponse{Purged: uint32(done.GetDeletedInstanceCount()), More: !done.GetIsComplete().GetValue(), Unfinished: unfinished}, err
}
