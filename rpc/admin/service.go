// Package admin is the one management service, behind the CLI, the dashboard and the resource-manager face.
//
// Its methods take requests that have been admitted already, and return fault errors. A change is one catalog update,
// so a request that fails changes nothing. Reads of resources include every change that was acknowledged before them.
// The rules about resources are package catalog's. This package translates, and words what operators read.
package admin

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/automation"
	"github.com/perdure-dev/perdure/cluster/backup"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/dispatch"
	"github.com/perdure-dev/perdure/cluster/gateway"
	"github.com/perdure-dev/perdure/cluster/metering"
	"github.com/perdure-dev/perdure/cluster/placement"
	"github.com/perdure-dev/perdure/cluster/split"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	"github.com/perdure-dev/perdure/rpc/auth"
)

// Config is what the service needs of its node.
type Config struct {
	Catalog    *catalog.Catalog
	Meter      *metering.Meter
	Gate       *auth.Gate
	Gateway    *gateway.Gateway
	Dispatcher *dispatch.Dispatcher
	Automation *automation.Service
	Backups    *backup.Service
	Placer     *placement.Placer
	Splitter   *split.Splitter
	// Waiting says why this node takes no requests, or is empty.
	Waiting func() string
	// Retention is how long finished instances are kept where a scheduler has no policy.
	Retention time.Duration
	// BytesPerUnit is how much data one capacity unit may store.
	BytesPerUnit uint64
}

// Service implements adminv1connect.AdminServiceHandler.
type Service struct {
	cfg Config
	// enforced is the latest revision that is known to be in force.
	enforced atomic.Uint64
}

// New returns a service that is yet to be mounted.
func New(cfg Config) *Service { return &Service{cfg: cfg} }

const (
	// changeWait is how long a call waits for a change to come into force.
	changeWait = 3 * time.Second
	// surveyWait bounds a survey that a read can do without.
	surveyWait = time.Second
)

// GetChange waits a moment for a change to come into force.
func (s *Service) GetChange(ctx context.Context, req *adminv1.GetChangeRequest) (*adminv1.GetChangeResponse, error) {
	view, err := s.cfg.Catalog.Sync(ctx)
	if err != nil {
		return nil, err
	}
	if req.Revision > view.Revision {
		return nil, fault.NotFound.Errorf("there has been no change %d", req.Revision)
	}
	ctx, cancel := context.WithTimeout(ctx, changeWait)
	defer cancel()
	if !s.inForce(req.Revision) && s.cfg.Gateway.InForce(ctx, req.Revision) == nil {
		s.noteInForce(req.Revision)
	}
	return &adminv1.GetChangeResponse{InForce: s.inForce(req.Revision)}, nil
}

func (s *Service) noteInForce(revision uint64) {
	for known := s.enforced.Load(); known < revision && !s.enforced.CompareAndSwap(known, revision); {
		known = s.enforced.Load()
	}
}

func (s *Service) inForce(revision uint64) bool { return revision <= s.enforced.Load() }

// current returns an up-to-date catalog, and brings what is known to be in force up to date with it.
func (s *Service) current(ctx context.Context) (*catalog.View, error) {
	view, err := s.cfg.Catalog.Sync(ctx)
	if err != nil {
		return nil, err
	}
	var latest uint64
	for _, scheduler := range view.Schedulers {
		latest = max(latest, scheduler.Changed)
		for _, hub := range scheduler.Hubs {
			for _, queue := range hub.Queues {
				latest = max(latest, queue.Changed)
			}
		}
	}
	if !s.inForce(latest) {
		ctx, cancel := context.WithTimeout(ctx, surveyWait)
		defer cancel()
		if survey, err := s.cfg.Gateway.Survey(ctx); err == nil {
			s.noteInForce(survey.InForce)
		}
	}
	return view, nil
}
