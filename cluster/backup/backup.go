// Package backup copies a running cluster into one archive, and makes a lone node's data directory from an archive.
//
// The copy is consistent. Every shard stops sending to others, and has nothing on its way, before any takes its
// snapshot, so each message is in its sender's copy or its receiver's. A change of leader in that moment starts it over.
// The catalog's snapshot is the last, so it knows every hub that a shard has data for. Its jobs and schedules note no
// progress meanwhile, so they are never ahead of the shards. A split may be moving actors,
// since those travel as messages, but one that enters another phase meanwhile starts the copy over.
package backup

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const attempts = 5

// A source is a group, and the node that gives its part of one backup.
type source struct{ id, group, node string }

// Write streams an archive of the whole cluster.
func (s *Service) Write(ctx context.Context, out io.Writer) (err error) {
	var sources []*source
	for range attempts {
		if sources, err = s.freeze(ctx); err == nil {
			break
		}
		if s.drop(ctx, sources); ctx.Err() != nil {
			break
		}
	}
	if err != nil {
		return fault.Unavailable.Errorf("no consistent snapshot could be taken: %v", err)
	}
	defer s.drop(ctx, slices.Clone(sources))
	// The catalog was synced after the last snapshot, so no snapshot holds anything of a later level.
	archive, err := newArchiveWriter(out, s.cfg.Catalog.View().Level())
	// The groups take turns, so that none waits long enough to give up its snapshot.
	for err == nil && len(sources) > 0 {
		var page *storev1.BackupPage
		if page, err = s.ask(ctx, sources[0], peerv1.BackupStep_BACKUP_STEP_READ); err != nil {
			return fault.Unavailable.Errorf("the backup was cut short while %s was read; take it again: %v", sources[0].group, err)
		}
		if !page.Last {
			sources = append(sources, sources[0])
		}
		sources, err = sources[1:], archive.add(page)
	}
	if err != nil {
		return err
	}
	return archive.finish()
}

// freeze has every group's leader take a snapshot.
func (s *Service) freeze(ctx context.Context) ([]*source, error) {
	id := uuid.NewString()
	before, err := s.cfg.Catalog.Sync(ctx)
	if err != nil {
		return nil, err
	}
	var shards []*source
	first := before
	for _, r := range first.Live {
		shards = append(shards, &source{id: id, group: catalog.ShardGroup(r.Shard)})
	}
	system := []*source{{id: id, group: catalog.GroupMeter}, {id: id, group: catalog.GroupCatalog}}
	all := slices.Concat(shards, system)
	var automation []*source
	if first.Level() >= actors.LevelRecords {
		automation = system[1:]
	}
	if err := s.askAll(ctx, automation, peerv1.BackupStep_BACKUP_STEP_HOLD); err != nil {
		return all, err
	}
	for _, step := range []peerv1.BackupStep{peerv1.BackupStep_BACKUP_STEP_HOLD, peerv1.BackupStep_BACKUP_STEP_TAKE, peerv1.BackupStep_BACKUP_STEP_RESUME} {
		if err := s.askAll(ctx, shards, step); err != nil {
			return all, err
		}
	}
	// The meter copies from the catalog, so neither may get ahead of the other.
	if before, err = s.cfg.Catalog.Sync(ctx); err != nil {
		return all, err
	}
	if err := s.askAll(ctx, system, peerv1.BackupStep_BACKUP_STEP_TAKE); err != nil {
		return all, err
	}
	if err := s.askAll(ctx, automation, peerv1.BackupStep_BACKUP_STEP_RESUME); err != nil {
		return all, err
	}
	after, err := s.cfg.Catalog.Sync(ctx)
	if err == nil && (after.LastAllocation != before.LastAllocation || len(after.Allocations) != len(before.Allocations)) {
		err = errors.New("capacity changed meanwhile")
	}
	if err == nil && (len(after.Live) != len(first.Live) || movingPhase(after) != movingPhase(first)) {
		err = errors.New("a split went on to its next step meanwhile")
	}
	return all, err
}

// movingPhase returns that of a split, where all before the move count as none.
func movingPhase(view *catalog.View) storev1.SplitPhase {
	return max(view.Split.GetPhase(), storev1.SplitPhase_SPLIT_PHASE_GROWING)
}

func (s *Service) askAll(ctx context.Context, sources []*source, step peerv1.BackupStep) error {
	var calls errgroup.Group
	for _, from := range sources {
		calls.Go(func() error {
			_, err := s.ask(ctx, from, step)
			return err
		})
	}
	return calls.Wait()
}

// ask finds a source's node at its first step, and keeps to it.
func (s *Service) ask(ctx context.Context, from *source, step peerv1.BackupStep) (page *storev1.BackupPage, err error) {
	req := &peerv1.BackupRequest{Id: from.id, Group: from.group, Step: step}
	if from.node != "" {
		return s.call.Call(ctx, from.node, req)
	}
	err = s.cfg.Router.Read(ctx, from.group, func(ctx context.Context, node string) (err error) {
		if page, err = s.call.Call(ctx, node, req); err == nil {
			from.node = node
		}
		return err
	})
	return page, err
}

func (s *Service) drop(ctx context.Context, sources []*source) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	begun := slices.DeleteFunc(sources, func(from *source) bool { return from.node == "" })
	_ = s.askAll(ctx, begun, peerv1.BackupStep_BACKUP_STEP_DROP) // What is not dropped expires.
}
