package manage

import (
	"context"
	"fmt"
	"slices"

	"github.com/perdure-dev/perdure/actors/billing"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	pubsubv1 "github.com/perdure-dev/perdure/proto/perdure/pubsub/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// limitWarnings says which of its limits a replica has reached or is near, and what its tier lets it do about that.
func (s *Service) limitWarnings(ctx context.Context, instance string, replica *adminv1.PubSubReplica) (warnings []string) {
	tier := billing.TierOf(replica.Capacity.GetTier())
	if tier.ID == pubsubv1.Tier_TIER_FREE && s.isSpent(ctx, instance, replica.Name) {
		warnings = append(warnings, fmt.Sprintf("%s has used up the Free tier's %d messages for today, and refuses every client until midnight UTC; "+
			"`perdure pubsub update %s --tier Standard` lifts that", instance, tier.Messages, instance))
	}
	if billing.Busy(replica.GetConnections(), replica.ConnectionLimit) {
		advice := "add units"
		if replica.CurrentUnits >= slices.Max(tier.Units) {
			advice = fmt.Sprintf("the %s tier has no larger size, so choose a larger tier", tier.Name)
			if tier.Replicas {
				advice = fmt.Sprintf("the %s tier has no larger size, so add a replica", tier.Name)
			}
		}
		warnings = append(warnings, fmt.Sprintf("the replica %s of %s uses %d of %d connections, which is over %d%%; %s",
			replica.Name, instance, replica.GetConnections(), replica.ConnectionLimit, billing.BusyPercent, advice))
	}
	return warnings
}

// isSpent reports false while the metering shard does not answer, which the replica's missing count of connections tells.
func (s *Service) isSpent(ctx context.Context, instance, replica string) bool {
	today := billing.DayOf(s.Meter.Now())
	days, _ := s.Meter.Usage(ctx, billing.PubSubResource(instance), today, today)
	// An instance that was deleted today has a row too, before that of its successor.
	for _, day := range slices.Backward(days) {
		if day.Replica == replica {
			return billing.Spent(pubsubv1.Tier_TIER_FREE, day.Counts.Get(storev1.Measure_MEASURE_OUTBOUND_BYTES))
		}
	}
	return false
}
