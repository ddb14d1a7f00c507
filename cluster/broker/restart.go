package broker

import (
	"context"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	restartLevel   = 2
	restartTimeout = 10 * time.Second
	restartReason  = "The instance was restarted."
)

// Restart closes all connections of an instance, whatever their hubs. It fails if a member that is not known to be down
// has not confirmed that.
func (b *Broker) Restart(ctx context.Context, instance uint64) error {
	view := b.catalog.View()
	if err := view.Require(restartLevel, "a restart"); err != nil {
		return err
	}
	confirmed := b.restart.Poll(ctx, view.MemberIDs(), restartTimeout, &peerv1.Audience{Instance: instance})
	for _, member := range view.Members {
		if confirmed[member.Id] == nil && !b.network.Status(member.Id).IsDown() {
			return fault.Uncertain.Errorf("node %s has not confirmed that it closed its connections; try again", member.Name)
		}
	}
	return nil
}

func (b *Broker) closeInstance(ctx context.Context, _ string, all *peerv1.Audience) (*peerv1.CommandOutcome, error) {
	for hub := range b.local.hubsOf(all.Instance) {
		audience := &peerv1.Audience{Instance: all.Instance, Hub: hub}
		command := &peerv1.ConnectionCommand{Audience: audience, Verb: peerv1.Verb_VERB_CLOSE, Reason: restartReason}
		if _, err := b.command.Call(ctx, b.network.Self(), command); err != nil {
			return nil, err
		}
	}
	return new(peerv1.CommandOutcome), nil
}

func (r *registry) hubsOf(instance uint64) map[string]bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	hubs := map[string]bool{}
	for _, subscriber := range r.byID {
		if subscriber.Instance == instance {
			hubs[subscriber.Hub] = true
		}
	}
	return hubs
}
