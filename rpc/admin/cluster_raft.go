package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/perdure-dev/perdure/cluster/catalog"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// statusFromRaft describes the cluster from the Raft configurations of this node's replicas, or returns nil if there
// are none. A node that was killed before its catalog was flushed has nothing else until a quorum is back.
// Raft knows no names, so ids stand for them.
func (s *Service) statusFromRaft(ctx context.Context) *adminv1.GetStatusResponse {
	placer := s.cfg.Placer
	own := placer.Host.Report()
	var members []string
	for _, replica := range own {
		for _, server := range replica.Servers {
			members = append(members, server.Node)
		}
	}
	if len(members) == 0 {
		return nil
	}
	slices.Sort(members)
	members = slices.Compact(members)
	reports := placer.Reports(ctx, members)

	status := &adminv1.GetStatusResponse{Node: placer.Network.Self()}
	for _, id := range members {
		report := reports[id]
		address, _ := placer.Resolve(id)
		status.Nodes = append(status.Nodes, &adminv1.NodeStatus{
			Id: id, Name: id, PeerAddress: address, Reachable: report != nil, Release: report.GetRelease(), Level: report.GetLevel(),
		})
		if report == nil {
			status.Problems = append(status.Problems, "node "+id+" is unreachable")
		}
	}
	slices.SortFunc(own, func(a, b *peerv1.ReplicaReport) int { return cmp.Compare(a.Group, b.Group) })
	for _, replica := range own {
		group := groupFromRaft(replica, reports)
		status.Groups = append(status.Groups, group)
		if group.Name == catalog.GroupCatalog {
			status.Problems = append(status.Problems, "this node knows the members only by id until the catalog has a leader; "+showVoters(group))
		}
	}
	return status
}

func groupFromRaft(own *peerv1.ReplicaReport, reports map[string]*peerv1.NodeReport) *adminv1.GroupStatus {
	group := &adminv1.GroupStatus{Name: own.Group}
	for _, server := range own.Servers {
		replica := &adminv1.ReplicaStatus{Node: server.Node, Voter: server.Voter}
		group.Replicas = append(group.Replicas, replica)
		for _, report := range reports[server.Node].GetReplicas() {
			if report.Group != own.Group {
				continue
			}
			replica.Reachable = true
			replica.Applied = report.Applied
			replica.Checksum = report.Checksum
			if report.Leading && report.Term > group.Term {
				group.Leader = server.Node
				group.Term = report.Term
			}
		}
	}
	return group
}

func showVoters(group *adminv1.GroupStatus) string {
	var voters, reachable int
	for _, replica := range group.Replicas {
		if !replica.Voter {
			continue
		}
		voters++
		if replica.Reachable {
			reachable++
		}
	}
	return fmt.Sprintf("%d of its %d voters can be reached, and it needs %d", reachable, voters, voters/2+1)
}
