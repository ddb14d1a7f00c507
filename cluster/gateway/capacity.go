package gateway

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	storageAge   = time.Second
	inForcePause = 50 * time.Millisecond
)

// Survey is what the shards say of all hubs.
type Survey struct {
	// Hubs adds up each hub's parts. A route may have a backlog from each shard.
	Hubs map[uint64]*peerv1.HubSurvey
	// InForce is the latest revision of the catalog that every shard obeys.
	InForce uint64
}

// Survey asks every shard's leader, and so succeeds only if all can commit.
func (g *Gateway) Survey(ctx context.Context) (Survey, error) {
	view := g.view()
	answers, err := each(view.Shards, func(r *storev1.ShardRange) (*peerv1.ShardResponse, error) {
		return g.Shards.Call(ctx, &peerv1.ShardRequest{Shard: r.Shard, Op: &peerv1.ShardRequest_Survey{Survey: &peerv1.Survey{}}})
	})
	if err != nil {
		return Survey{}, err
	}
	survey := Survey{Hubs: map[uint64]*peerv1.HubSurvey{}}
	for i, answer := range answers {
		if i == 0 || answer.CatalogRevision < survey.InForce {
			survey.InForce = answer.CatalogRevision
		}
		for _, part := range answer.Hubs {
			sum := survey.Hubs[part.Hub]
			survey.Hubs[part.Hub] = &peerv1.HubSurvey{Hub: part.Hub, Bytes: sum.GetBytes() + part.Bytes, Backlogs: slices.Concat(sum.GetBacklogs(), part.Backlogs)}
		}
	}
	return survey, nil
}

// StoredBytes is how much data a scheduler's hubs hold.
func (s Survey) StoredBytes(scheduler *storev1.Scheduler) (bytes uint64) {
	for _, hub := range scheduler.Hubs {
		bytes += s.Hubs[hub.Id].GetBytes()
	}
	return bytes
}

// InForce waits until every shard obeys a revision of the catalog, and no token from before it is left.
func (g *Gateway) InForce(ctx context.Context, revision uint64) error {
	for {
		survey, err := g.Survey(ctx)
		if err != nil || survey.InForce >= revision {
			return err
		}
		select {
		case <-ctx.Done():
			return fault.Unavailable.Errorf("the change is not yet in force on every shard")
		case <-time.After(inForcePause):
		}
	}
}

// storage is measured only while starts ask for it.
type storage struct {
	latest atomic.Pointer[measurement]
	stale  chan struct{}
}

type measurement struct {
	Survey
	at time.Time
}

func (g *Gateway) measureStorage(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-g.storage.stale:
			if survey, err := g.Survey(ctx); err == nil {
				g.storage.latest.Store(&measurement{survey, time.Now()})
			}
		}
	}
}

func (g *Gateway) admitStart(ctx context.Context, hub *catalog.Hub) error {
	err := g.checkStorage(ctx, hub.Scheduler)
	if err == nil {
		err = g.Shards.Quota.ChargeStart(ctx, hub)
	}
	if g.OnStart != nil && (err == nil || fault.Exhausted.Is(err)) {
		g.OnStart(hub, err != nil)
	}
	return err
}

func (g *Gateway) checkStorage(ctx context.Context, scheduler *storev1.Scheduler) error {
	if scheduler.CapacityUnits == 0 {
		return nil
	}
	allowed, known := uint64(scheduler.CapacityUnits)*g.BytesPerUnit, g.storage.latest.Load()
	full := known != nil && known.StoredBytes(scheduler) >= allowed
	switch fresh := known != nil && time.Since(known.at) < storageAge; {
	case !fresh && full:
		// A purge may have made room, so an old figure is no ground for a refusal.
		survey, err := g.Survey(ctx)
		if err != nil {
			return err
		}
		g.storage.latest.Store(&measurement{survey, time.Now()})
		full = survey.StoredBytes(scheduler) >= allowed
	case !fresh:
		select {
		case g.storage.stale <- struct{}{}:
		default:
		}
	}
	if full {
		return fault.Exhausted.Errorf("the scheduler %s has filled the %d bytes of storage that its %d CU allow; purge finished instances, or give it more capacity",
			scheduler.Name, allowed, scheduler.CapacityUnits)
	}
	return nil
}
