package admin

import (
	"context"
	"encoding/base64"
	"strconv"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/caller"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

func (s *Service) readAutomation(ctx context.Context, path string, req *peerv1.AutomationRequest) (*peerv1.AutomationResponse, error) {
	hub, err := s.cfg.Catalog.Hub(ctx, path)
	if err != nil {
		return nil, err
	}
	return s.cfg.Automation.Read(ctx, hub, req)
}

func (s *Service) changeAutomation(ctx context.Context, path string, req *peerv1.AutomationRequest) (*peerv1.AutomationResponse, error) {
	hub, err := s.cfg.Catalog.Hub(ctx, path)
	if err != nil {
		return nil, err
	}
	return s.cfg.Automation.Change(ctx, hub, req)
}

// CreateJob begins to list the instances of a bulk operation.
func (s *Service) CreateJob(ctx context.Context, req *adminv1.CreateJobRequest) (*adminv1.CreateJobResponse, error) {
	// The two schemas number their actions and states alike.
	asked := &storev1.Job{Action: storev1.JobAction(req.Action), Recursive: req.Recursive, NewId: req.NewId, Rate: req.Rate, Confirmed: req.Confirmed}
	filter, err := storeFilter(req.Filter)
	if err != nil {
		return nil, err
	}
	if req.Filter != nil {
		asked.Filter = filter
	}
	create := &peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_CreateJob{CreateJob: asked}}
	resp, err := s.changeAutomation(caller.WithReason(ctx, req.Reason), req.Hub, create)
	return &adminv1.CreateJobResponse{Job: onlyJob(resp)}, err
}

// ConfirmJob lets a job act on what it has listed.
func (s *Service) ConfirmJob(ctx context.Context, req *adminv1.ConfirmJobRequest) (*adminv1.ConfirmJobResponse, error) {
	number, err := jobNumber(req.Id)
	if err != nil {
		return nil, err
	}
	resp, err := s.changeAutomation(ctx, req.Hub, &peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_ConfirmJob{ConfirmJob: number}})
	return &adminv1.ConfirmJobResponse{Job: onlyJob(resp)}, err
}

// CancelJob has a job begin on no more instances.
func (s *Service) CancelJob(ctx context.Context, req *adminv1.CancelJobRequest) (*adminv1.CancelJobResponse, error) {
	number, err := jobNumber(req.Id)
	if err != nil {
		return nil, err
	}
	resp, err := s.changeAutomation(ctx, req.Hub, &peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_CancelJob{CancelJob: number}})
	return &adminv1.CancelJobResponse{Job: onlyJob(resp)}, err
}

// GetJob returns a job, and a page of the instances that it has left alone.
func (s *Service) GetJob(ctx context.Context, req *adminv1.GetJobRequest) (*adminv1.GetJobResponse, error) {
	number, err := jobNumber(req.Id)
	if err != nil {
		return nil, err
	}
	after, err := base64.RawURLEncoding.DecodeString(req.PageToken)
	if err != nil {
		return nil, fault.Invalid.Errorf("the page token is not one that a job gave out; start again without it")
	}
	get := &peerv1.AutomationRequest_GetJob{Number: number, Problems: req.PageSize, After: after}
	resp, err := s.readAutomation(ctx, req.Hub, &peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_GetJob_{GetJob: get}})
	found := &adminv1.GetJobResponse{Job: onlyJob(resp), NextPageToken: base64.RawURLEncoding.EncodeToString(resp.GetMoreAfter())}
	for _, problem := range resp.GetProblems() {
		found.Problems = append(found.Problems, &adminv1.JobProblem{InstanceId: problem.Id, Skipped: problem.Skipped, Cause: problem.Cause})
	}
	return found, err
}

// ListJobs lists a hub's jobs, the newest first.
func (s *Service) ListJobs(ctx context.Context, req *adminv1.ListJobsRequest) (*adminv1.ListJobsResponse, error) {
	resp, err := s.readAutomation(ctx, req.Hub, &peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_ListJobs{ListJobs: &peerv1.AutomationRequest_List{}}})
	list := new(adminv1.ListJobsResponse)
	for _, j := range resp.GetJobs() {
		list.Jobs = append(list.Jobs, showJob(j))
	}
	return list, err
}

func jobNumber(id string) (uint64, error) {
	number, err := strconv.ParseUint(id, 10, 32)
	if err != nil || number == 0 {
		return 0, fault.Invalid.Errorf("a job's id is a number from 1, and %.40q is not; `perdure job list` shows them", id)
	}
	return number, nil
}

func showJobNumber(number uint64) string {
	if number == 0 {
		return ""
	}
	return strconv.FormatUint(number, 10)
}

func onlyJob(resp *peerv1.AutomationResponse) *adminv1.Job {
	if len(resp.GetJobs()) == 0 {
		return nil
	}
	return showJob(resp.Jobs[0])
}

func showJob(j *storev1.Job) *adminv1.Job {
	return &adminv1.Job{
		Id: showJobNumber(j.Number), Action: adminv1.JobAction(j.Action), Filter: showFilter(j.Filter), Recursive: j.Recursive, NewId: j.NewId,
		Rate: j.Rate, Subject: j.By.Subject, Reason: j.By.Reason, State: adminv1.JobState(j.State),
		Created: actors.Timestamp(j.Created), Ended: timeUnlessZero(j.Ended),
		Matched: uint32(j.Matched), Done: uint32(j.Done), Skipped: uint32(j.Skipped), Failed: uint32(j.Failed), Cause: j.Cause,
		Children: uint32(j.Children), Untried: uint32(j.Untried),
	}
}

func timeUnlessZero(micros int64) *timestamppb.Timestamp {
	if micros == 0 {
		return nil
	}
	return actors.Timestamp(micros)
}
