package admin

import (
	"context"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/gateway"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
	"github.com/perdure-dev/perdure/rpc/auth"
)

const mostAuditDays = 36_500

// ListAudit returns a page of records, the newest first.
func (s *Service) ListAudit(ctx context.Context, req *adminv1.ListAuditRequest) (*adminv1.ListAuditResponse, error) {
	// The gate has taken an empty name for the default hub.
	if req.Hub == "" && !auth.IdentityOf(ctx).May(auth.Audit, auth.Scope{}) {
		return nil, fault.Denied.Errorf("the whole audit needs a role on the whole cluster; name a hub")
	}
	if err := limit.First(limit.Text("the hub", req.Hub), limit.Text("the instance id", req.InstanceId), limit.Text("the subject", req.Subject)); err != nil {
		return nil, err
	}
	query := &peerv1.AuditQuery{Hub: req.Hub, InstanceId: req.InstanceId, Subject: req.Subject, From: gateway.Bound(req.From), To: gateway.Bound(req.To)}
	if scheduler, hub := catalog.SplitPath(req.Hub); req.Hub != "" && strings.EqualFold(scheduler, catalog.Default) {
		query.Hub = hub
	}
	if req.Hub != "" && query.Hub == "" {
		return nil, catalog.HubNotFound(req.Hub)
	}
	found, err := s.cfg.Gateway.Audit(ctx, query, int(req.PageSize), req.PageToken)
	page := &adminv1.ListAuditResponse{NextPageToken: found.Next().GetValue(), Retention: durationpb.New(s.cfg.Catalog.View().AuditRetention())}
	for _, row := range found.Rows {
		page.Records = append(page.Records, showRecord(row.Audit))
	}
	return page, err
}

func showRecord(r *storev1.AuditRecord) *adminv1.AuditRecord {
	return &adminv1.AuditRecord{
		Time: actors.Timestamp(r.Time), Subject: r.By.Subject, Action: r.Action, Target: r.Target, Reason: r.By.Reason,
		Hub: r.Hub, Detail: r.Detail, Address: r.By.Address, Job: showJobNumber(r.By.Job),
	}
}

// SetAuditRetention says how long records are kept, those that exist too.
func (s *Service) SetAuditRetention(ctx context.Context, req *adminv1.SetAuditRetentionRequest) (*adminv1.SetAuditRetentionResponse, error) {
	if req.Days < 1 || req.Days > mostAuditDays {
		return nil, fault.Invalid.Errorf("the audit's retention must be from 1 to %d days", mostAuditDays)
	}
	_, err := s.cfg.Catalog.Update(ctx, func(c *storev1.Catalog) error {
		c.AuditRetentionDays = req.Days
		return catalog.ViewOf(c).Require(actors.LevelRecords, "the audit")
	})
	return &adminv1.SetAuditRetentionResponse{}, err
}
