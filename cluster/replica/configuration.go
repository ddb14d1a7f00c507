package replica

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/actors/fault"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// A follower within this many entries of the leader has caught up.
const caughtUpEntries = 32

func (r *Replica) report() *peerv1.ReplicaReport {
	rn := r.raftNode.Load()
	at := r.store.progress.Load().stamp
	report := &peerv1.ReplicaReport{Group: r.group, Term: rn.CurrentTerm(), Applied: at.seq, Checksum: at.checksum}
	report.Leading = r.leadership.Load() != nil
	report.Withholding = r.withholding()
	// Raft shows a new configuration before it has committed. Nothing may be planned from that, so none is reported
	// during a change.
	if r.configMu.TryLock() {
		defer r.configMu.Unlock()
		report.Servers = r.servers(rn)
	}
	return report
}

func (r *Replica) servers(rn *raftNode) (servers []*peerv1.RaftServer) {
	last := rn.LastIndex()
	term := rn.CurrentTerm()
	for _, server := range rn.GetConfiguration().Configuration().Servers {
		f := rn.transport.follower(server.ID, term)
		servers = append(servers, &peerv1.RaftServer{
			Node:     string(server.ID),
			Voter:    server.Suffrage == raft.Voter,
			CaughtUp: string(server.ID) == r.host.cfg.Network.Self() || f.inContact() && f.matched > 0 && f.matched+caughtUpEntries >= last,
		})
	}
	return servers
}

// changeConfig checks a change against the group as it is now, since it was planned from a report.
func (r *Replica) changeConfig(ctx context.Context, node string, change peerv1.ConfigChange) error {
	r.configMu.Lock()
	defer r.configMu.Unlock()
	if r.leadership.Load() == nil {
		return r.notLeader()
	}
	rn := r.raftNode.Load()
	id := raft.ServerID(node)
	address := raft.ServerAddress(node)
	servers := r.servers(rn)
	var server *peerv1.RaftServer
	if i := slices.IndexFunc(servers, func(s *peerv1.RaftServer) bool { return s.Node == node }); i >= 0 {
		server = servers[i]
	}
	var start func() raft.Future
	switch {
	case change == peerv1.ConfigChange_CONFIG_CHANGE_ADD_LEARNER:
		rn.transport.forget(id)
		start = func() raft.Future { return rn.AddNonvoter(id, address, 0, 0) }
	case change == peerv1.ConfigChange_CONFIG_CHANGE_PROMOTE && server.GetCaughtUp():
		start = func() raft.Future { return rn.AddVoter(id, address, 0, 0) }
	case change == peerv1.ConfigChange_CONFIG_CHANGE_DEMOTE && QuorumWithout(servers, node):
		// The node may be about to start again with an empty log.
		rn.transport.forget(id)
		start = func() raft.Future { return rn.DemoteVoter(id, 0, 0) }
	case change == peerv1.ConfigChange_CONFIG_CHANGE_REMOVE && QuorumWithout(servers, node):
		start = func() raft.Future { return rn.RemoveServer(id, 0, 0) }
	case change == peerv1.ConfigChange_CONFIG_CHANGE_LEAD && server.GetCaughtUp() && server.GetVoter():
		start = func() raft.Future { return rn.LeadershipTransferToServer(id, address) }
	default:
		return fault.WrongState.Errorf("%s is not ready for %v of node %s", r.group, change, node)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The lock is kept until Raft has answered, even if the caller has gone.
	return await(rn.ctx, start)
}

// QuorumWithout reports whether a group could still commit if a node lost its vote.
func QuorumWithout(servers []*peerv1.RaftServer, node string) bool {
	var voters, ready int
	for _, server := range servers {
		if server.Voter && server.Node != node {
			voters++
			if server.CaughtUp {
				ready++
			}
		}
	}
	return ready > voters/2
}

// resign hands leadership to a voter that has caught up, and waits until another node leads.
func (r *Replica) resign(ctx context.Context) error {
	self := r.host.cfg.Network.Self()
	for {
		rn := r.raftNode.Load()
		led := r.knownLeader.Load()
		if led.leader != self {
			return nil
		}
		successors := slices.DeleteFunc(r.servers(rn), func(s *peerv1.RaftServer) bool {
			return s.Node == self || !s.Voter || !rn.transport.follower(raft.ServerID(s.Node), rn.CurrentTerm()).inContact()
		})
		if len(successors) == 0 {
			return nil
		}
		err := r.changeConfig(ctx, successors[rand.IntN(len(successors))].Node, peerv1.ConfigChange_CONFIG_CHANGE_LEAD)
		select {
		case <-led.ctx.Done():
		case <-time.After(resendPause):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}
