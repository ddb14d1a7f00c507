package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func hubWorkersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "workers [HUB]",
		Short:   "List a hub's workers, when each was last heard, and what it holds",
		Example: "  perdure hub workers orders\n  perdure hub workers orders --items",
	}
	items := cmd.Flags().Bool("items", false, "list the items that each worker has had longest, in place of the workers")
	return ofHub(cmd, func(c *client) error {
		list, err := c.admin.ListWorkers(c.ctx, &adminv1.ListWorkersRequest{Hub: c.hub})
		if err != nil {
			return err
		}
		return c.print(list, func() {
			if *items {
				printHeldItems(c, list.Workers)
			} else {
				printWorkers(c, list.Workers)
			}
		})
	})
}

func printWorkers(c *client, workers []*adminv1.Worker) {
	slots := func(s *adminv1.Worker_Slots) string {
		if s.GetLimit() == 0 {
			return "none"
		}
		return fmt.Sprintf("%d/%d", s.Busy, s.Limit)
	}
	c.table("WORKER,NODE,CONNECTED,ORCHESTRATIONS,ACTIVITIES,ENTITIES,STATE,LAST HEARD,OLDEST ITEM,FILTERS", rowsOf(workers, func(w *adminv1.Worker) []any {
		var heard, oldest string
		if w.LastHeard != nil {
			heard = showAge(w.LastHeard) + " ago"
		}
		if len(w.Items) > 0 {
			oldest = showAge(w.Items[0].Since)
		}
		return []any{
			cmp.Or(w.Id, w.Address), w.Node, w.Connected, slots(w.Orchestrations), slots(w.Activities), slots(w.Entities), w.State, heard, oldest, clip(showFilters(w.Filters)),
		}
	}))
}

func printHeldItems(c *client, workers []*adminv1.Worker) {
	var rows [][]any
	for _, w := range workers {
		for _, item := range w.Items {
			rows = append(rows, []any{cmp.Or(w.Id, w.Address), w.Node, item.Kind, item.Name, item.InstanceId, showAge(item.Since)})
		}
	}
	c.table("WORKER,NODE,KIND,NAME,INSTANCE,HELD FOR", rows)
}

func showAge(since *timestamppb.Timestamp) string {
	return max(time.Since(since.AsTime()), 0).Round(time.Second).String()
}

func showFilters(filters *dt.WorkItemFilters) string {
	names := namesOf(filters.GetOrchestrations(), withVersions[*dt.OrchestrationFilter])
	names = append(names, namesOf(filters.GetActivities(), withVersions[*dt.ActivityFilter])...)
	return strings.Join(append(names, namesOf(filters.GetEntities(), (*dt.EntityFilter).GetName)...), ", ")
}

type versionedFilter interface {
	GetName() string
	GetVersions() []string
}

// withVersions gives a filter's name alone if it takes every version.
func withVersions[F versionedFilter](filter F) string {
	if len(filter.GetVersions()) == 0 {
		return filter.GetName()
	}
	var versions []string
	for _, version := range filter.GetVersions() {
		versions = append(versions, cmp.Or(version, "unversioned"))
	}
	return fmt.Sprintf("%s (%s)", filter.GetName(), strings.Join(versions, ", "))
}
