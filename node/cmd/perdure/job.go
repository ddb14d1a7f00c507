package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() {
	register("", func() *cobra.Command {
		return group("job", "Follow and cancel the bulk operations that --all starts", jobListCommand(), jobShowCommand(), jobCancelCommand())
	})
}

// enumName returns the value of an enum as users type it.
func enumName(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}

func showJobState(job *adminv1.Job) string { return enumName(job.State, "JOB_STATE_") }

func showAction(job *adminv1.Job) string { return enumName(job.Action, "JOB_ACTION_") }

func hasEnded(job *adminv1.Job) bool {
	return job.State == adminv1.JobState_JOB_STATE_DONE || job.State == adminv1.JobState_JOB_STATE_CANCELED
}

func showProgress(job *adminv1.Job) string {
	text := fmt.Sprintf("%d of %d done, %d skipped, %d failed", job.Done, job.Matched, job.Skipped, job.Failed)
	if job.State == adminv1.JobState_JOB_STATE_LISTING {
		text = fmt.Sprintf("%d found so far", job.Matched)
	}
	if job.Untried > 0 {
		text += fmt.Sprintf("; no worker had tried %d of the rewinds, and those that their code refuses will be failed again", job.Untried)
	}
	if job.Cause != "" && !hasEnded(job) {
		text += "; waiting, since " + job.Cause
	}
	return text
}

// awaitJob shows a job's progress until it is what the caller waits for. It outlasts an election.
func awaitJob(c *client, id string, isOver func(*adminv1.Job) bool) (job *adminv1.Job, err error) {
	progress, noted := "", time.Now()
	err = c.await(func() (bool, string, error) {
		found, err := c.admin.GetJob(c.ctx, &adminv1.GetJobRequest{Hub: c.hub, Id: id})
		if connect.IsWireError(err) && connect.CodeOf(err) == connect.CodeUnavailable {
			return false, c.explain(err).Error(), nil
		}
		if err != nil {
			return false, "", err
		}
		job = found.Job
		if time.Since(noted) > progressInterval {
			progress = showProgress(job)
			noted = time.Now()
		}
		return isOver(job), progress, nil
	})
	return job, err
}

// followJob waits for a job's end and shows it. It fails unless the job has been through all its instances, and none has failed.
func followJob(c *client, id string) error {
	const problemsShown = 20
	if _, err := awaitJob(c, id, hasEnded); err != nil {
		return err
	}
	found, err := c.admin.GetJob(c.ctx, &adminv1.GetJobRequest{Hub: c.hub, Id: id, PageSize: problemsShown})
	if err != nil {
		return err
	}
	job := found.Job
	err = c.print(found, func() {
		c.line("Job %s is %s: %s.", id, showJobState(job), showProgress(job))
		printProblems(c, found.Problems)
	})
	if found.NextPageToken != "" {
		c.note("`perdure job show %s --hub %s --limit 0` lists the rest.", id, c.hub)
	}
	switch {
	case err != nil:
		return err
	case job.State == adminv1.JobState_JOB_STATE_CANCELED:
		return errors.New("job " + id + " was canceled")
	case job.Failed > 0:
		return fmt.Errorf("job %s could not %s %d of its instances", id, showAction(job), job.Failed)
	}
	return nil
}

func printProblems(c *client, problems []*adminv1.JobProblem) {
	if len(problems) == 0 {
		return
	}
	c.line("")
	c.table("INSTANCE,OUTCOME,CAUSE", rowsOf(problems, func(p *adminv1.JobProblem) []any {
		if p.Skipped {
			return []any{p.InstanceId, "skipped", p.Cause}
		}
		return []any{p.InstanceId, "failed", p.Cause}
	}))
}

func jobListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List a hub's jobs, the newest first", Example: "  perdure job list --hub orders"}
	return inHub(cmd, func(c *client, _ []string) error {
		list, err := c.admin.ListJobs(c.ctx, &adminv1.ListJobsRequest{Hub: c.hub})
		if err != nil {
			return err
		}
		return c.print(list, func() {
			c.table("ID,ACTION,STATE,MATCHED,DONE,SKIPPED,FAILED,CREATED,BY", rowsOf(list.Jobs, func(j *adminv1.Job) []any {
				return []any{j.Id, showAction(j), showJobState(j), j.Matched, j.Done, j.Skipped, j.Failed, j.Created, j.Subject}
			}))
		})
	})
}

func jobShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show ID", Short: "Show a job, and what it could not do and why", Example: "  perdure job show 7 --hub orders"}
	limit, token := addPageFlags(cmd)
	wait := cmd.Flags().Bool("wait", false, "show its progress until it ends")
	return inHub(cmd, func(c *client, args []string) (err error) {
		if *wait {
			return followJob(c, args[0])
		}
		all := new(adminv1.GetJobResponse)
		all.NextPageToken, err = pages(c, *limit, *token, func(size uint32, token string) (int, string, error) {
			page, err := c.admin.GetJob(c.ctx, &adminv1.GetJobRequest{Hub: c.hub, Id: args[0], PageSize: size, PageToken: token})
			all.Job = page.GetJob()
			all.Problems = append(all.Problems, page.GetProblems()...)
			return len(page.GetProblems()), page.GetNextPageToken(), err
		})
		if err != nil {
			return err
		}
		return c.print(all, func() { printJob(c, all) })
	})
}

func printJob(c *client, found *adminv1.GetJobResponse) {
	j, action := found.Job, showAction(found.Job)
	if j.Recursive {
		action += " --recursive"
	}
	if j.NewId {
		action += " --new-id"
	}
	cause := ""
	if hasEnded(j) {
		cause = j.Cause
	}
	c.fields("Job", j.Id, "Action", action, "Filter", describeFilter(j.Filter), "State", showJobState(j), "Cause", cause, "Progress", showProgress(j),
		"Rate", fmt.Sprintf("%d a second", j.Rate), "By", j.Subject, "Reason", j.Reason, "Created", j.Created, "Ended", j.Ended)
	printProblems(c, found.Problems)
}

func jobCancelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel ID", Short: "Stop a job; what it has done stays done", Example: "  perdure job cancel 7 --hub orders"}
	return inHub(cmd, func(c *client, args []string) error {
		canceled, err := c.admin.CancelJob(c.ctx, &adminv1.CancelJobRequest{Hub: c.hub, Id: args[0]})
		job := canceled.GetJob()
		if job != nil && !hasEnded(job) {
			job, err = awaitJob(c, args[0], hasEnded)
		}
		if err != nil {
			return err
		}
		if job == nil {
			return c.done(canceled, "Job %s is canceled.", args[0])
		}
		return c.done(job, "Job %s is canceled: %s.", args[0], showProgress(job))
	})
}
