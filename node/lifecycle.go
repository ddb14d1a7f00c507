package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	readinessTimeout = 2 * time.Second
	haltTimeout      = 5 * time.Second
	handoverTimeout  = 3 * time.Second
)

func (n *node) createHubs(ctx context.Context) error {
	for len(n.settings.Hubs) > 0 {
		_, err := n.catalog.Update(ctx, func(c *storev1.Catalog) (err error) {
			for _, path := range n.settings.Hubs {
				if _, err = catalog.EnsureHub(c, path); err != nil {
					return fmt.Errorf("--hubs: %w", err)
				}
			}
			return nil
		})
		if ctx.Err() != nil || !fault.Unavailable.Is(fault.Harmless(err)) {
			return err
		}
	}
	return nil
}

func (n *node) isServing() bool {
	select {
	case <-n.serving:
		return true
	default:
		return false
	}
}

// waiting says why the node takes no requests, or is empty.
func (n *node) waiting() string {
	switch {
	case n.draining.Load():
		return "it is shutting down"
	case !n.isServing():
		return n.membership.Waiting()
	}
	return ""
}

// ready succeeds only if every shard can commit for this node now.
func (n *node) ready(ctx context.Context) error {
	if waiting := n.waiting(); waiting != "" {
		return errors.New(waiting)
	}
	probe, cancel := context.WithTimeout(ctx, readinessTimeout)
	defer cancel()
	_, err := n.gateway.Survey(probe)
	if err != nil {
		if problems := n.placer.Status(ctx).Problems; len(problems) > 0 {
			return errors.New(strings.Join(problems, "\n"))
		}
	}
	return err
}

// useful succeeds if any shard can commit for this node now. A load balancer that asked for every shard would drop
// all nodes when one shard lost its quorum. This drops only a node that is starting, stopping or cut off.
func (n *node) useful(ctx context.Context) error {
	if waiting := n.waiting(); waiting != "" {
		return errors.New(waiting)
	}
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithTimeout(ctx, readinessTimeout)
	defer cancel()
	shards := n.catalog.View().Shards
	outcomes := make(chan error, len(shards))
	for _, shard := range shards {
		probes.Go(func() {
			_, err := n.shards.Survey(ctx, shard.Shard)
			outcomes <- err
		})
	}
	for range shards {
		if <-outcomes == nil {
			return nil
		}
	}
	return errors.New("no shard can commit for this node; /readyz says why")
}

// drain hands over leaderships, gives workers their grace to finish what they hold, and then hands over Web PubSub connections.
func (n *node) drain() {
	n.logger.Info("draining")
	n.draining.Store(true)
	n.shards.Drain()
	n.dispatcher.Drain()
	ctx, cancel := context.WithTimeout(context.Background(), handoverTimeout)
	defer cancel()
	n.placer.Drain(ctx)
	n.dispatcher.AwaitDrained()
	// A plan that was made before the drain may have moved a leadership back.
	ctx, cancel = context.WithTimeout(context.Background(), handoverTimeout)
	defer cancel()
	n.placer.Drain(ctx)
	n.pubSub.HandOver()
}

// halt stops the node for a replica that has failed. If the node is stopping already, its last flush may never end.
func (n *node) halt(cause error) {
	n.exitSoon(cause)
	n.fail(cause)
}

// exitSoon bounds the stop after a failure, since a disk that has failed may never let its users go.
func (n *node) exitSoon(cause error) {
	time.AfterFunc(haltTimeout, func() {
		n.logger.Error("exiting without a clean stop", "cause", cause)
		os.Exit(1)
	})
}
