package quota

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/replica"
	"github.com/perdure-dev/perdure/cluster/sabotage"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// Client is a node's access to the allocator, which it also runs while it leads the catalog.
type Client struct {
	self    string
	host    *replica.Host
	router  *replica.Router
	catalog *catalog.Catalog
	call    *peer.Method[*peerv1.QuotaRequest, *peerv1.QuotaGrant]
	server  atomic.Pointer[server]

	mu     sync.Mutex
	starts map[uint64]*startLine
}

// New adds the allocator to the duties of the catalog's leader.
func New(network *peer.Network, host *replica.Host, router *replica.Router, cat *catalog.Catalog) *Client {
	c := &Client{self: network.Self(), host: host, router: router, catalog: cat, starts: map[uint64]*startLine{}}
	c.call = peer.NewMethod(network, "quota", c.serve)
	cat.Duties = append(cat.Duties, c.allocate)
	return c
}

// ask returns a grant, and when the request that won it was sent.
func (c *Client) ask(ctx context.Context, req *peerv1.QuotaRequest) (g grant, sent time.Duration, err error) {
	err = c.router.Persist(ctx, catalog.GroupCatalog, func(ctx context.Context, node string) error {
		if sabotage.Broken(sabotage.AllocatorLease) && c.server.Load() != nil {
			node = c.self
		}
		sent = monotonic()
		answer, err := c.call.Call(ctx, node, req)
		g = grant{int(answer.GetTokens()), time.Duration(answer.GetHeldNanos()), answer.GetPlenty(), time.Duration(answer.GetRetryAfterNanos())}
		return err
	})
	return g, sent, err
}

// Wallet holds the tokens of one line of work on one shard.
type Wallet struct {
	fetch func(want int)

	mu    sync.Mutex
	purse purse
}

// NewWallet returns a wallet whose requests run as tasks, end with ctx, and call wake when they are answered.
func (c *Client) NewWallet(ctx context.Context, tasks *sync.WaitGroup, hub uint64, queue string, wake func()) *Wallet {
	w := new(Wallet)
	w.fetch = func(want int) {
		tasks.Go(func() {
			// A failure is an empty grant, and the next item to be spent on asks again.
			g, sent, _ := c.ask(ctx, &peerv1.QuotaRequest{Hub: hub, Queue: queue, Want: uint32(want)})
			w.mu.Lock()
			w.purse.receive(sent, g)
			w.mu.Unlock()
			wake()
		})
	}
	return w
}

// Spend takes a token for one of a number of items that could leave now. If there is none, it asks for that many.
func (w *Wallet) Spend(ready int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	ok, ask := w.purse.spend(monotonic(), ready)
	if ask > 0 {
		w.fetch(ask)
	}
	return ok
}

// Waiting reports whether the wallet is empty and has asked for more. A nil wallet has not.
func (w *Wallet) Waiting() bool {
	if w == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.purse.asking && w.purse.balance(monotonic()) == 0
}
