package backup

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/automation"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/replica"
	"github.com/perdure-dev/perdure/cluster/shard"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A part that its coordinator has not asked about for this long is dropped.
const patience = 2 * time.Minute

// Config is what a Service needs of its node.
type Config struct {
	Network    *peer.Network
	Host       *replica.Host
	Router     *replica.Router
	Catalog    *catalog.Catalog
	Shards     *shard.Shards
	Automation *automation.Service
}

// Service takes backups, and gives its part of those that other nodes take.
type Service struct {
	cfg   Config
	call  *peer.Method[*peerv1.BackupRequest, *storev1.BackupPage]
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu    sync.Mutex
	parts map[[2]string]*part
}

// A part is one group's share of one backup. Its steps come one at a time.
type part struct {
	ctx     context.Context
	end     context.CancelCauseFunc
	idle    *time.Timer
	release func(context.Context) error
	pages   chan *storev1.BackupPage
}

// New returns a service, whose Run must be called.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg, parts: map[[2]string]*part{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.call = peer.NewMethod(cfg.Network, peer.Bulk, "backup", s.serve)
	return s
}

// Run lets go of every snapshot when ctx ends.
func (s *Service) Run(ctx context.Context) {
	<-ctx.Done()
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.tasks.Wait()
}

func (s *Service) part(req *peerv1.BackupRequest) *part {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := [2]string{req.Id, req.Group}
	p := s.parts[key]
	if p == nil {
		p = new(part)
		p.ctx, p.end = context.WithCancelCause(s.ctx)
		p.idle = time.AfterFunc(patience, func() { p.end(errors.New("it was left waiting")) })
		s.parts[key] = p
		context.AfterFunc(p.ctx, func() {
			p.idle.Stop()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.parts, key)
		})
	}
	p.idle.Reset(patience)
	return p
}

func (s *Service) serve(ctx context.Context, _ string, req *peerv1.BackupRequest) (_ *storev1.BackupPage, err error) {
	switch p := s.part(req); {
	case req.Step == peerv1.BackupStep_BACKUP_STEP_HOLD:
		err = s.hold(ctx, p, req.Group)
	case req.Step == peerv1.BackupStep_BACKUP_STEP_TAKE:
		err = s.take(ctx, p, req.Group)
	case req.Step == peerv1.BackupStep_BACKUP_STEP_RESUME && p.release != nil:
		err = p.release(ctx)
	case req.Step == peerv1.BackupStep_BACKUP_STEP_READ && p.pages != nil:
		return p.read(ctx)
	case req.Step == peerv1.BackupStep_BACKUP_STEP_DROP:
		if p.end(nil); p.release != nil {
			_ = p.release(ctx) // It has most likely been released.
		}
	case peerv1.BackupStep_name[int32(req.Step)] == "":
		err = fault.WrongState.Errorf("the node does not know step %d of a backup; upgrade it", req.Step)
	default:
		err = fault.Unavailable.Errorf("the node has restarted, or has given up its part of the backup")
	}
	return &storev1.BackupPage{}, err
}

func (s *Service) hold(ctx context.Context, p *part, group string) (err error) {
	if group == catalog.GroupCatalog {
		p.release, err = s.cfg.Automation.Hold(ctx)
		return err
	}
	shards := s.cfg.Catalog.View().Live
	i := slices.IndexFunc(shards, func(r *storev1.ShardRange) bool { return catalog.ShardGroup(r.Shard) == group })
	if i < 0 {
		return s.cfg.Host.NotLeader(group)
	}
	p.release, err = s.cfg.Shards.Hold(ctx, shards[i].Shard)
	return err
}

func (s *Service) take(ctx context.Context, p *part, group string) error {
	taken, pages := make(chan error, 2), make(chan *storev1.BackupPage)
	send := func(page *storev1.BackupPage) error {
		select {
		case pages <- page:
			return nil
		case <-p.ctx.Done():
			return context.Cause(p.ctx)
		}
	}
	s.mu.Lock()
	if s.ctx.Err() != nil {
		taken <- fault.Unavailable.Errorf("the node is shutting down")
	} else {
		s.tasks.Go(func() {
			began := false
			err := s.cfg.Host.View(ctx, group, func(state kv.Snapshot) error {
				began = true
				taken <- nil
				return eachPage(group, state, send)
			})
			// Only now is it known that the scan met no error.
			if taken <- err; err == nil {
				err = send(&storev1.BackupPage{Group: group, Last: true})
			}
			if began && err != nil {
				p.end(err)
			}
		})
	}
	s.mu.Unlock()
	err := <-taken
	if err == nil {
		p.pages = pages
	}
	return err
}

func (p *part) read(ctx context.Context) (*storev1.BackupPage, error) {
	select {
	case page := <-p.pages:
		return page, nil
	case <-p.ctx.Done():
		return nil, context.Cause(p.ctx)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
