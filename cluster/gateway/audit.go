package gateway

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine/page"
	"github.com/perdure-dev/perdure/cluster/caller"
	"github.com/perdure-dev/perdure/cluster/catalog"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// by returns who has asked for a change, or nil while the cluster's level has no audit.
func (g *Gateway) by(ctx context.Context) *storev1.Attribution {
	if g.view().Level() < actors.LevelRecords {
		return nil
	}
	return caller.Attribution(ctx)
}

// Steered returns the latest times that an instance was steered.
func (g *Gateway) Steered(ctx context.Context, hub *catalog.Hub, id string) ([]*storev1.AuditRecord, error) {
	resp, err := g.get(ctx, hub, id, &peerv1.Get{Steered: true})
	return resp.GetSteered(), err
}

// Audit reads a page of the records of every shard and of the catalog, the newest first.
func (g *Gateway) Audit(ctx context.Context, query *peerv1.AuditQuery, size int, token string) (Page, error) {
	// A new shard has records as soon as a split has begun to fill it.
	view, err := g.cfg.Catalog.Sync(ctx)
	if err != nil {
		return Page{}, err
	}
	if err := view.Require(actors.LevelRecords, "the audit"); err != nil {
		return Page{}, err
	}
	return pageTokens{view, "audit"}.fill(token, pageSize(size), func(after []byte) (page.Merged, error) {
		rest := proto.CloneOf(query)
		rest.After = after
		rest.Limit = pageSize(size)
		ofCatalog, err := g.cfg.Catalog.ReadAudit(ctx, rest)
		if err != nil {
			return page.Merged{}, err
		}
		ofShards, err := each(view.Live, func(r *storev1.ShardRange) ([]*peerv1.Row, error) {
			resp, err := g.cfg.Shards.Call(ctx, &peerv1.ShardRequest{Shard: r.Shard, Op: &peerv1.ShardRequest_ReadAudit{ReadAudit: rest}})
			return resp.GetRows(), err
		})
		return page.Merge(slices.Concat(append(ofShards, ofCatalog)...), true), err
	})
}
