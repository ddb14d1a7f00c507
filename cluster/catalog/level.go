package catalog

import (
	"strings"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/resources"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A feature level names what a release can read, on disk and from its peers. A node stores and sends nothing of a
// level until its View has that level. It must read every level that it has at all times, though, because its View
// may lag behind a shard's log or a peer's call.
//
//	Level  What it adds
//	1      The first release. It states no level, and drops messages and timers of kinds that it does not know.
//	2      Data format 2: new keys, fields and kinds of message in the shards. An unknown kind stops a replica.
//	       Caps, keys, priorities and time limits. Splits. Spaced keys in the logs, and creations in their entries.
//	       Ids of up to 128 characters for what entities start. The time of the last backup.
//	       The index of tags, bulk jobs, cron schedules and the audit.
//	       The time before which tokens are void. Replicas' positions and histories.
//	       Web PubSub's tags, restarts, handovers, farewells, streams, file of gaps and roster of connections.
//	       The list of departed members, and members' farewells.
const (
	// FirstLevel is that of a node, a catalog or a backup that states none.
	FirstLevel = resources.FirstLevel
	// LatestLevel is the highest level that this release has.
	LatestLevel = 2
)

// Require returns an error unless the cluster has reached the level that a feature needs.
// The feature is the subject of a sentence, such as "a cron schedule".
func (v *View) Require(level uint32, feature string) error {
	if v.Level() >= level {
		return nil
	}
	advice := "every node has it, so try again in a moment, or see `perdure status` for a node that is down"
	if names := v.Below(level); len(names) > 0 {
		advice = "upgrade " + strings.Join(names, ", ") + ", or remove a node that is gone for good with `perdure node remove`"
	}
	return fault.WrongState.Errorf("%s needs feature level %d, and the cluster is at level %d; %s", feature, level, v.Level(), advice)
}

// Below returns the names of the members that were last known to lack a level.
func (v *View) Below(level uint32) []string {
	var names []string
	for _, member := range v.Members {
		if max(member.Level, FirstLevel) < level {
			names = append(names, member.Name)
		}
	}
	return names
}

// CommonLevel returns the highest level that this release and all the members have.
func CommonLevel(members []*storev1.Member) uint32 {
	level := uint32(LatestLevel)
	for _, member := range members {
		level = min(level, max(member.Level, FirstLevel))
	}
	return level
}
