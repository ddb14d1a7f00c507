// Package gateway carries out the Durable Task operations, on any node, for a hub that its caller may use.
//
// It checks a request before anything is charged or changed, and takes it to the shard that owns its id or to all.
// A change gets an id here, so that it takes effect once however often it has to be sent.
package gateway

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"log/slog"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/dispatch"
	"github.com/perdure-dev/perdure/cluster/quota"
	"github.com/perdure-dev/perdure/cluster/shard"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Config is what a Gateway needs of its node.
type Config struct {
	Catalog    *catalog.Catalog
	Shards     *shard.Shards
	Dispatcher *dispatch.Dispatcher
	Quota      *quota.Client
	// BytesPerUnit is how much data one capacity unit may store.
	BytesPerUnit uint64
	// CountStart is told of each start that was made, or refused for want of capacity. It must not block.
	CountStart func(hub *catalog.Hub, refused bool)
	Logger     *slog.Logger
}

// Gateway is one node's entry to all task hubs.
type Gateway struct {
	cfg         Config
	storage     *storage
	starting    starting
	undelivered *undelivered
}

// New returns a gateway whose background work begins with Run.
func New(cfg Config) *Gateway {
	g := &Gateway{cfg: cfg, starting: starting{byID: map[startKey]chan struct{}{}}, undelivered: newUndelivered()}
	g.storage = newStorage(cfg.BytesPerUnit, g.Survey)
	return g
}

// Run works until ctx ends.
func (g *Gateway) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { g.noteChildrenLinked(ctx) })
	tasks.Go(func() { g.resendUndelivered(ctx) })
	tasks.Wait()
}

func (g *Gateway) view() *catalog.View { return g.cfg.Catalog.View() }

// about begins a request to the shard that owns an id.
func (g *Gateway) about(hub *catalog.Hub, id string) *peerv1.ShardRequest {
	return &peerv1.ShardRequest{Shard: g.view().ShardOf(hub.Id, id), Hub: hub.Id, Id: id}
}

func newRequestID() []byte {
	id := make([]byte, 16)
	_, _ = rand.Read(id) // It never fails.
	return id
}

// nameByClient gives a request an id that the client's resends will share.
func (g *Gateway) nameByClient(req *peerv1.ShardRequest, id []byte) {
	if g.view().Level() >= actors.LevelRecords {
		req.Call = binary.BigEndian.Uint64(req.RequestId)
	}
	req.RequestId = id
}

// telling makes the request that carries a client's message.
func (g *Gateway) telling(hub *catalog.Hub, id string, message *storev1.Message) *peerv1.ShardRequest {
	req := g.about(hub, id)
	req.RequestId = newRequestID()
	req.Op = &peerv1.ShardRequest_Tell{Tell: message}
	return req
}

func (g *Gateway) get(ctx context.Context, hub *catalog.Hub, id string, get *peerv1.Get) (*peerv1.ShardResponse, error) {
	req := g.about(hub, id)
	req.Op = &peerv1.ShardRequest_Get{Get: get}
	return g.cfg.Shards.Call(ctx, req)
}

// each calls a function for every item, a bounded number at a time, and returns their results in order.
// One failure does not stop the others.
func each[Item, Result any](items []Item, call func(Item) (Result, error)) ([]Result, error) {
	results := make([]Result, len(items))
	var group errgroup.Group
	group.SetLimit(64)
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = call(item)
			return err
		})
	}
	return results, group.Wait()
}
