package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/clock"
	"github.com/perdure-dev/perdure/cluster/replica"
)

// A node cannot tell a replica that it never had from one that it has lost, so it builds both in one way. It stays out
// of the group until the others have committed that it has no vote, and then starts empty, in their term. Whatever it
// had promised no longer counts, and it is given a vote once it has caught up.

const (
	// A node that was retired while it was cut off learns so within this time.
	confirmInterval = 10 * time.Second
	// buildTimeout bounds one attempt, so that a group with no leader does not hold up the others for long.
	buildTimeout = 3 * time.Second
)

// A missingReplica is one that is new or incomplete, and cannot run until it has been built from its peers.
type missingReplica struct {
	cause  error
	since  time.Time
	warned bool
}

// resume starts a replica from its folder, or notes that it is missing.
func (m *Membership) resume(group string) error {
	if m.missing[group] != nil {
		return nil
	}
	err := m.Host.Resume(group)
	if errors.Is(err, replica.ErrIncomplete) {
		m.missing[group] = &missingReplica{cause: err, since: time.Now()}
		return nil
	}
	return err
}

// resumeStored starts every replica that is complete, and returns once the catalog's replica runs too.
func (m *Membership) resumeStored(ctx context.Context) error {
	stored, err := m.Host.Stored()
	for _, group := range append(stored, catalog.GroupCatalog) {
		err = errors.Join(err, m.resume(group))
	}
	for err == nil && m.missing[catalog.GroupCatalog] != nil {
		m.reportWaiting("this node needs a copy of the catalog, and waits for the other nodes to elect its leader")
		if err = m.build(ctx, []string{catalog.GroupCatalog}); err != nil || m.missing[catalog.GroupCatalog] == nil {
			break
		}
		if !clock.Sleep(ctx, retryPause) {
			err = ctx.Err()
		}
	}
	return err
}

// build makes one attempt to build the missing replica of each group.
func (m *Membership) build(ctx context.Context, groups []string) error {
	needed := slices.IndexFunc(groups, func(group string) bool { return !catalog.IsPreparing(m.Catalog.View().Catalog, group) })
	if needed >= 0 && m.alone() {
		return fmt.Errorf("%w; no other node can rebuild it: put the files back, restore a backup, or keep what is left with `perdure salvage`", m.missing[groups[needed]].cause)
	}
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	terms, refusals := make([]uint64, len(groups)), make([]error, len(groups))
	var calls sync.WaitGroup
	for i, group := range groups {
		calls.Go(func() { terms[i], refusals[i] = m.GiveUpVote(ctx, group) })
	}
	calls.Wait()

	for i, group := range groups {
		g := m.missing[group]
		if refusals[i] == nil {
			m.Logger.Info("building a replica from its peers, as a node does that is new to a group or has lost files", "group", group, "found", g.cause)
			if err := m.Host.Renew(group, terms[i]); err != nil {
				return err
			}
			delete(m.missing, group)
		} else if !g.warned && time.Since(g.since) >= buildTimeout {
			g.warned = true
			m.Logger.Warn("a replica does not vote, and is rebuilt once the group's other voters have a quorum; start them, "+
				"or if they are gone for good, restore a backup", "group", group, "cause", g.cause)
		}
	}
	return nil
}

func (m *Membership) alone() bool {
	select {
	case <-m.synced:
		return len(m.Catalog.View().Members) == 1
	default:
		return m.gossip == nil
	}
}

func (m *Membership) keepReplicas(ctx context.Context) error {
	confirm := time.NewTicker(confirmInterval)
	defer confirm.Stop()
	recheck := false
	for {
		view := m.Catalog.View()
		m.Network.Watch(view.MemberIDs())
		if recheck || view.Member(m.Self.Id) == nil {
			if _, err := m.Catalog.Sync(ctx); errors.Is(err, catalog.ErrRemoved) {
				return err
			}
		}
		if err := m.runPlaced(ctx, view); err != nil {
			return err
		}
		if err := m.discardUnplaced(ctx, view); err != nil {
			return err
		}
		var retry <-chan time.Time
		if len(m.placedButMissing(view)) > 0 {
			retry = time.After(retryPause)
		}
		recheck = false
		select {
		case <-view.Superseded():
		case <-retry:
		case <-confirm.C:
			recheck = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *Membership) placed(view *catalog.View, group string) bool {
	return group == catalog.GroupCatalog || slices.Contains(view.Group(group).GetNodes(), m.Self.Id)
}

func (m *Membership) placedButMissing(view *catalog.View) (groups []string) {
	for _, group := range view.Groups {
		if m.missing[group.Name] != nil && m.placed(view, group.Name) && !catalog.IsFounding(view.Catalog, group.Name) {
			groups = append(groups, group.Name)
		}
	}
	return groups
}

func (m *Membership) runPlaced(ctx context.Context, view *catalog.View) error {
	for _, group := range view.Groups {
		if !m.placed(view, group.Name) {
			continue
		}
		if catalog.IsFounding(view.Catalog, group.Name) {
			if err := m.foundShard(ctx, group.Name); err != nil {
				return err
			}
			continue
		}
		if err := m.resume(group.Name); err != nil {
			return err
		}
	}
	return m.build(ctx, m.placedButMissing(view))
}

// foundShard founds the new group of a split. It asks the catalog again first, since by an old view a node that has lost
// its files would found a group that others already hold. If it cannot ask, the split is given up and tried again.
func (m *Membership) foundShard(ctx context.Context, group string) error {
	if fresh, unconfirmed := m.Catalog.Sync(ctx); unconfirmed == nil && catalog.IsFounding(fresh.Catalog, group) {
		return errors.Join(m.Host.Found(group, []string{m.Self.Id}), m.resume(group))
	}
	return nil
}

func (m *Membership) discardUnplaced(ctx context.Context, view *catalog.View) error {
	stored, err := m.Host.Stored()
	for _, group := range stored {
		if err != nil || m.placed(view, group) {
			continue
		}
		// Stop the replica before asking the catalog again. If the group is then still not placed here, the replica has
		// made no promise that deleting it would break.
		if err = m.Host.Stop(group); err == nil {
			if fresh, unconfirmed := m.Catalog.Sync(ctx); unconfirmed == nil && !m.placed(fresh, group) {
				err = m.Host.Discard(group)
			}
		}
	}
	return err
}
