package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() {
	register("", func() *cobra.Command { return group("instance", "Inspect and steer orchestration instances") })
	register("instance", instanceShowCommand, func() *cobra.Command {
		return whyCommand(completing(instanceIDs, &cobra.Command{
			Use: "why ID", Short: "Say what an instance is waiting for", Example: "  perdure instance why order-17 --hub orders",
		}))
	})
}

func showTags(tags map[string]string) string {
	return strings.Join(namesOf(slices.Sorted(maps.Keys(tags)), func(key string) string { return key + "=" + tags[key] }), ", ")
}

func instanceShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show ID", Short: "Show an instance with its payloads", Example: "  perdure instance show order-17 --hub orders"}
	return inHub(completing(instanceIDs, cmd), func(c *client, args []string) error {
		found, err := c.admin.GetInstance(c.ctx, &adminv1.GetInstanceRequest{Hub: c.hub, InstanceId: args[0]})
		if err != nil {
			return err
		}
		if err := printInstance(c, found.Instance); err != nil {
			return err
		}
		return printRecordOf(c, args[0])
	})
}

func printInstance(c *client, i *dt.OrchestrationState) error {
	return c.print(i, func() {
		c.fields("Instance", i.InstanceId, "Name", i.Name, "Version", i.Version.GetValue(), "Status", showStatus(i.OrchestrationStatus),
			"Created", i.CreatedTimestamp, "Starts", i.ScheduledStartTimestamp, "Updated", i.LastUpdatedTimestamp, "Finished", i.CompletedTimestamp,
			"Parent", i.ParentInstanceId.GetValue(), "Tags", showTags(i.Tags), "Custom status", i.CustomStatus.GetValue(),
			"Input", i.Input.GetValue(), "Output", i.Output.GetValue(), "Failure", showFailure(i.FailureDetails))
		if stack := i.FailureDetails.GetStackTrace().GetValue(); stack != "" {
			fmt.Fprintln(c.out, "\n"+escapeControlsInLines(strings.ReplaceAll(stack, "\r\n", "\n")))
		}
	})
}

func showFailure(failure *dt.TaskFailureDetails) string {
	var chain []string
	for ; failure != nil; failure = failure.InnerFailure {
		chain = append(chain, failure.ErrorType+": "+failure.ErrorMessage)
	}
	return strings.Join(chain, "; caused by ")
}
