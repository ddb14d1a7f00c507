package replica

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// A group's only voter needs nobody's vote, so a probation alone would not stop it. If its data is from before the group
// grew, it would lead beside the real leader, and halt the other replicas. So it is held back at its start, until it has
// looked for a node that is further along. While it is held, it gives no vote either, since it may not know who has one.

const (
	// heldTimeout keeps Raft from standing for election.
	heldTimeout = 10 * 365 * 24 * time.Hour
	// neighborPatience is how long a sole voter with no cause for doubt waits for nodes that seem to be up.
	neighborPatience = 5 * time.Second
)

// Neighbors is what a node has found of the rest of its cluster.
type Neighbors struct {
	// Nodes are the others that are up.
	Nodes []string
	// Tried says that every known address has been tried once.
	Tried bool
	// Settled says that there has been time for others to call, and that there is no reason to wait for more.
	Settled bool
}

// mustBeHeld runs before Raft starts.
func (r *Replica) mustBeHeld() (bool, error) {
	// A restart of Raft alone neither begins a hold nor ends one.
	if earlier := r.raftNode.Load(); earlier != nil {
		return earlier.held.Load(), nil
	}
	if _, vouchedFor := r.probation.outcome(); vouchedFor || r.host.cfg.Neighbors == nil {
		return false, nil
	}
	configuration, err := r.storedConfiguration()
	return r.isSoleVoter(configuration), err
}

func (r *Replica) storedConfiguration() (raft.Configuration, error) {
	last, err := r.disk.LastIndex()
	if err != nil {
		return raft.Configuration{}, err
	}
	for index := last; index > r.store.covered.Load(); index-- {
		var entry raft.Log
		if err := r.disk.GetLog(index, &entry); err != nil {
			return raft.Configuration{}, err
		}
		if entry.Type == raft.LogConfiguration {
			return raft.DecodeConfiguration(entry.Data), nil
		}
	}
	snapshots, err := r.snapshots.List()
	if len(snapshots) == 0 {
		return raft.Configuration{}, err
	}
	return snapshots[0].Configuration, err
}

func (r *Replica) isSoleVoter(configuration raft.Configuration) bool {
	return slices.Equal(votersOf(configuration), []raft.ServerID{raft.ServerID(r.host.cfg.Network.Self())})
}

// reviewHold ends the hold if it can. It returns the nodes to ask, which are the group's others and the neighbors.
func (p *poller) reviewHold(others []string) []string {
	r := p.replica
	neighbors := r.host.cfg.Neighbors()
	asked := slices.Compact(slices.Sorted(slices.Values(slices.Concat(others, neighbors.Nodes))))
	if !neighbors.Tried {
		return asked
	}
	if p.triedAt.IsZero() {
		p.triedAt = time.Now()
	}
	var up []string
	if time.Since(p.triedAt) < neighborPatience {
		up = slices.DeleteFunc(neighbors.Nodes, func(node string) bool { return r.host.cfg.Network.Status(node).IsDown() })
	}
	last, err := r.positionAt(p.raftNode.LastIndex())
	if err == nil && r.probation.allowsAlone(last, up, asked, neighbors.Settled) {
		p.endHold()
	}
	return asked
}

// endHold lowers the timeout, which starts an election at once unless a leader has just spoken.
func (p *poller) endHold() {
	rn := p.raftNode
	err := rn.reconfigure(func(config *raft.ReloadableConfig) {
		config.HeartbeatTimeout = rn.lease + timeoutStep
		config.ElectionTimeout = config.HeartbeatTimeout
	})
	if err != nil {
		p.replica.logger.Error("could not change the election timeout", "cause", err)
		return
	}
	rn.held.Store(false)
}

// withholding says why the replica neither votes nor stands, or is empty.
func (r *Replica) withholding() string {
	if r.raftNode.Load().held.Load() {
		return r.probation.cause()
	}
	return r.probation.withholding()
}
