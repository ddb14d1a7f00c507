package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/clock"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const inForcePause = 50 * time.Millisecond

// Survey is what the shards say of all hubs.
type Survey struct {
	// Hubs adds up each hub's parts. A route may have a backlog from each shard.
	Hubs map[uint64]*peerv1.HubSurvey
	// InForce is the latest revision of the catalog that every shard obeys.
	InForce uint64
	// ChildrenLinked says that no shard has a child left to link to its parent.
	ChildrenLinked bool
}

// Survey asks every shard's leader, and so succeeds only if all can commit.
func (g *Gateway) Survey(ctx context.Context) (Survey, error) {
	view := g.view()
	answers, err := each(view.Live, func(r *storev1.ShardRange) (*peerv1.ShardResponse, error) {
		return g.cfg.Shards.Survey(ctx, r.Shard)
	})
	if err != nil {
		return Survey{}, err
	}
	survey := Survey{Hubs: map[uint64]*peerv1.HubSurvey{}, ChildrenLinked: true}
	for i, answer := range answers {
		survey.ChildrenLinked = survey.ChildrenLinked && answer.ChildrenLinked
		if i == 0 || answer.CatalogRevision < survey.InForce {
			survey.InForce = answer.CatalogRevision
		}
		for _, part := range answer.Hubs {
			sum := survey.Hubs[part.Hub]
			survey.Hubs[part.Hub] = &peerv1.HubSurvey{
				Hub: part.Hub, Bytes: sum.GetBytes() + part.Bytes, Backlogs: slices.Concat(sum.GetBacklogs(), part.Backlogs),
				UnknownQueues: slices.Concat(sum.GetUnknownQueues(), part.UnknownQueues),
			}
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

// StoredBytes measures how much data each scheduler holds, by its id.
func (g *Gateway) StoredBytes(ctx context.Context) (map[uint64]uint64, error) {
	survey, err := g.Survey(ctx)
	if err != nil {
		return nil, err
	}
	sizes := map[uint64]uint64{}
	for _, scheduler := range g.view().Schedulers {
		sizes[scheduler.Id] = survey.StoredBytes(scheduler)
	}
	return sizes, nil
}

// InForce waits until every shard obeys a revision of the catalog, and no token from before it is left.
func (g *Gateway) InForce(ctx context.Context, revision uint64) error {
	for {
		survey, err := g.Survey(ctx)
		if err != nil || survey.InForce >= revision {
			return err
		}
		if !clock.Sleep(ctx, inForcePause) {
			return fault.Unavailable.Errorf("the change is not yet in force on every shard")
		}
	}
}
