package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

// bulk holds the flags with which a command for one instance becomes a job for many.
type bulk struct {
	cmd    *cobra.Command
	create *adminv1.CreateJobRequest
	filter filterFlags

	all, yes, noWait bool
	rate             *uint32
}

func addBulkFlags(cmd *cobra.Command, action adminv1.JobAction) *bulk {
	b := &bulk{cmd: cmd, filter: addFilterFlags(cmd)}
	b.create = &adminv1.CreateJobRequest{Action: action, Filter: b.filter.InstanceFilter}
	flags := cmd.Flags()
	flags.BoolVar(&b.all, "all", false, "in place of an id: every instance that passes the filters, as a job")
	flags.BoolVar(&b.yes, "yes", false, "with --all: do not ask first")
	flags.BoolVar(&b.noWait, "no-wait", false, "with --all: print the job's id once it has begun, and leave it running")
	b.rate = flags.Uint32("rate", 1000, "with --all: the most instances a second")
	return b
}

// isAsked reports whether the command is for many instances. It refuses a command that is neither for one nor for many.
// The filters that are exempt have a meaning of their own without --all.
func (b *bulk) isAsked(args []string, exempt ...string) (bool, error) {
	filters := slices.DeleteFunc(b.filter.typed(), func(name string) bool { return slices.Contains(exempt, name) })
	switch {
	case b.all && len(args) > 0:
		return false, misuse(b.cmd, errors.New("give either an id or --all"))
	case b.all && *b.rate == 0:
		return false, misuse(b.cmd, errors.New("--rate must be at least 1"))
	case b.all:
		return true, b.filter.checkNoneEmpty()
	case len(filters) > 0:
		return false, misuse(b.cmd, fmt.Errorf("--%s is a filter, which needs --all in place of an id", filters[0]))
	case len(args) == 0 && len(exempt) == 0:
		return false, misuse(b.cmd, errors.New("ID is missing; for many instances, give --all"))
	}
	return false, nil
}

// run has the server list the instances, shows their count, and goes on with exactly those.
func (b *bulk) run(c *client) error {
	b.create.Hub = c.hub
	b.create.Rate = *b.rate
	created, err := c.admin.CreateJob(c.ctx, b.create)
	if err != nil {
		return err
	}
	job, err := b.confirm(c, created.Job.Id)
	if err != nil || job.State == adminv1.JobState_JOB_STATE_READY {
		discardJob(c, created.Job.Id)
	}
	switch {
	case err != nil:
		return err
	case job.Matched == 0 && b.noWait:
		c.note("No instance matches %s, so there is no job.", describeFilter(job.Filter))
		return c.print(job, func() {})
	case job.Matched == 0:
		return c.done(job, "No instance matches %s.", describeFilter(job.Filter))
	case b.noWait:
		return c.done(job, "%s", job.Id)
	}
	c.note("This is job %s. It goes on if you leave; `perdure job cancel %[1]s --hub %s` stops it.", job.Id, c.hub)
	return followJob(c, job.Id)
}

// confirm returns a job that is still ready if it has nothing to do.
func (b *bulk) confirm(c *client, id string) (*adminv1.Job, error) {
	job, err := awaitJob(c, id, func(job *adminv1.Job) bool { return job.State != adminv1.JobState_JOB_STATE_LISTING })
	switch {
	case c.ctx.Err() != nil:
		return nil, errNotConfirmed
	case err != nil:
		return nil, err
	case job.State == adminv1.JobState_JOB_STATE_CANCELED:
		return nil, errors.New(job.Cause)
	case job.Matched == 0:
		return job, nil
	}
	describeTargets(c, job)
	if !b.yes {
		if err := ask(c, b.cmd.InOrStdin(), showAction(job)+" them?"); err != nil {
			return nil, err
		}
	}
	confirmed, err := c.admin.ConfirmJob(c.ctx, &adminv1.ConfirmJobRequest{Hub: c.hub, Id: id})
	return confirmed.GetJob(), err
}

func describeTargets(c *client, job *adminv1.Job) {
	subject := fmt.Sprintf("%d instances in the hub %s match", job.Matched, c.hub)
	if job.Matched == 1 {
		subject = fmt.Sprintf("1 instance in the hub %s matches", c.hub)
	}
	c.note("%s %s.", subject, describeFilter(job.Filter))
	switch {
	case job.Action == adminv1.JobAction_JOB_ACTION_RESTART:
		c.note("Sub-orchestrations are left to their parents.")
	case job.Children > 0 && job.Action == adminv1.JobAction_JOB_ACTION_REWIND:
		c.note("Sub-orchestrations among them: %d. A parent that has failed stays so unless it is rewound too.", job.Children)
	case job.Children > 0:
		c.note("Sub-orchestrations among them: %d.", job.Children)
	}
}

var errNotConfirmed = errors.New("nothing was changed; answer yes to go on, or add --yes")

func ask(c *client, in io.Reader, question string) error {
	fmt.Fprintf(c.log, "%s%s [y/N] ", strings.ToUpper(question[:1]), question[1:])
	answers := make(chan string, 1)
	// A read cannot be interrupted, so this one may be left to end with the process.
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n') // No answer is no.
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-c.ctx.Done():
	}
	return errNotConfirmed
}

// discardJob cancels a job even after an interrupt.
func discardJob(c *client, id string) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), patience)
	defer cancel()
	_, _ = c.admin.CancelJob(ctx, &adminv1.CancelJobRequest{Hub: c.hub, Id: id}) // One that is not confirmed expires.
}
