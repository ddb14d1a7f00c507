package catalog

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sort"
	"strconv"
	"strings"

	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// The names of Raft groups.
const (
	GroupCatalog = "catalog"
	GroupMeter   = "meter"
	// GroupShard is followed by a dash and a number.
	GroupShard = "shard"
)

// ShardGroup returns the name of a task shard's group.
func ShardGroup(shard uint32) string { return GroupShard + "-" + strconv.FormatUint(uint64(shard), 10) }

// View is one revision of the catalog, with indexes. Nothing in it may be changed.
type View struct {
	*storev1.Catalog
	byPath     map[string]*Hub
	byID       map[uint64]*Hub
	superseded chan struct{}
}

// Hub is a task hub and its place.
type Hub struct {
	*storev1.Hub
	Scheduler *storev1.Scheduler
	queues    map[string]*storev1.TaskQueue
}

// ViewOf indexes a record.
func ViewOf(record *storev1.Catalog) *View {
	v := &View{Catalog: record, byPath: map[string]*Hub{}, byID: map[uint64]*Hub{}, superseded: make(chan struct{})}
	for _, scheduler := range record.Schedulers {
		for _, stored := range scheduler.Hubs {
			hub := &Hub{Hub: stored, Scheduler: scheduler, queues: map[string]*storev1.TaskQueue{}}
			for _, queue := range stored.Queues {
				hub.queues[strings.ToLower(queue.Name)] = queue
			}
			v.byID[hub.Id] = hub
			v.byPath[strings.ToLower(scheduler.Name+"/"+hub.Name)] = hub
			v.byPath[strings.ToLower(hub.Path())] = hub
		}
	}
	return v
}

// Superseded returns a channel that closes when this node has a later view.
func (v *View) Superseded() <-chan struct{} { return v.superseded }

// Hub returns the hub named "hub" or "scheduler/hub", in any letter case, or nil. No name means the default hub.
func (v *View) Hub(path string) *Hub {
	if path == "" {
		path = Default
	}
	return v.byPath[strings.ToLower(path)]
}

// HubByID returns a hub, or nil.
func (v *View) HubByID(id uint64) *Hub { return v.byID[id] }

// Deleted reports whether a hub has gone for good, rather than being newer than this view.
func (v *View) Deleted(hub uint64) bool { return hub < v.NextId && v.byID[hub] == nil }

// Path is the name by which SDKs reach the hub.
func (h *Hub) Path() string {
	if strings.EqualFold(h.Scheduler.Name, Default) {
		return h.Name
	}
	return h.Scheduler.Name + "/" + h.Name
}

// Queue returns the hub's queue of a name, in any letter case, or nil.
func (h *Hub) Queue(name string) *storev1.TaskQueue { return h.queues[strings.ToLower(name)] }

// Member returns the member with an id, or nil.
func (v *View) Member(id string) *storev1.Member {
	if i := slices.IndexFunc(v.Members, func(m *storev1.Member) bool { return m.Id == id }); i >= 0 {
		return v.Members[i]
	}
	return nil
}

// MemberIDs returns the id of every member.
func (v *View) MemberIDs() []string {
	ids := make([]string, len(v.Members))
	for i, member := range v.Members {
		ids[i] = member.Id
	}
	return ids
}

// Group returns the group with a name, or nil.
func (v *View) Group(name string) *storev1.Group {
	if i := slices.IndexFunc(v.Groups, func(g *storev1.Group) bool { return g.Name == name }); i >= 0 {
		return v.Groups[i]
	}
	return nil
}

// ShardOf returns the shard that owns an instance or entity. The hash is part of the stored format.
func (v *View) ShardOf(hub uint64, id string) uint32 {
	if len(v.Shards) == 1 {
		return v.Shards[0].Shard
	}
	var buffer [128]byte
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(buffer[:0], hub), id...))
	hash := binary.BigEndian.Uint64(sum[:])
	return v.Shards[sort.Search(len(v.Shards), func(i int) bool { return v.Shards[i].FirstHash > hash })-1].Shard
}
