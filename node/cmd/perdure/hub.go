package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() {
	register("", func() *cobra.Command {
		return group("hub", "Manage task hubs, named HUB or SCHEDULER/HUB",
			hubCreateCommand(), hubUpdateCommand(), hubListCommand(), hubShowCommand(), hubBacklogCommand(), hubWorkersCommand(), hubDeleteCommand())
	})
}

func printHub(c *client, hub *adminv1.Hub) error {
	return c.print(hub, func() {
		mode := "None"
		if c.token != "" {
			mode = "ManagedIdentity"
		}
		c.fields("Hub", hub.Name, "Scheduler", hub.Scheduler, "Queues", namesOf(hub.Queues, (*adminv1.Queue).GetName),
			"Activity timeout", showTimeout(hub.ActivityTimeout), "Max deliveries", showLimit(hub.MaxDeliveries),
			"Connection string", fmt.Sprintf("Endpoint=%s;TaskHub=%s;Authentication=%s", c.endpoint, hub.Path, mode))
	})
}

func hubCreateCommand() *cobra.Command {
	return remote(&cobra.Command{
		Use:     "create HUB",
		Short:   "Create a hub, unless it exists, and print its connection string",
		Example: "  perdure hub create orders\n  perdure hub create billing/invoices",
	}, func(c *client, args []string) error {
		made, err := c.admin.CreateHub(c.ctx, &adminv1.CreateHubRequest{Hub: args[0]})
		if err != nil {
			return err
		}
		if !made.Created {
			c.note("The hub exists already.")
		}
		return printHub(c, made.Hub)
	})
}

func hubUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "update [HUB]", Short: "Set limits for the activities whose tags and queues set none",
		Example: "  perdure hub update orders --activity-timeout 10m --max-deliveries 5",
	}
	change := new(adminv1.UpdateHubRequest)
	addDeliveryFlags(cmd, &change.ActivityTimeout, &change.MaxDeliveries)
	cmd.MarkFlagsOneRequired("activity-timeout", "max-deliveries")
	return ofHub(cmd, func(c *client) error {
		change.Hub = c.hub
		updated, err := c.admin.UpdateHub(c.ctx, change)
		if err != nil {
			return err
		}
		if err := c.awaitChange(updated.Revision); err != nil {
			return err
		}
		return printHub(c, updated.Hub)
	})
}

func hubListCommand() *cobra.Command {
	return remote(&cobra.Command{Use: "list", Short: "List the hubs of every scheduler", Example: "  perdure hub list"}, func(c *client, _ []string) error {
		list, err := c.admin.ListHubs(c.ctx, &adminv1.ListHubsRequest{})
		if err != nil {
			return err
		}
		return c.print(list, func() {
			c.table("HUB,SCHEDULER,QUEUES", rowsOf(list.Hubs, func(hub *adminv1.Hub) []any {
				return []any{hub.Path, hub.Scheduler, namesOf(hub.Queues, (*adminv1.Queue).GetName)}
			}))
		})
	})
}

// ofHub sets up a command whose hub is its argument, or else the value of --hub.
func ofHub(cmd *cobra.Command, run func(c *client) error) *cobra.Command {
	return inHub(completing(hubNames, cmd), func(c *client, args []string) error {
		if len(args) > 0 {
			c.hub = args[0]
		}
		return run(c)
	})
}

func hubShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show [HUB]", Short: "Show a hub and its connection string", Example: "  perdure hub show orders"}
	return ofHub(cmd, func(c *client) error {
		found, err := c.admin.GetHub(c.ctx, &adminv1.GetHubRequest{Hub: c.hub})
		if err != nil {
			return err
		}
		return printHub(c, found.Hub)
	})
}

func hubBacklogCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "backlog [HUB]", Short: "Show a hub's unfinished work and its storage", Example: "  perdure hub backlog orders"}
	return ofHub(cmd, func(c *client) error {
		backlog, err := c.admin.GetBacklog(c.ctx, &adminv1.GetBacklogRequest{Hub: c.hub})
		if err != nil {
			return err
		}
		return c.print(backlog, func() {
			c.table("KIND,NAME,VERSION,QUEUE TAG,RUNNING,WAITING,SINCE,IN BACK-OFF,PRIORITY,HELD BY", rowsOf(backlog.Lanes, func(lane *adminv1.GetBacklogResponse_Lane) []any {
				return []any{lane.Kind, lane.Name, lane.Version, lane.Queue, lane.Running, lane.Waiting, lane.Oldest, lane.BackingOff, lane.Priority, showHoldups(lane)}
			}))
			printBusiestKeys(c, backlog.BusiestKeys)
			c.line("Stored: %s", showBytes(float64(backlog.StoredBytes)))
			printNoWorker(c, backlog.Lanes)
			noteUnawaited(c, backlog.Lanes)
			noteUnknownQueues(c, backlog)
		})
	})
}

func showHoldups(lane *adminv1.GetBacklogResponse_Lane) []string {
	var causes []string
	if lane.HeldBy != "" {
		causes = append(causes, lane.HeldBy)
	}
	if lane.NoWorker != "" {
		causes = append(causes, "no-worker")
	}
	return causes
}

func printBusiestKeys(c *client, keys []*adminv1.GetBacklogResponse_Key) {
	if len(keys) == 0 {
		return
	}
	c.line("")
	c.line("The busiest keys, up to ten for each queue. Each has at least this much work.")
	c.table("QUEUE,KEY,RUNNING,WAITING", rowsOf(keys, func(key *adminv1.GetBacklogResponse_Key) []any {
		return []any{key.Queue, key.Key, key.Running, key.Waiting}
	}))
	c.line("")
}

// printNoWorker gives each cause once, since many lanes may share it.
func printNoWorker(c *client, lanes []*adminv1.GetBacklogResponse_Lane) {
	waiting := map[string]uint32{}
	for _, lane := range lanes {
		if lane.NoWorker != "" {
			waiting[lane.NoWorker] += lane.Waiting
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(waiting)) {
		c.line("No worker for %d of the waiting: %s", waiting[cause], cause)
	}
}

func noteUnawaited(c *client, lanes []*adminv1.GetBacklogResponse_Lane) {
	var count uint32
	for _, lane := range lanes {
		count += lane.Unawaited
	}
	if count > 0 {
		c.note("Running activities that have timed out or been terminated: %d. `perdure hub workers --items` shows who has them.", count)
	}
}

func hubDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete HUB", Short: "Delete a hub with all its queues, instances and entities", Example: "  perdure hub delete orders"}
	return remote(completing(hubNames, cmd), func(c *client, args []string) error {
		gone, err := c.admin.DeleteHub(c.ctx, &adminv1.DeleteHubRequest{Hub: args[0]})
		if err == nil {
			err = c.awaitChange(gone.Revision)
		}
		if err != nil {
			return err
		}
		return c.done(gone, "Deleted the hub %s.", args[0])
	})
}
