package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/cron"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/metering"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const nextTimesShown = 5

// outcomes leaves out the states of a run that is pending.
var outcomes = map[storev1.CronRunState]adminv1.CronOutcome{
	cron.Started: adminv1.CronOutcome_CRON_OUTCOME_STARTED,
	cron.Skipped: adminv1.CronOutcome_CRON_OUTCOME_SKIPPED,
	cron.Missed:  adminv1.CronOutcome_CRON_OUTCOME_MISSED,
	cron.Refused: adminv1.CronOutcome_CRON_OUTCOME_REFUSED,
}

// SetCron creates, changes, pauses or resumes a schedule.
func (s *Service) SetCron(ctx context.Context, req *adminv1.SetCronRequest) (*adminv1.SetCronResponse, error) {
	if err := catalog.CheckName("schedule", req.Name); err != nil {
		return nil, err
	}
	if adminv1.Overlap_name[int32(req.Overlap)] == "" {
		return nil, fault.Invalid.Errorf("the overlap must be skip, allow or replace")
	}
	change := &peerv1.CronChange{
		Name: req.Name, MayCreate: modes[req.Mode] != catalog.ChangeOnly, MayChange: modes[req.Mode] != catalog.CreateOnly,
		Orchestration: req.Orchestration, Spec: req.Spec, TimeZone: req.TimeZone, CatchUp: req.CatchUp, Paused: req.Paused,
		Version: req.Version, Input: payload(req.Input),
		Overlap: storev1.Overlap(req.Overlap), // The two schemas number them alike.
	}
	if req.Tags != nil {
		change.Tags = &peerv1.CronChange_Tags{Tags: req.Tags.Tags}
	}
	resp, err := s.changeAutomation(ctx, req.Hub, &peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_SetCron{SetCron: change}})
	return &adminv1.SetCronResponse{Cron: onlyCron(resp)}, err
}

// RunCron asks for one run now.
func (s *Service) RunCron(ctx context.Context, req *adminv1.RunCronRequest) (*adminv1.RunCronResponse, error) {
	resp, err := s.changeAutomation(ctx, req.Hub, &peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_RunCron{RunCron: req.Name}})
	return &adminv1.RunCronResponse{InstanceId: resp.GetInstanceId()}, err
}

// DeleteCron deletes a schedule, and none of its instances.
func (s *Service) DeleteCron(ctx context.Context, req *adminv1.DeleteCronRequest) (*adminv1.DeleteCronResponse, error) {
	_, err := s.changeAutomation(ctx, req.Hub, &peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_DeleteCron{DeleteCron: req.Name}})
	return &adminv1.DeleteCronResponse{}, err
}

// GetCron returns a schedule with its next times and its last runs.
func (s *Service) GetCron(ctx context.Context, req *adminv1.GetCronRequest) (*adminv1.GetCronResponse, error) {
	resp, err := s.readAutomation(ctx, req.Hub, &peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_GetCron{GetCron: req.Name}})
	return &adminv1.GetCronResponse{Cron: onlyCron(resp)}, err
}

// ListCrons lists a hub's schedules by their names.
func (s *Service) ListCrons(ctx context.Context, req *adminv1.ListCronsRequest) (*adminv1.ListCronsResponse, error) {
	resp, err := s.readAutomation(ctx, req.Hub, &peerv1.AutomationRequest{Op: &peerv1.AutomationRequest_ListCrons{ListCrons: &peerv1.AutomationRequest_List{}}})
	list := new(adminv1.ListCronsResponse)
	for _, stored := range resp.GetCrons() {
		shown := showCron(stored, 1)
		shown.Runs = shown.Runs[:min(len(shown.Runs), 1)]
		list.Crons = append(list.Crons, shown)
	}
	return list, err
}

func onlyCron(resp *peerv1.AutomationResponse) *adminv1.Cron {
	if len(resp.GetCrons()) == 0 {
		return nil
	}
	shown := showCron(resp.Crons[0], nextTimesShown)
	shown.Tags = resp.Start.Tags
	if version := resp.Start.Version; version != nil {
		shown.Version = &version.Value
	}
	if input := resp.Start.Input; input != nil {
		shown.Input = &input.Value
	}
	return shown
}

func showCron(c *storev1.Cron, nextTimes int) *adminv1.Cron {
	shown := &adminv1.Cron{
		Name: c.Name, Orchestration: c.Orchestration, Spec: c.Spec, TimeZone: c.TimeZone, Overlap: adminv1.Overlap(c.Overlap),
		CatchUp: !c.NoCatchUp, Paused: c.Paused,
	}
	times, err := cron.TimesOf(c, metering.Zone)
	for next := c.Next; err == nil && !c.Paused && next != 0 && len(shown.NextTimes) < nextTimes; next = times.Next(next) {
		shown.NextTimes = append(shown.NextTimes, actors.Timestamp(next))
	}
	for _, run := range slices.Backward(slices.Concat(c.Runs, c.Pending)) {
		shown.Runs = append(shown.Runs, &adminv1.CronRun{
			Due: actors.Timestamp(run.Due), InstanceId: run.InstanceId, Cause: run.Cause, Manual: run.Manual, CatchUp: run.CatchUp,
			Outcome: cmp.Or(outcomes[run.State], adminv1.CronOutcome_CRON_OUTCOME_PENDING),
		})
	}
	return shown
}
