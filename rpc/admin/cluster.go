package admin

import (
	"cmp"
	"context"

	"github.com/perdure-dev/perdure/cluster/split"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

// GetStatus describes the cluster as this node sees it.
func (s *Service) GetStatus(ctx context.Context, _ *adminv1.GetStatusRequest) (*adminv1.GetStatusResponse, error) {
	// A split may begin or end while the nodes are asked.
	before := s.cfg.Catalog.View()
	status := s.cfg.Placer.Status(ctx)
	if len(status.Nodes) == 0 {
		status = cmp.Or(s.statusFromRaft(ctx), status)
	}
	after := s.cfg.Catalog.View()
	status.Split = split.Describe(cmp.Or(after.Split, before.Split))
	status.Settled = status.Settled && !split.IsDue(before.Catalog) && !split.IsDue(after.Catalog)
	if waiting := s.cfg.Waiting(); waiting != "" {
		status.Problems, status.Settled = append(status.Problems, "this node is not ready: "+waiting), false
	}
	return status, nil
}

// RemoveNode starts to drain a member.
func (s *Service) RemoveNode(ctx context.Context, req *adminv1.RemoveNodeRequest) (*adminv1.RemoveNodeResponse, error) {
	id, err := s.cfg.Placer.Retire(ctx, req.Node)
	return &adminv1.RemoveNodeResponse{Id: id}, err
}

// SplitShard begins to halve a shard.
func (s *Service) SplitShard(ctx context.Context, req *adminv1.SplitShardRequest) (*adminv1.SplitShardResponse, error) {
	begun, err := s.cfg.Splitter.Begin(ctx, req.Shard)
	return &adminv1.SplitShardResponse{Split: begun}, err
}
