package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/perdure-dev/perdure/actors/tag"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() {
	register("instance", instanceStartCommand, instanceRaiseCommand, instanceRestartCommand, instancePurgeCommand,
		steerCommand(adminv1.Steering_STEERING_SUSPEND, adminv1.JobAction_JOB_ACTION_SUSPEND,
			"Hold an instance's events until it is resumed"),
		steerCommand(adminv1.Steering_STEERING_RESUME, adminv1.JobAction_JOB_ACTION_RESUME,
			"Let a suspended instance go on"),
		steerCommand(adminv1.Steering_STEERING_TERMINATE, adminv1.JobAction_JOB_ACTION_TERMINATE,
			"End an instance at once, or drop the activities that a finished one left behind"),
		steerCommand(adminv1.Steering_STEERING_REWIND, adminv1.JobAction_JOB_ACTION_REWIND,
			"Run a failed instance again from what failed"))
}

func instanceStartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "start NAME", Short: "Start an orchestration and print its id",
		Example: `  perdure instance start ship --hub orders --input '{"order": 17}' --queue payments --wait`,
	}
	start := new(adminv1.StartInstanceRequest)
	flags := cmd.Flags()
	flags.StringVar(&start.InstanceId, "id", "", "the instance's id; by default a new one")
	flags.Var(tagFlag{&start.Tags}, "tag", "a tag; may be repeated")
	flags.Var(timeFlag{value: &start.StartAt, ahead: true}, "at", "start at this time, or after this long")
	version := flags.String("orchestration-version", "", "the `VERSION` of the orchestration")
	queue := flags.String("queue", "", "short for --tag "+tag.Queue+"=`NAME`")
	wait := flags.Bool("wait", false, "wait for the end, show the instance, and fail unless it completed")
	input := addInputFlags(cmd)
	return inHub(cmd, func(c *client, args []string) (err error) {
		start.Hub = c.hub
		start.Name = args[0]
		if *version != "" {
			start.Version = version
		}
		if *queue != "" {
			_ = tagFlag{&start.Tags}.Set(tag.Queue + "=" + *queue) // It has the right form.
		}
		start.Input, err = input()
		if err != nil {
			return err
		}
		started, err := c.admin.StartInstance(c.ctx, start)
		if err != nil {
			return err
		}
		if *wait {
			return awaitInstance(c, started.InstanceId)
		}
		return c.done(started, "%s", started.InstanceId)
	})
}

func awaitInstance(c *client, id string) error {
	var instance *dt.OrchestrationState
	err := c.await(func() (bool, string, error) {
		found, err := c.admin.GetInstance(c.ctx, &adminv1.GetInstanceRequest{Hub: c.hub, InstanceId: id})
		instance = found.GetInstance()
		status := showStatus(instance.GetOrchestrationStatus())
		return slices.Contains([]string{"completed", "failed", "terminated", "canceled"}, status), id + " is " + status, err
	})
	if err == nil {
		err = printInstance(c, instance)
	}
	if err == nil && instance.OrchestrationStatus != dt.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED {
		return fmt.Errorf("%s ended as %s", id, showStatus(instance.OrchestrationStatus))
	}
	return err
}

func instanceRaiseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "raise ID EVENT", Short: "Send an event to an instance", Example: "  perdure instance raise order-17 approved --input true"}
	input := addInputFlags(cmd)
	return inHub(completing(instanceIDs, cmd), func(c *client, args []string) error {
		payload, err := input()
		if err != nil {
			return err
		}
		raised, err := c.admin.RaiseEvent(c.ctx, &adminv1.RaiseEventRequest{Hub: c.hub, InstanceId: args[0], Name: args[1], Input: payload})
		if err != nil {
			return err
		}
		return c.done(raised, "Sent %s to %s.", args[1], args[0])
	})
}

