// Package resources indexes one revision of the catalog: the hubs with their queues, the members, and the map of shards.
package resources

import (
	"cmp"
	"slices"
	"strings"
	"time"

	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Default is the name of the scheduler, and of the hub in it, that every cluster begins with.
const Default = "default"

// FirstLevel is the feature level of a node, a catalog or a backup that states none.
const FirstLevel = 1

const defaultAuditDays = 365

// Index is one revision of the catalog. Nothing in it may be changed.
type Index struct {
	*storev1.Catalog
	// Live is the map of shards as a split that is moving actors will leave it, and so lists all that may hold any.
	Live    []*storev1.ShardRange
	byPath  map[string]*Hub
	byID    map[uint64]*Hub
	hasCaps bool
}

// Hub is a task hub and its place.
type Hub struct {
	*storev1.Hub
	Scheduler *storev1.Scheduler
	queues    map[string]*storev1.TaskQueue
}

// NewIndex indexes a record.
func NewIndex(record *storev1.Catalog) *Index {
	x := &Index{Catalog: record, byPath: map[string]*Hub{}, byID: map[uint64]*Hub{}}
	x.Live = record.Shards
	if record.Split.GetPhase() == storev1.SplitPhase_SPLIT_PHASE_MOVING {
		x.Live = AfterSplit(record.Shards, record.Split)
	}
	for _, scheduler := range record.Schedulers {
		for _, stored := range scheduler.Hubs {
			hub := &Hub{Hub: stored, Scheduler: scheduler, queues: map[string]*storev1.TaskQueue{}}
			for _, queue := range stored.Queues {
				hub.queues[strings.ToLower(queue.Name)] = queue
				x.hasCaps = x.hasCaps || queue.Concurrency > 0 || queue.KeyConcurrency > 0
			}
			x.byID[hub.Id] = hub
			x.byPath[strings.ToLower(scheduler.Name+"/"+hub.Name)] = hub
			x.byPath[strings.ToLower(hub.Path())] = hub
		}
	}
	return x
}

// Level returns the cluster's feature level. Every member has it, and it never falls.
func (x *Index) Level() uint32 { return max(x.GetLevel(), FirstLevel) }

// Retention returns how long finished instances are kept where a scheduler has no policy. It takes the node's own
// setting, which the catalog may not have yet.
func (x *Index) Retention(own time.Duration) time.Duration {
	for _, member := range x.Members {
		own = max(own, time.Duration(member.RetentionNanos))
	}
	return own
}

// AuditRetention returns how long the audit keeps a record.
func (x *Index) AuditRetention() time.Duration {
	return time.Duration(cmp.Or(x.AuditRetentionDays, defaultAuditDays)) * 24 * time.Hour
}

// Hub returns the hub named "hub" or "scheduler/hub", in any letter case, or nil. No name means the default hub.
func (x *Index) Hub(path string) *Hub {
	if path == "" {
		path = Default
	}
	return x.byPath[strings.ToLower(path)]
}

// HubByID returns a hub, or nil.
func (x *Index) HubByID(id uint64) *Hub { return x.byID[id] }

// Deleted reports whether a hub has gone for good, rather than being newer than this revision.
func (x *Index) Deleted(hub uint64) bool { return hub < x.NextId && x.byID[hub] == nil }

// Path is the name by which SDKs reach the hub.
func (h *Hub) Path() string {
	if strings.EqualFold(h.Scheduler.Name, Default) {
		return h.Name
	}
	return h.Scheduler.Name + "/" + h.Name
}

// Queue returns the hub's queue of a name, in any letter case, or nil.
func (h *Hub) Queue(name string) *storev1.TaskQueue { return h.queues[strings.ToLower(name)] }

// ActivityTimeout returns the time limit of the activities in a queue, or in none, whose tags set none. Zero is no limit.
func (h *Hub) ActivityTimeout(queue string) time.Duration {
	return time.Duration(cmp.Or(h.Queue(queue).GetActivityTimeoutNanos(), h.ActivityTimeoutNanos))
}

// MostDeliveries returns how many an activity in a queue, or in none, may have. Zero is no limit.
func (h *Hub) MostDeliveries(queue string) uint32 {
	return cmp.Or(h.Queue(queue).GetMaxDeliveries(), h.MaxDeliveries)
}

// HasCaps reports whether any queue limits how many activities run at once.
func (x *Index) HasCaps() bool { return x.hasCaps }

// Member returns the member with an id, or nil.
func (x *Index) Member(id string) *storev1.Member {
	if i := slices.IndexFunc(x.Members, func(m *storev1.Member) bool { return m.Id == id }); i >= 0 {
		return x.Members[i]
	}
	return nil
}

// MemberIDs returns the id of every member.
func (x *Index) MemberIDs() []string {
	ids := make([]string, len(x.Members))
	for i, member := range x.Members {
		ids[i] = member.Id
	}
	return ids
}

// Group returns the group with a name, or nil.
func (x *Index) Group(name string) *storev1.Group {
	if i := slices.IndexFunc(x.Groups, func(g *storev1.Group) bool { return g.Name == name }); i >= 0 {
		return x.Groups[i]
	}
	return nil
}
