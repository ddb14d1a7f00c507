package main

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() {
	register("", auditCommand)
	register("audit", auditRetentionCommand)
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "audit", Short: "Show who did what, when and why, the newest first",
		Example: "  perdure audit --instance order-17\n  perdure audit --subject ana --since 7d --json",
	}
	query := new(adminv1.ListAuditRequest)
	flags := cmd.Flags()
	flags.StringVar(&query.Hub, "hub", "", "only this task `HUB`, which may have been deleted; by default the whole cluster")
	flags.StringVar(&query.InstanceId, "instance", "", "only the instance with this `ID`")
	flags.StringVar(&query.Subject, "subject", "", "only what this subject did")
	flags.Var(timeFlag{value: &query.From}, "since", "only since this time, or this long ago")
	flags.Var(timeFlag{value: &query.To}, "before", "only up to this time, or this long ago")
	limit, token := addPageFlags(cmd)
	jsonl := addLinesFlag(cmd)
	return remote(cmd, func(c *client, _ []string) error {
		if *jsonl {
			return eachRecord(c, query, limitOfLines(cmd, *limit), *token, func(r *adminv1.AuditRecord) error { return c.jsonLine(r) })
		}
		var records []*adminv1.AuditRecord
		encoded := []json.RawMessage{}
		err := eachRecord(c, query, *limit, *token, func(r *adminv1.AuditRecord) error {
			raw, err := encodeJSON(r)
			records = append(records, r)
			encoded = append(encoded, raw)
			return err
		})
		if err != nil {
			return err
		}
		if len(records) == 0 && query.Hub != "" && !slices.ContainsFunc(hubNames(c, ""), func(name string) bool { return strings.EqualFold(name, query.Hub) }) {
			c.note("`perdure hub list` has no hub %s.", query.Hub)
		}
		return c.print(encoded, func() {
			c.table("TIME,SUBJECT,ACTION,HUB,TARGET,DETAIL,REASON", rowsOf(records, func(r *adminv1.AuditRecord) []any {
				return []any{r.Time, r.Subject, r.Action, r.Hub, r.Target, detailOf(r), r.Reason}
			}))
		})
	})
}

func eachRecord(c *client, query *adminv1.ListAuditRequest, limit uint32, token string, visit func(*adminv1.AuditRecord) error) error {
	_, err := pages(c, limit, token, func(size uint32, token string) (int, string, error) {
		query.PageSize = size
		query.PageToken = token
		page, err := c.admin.ListAudit(c.ctx, query)
		if query.Hub == "" && connect.CodeOf(err) == connect.CodePermissionDenied {
			return 0, "", errors.New("the whole audit needs a role on the whole cluster; name a hub with --hub")
		}
		if err != nil {
			return 0, "", err
		}
		for _, record := range page.Records {
			if err := visit(record); err != nil {
				return 0, "", err
			}
		}
		return len(page.Records), page.NextPageToken, nil
	})
	return err
}

func detailOf(r *adminv1.AuditRecord) (details []string) {
	if r.Detail != "" {
		details = append(details, r.Detail)
	}
	if r.Job != "" {
		details = append(details, "by job "+r.Job)
	}
	return details
}

func auditRetentionCommand() *cobra.Command {
	const day = 24 * time.Hour
	cmd := &cobra.Command{Use: "retention [DAYS]", Short: "Show or set how long the audit keeps a record", Example: "  perdure audit retention 730d"}
	return remote(cmd, func(c *client, args []string) error {
		if len(args) > 0 {
			span, err := parseSpan(args[0])
			if err != nil || span < day || span%day != 0 {
				return misuse(cmd, errors.New("give whole days, such as 730d"))
			}
			if _, err := c.admin.SetAuditRetention(c.ctx, &adminv1.SetAuditRetentionRequest{Days: uint32(span / day)}); err != nil {
				return err
			}
		}
		page, err := c.admin.ListAudit(c.ctx, &adminv1.ListAuditRequest{PageSize: 1})
		if err != nil {
			return err
		}
		days := int(page.Retention.AsDuration() / day)
		return c.done(map[string]int{"days": days}, "The audit keeps a record for %d days.", days)
	})
}
