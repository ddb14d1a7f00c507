package broker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/broker/odata"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// Command acts on an audience's connections on every node that can be reached, and merges what they answer.
// Every command is safe to repeat. A node that is out of touch makes a change where it can, but does not confirm it.
func (b *Broker) Command(ctx context.Context, c *peerv1.ConnectionCommand) (*peerv1.CommandOutcome, error) {
	if _, err := odata.Parse(c.Audience.Filter); err != nil {
		return nil, err
	}
	b.gate.enter()
	defer b.gate.leave()
	links := b.linksFor(c.Audience)
	nodes := append(openNodes(links), b.network.Self())
	outcomes, errs := make([]*peerv1.CommandOutcome, len(nodes)), make([]error, len(nodes))
	var calls sync.WaitGroup
	for i, node := range nodes {
		calls.Go(func() { outcomes[i], errs[i] = b.command.Call(ctx, node, c) })
	}
	calls.Wait()

	if withdraws(c.Verb) {
		for _, l := range links {
			if i := slices.Index(nodes, l.node); i < 0 || fault.Unavailable.Is(errs[i]) {
				l.loseWithdrawal(topicOf(c.Audience).digest())
			}
		}
	}

	merged := new(peerv1.CommandOutcome)
	for i, outcome := range outcomes {
		if fault.Unavailable.Is(errs[i]) {
			errs[i] = nil // The node has just gone, or has been cut off.
		}
		merged.Found = merged.Found || outcome.GetFound()
		merged.Connections = append(merged.Connections, outcome.GetConnections()...)
	}
	merged.Connections = firstByID(merged.Connections, c.Limit)
	err := errors.Join(errs...)
	if err == nil && changes(c.Verb) {
		err = b.CheckContact()
	}
	return merged, err
}

func changes(verb peerv1.Verb) bool {
	return withdraws(verb) || verb == peerv1.Verb_VERB_JOIN || verb == peerv1.Verb_VERB_GRANT
}

// withdraws reports whether a connection that missed a command would keep access that it should have lost.
func withdraws(verb peerv1.Verb) bool {
	return verb == peerv1.Verb_VERB_CLOSE || verb == peerv1.Verb_VERB_LEAVE || verb == peerv1.Verb_VERB_REVOKE
}

func firstByID(connections []*peerv1.ListedConnection, limit uint32) []*peerv1.ListedConnection {
	slices.SortFunc(connections, func(a, b *peerv1.ListedConnection) int { return strings.Compare(a.Id, b.Id) })
	return connections[:min(len(connections), int(limit))]
}

func (b *Broker) runCommand(_ context.Context, _ string, c *peerv1.ConnectionCommand) (*peerv1.CommandOutcome, error) {
	filter, err := odata.Parse(c.GetAudience().GetFilter())
	if err != nil {
		return nil, err
	}
	r := &b.local
	outcome := new(peerv1.CommandOutcome)
	var selected []*Subscriber
	r.mu.RLock()
	r.each(c.Audience, filter, func(m *Subscriber) { selected = append(selected, m) })
	r.mu.RUnlock()

	outcome.Found = len(selected) > 0
	for _, m := range selected {
		switch c.Verb {
		case peerv1.Verb_VERB_LIST:
			if m.ConnectionID > c.After {
				outcome.Connections = append(outcome.Connections, &peerv1.ListedConnection{Id: m.ConnectionID, User: m.UserID})
			}
		case peerv1.Verb_VERB_CLOSE:
			b.Remove(m)
			m.Sink.Dismiss(c.Reason)
		case peerv1.Verb_VERB_JOIN, peerv1.Verb_VERB_LEAVE:
			if refusal := r.regroup(m, c); refusal != nil {
				err = refusal
			}
		case peerv1.Verb_VERB_GRANT, peerv1.Verb_VERB_REVOKE:
			err = m.Rights.Set(Permission(c.Permission), c.Target, c.Verb == peerv1.Verb_VERB_GRANT)
		case peerv1.Verb_VERB_CHECK:
			outcome.Found = m.Rights.Allow(Permission(c.Permission), c.Target)
		}
	}
	if c.Verb == peerv1.Verb_VERB_JOIN {
		r.awaitWantsAcked()
	}
	outcome.Connections = firstByID(outcome.Connections, c.Limit)
	return outcome, err
}

func (r *registry) regroup(m *Subscriber, c *peerv1.ConnectionCommand) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, group := range c.Groups {
		if c.Verb == peerv1.Verb_VERB_LEAVE {
			r.leave(m, group)
		} else if err := r.join(m, group); err != nil {
			return err
		}
	}
	if c.Verb == peerv1.Verb_VERB_LEAVE && len(c.Groups) == 0 {
		for group := range m.Groups {
			r.leave(m, group)
		}
	}
	return nil
}
