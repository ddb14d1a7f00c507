package gateway

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/actors/engine/page"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

var errOldMap = errors.New("a shard has been split since this node's catalog")

// scan reads a page of every shard from a position on, and merges them.
func (g *Gateway) scan(ctx context.Context, hub *catalog.Hub, scan *peerv1.Scan, after []byte) (page.Merged, error) {
	scan = proto.CloneOf(scan)
	scan.After = after
	view := g.view()
	for {
		pages, err := each(view.Shards, func(r *storev1.ShardRange) ([]*peerv1.Row, error) {
			return g.scanRange(ctx, view, &peerv1.ShardRequest{Shard: r.Shard, Hub: hub.Id, Op: &peerv1.ShardRequest_Scan{Scan: scan}})
		})
		if !errors.Is(err, errOldMap) {
			return page.Merge(slices.Concat(pages...), page.IsBackwards(scan.Order)), err
		}
		known := len(view.Shards)
		if view, err = g.cfg.Catalog.Sync(ctx); err != nil {
			return page.Merged{}, err
		}
		if len(view.Shards) == known {
			return page.Merged{}, fault.WrongState.Errorf("a shard has been split, and the catalog does not know it; it was salvaged from an older copy")
		}
	}
}

// scanRange reads a shard, and then any to which it is sending a part of its range.
func (g *Gateway) scanRange(ctx context.Context, view *catalog.View, req *peerv1.ShardRequest) (rows []*peerv1.Row, err error) {
	for req != nil {
		resp, err := g.cfg.Shards.Call(ctx, req)
		if err != nil {
			return nil, err
		}
		if int(resp.ShardCount) > len(view.Shards) {
			return nil, errOldMap
		}
		rows = append(rows, resp.Rows...)
		req = engine.RestOfScan(req, resp)
	}
	return rows, nil
}
