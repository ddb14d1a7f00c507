package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() { register("", statusCommand) }

func statusCommand() *cobra.Command {
	return remote(&cobra.Command{
		Use:     "status",
		Short:   "Show members, their releases, shards, leaders and lag",
		Example: "  perdure status\n  perdure status --json",
	}, func(c *client, _ []string) error {
		status, err := c.admin.GetStatus(c.ctx, &adminv1.GetStatusRequest{})
		if err != nil {
			return err
		}
		return c.print(status, func() {
			// A node that has no catalog yet knows neither the cluster's id nor its level.
			c.line("Cluster %s, as %s sees it: %s", cmp.Or(status.ClusterId, "of unknown id"), status.Node, condition(status))
			for _, problem := range status.Problems {
				c.line("  %s", problem)
			}
			if status.ClusterId != "" {
				c.line("%s", featureLevel(status))
			}
			if status.Split != nil {
				c.line("%s", showSplit(status.Split))
			}
			c.line("")
			c.table("NODE,STATE,RELEASE,LEVEL,REGION,PEER ADDRESS,ID", rowsOf(status.Nodes, nodeRow))
			c.line("")
			c.table("GROUP,LEADER,TERM,REPLICAS", rowsOf(status.Groups, groupRow))
		})
	})
}

func condition(status *adminv1.GetStatusResponse) string {
	switch {
	case len(status.Problems) > 0:
		return "degraded"
	case !status.Settled:
		return "healthy, and moving replicas, leaders or data"
	case status.DepartedNodes > 0:
		return "healthy; a removed node has not been seen to stop, so all Web PubSub connections will be closed once, within half of --dead-after"
	}
	return "healthy"
}

func featureLevel(status *adminv1.GetStatusResponse) string {
	// A node of the first release states no level.
	text := fmt.Sprintf("Feature level %d", max(status.Level, 1))
	if len(status.LevelHeldBackBy) > 0 {
		text += ", held back by " + strings.Join(status.LevelHeldBackBy, ", ") + ": upgrade, start or remove each"
	}
	return text
}

func nodeRow(node *adminv1.NodeStatus) []any {
	state := "up"
	if !node.Reachable {
		state = "unreachable"
	}
	if node.Leaving {
		state += ", leaving"
	}
	return []any{node.Name, state, node.Release, node.Level, node.Region, node.PeerAddress, node.Id}
}

func groupRow(group *adminv1.GroupStatus) []any {
	replicas := make([]string, len(group.Replicas))
	for i, replica := range group.Replicas {
		replicas[i] = replica.Node
		if !replica.Voter {
			replicas[i] += " (learner)"
		}
		if !replica.Reachable {
			replicas[i] += " (unreachable)"
		} else if replica.Lag > 0 {
			replicas[i] += fmt.Sprintf(" (lag %d)", replica.Lag)
		}
	}
	return []any{group.Name, group.Leader, group.Term, replicas}
}
