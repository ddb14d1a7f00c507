package membership

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/clock"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Founding is a two-phase commit on a charter, which lists the founders and the shape of the cluster. The candidate with
// the lowest id proposes it, and each founder durably accepts at most one at a time. The proposer's own record decides
// the outcome, and the other founders ask it.

const (
	// A lone founder listens this long before it founds a cluster. An existing cluster calls its members more often than
	// that, so it would be heard.
	listenBeforeFounding = 2500 * time.Millisecond
	// A cluster that has not called for this long is taken to be gone.
	callerTimeout = 10 * time.Second
)

// joinOrFound returns once the node belongs to a cluster and has stored the groups that it founded.
func (m *Membership) joinOrFound(ctx context.Context) error {
	if m.gossip != nil && m.Identity.Cluster() == "" {
		select {
		case <-m.gossip.Searched():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	began := time.Now()
	for m.Identity.Cluster() == "" {
		if err := m.tryToJoinOrFound(ctx, began); err != nil {
			return err
		}
		if m.Identity.Cluster() == "" {
			if !clock.Sleep(ctx, retryPause/2+rand.N(retryPause)) {
				return ctx.Err()
			}
		}
	}
	r := m.Identity.current()
	if r.Charter == nil || r.Founded {
		return nil
	}
	for _, group := range firstCatalog(r.Charter).Groups {
		if slices.Contains(group.Nodes, m.Self.Id) {
			if err := m.Host.Found(group.Name, group.Nodes); err != nil {
				return err
			}
		}
	}
	m.Logger.Info("founded a cluster", "cluster", r.Cluster, "founders", len(r.Charter.Founders), "shards", r.Charter.Shards)
	return m.Identity.change(func(r *record) { r.Founded = true })
}

func (m *Membership) tryToJoinOrFound(ctx context.Context, began time.Time) error {
	var members []*peerv1.Presence
	candidates := []*storev1.Member{m.Self}
	var refusals []string
	if m.gossip != nil {
		refusals = m.gossip.Refusals()
		for _, p := range m.gossip.Alive() {
			if p.ClusterId != "" {
				members = append(members, p)
			} else if p.Id != m.Self.Id && p.Expects == m.Founders {
				candidates = append(candidates, &storev1.Member{Id: p.Id, Name: p.Name, Region: p.Region, Level: p.Level})
			}
		}
	}
	slices.SortFunc(candidates, func(a, b *storev1.Member) int { return cmp.Compare(a.Id, b.Id) })
	switch charter := m.Identity.current().Charter; {
	case charter != nil:
		return m.learnOutcome(ctx, charter, members)
	case len(members) > 0:
		return m.join(ctx, members[rand.IntN(len(members))])
	case len(refusals) > 0 && len(candidates) == 1:
		m.reportWaiting(strings.Join(refusals, "; "))
	case m.Founders == 0:
		m.reportWaiting("this node has no data, and no member of a cluster has answered; name members with --join, " +
			"or found a new cluster with --bootstrap-expect")
	case m.Network.FormerMemberCalled(callerTimeout):
		m.reportWaiting("a cluster is calling a member that had this address, so this node waits to join it and founds no other")
	case m.Founders == 1 && m.gossip != nil && len(m.gossip.Unanswered()) > 0:
		m.reportWaiting("no node has answered at " + strings.Join(m.gossip.Unanswered(), ", ") + ", where this node's cluster may be; " +
			"start those nodes, or leave out --join to found a new cluster")
	case m.Founders == 1 && m.gossip != nil && time.Since(began) < listenBeforeFounding:
		m.reportWaiting("listening for an existing cluster before founding one")
	case len(candidates) < int(m.Founders):
		m.reportWaiting(fmt.Sprintf("found %d of the %d founders with --bootstrap-expect %[2]d", len(candidates), m.Founders))
	case candidates[0] == m.Self:
		return m.propose(ctx, candidates[:m.Founders])
	}
	return nil
}

func (m *Membership) join(ctx context.Context, member *peerv1.Presence) error {
	answer, err := m.ask(ctx, member.Id, &peerv1.AdmissionRequest{Join: m.Self})
	if err != nil {
		m.reportWaiting(fmt.Sprintf("cannot join through %s: %v", member.Name, err))
		return nil
	}
	m.Logger.Info("joined a cluster", "cluster", answer.ClusterId)
	return m.Identity.change(func(r *record) {
		// A founder that has accepted a charter meanwhile is bound by it, and must not join another cluster.
		if r.Charter == nil {
			r.Cluster = answer.ClusterId
			r.Format = max(r.Format, answer.ClusterLevel)
		}
	})
}

func (m *Membership) propose(ctx context.Context, founders []*storev1.Member) error {
	names := map[string]bool{}
	for _, founder := range founders {
		if names[founder.Name] {
			m.reportWaiting("two founders are named " + founder.Name + "; give each its own --node-name")
			return nil
		}
		names[founder.Name] = true
	}
	charter := &peerv1.Charter{ClusterId: newID(), Founders: founders, Shards: cmp.Or(m.Shards, m.Founders), Replicas: m.Replicas}
	charter.Level = catalog.CommonLevel(founders)
	if accepted, err := m.accept(charter); !accepted {
		return err
	}
	for _, founder := range founders[1:] {
		answer, err := m.ask(ctx, founder.Id, &peerv1.AdmissionRequest{Propose: charter})
		if err != nil || answer.Accepted != charter.ClusterId || max(answer.Level, catalog.FirstLevel) < charter.Level {
			m.reportWaiting("founder " + founder.Name + " has not accepted the list of founders")
			return m.decideCharter(false)
		}
	}
	return m.decideCharter(true)
}

func (m *Membership) accept(charter *peerv1.Charter) (accepted bool, err error) {
	err = m.Identity.change(func(r *record) {
		accepted = r.Cluster == "" && r.Charter == nil && charter.Level <= catalog.LatestLevel
		if accepted {
			r.Charter = charter
			r.Format = max(r.Format, charter.Level)
		}
	})
	return accepted && err == nil, err
}

func (m *Membership) decideCharter(committed bool) error {
	return m.Identity.change(func(r *record) {
		if committed {
			r.Cluster = r.Charter.ClusterId
		} else {
			// The directory holds nothing yet, so any release may have it again.
			r.Charter = nil
			r.Format = catalog.FirstLevel
		}
	})
}

func (m *Membership) learnOutcome(ctx context.Context, charter *peerv1.Charter, members []*peerv1.Presence) error {
	proposer := charter.Founders[0]
	if proposer.Id == m.Self.Id {
		return m.decideCharter(false) // It stopped before it had decided.
	}
	if slices.ContainsFunc(members, func(p *peerv1.Presence) bool { return p.ClusterId == charter.ClusterId }) {
		return m.decideCharter(true)
	}
	answer, err := m.ask(ctx, proposer.Id, &peerv1.AdmissionRequest{})
	if err != nil {
		m.reportWaiting("founder " + proposer.Name + " has yet to confirm the list of founders")
	}
	if err != nil || answer.Accepted == charter.ClusterId {
		return nil
	}
	return m.decideCharter(answer.ClusterId == charter.ClusterId)
}