func steerCommand(steering adminv1.Steering, action adminv1.JobAction, short string) func() *cobra.Command {
	return func() *cobra.Command {
		verb := enumName(steering, "STEERING_")
		cmd := &cobra.Command{
			Use: verb + " [ID]", Short: short,
			Example: "  perdure instance " + verb + ` order-17 --hub orders --reason "by request"` + "\n  perdure instance " + verb + " --all --name ship --since 2h --hub orders",
		}
		steer, many := &adminv1.SteerInstanceRequest{Steering: steering}, addBulkFlags(cmd, action)
		if steering == adminv1.Steering_STEERING_TERMINATE {
			cmd.Flags().BoolVar(&steer.Recursive, "recursive", false, "end its sub-orchestrations too")
		}
		return inHub(completing(instanceIDs, cmd), func(c *client, args []string) error {
			isBulk, err := many.isAsked(args)
			if err != nil {
				return err
			}
			if isBulk {
				many.create.Recursive = steer.Recursive
				return many.run(c)
			}
			steer.Hub = c.hub
			steer.InstanceId = args[0]
			if c.reason != "" {
				steer.Reason = &c.reason
			}
			if c.reason != "" && steering == adminv1.Steering_STEERING_TERMINATE {
				output, _ := json.Marshal(c.reason) // It becomes the output, which SDKs read as JSON.
				steer.Reason = new(string(output))
			}
			steered, err := c.admin.SteerInstance(c.ctx, steer)
			if err != nil {
				return err
			}
			if steered.Instance == nil {
				return c.done(steered, "Done.")
			}
			status := showStatus(steered.Instance.OrchestrationStatus)
			if steering == adminv1.Steering_STEERING_TERMINATE && status != "terminated" {
				return c.done(steered.Instance, "%s had finished, and stays %s. What it left running has been dropped.", args[0], status)
			}
			return c.done(steered.Instance, "%s is %s.", args[0], status)
		})
	}
}

func instanceRestartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "restart [ID]", Short: "Start an instance afresh with its input, and print the id",
		Example: "  perdure instance restart order-17 --new-id\n  perdure instance restart --all --status failed --name ship",
	}
	newID := cmd.Flags().Bool("new-id", false, "keep the old instance, and give the new one another id")
	many := addBulkFlags(cmd, adminv1.JobAction_JOB_ACTION_RESTART)
	return inHub(completing(instanceIDs, cmd), func(c *client, args []string) error {
		isBulk, err := many.isAsked(args)
		if err != nil {
			return err
		}
		if isBulk {
			many.create.NewId = *newID
			return many.run(c)
		}
		restarted, err := c.admin.RestartInstance(c.ctx, &adminv1.RestartInstanceRequest{Hub: c.hub, InstanceId: args[0], NewId: *newID})
		if err != nil {
			return err
		}
		return c.done(restarted, "%s", restarted.InstanceId)
	})
}

func instancePurgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "purge [ID]", Short: "Delete one finished instance, or many",
		Example: "  perdure instance purge order-17 --hub orders\n  perdure instance purge --before 7d --status completed --hub orders\n" +
			"  perdure instance purge --all --tag tenant=acme --hub orders",
	}
	purge, many := new(adminv1.PurgeInstancesRequest), addBulkFlags(cmd, adminv1.JobAction_JOB_ACTION_PURGE)
	cmd.Flags().BoolVar(&purge.Recursive, "recursive", false, "their sub-orchestrations too")
	return inHub(completing(instanceIDs, cmd), func(c *client, args []string) error {
		isBulk, err := many.isAsked(args, "before", "status")
		if err != nil {
			return err
		}
		if isBulk {
			many.create.Recursive = purge.Recursive
			return many.run(c)
		}
		purge.CreatedTo = many.filter.CreatedTo
		purge.Statuses = many.filter.Statuses
		if (len(args) == 0) == (purge.CreatedTo == nil) {
			return misuse(cmd, errors.New("give one of an id, --before and --all"))
		}
		purge.Hub = c.hub
		if len(args) > 0 {
			purge.InstanceId = args[0]
		}
		total := new(adminv1.PurgeInstancesResponse)
		err = c.await(func() (bool, string, error) {
			batch, err := c.admin.PurgeInstances(c.ctx, purge)
			total.Purged += batch.GetPurged()
			total.Unfinished += batch.GetUnfinished()
			return !batch.GetMore(), fmt.Sprintf("Purged %d so far", total.Purged), err
		})
		if err != nil {
			return err
		}
		if total.Unfinished > 0 {
			return c.done(total, "Purged %d, and left %d of their descendants that have not finished. "+
				"`terminate --recursive` still reaches those through a purged id.", total.Purged, total.Unfinished)
		}
		return c.done(total, "Purged %d.", total.Purged)
	})
}
