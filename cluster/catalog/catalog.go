// Package catalog keeps what every node must know: members, the shard map, and the resources that users create.
//
// It is one record in one Raft group, of which every node holds a replica, so look-ups are local and may be a
// moment old. A change is computed by its caller and committed only if nothing else changed meanwhile.
// The rules about schedulers, hubs and queues are functions that edit a record, for use within Update.
package catalog

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/caller"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/replica"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	// RecordKey is the one key of the catalog's group.
	RecordKey = "catalog"
	// MaxBytes bounds the record, since each change copies it whole.
	MaxBytes      = 8 << 20
	recentChanges = 256
)

// ErrRemoved is returned by Sync on a node that is no longer a member.
var ErrRemoved = fault.Denied.Errorf("this node has been removed from its cluster; to join again, start it with an empty data directory")

// A Duty runs on the catalog's leader, beside the leadership's loop, until its context ends.
type Duty func(context.Context, *replica.Leadership)

// Config is what a Catalog needs of its node.
type Config struct {
	Network *peer.Network
	Host    *replica.Host
	// RequestTimeout is how long a request to any group waits for a leader.
	RequestTimeout time.Duration
	// Seed returns the first catalog of a new cluster, or nil on a node that did not found it.
	Seed func() *storev1.Catalog
	// Peers, if set, lists nodes that may know the leader, for when this node's own view is too old to.
	Peers func() []string
}

// Catalog is this node's access to the catalog.
type Catalog struct {
	cfg       Config
	router    *replica.Router
	call      *peer.Method[*peerv1.CatalogRequest, *peerv1.CatalogResponse]
	addRecord *peer.Method[*storev1.AuditRecord, *peerv1.ShardResponse]
	readAudit *peer.Method[*peerv1.AuditQuery, *peerv1.ShardResponse]
	view      atomic.Pointer[View]
	leader    atomic.Pointer[leader]
	// updating has this node's changes take turns, since all but one of those that race must start over.
	updating *semaphore.Weighted
}

// New also returns the node's router, which finds groups through the catalog.
// The caller must assign the catalog's Role on the host before it opens the group.
func New(cfg Config) (*Catalog, *replica.Router) {
	c := &Catalog{cfg: cfg, updating: semaphore.NewWeighted(1)}
	c.view.Store(ViewOf(&storev1.Catalog{}))
	c.router = replica.NewRouter(cfg.Host, cfg.RequestTimeout, c.holders)
	c.call = peer.NewMethod(cfg.Network, peer.Data, "catalog", c.serve)
	c.addRecord = peer.NewMethod(cfg.Network, peer.Data, "record", c.serveRecord)
	c.readAudit = peer.NewMethod(cfg.Network, peer.Data, "audit", c.serveAudit)
	return c, c.router
}

// Role returns what a replica of the catalog's group does. The duties come here, and not in Config, because each of
// them reads the catalog and so is made after it.
func (c *Catalog) Role(duties ...Duty) replica.Role {
	lead := func(ctx context.Context, leadership *replica.Leadership) error {
		return c.lead(ctx, leadership, duties)
	}
	return replica.Role{Lead: lead, Applied: c.applied}
}

func (c *Catalog) holders(group string) []string {
	nodes := c.View().Group(group).GetNodes()
	if group == GroupCatalog && c.cfg.Peers != nil {
		return append(c.cfg.Peers(), nodes...)
	}
	return nodes
}

// View returns the latest catalog that this node has. It is empty, at revision zero, until the first arrives.
func (c *Catalog) View() *View { return c.view.Load() }

// Changed returns a channel that closes at the next change. To miss none, use that of the View in hand.
func (c *Catalog) Changed() <-chan struct{} { return c.View().Superseded() }

func (c *Catalog) applied(r kv.Reader) {
	record := new(storev1.Catalog)
	if !kv.Load(r, RecordKey, record) {
		return
	}
	// Such a record may hold kinds of resource that this release would pass over.
	if record.Level > LatestLevel {
		r.Fail(fmt.Errorf("the cluster is at feature level %d and this release has only level %d; run a newer release", record.Level, LatestLevel))
		return
	}
	if record.Revision > c.View().Revision {
		close(c.view.Swap(ViewOf(record)).superseded)
	}
}

