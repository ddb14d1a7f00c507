package catalog

import (
	"context"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/audit"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/cluster/caller"
	"github.com/perdure-dev/perdure/cluster/clock"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Record adds to the audit something that the caller does, and that changes no resource.
func (c *Catalog) Record(ctx context.Context, action, target string) error {
	if c.View().Level() < actors.LevelRecords {
		return nil
	}
	// A repeat has the same time and number, and so the same key.
	record := &storev1.AuditRecord{Time: clock.Now().Wall, By: caller.Attribution(ctx), Action: action, Target: target}
	return c.router.Do(ctx, GroupCatalog, func(ctx context.Context, node string) error {
		_, err := c.addRecord.Call(ctx, node, record)
		return err
	})
}

func (c *Catalog) serveRecord(ctx context.Context, from string, record *storev1.AuditRecord) (*peerv1.ShardResponse, error) {
	l := c.leader.Load()
	if l == nil {
		return nil, c.cfg.Host.NotLeader(GroupCatalog)
	}
	return new(peerv1.ShardResponse), l.leadership.Do(ctx, func() error {
		l.audit.Add(kv.Hash(from), record)
		return nil
	})
}

// ReadAudit returns a page of the records that the catalog's group holds.
func (c *Catalog) ReadAudit(ctx context.Context, query *peerv1.AuditQuery) (rows []*peerv1.Row, err error) {
	err = c.router.Read(ctx, GroupCatalog, func(ctx context.Context, node string) error {
		resp, err := c.readAudit.Call(ctx, node, query)
		rows = resp.GetRows()
		return err
	})
	return rows, err
}

func (c *Catalog) serveAudit(ctx context.Context, _ string, query *peerv1.AuditQuery) (*peerv1.ShardResponse, error) {
	resp := new(peerv1.ShardResponse)
	return resp, c.cfg.Host.View(ctx, GroupCatalog, func(snapshot kv.Snapshot) error {
		resp.Rows = audit.Read(snapshot, query)
		return nil
	})
}
