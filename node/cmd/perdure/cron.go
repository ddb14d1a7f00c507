package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() {
	register("", func() *cobra.Command {
		return group("cron", "Start orchestrations on a schedule", cronCreateCommand(), cronUpdateCommand(),
			cronPauseCommand(true, "pause", "Start no runs until the schedule is resumed"),
			cronPauseCommand(false, "resume", "Go on from the next due time"),
			cronRunCommand(), cronShowCommand(), cronListCommand(), cronDeleteCommand())
	})
}

func cronNames(c *client, _ string) []string {
	list, _ := c.admin.ListCrons(c.ctx, &adminv1.ListCronsRequest{Hub: c.hub})
	return namesOf(list.GetCrons(), (*adminv1.Cron).GetName)
}

// addCronFlags returns the function that completes a request from them.
func addCronFlags(cmd *cobra.Command, set *adminv1.SetCronRequest) func() error {
	var tags map[string]string
	flags := cmd.Flags()
	flags.Var(optionalFlag{&set.Spec}, "at", "when, as a `SPEC`: five cron fields such as '30 2 * * MON-FRI', or '@every 10s'")
	flags.Var(optionalFlag{&set.TimeZone}, "time-zone", "the IANA `ZONE` of those fields, such as Europe/Berlin; by default UTC")
	flags.Var(optionalFlag{&set.Version}, "orchestration-version", "the `VERSION` of the orchestration")
	flags.Var(tagFlag{&tags}, "tag", "a tag for each run; may be repeated, and replaces all that it had")
	overlap := flags.String("overlap", "skip", "when the last run has not ended: skip, allow or replace")
	catchUp := flags.Bool("catch-up", true, "after downtime, make one run for all that were missed")
	input := addInputFlags(cmd)
	return func() (err error) {
		if flags.Changed("overlap") {
			set.Overlap = adminv1.Overlap(adminv1.Overlap_value["OVERLAP_"+strings.ToUpper(strings.TrimSpace(*overlap))])
			if set.Overlap == adminv1.Overlap_OVERLAP_UNSPECIFIED {
				return misuse(cmd, fmt.Errorf("--overlap is skip, allow or replace, and not %q", *overlap))
			}
		}
		if set.TimeZone != nil && strings.TrimSpace(*set.TimeZone) == "" {
			return errors.New("--time-zone is empty; give it a value, or leave it out")
		}
		if flags.Changed("catch-up") {
			set.CatchUp = catchUp
		}
		if tags != nil {
			set.Tags = &adminv1.SetCronRequest_Tags{Tags: tags}
		}
		set.Input, err = input()
		return err
	}
}

func setCron(c *client, set *adminv1.SetCronRequest, name string) error {
	set.Hub = c.hub
	set.Name = name
	changed, err := c.admin.SetCron(c.ctx, set)
	if err != nil {
		return err
	}
	return printCron(c, changed.Cron)
}

func cronCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME ORCHESTRATION", Short: "Create a schedule",
		Example: `  perdure cron create nightly settle --at '30 2 * * *' --time-zone Europe/Berlin --input '{"full": true}' --hub orders`,
	}
	set := &adminv1.SetCronRequest{Mode: adminv1.SetMode_SET_MODE_CREATE_ONLY}
	complete := addCronFlags(cmd, set)
	return inHub(cmd, func(c *client, args []string) error {
		if set.Spec == nil {
			return misuse(cmd, errors.New("--at is missing"))
		}
		if err := complete(); err != nil {
			return err
		}
		set.Orchestration = &args[1]
		return setCron(c, set, args[0])
	})
}

func cronUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "update NAME [ORCHESTRATION]", Short: "Change a schedule; what is not named stays",
		Example: "  perdure cron update nightly --at '0 3 * * *' --hub orders",
	}
	set := &adminv1.SetCronRequest{Mode: adminv1.SetMode_SET_MODE_CHANGE_ONLY}
	complete := addCronFlags(cmd, set)
	noTags := cmd.Flags().Bool("no-tags", false, "remove its tags")
	return inHub(completing(cronNames, cmd), func(c *client, args []string) error {
		if err := complete(); err != nil {
			return err
		}
		if *noTags && set.Tags == nil {
			set.Tags = &adminv1.SetCronRequest_Tags{}
		}
		if len(args) > 1 {
			set.Orchestration = &args[1]
		}
		return setCron(c, set, args[0])
	})
}

func cronPauseCommand(paused bool, verb, short string) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME", Short: short, Example: "  perdure cron " + verb + " nightly --hub orders"}
	return inHub(completing(cronNames, cmd), func(c *client, args []string) error {
		return setCron(c, &adminv1.SetCronRequest{Mode: adminv1.SetMode_SET_MODE_CHANGE_ONLY, Paused: &paused}, args[0])
	})
}

func cronRunCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "run NAME", Short: "Start one run now, under the schedule's rule for overlap, and print its id", Example: "  perdure cron run nightly --hub orders"}
	return inHub(completing(cronNames, cmd), func(c *client, args []string) error {
		asked, err := c.admin.RunCron(c.ctx, &adminv1.RunCronRequest{Hub: c.hub, Name: args[0]})
		if err != nil {
			return err
		}
		var run *adminv1.CronRun
		err = c.await(func() (bool, string, error) {
			found, err := c.admin.GetCron(c.ctx, &adminv1.GetCronRequest{Hub: c.hub, Name: args[0]})
			runs := found.GetCron().GetRuns()
			i := slices.IndexFunc(runs, func(run *adminv1.CronRun) bool { return run.InstanceId == asked.InstanceId })
			if i < 0 {
				return false, "", errors.Join(err, errors.New("the outcome of "+asked.InstanceId+" is not known; see `perdure instance show`"))
			}
			run = runs[i]
			return run.Outcome != adminv1.CronOutcome_CRON_OUTCOME_PENDING, run.Cause, nil
		})
		if err != nil {
			return err
		}
		if run.Outcome != adminv1.CronOutcome_CRON_OUTCOME_STARTED {
			return fmt.Errorf("the run was %s: %s", showOutcome(run), run.Cause)
		}
		return c.done(asked, "%s", asked.InstanceId)
	})
}

func cronDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME", Short: "Delete a schedule; its instances stay", Example: "  perdure cron delete nightly --hub orders"}
	return inHub(completing(cronNames, cmd), func(c *client, args []string) error {
		deleted, err := c.admin.DeleteCron(c.ctx, &adminv1.DeleteCronRequest{Hub: c.hub, Name: args[0]})
		if err != nil {
			return err
		}
		return c.done(deleted, "Deleted the schedule %s.", args[0])
	})
}

func cronShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show NAME", Short: "Show a schedule, its next times and its last runs", Example: "  perdure cron show nightly --hub orders"}
	return inHub(completing(cronNames, cmd), func(c *client, args []string) error {
		found, err := c.admin.GetCron(c.ctx, &adminv1.GetCronRequest{Hub: c.hub, Name: args[0]})
		if err != nil {
			return err
		}
		return printCron(c, found.Cron)
	})
}

func showOutcome(run *adminv1.CronRun) string { return enumName(run.Outcome, "CRON_OUTCOME_") }

// inZone shows a time as the schedule's own clock does, or in UTC if this release does not know its zone.
func inZone(schedule *adminv1.Cron, t *timestamppb.Timestamp) string {
	zone, err := time.LoadLocation(schedule.TimeZone)
	if err != nil {
		return cell(t)
	}
	return t.AsTime().In(zone).Format(time.RFC3339)
}

func showNext(schedule *adminv1.Cron) []string {
	if schedule.Paused {
		return []string{"paused"}
	}
	return namesOf(schedule.NextTimes, func(t *timestamppb.Timestamp) string { return inZone(schedule, t) })
}

func printCron(c *client, s *adminv1.Cron) error {
	return c.print(s, func() {
		c.fields("Schedule", s.GetName(), "Orchestration", s.Orchestration, "Version", s.GetVersion(), "At", s.Spec, "Time zone", s.TimeZone,
			"Overlap", enumName(s.Overlap, "OVERLAP_"), "Catch up", s.CatchUp, "Input", clip(s.GetInput()), "Tags", showTags(s.Tags), "Next", showNext(s))
		if len(s.Runs) == 0 {
			return
		}
		c.line("")
		c.table("DUE,OUTCOME,INSTANCE,NOTE", rowsOf(s.Runs, func(run *adminv1.CronRun) []any {
			return []any{inZone(s, run.Due), showOutcome(run), run.InstanceId, noteOfRun(run)}
		}))
	})
}

func noteOfRun(run *adminv1.CronRun) (notes []string) {
	if run.Manual {
		notes = append(notes, "asked for")
	}
	if run.CatchUp {
		notes = append(notes, "catch-up")
	}
	if run.Cause != "" {
		notes = append(notes, run.Cause)
	}
	return notes
}

func cronListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List a hub's schedules", Example: "  perdure cron list --hub orders"}
	return inHub(cmd, func(c *client, _ []string) error {
		list, err := c.admin.ListCrons(c.ctx, &adminv1.ListCronsRequest{Hub: c.hub})
		if err != nil {
			return err
		}
		return c.print(list, func() {
			c.table("NAME,ORCHESTRATION,AT,TIME ZONE,NEXT,LAST RUN", rowsOf(list.Crons, func(s *adminv1.Cron) []any {
				last := namesOf(s.Runs, func(run *adminv1.CronRun) string { return inZone(s, run.Due) + " " + showOutcome(run) })
				return []any{s.Name, s.Orchestration, s.Spec, s.TimeZone, showNext(s), last}
			}))
		})
	})
}