// Sync returns a view that holds every change that was acknowledged before the call.
func (c *Catalog) Sync(ctx context.Context) (*View, error) {
	var answer *peerv1.CatalogResponse
	err := c.router.Read(ctx, GroupCatalog, func(ctx context.Context, node string) (err error) {
		answer, err = c.call.Call(ctx, node, &peerv1.CatalogRequest{})
		return err
	})
	if err != nil {
		return nil, err
	}
	if !answer.CallerIsMember {
		return nil, ErrRemoved
	}
	return c.Await(ctx, answer.Revision)
}

// Await waits until this node has a revision.
func (c *Catalog) Await(ctx context.Context, revision uint64) (*View, error) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.RequestTimeout)
	defer cancel()
	for {
		view := c.View()
		if view.Revision >= revision {
			return view, nil
		}
		select {
		case <-view.Superseded():
		case <-ctx.Done():
			return nil, fault.Unavailable.Errorf("this node's catalog has not caught up")
		}
	}
}

// Update commits a change, and returns the catalog as the change left it. The function gets a copy to edit, and
// runs again if another change came first. If it returns an error, or edits nothing, nothing is committed.
func (c *Catalog) Update(ctx context.Context, change func(*storev1.Catalog) error) (*View, error) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.RequestTimeout)
	defer cancel()
	if c.updating.Acquire(ctx, 1) != nil {
		return nil, fault.Unavailable.Errorf("earlier changes to the catalog have not been committed; try again, or see `perdure status`")
	}
	defer c.updating.Release(1)
	for {
		view, err := c.Sync(ctx)
		if err != nil {
			return nil, err
		}
		next := proto.CloneOf(view.Catalog)
		if err := change(next); err != nil {
			return nil, err
		}
		if proto.Equal(next, view.Catalog) {
			return view, nil
		}
		encoded, err := proto.Marshal(next)
		if err != nil {
			return nil, fault.Invalid.Errorf("names and settings must be valid UTF-8")
		}
		if size := len(encoded); size > MaxBytes && size > proto.Size(view.Catalog) {
			return nil, fault.Exhausted.Errorf("the catalog has reached its limit of %d MiB; delete resources that are not in use", MaxBytes>>20)
		}
		if view.Level() >= actors.LevelRecords {
			next.ChangedBy = caller.Attribution(ctx)
		}
		next.Revision++
		next.RecentChanges = append(next.RecentChanges[max(0, len(next.RecentChanges)-recentChanges):], rand.Uint64())
		var answer *peerv1.CatalogResponse
		err = c.router.Do(ctx, GroupCatalog, func(ctx context.Context, node string) (err error) {
			answer, err = c.call.Call(ctx, node, &peerv1.CatalogRequest{Next: next})
			return err
		})
		if err != nil {
			return nil, err
		}
		if !answer.Conflict {
			if answer.CallerIsMember {
				_, _ = c.Await(ctx, next.Revision) // The change stands, whether or not this node sees it in time.
			}
			return ViewOf(next), nil
		}
	}
}

// Hub finds a hub by the name that SDKs send. A miss is confirmed with the leader.
func (c *Catalog) Hub(ctx context.Context, path string) (*Hub, error) {
	if hub := c.View().Hub(path); hub != nil {
		return hub, nil
	}
	view, err := c.Sync(ctx)
	if err != nil {
		return nil, err
	}
	if hub := view.Hub(path); hub != nil {
		return hub, nil
	}
	return nil, HubNotFound(path)
}

func (c *Catalog) serve(ctx context.Context, from string, req *peerv1.CatalogRequest) (*peerv1.CatalogResponse, error) {
	l := c.leader.Load()
	if l == nil {
		return nil, c.cfg.Host.NotLeader(GroupCatalog)
	}
	answer := new(peerv1.CatalogResponse)
	err := l.leadership.Do(ctx, func() error {
		if req.Next != nil {
			answer.Conflict = !l.accept(req.Next)
		}
		answer.Revision = l.record.Revision
		answer.CallerIsMember = slices.ContainsFunc(l.record.Members, func(m *storev1.Member) bool { return m.Id == from })
		if answer.CallerIsMember {
			l.confirmed.Store(from, time.Now())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return answer, nil
}
