// Package automation is the shell around actors/automation. On the catalog's leader it gives that the time and the store,
// and has the gateway carry out its steps. On every node it takes users' requests to that leader.
package automation

import (
	"context"
	"crypto/rand"
	"sync/atomic"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/cron"
	"github.com/perdure-dev/perdure/cluster/caller"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/gateway"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/replica"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// Config is what a Service needs of its node.
type Config struct {
	Network *peer.Network
	Host    *replica.Host
	Router  *replica.Router
	Catalog *catalog.Catalog
	Gateway *gateway.Gateway
	Zones   cron.Zones
	// Synced closes once the catalog has caught up.
	Synced <-chan struct{}
}

// Service is a node's access to bulk jobs and cron schedules.
type Service struct {
	cfg    Config
	call   *peer.Method[*peerv1.AutomationRequest, *peerv1.AutomationResponse]
	leader atomic.Pointer[leader]
}

// New returns a service whose Lead must be among the catalog's duties.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg}
	s.call = peer.NewMethod(cfg.Network, peer.Data, "automation", s.serve)
	return s
}

// Read takes a request that changes nothing to the leader.
func (s *Service) Read(ctx context.Context, hub *catalog.Hub, req *peerv1.AutomationRequest) (*peerv1.AutomationResponse, error) {
	return s.send(ctx, s.cfg.Router.Read, hub, req)
}

// Change takes any other there. It takes effect once, however often it has to be sent.
func (s *Service) Change(ctx context.Context, hub *catalog.Hub, req *peerv1.AutomationRequest) (*peerv1.AutomationResponse, error) {
	req.RequestId = []byte(rand.Text())
	req.By = caller.Attribution(ctx)
	return s.send(ctx, s.cfg.Router.Do, hub, req)
}

type route func(ctx context.Context, group string, attempt replica.Attempt) error

func (s *Service) send(ctx context.Context, by route, hub *catalog.Hub, req *peerv1.AutomationRequest) (resp *peerv1.AutomationResponse, err error) {
	if err := s.cfg.Catalog.View().Require(actors.LevelRecords, "a bulk job or a cron schedule"); err != nil {
		return nil, err
	}
	req.Hub = hub.Id
	err = by(ctx, catalog.GroupCatalog, func(ctx context.Context, node string) (err error) {
		resp, err = s.call.Call(ctx, node, req)
		return err
	})
	return resp, err
}

func (s *Service) serve(ctx context.Context, _ string, req *peerv1.AutomationRequest) (*peerv1.AutomationResponse, error) {
	l := s.leader.Load()
	if l == nil {
		return nil, s.cfg.Host.NotLeader(catalog.GroupCatalog)
	}
	return l.request(ctx, req)
}

// Hold returns once the leader, which this node must be, has stopped noting progress. The function that it returns ends
// the hold, and fails if it or a successor may have noted any meanwhile. So a backup's jobs and schedules are never ahead of its shards.
func (s *Service) Hold(ctx context.Context) (release func(context.Context) error, err error) {
	l := s.leader.Load()
	if l == nil {
		return nil, s.cfg.Host.NotLeader(catalog.GroupCatalog)
	}
	return l.hold(ctx)
}
