// Package upgrade raises the cluster's feature level once every member has it.
//
// It takes two phases, because a node may be started with an older release at any moment. Once all members have
// reported the level, each pins its data directory to it, so that older releases refuse to open it. The catalog's
// level rises only when every member has done so. A member that is down therefore holds the level back.
package upgrade

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/clock"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/replica"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	checkInterval = 500 * time.Millisecond
	pinTimeout    = 5 * time.Second
)

var errNotPinned = errors.New("a member has not pinned its data directory")

// Config is what an Upgrader works with.
type Config struct {
	Network *peer.Network
	Catalog *catalog.Catalog
	// Reports asks nodes what they run, and returns the answers that come, by node.
	Reports func(ctx context.Context, nodes []string) map[string]*peerv1.NodeReport
	// Pin durably closes this node's data directory to releases below a level.
	Pin    func(level uint32) error
	Logger *slog.Logger
}

// Upgrader pins this node when asked to, and raises the level while the node leads the catalog.
type Upgrader struct {
	cfg Config
	pin *peer.Method[*peerv1.PinRequest, *peerv1.PinResponse]
}

// New returns an upgrader. Its Lead must be among the duties of the catalog's leader.
func New(cfg Config) *Upgrader {
	u := &Upgrader{cfg: cfg}
	u.pin = peer.NewMethod(cfg.Network, peer.Control, "pin", u.servePin)
	return u
}

func (u *Upgrader) servePin(_ context.Context, _ string, req *peerv1.PinRequest) (*peerv1.PinResponse, error) {
	if req.Level > catalog.LatestLevel {
		return nil, fault.WrongState.Errorf("this node has feature level %d, not %d", catalog.LatestLevel, req.Level)
	}
	return &peerv1.PinResponse{}, u.cfg.Pin(req.Level)
}

// Lead is the catalog.Duty that raises the cluster's level.
func (u *Upgrader) Lead(ctx context.Context, _ *replica.Leadership) {
	for u.cfg.Catalog.View().Level() < catalog.LatestLevel {
		if err := u.raise(ctx); err != nil {
			u.cfg.Logger.Debug("the feature level has not risen", "cause", err)
		}
		if !clock.Sleep(ctx, checkInterval) {
			return
		}
	}
}

// AwaitIfAlone returns once a cluster of one has the latest level, so that a lone node never refuses a feature.
// In a larger cluster it returns at once.
func (u *Upgrader) AwaitIfAlone(ctx context.Context) error {
	for {
		view := u.cfg.Catalog.View()
		if len(view.Members) > 1 || view.Level() >= catalog.LatestLevel {
			return nil
		}
		// The catalog's leader would pin the directory too, but would only log a failure. Here an unwritable disk stops
		// the start.
		if err := u.cfg.Pin(catalog.LatestLevel); err != nil {
			return err
		}
		select {
		case <-view.Superseded():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (u *Upgrader) raise(ctx context.Context) error {
	view := u.cfg.Catalog.View()
	members := view.MemberIDs()
	reports := u.cfg.Reports(ctx, members)
	view, err := u.recordReleases(ctx, view, reports)
	if err != nil {
		return err
	}
	level := catalog.CommonLevel(view.Members)
	if len(members) == 0 || len(reports) < len(members) || level <= view.Level() {
		return nil
	}

	pinned := u.pin.Poll(ctx, members, pinTimeout, &peerv1.PinRequest{Level: level})
	_, err = u.cfg.Catalog.Update(ctx, func(c *storev1.Catalog) error {
		// These are the members as the change commits, so one that has joined meanwhile is not passed over.
		for _, member := range c.Members {
			if pinned[member.Id] == nil {
				return errNotPinned
			}
		}
		c.Level = max(c.Level, level)
		return nil
	})
	if err == nil {
		u.cfg.Logger.Info("raised the cluster's feature level", "to", level)
	}
	return err
}

// recordReleases corrects what the catalog says that members run. A node that has been rolled back to the first
// release cannot do so itself.
func (u *Upgrader) recordReleases(ctx context.Context, view *catalog.View, reports map[string]*peerv1.NodeReport) (*catalog.View, error) {
	outdated := false
	for id, report := range reports {
		member := view.Member(id)
		if member.Level != report.Level || member.Release != report.Release {
			outdated = true
		}
	}
	if !outdated {
		return view, nil
	}
	return u.cfg.Catalog.Update(ctx, func(c *storev1.Catalog) error {
		for _, member := range c.Members {
			if report := reports[member.Id]; report != nil {
				member.Level = report.Level
				member.Release = report.Release
			}
		}
		return nil
	})
}
