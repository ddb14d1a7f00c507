package placement

import (
	"context"
	"fmt"
	"slices"

	"github.com/perdure-dev/perdure/cluster/catalog"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// Status describes the cluster as this node can see it. It needs no quorum.
func (p *Placer) Status(ctx context.Context) *adminv1.GetStatusResponse {
	view := p.Catalog.View()
	w := p.Survey(ctx, view)
	status := &adminv1.GetStatusResponse{ClusterId: view.ClusterId, Node: view.Member(p.Network.Self()).GetName(), Level: view.Level()}
	for _, member := range view.Members {
		address, _ := p.Resolve(member.Id)
		node := &adminv1.NodeStatus{
			Id: member.Id, Name: member.Name, Region: member.Region, PeerAddress: address,
			Reachable: w.Reports[member.Id] != nil, Leaving: member.Leaving,
		}
		node.Release, node.Level = releaseOf(member, w.Reports[member.Id])
		status.Nodes = append(status.Nodes, node)
		if !node.Reachable {
			status.Problems = append(status.Problems, "node "+member.Name+" is unreachable")
		}
	}
	status.DepartedNodes = uint32(len(view.Departed))
	status.LevelHeldBackBy = holdingBack(status.Level, status.Nodes)
	for _, stored := range view.Groups {
		described, problems := w.group(stored).describe()
		status.Groups = append(status.Groups, described)
		if !catalog.IsPreparing(view.Catalog, stored.Name) {
			status.Problems = append(status.Problems, problems...)
		}
	}
	_, status.Settled = Plan(w)
	status.Settled = status.Settled && view.Revision > 0
	return status
}

func replicaIn(report *peerv1.NodeReport, group string) *peerv1.ReplicaReport {
	for _, r := range report.GetReplicas() {
		if r.Group == group {
			return r
		}
	}
	return nil
}

func (g group) reportOf(node string) *peerv1.ReplicaReport {
	return replicaIn(g.w.Reports[node], g.Name)
}

func (g group) describe() (status *adminv1.GroupStatus, problems []string) {
	status = &adminv1.GroupStatus{Name: g.Name, Leader: g.w.member(g.leader).GetName(), Term: g.term}
	lead := g.reportOf(g.leader)
	var voters, reachable int
	checksums := map[uint64]uint32{}
	for _, member := range g.w.Catalog.Members {
		server := g.server(member.Id)
		placed := slices.Contains(g.Nodes, member.Id)
		if server == nil && !placed {
			continue
		}
		report := g.reportOf(member.Id)
		replica := &adminv1.ReplicaStatus{
			Node: member.Name, Voter: server.GetVoter() || len(g.servers) == 0, Reachable: report != nil,
			Applied: report.GetApplied(), Checksum: report.GetChecksum(),
		}
		status.Replicas = append(status.Replicas, replica)
		if replica.Voter {
			voters++
		}
		if report == nil {
			if replica.Voter && g.w.Reports[member.Id] != nil {
				problems = append(problems, "node "+member.Name+" runs no replica of "+g.Name+" yet; its log says why")
			}
			continue
		}
		if report.Withholding != "" && g.leader == "" {
			problems = append(problems, fmt.Sprintf("node %s gives no vote in %s until all other voters are up, since %s; its log says more",
				member.Name, g.Name, report.Withholding))
		}
		replica.Lag = lead.GetApplied() - min(lead.GetApplied(), report.Applied)
		if replica.Voter {
			reachable++
		}
		if checksum, seen := checksums[report.Applied]; seen && checksum != report.Checksum {
			problems = append(problems, fmt.Sprintf("the replicas of %s differ after batch %d", g.Name, report.Applied))
		}
		checksums[report.Applied] = report.Checksum
	}
	switch {
	case g.leader != "":
	case reachable <= voters/2:
		problems = append(problems, fmt.Sprintf("%s has no leader and no quorum: %d of its %d voters can be reached", g.Name, reachable, voters))
	default:
		problems = append(problems, g.Name+" has no leader")
	}
	return status, problems
}
