package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() { register("instance", instanceListCommand, instanceCountCommand) }

func listRequest(hub string, f *adminv1.InstanceFilter) *adminv1.ListInstancesRequest {
	return &adminv1.ListInstancesRequest{
		Hub: hub, Statuses: f.Statuses, Name: f.Name, IdPrefix: f.IdPrefix, Tags: f.Tags, Version: f.Version, ErrorType: f.ErrorType,
		CreatedFrom: f.CreatedFrom, CreatedTo: f.CreatedTo, FinishedFrom: f.FinishedFrom, FinishedTo: f.FinishedTo, Job: f.Job,
	}
}

// eachInstance visits up to a number of instances, or all if that is zero. It returns the token that goes on.
func eachInstance(c *client, query *adminv1.ListInstancesRequest, limit uint32, token string, visit func(*dt.OrchestrationState) error) (string, error) {
	return pages(c, limit, token, func(size uint32, token string) (int, string, error) {
		query.PageSize = size
		query.PageToken = token
		page, err := c.admin.ListInstances(c.ctx, query)
		if err != nil {
			return 0, "", err
		}
		for _, instance := range page.Instances {
			if err := visit(instance); err != nil {
				return 0, "", err
			}
		}
		return len(page.Instances), page.NextPageToken, nil
	})
}

func instanceListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List instances, the newest first",
		Example: "  perdure instance list --hub orders --status failed --since 24h\n  perdure instance list --tag order=17\n" +
			"  perdure instance list --finished-since 24h --payloads --jsonl",
	}
	filter := addFilterFlags(cmd)
	limit, token := addPageFlags(cmd)
	jsonl := addLinesFlag(cmd)
	payloads := cmd.Flags().Bool("payloads", false, "with --json or --jsonl: inputs, outputs and custom statuses too")
	return inHub(cmd, func(c *client, _ []string) (err error) {
		query, all := listRequest(c.hub, filter.InstanceFilter), new(adminv1.ListInstancesResponse)
		query.Payloads = *payloads
		if *jsonl {
			_, err = eachInstance(c, query, limitOfLines(cmd, *limit), *token, func(i *dt.OrchestrationState) error { return c.jsonLine(i) })
			return err
		}
		all.NextPageToken, err = eachInstance(c, query, *limit, *token, func(i *dt.OrchestrationState) error {
			all.Instances = append(all.Instances, i)
			return nil
		})
		if err != nil {
			return err
		}
		return c.print(all, func() {
			c.table("ID,NAME,STATUS,CREATED,UPDATED,TAGS", rowsOf(all.Instances, func(i *dt.OrchestrationState) []any {
				return []any{i.InstanceId, i.Name, showStatus(i.OrchestrationStatus), i.CreatedTimestamp, i.LastUpdatedTimestamp, clip(showTags(i.Tags))}
			}))
		})
	})
}

type countGroup = adminv1.CountInstancesResponse_Group

// A countColumn is something that instances can be grouped by.
type countColumn struct {
	grouping adminv1.Grouping
	header   string
	value    func(*countGroup) string
}

var countColumns = map[string]countColumn{
	"name":       {adminv1.Grouping_GROUPING_NAME, "NAME", (*countGroup).GetName},
	"status":     {adminv1.Grouping_GROUPING_STATUS, "STATUS", func(g *countGroup) string { return showStatus(g.GetStatus()) }},
	"version":    {adminv1.Grouping_GROUPING_VERSION, "VERSION", (*countGroup).GetVersion},
	"error-type": {adminv1.Grouping_GROUPING_ERROR_TYPE, "ERROR TYPE", (*countGroup).GetErrorType},
}

func instanceCountCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "count", Short: "Count instances, or groups of them",
		Example: "  perdure instance count --status running\n  perdure instance count --status failed --since 24h --by name,error-type",
	}
	filter := addFilterFlags(cmd)
	by := cmd.Flags().StringSlice("by", nil, "print a table of groups: name, status, version, error-type")
	return inHub(cmd, func(c *client, _ []string) error {
		query := &adminv1.CountInstancesRequest{Hub: c.hub, Filter: filter.InstanceFilter}
		var columns []countColumn
		for _, name := range *by {
			column, known := countColumns[strings.ToLower(strings.TrimSpace(name))]
			if !known {
				return misuse(cmd, errors.New("--by takes name, status, version and error-type, and not "+name))
			}
			columns = append(columns, column)
			query.By = append(query.By, column.grouping)
		}
		total, err := countAll(c, query, columns)
		if err != nil {
			return err
		}
		if len(columns) == 0 {
			return c.done(total, "%d", total.Count)
		}
		return c.print(total, func() { printGroups(c, total.Groups, columns) })
	})
}

func cellsOf(group *countGroup, columns []countColumn) []string {
	return namesOf(columns, func(column countColumn) string { return column.value(group) })
}

func countAll(c *client, query *adminv1.CountInstancesRequest, columns []countColumn) (*adminv1.CountInstancesResponse, error) {
	total, groups := new(adminv1.CountInstancesResponse), map[string]*countGroup{}
	for {
		part, err := c.admin.CountInstances(c.ctx, query)
		if err != nil {
			return nil, err
		}
		total.Count += part.Count
		for _, group := range part.Groups {
			key := fmt.Sprintf("%q", cellsOf(group, columns))
			group.Count += groups[key].GetCount()
			groups[key] = group
		}
		query.PageToken = part.NextPageToken
		if query.PageToken == "" {
			break
		}
		c.note("%d so far", total.Count)
	}
	total.Groups = slices.SortedFunc(maps.Values(groups), func(a, b *countGroup) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), slices.Compare(cellsOf(a, columns), cellsOf(b, columns)))
	})
	return total, nil
}

func printGroups(c *client, groups []*countGroup, columns []countColumn) {
	header := strings.Join(namesOf(columns, func(column countColumn) string { return column.header }), ",")
	c.table(header+",COUNT", rowsOf(groups, func(group *countGroup) (row []any) {
		for _, text := range cellsOf(group, columns) {
			row = append(row, text)
		}
		return append(row, group.Count)
	}))
}
