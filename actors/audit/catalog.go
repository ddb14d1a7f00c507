package audit

import (
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/resources"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// OfCatalog returns the records of a change to the catalog, with no time or attribution. It compares the two
// revisions, so no API can change a resource unrecorded. What nodes only tell each other is left out.
func OfCatalog(before, after *storev1.Catalog) []*storev1.AuditRecord {
	d := new(difference)
	pair(before.Schedulers, after.Schedulers, d.scheduler)
	pair(before.PubSubs, after.PubSubs, d.pubSub)
	d.revocations("token.revoke", before.RevokedTokens, after.RevokedTokens)
	d.revocations("subject.revoke", before.RevokedSubjects, after.RevokedSubjects)
	d.members(before.Members, after.Members)
	if !proto.Equal(before.Prices, after.Prices) {
		d.add("prices.update", "", "prices", nil)
	}
	if before.AuditRetentionDays != after.AuditRetentionDays {
		d.add("audit.update", "", "audit", []string{"retention=" + strconv.Itoa(int(after.AuditRetentionDays)) + "d"})
	}
	if before.Split == nil && after.Split != nil {
		d.add("shard.split", "", "shard-"+strconv.Itoa(int(after.Split.From)), nil)
	}
	return d.records
}

type difference struct{ records []*storev1.AuditRecord }

func (d *difference) add(action, hub, target string, changes []string) {
	d.records = append(d.records, &storev1.AuditRecord{Action: action, Hub: hub, Target: target, Detail: Detail(changes)})
}

type resource interface {
	proto.Message
	GetName() string
}

// pair calls visit with each resource before and after, of which one is nil if it has been created or deleted.
func pair[R resource](before, after []R, visit func(before, after R)) {
	left := map[string]R{}
	for _, r := range before {
		left[r.GetName()] = r
	}
	for _, r := range after {
		visit(left[r.GetName()], r)
		delete(left, r.GetName())
	}
	var none R
	for _, name := range slices.Sorted(maps.Keys(left)) {
		visit(left[name], none)
	}
}

// resource adds a record if one has been created, changed or deleted.
func (d *difference) resource(kind, hub string, before, after resource, changes []string) {
	switch {
	case after.GetName() == "":
		d.add(kind+".delete", hub, before.GetName(), nil)
	case before.GetName() == "":
		d.add(kind+".create", hub, after.GetName(), changes)
	case len(changes) > 0:
		d.add(kind+".update", hub, after.GetName(), changes)
	}
}

func (d *difference) scheduler(before, after *storev1.Scheduler) {
	d.resource("scheduler", "", before, after, Changes(before, after, "id", "name", "hubs", "changed"))
	owner := after
	if owner == nil {
		owner = before
	}
	pair(before.GetHubs(), after.GetHubs(), func(before, after *storev1.Hub) { d.hub(owner, before, after) })
}

func (d *difference) hub(owner *storev1.Scheduler, before, after *storev1.Hub) {
	place := resources.Hub{Hub: after, Scheduler: owner}
	if after == nil {
		place.Hub = before
	}
	path := place.Path()
	if before != nil && after != nil && before.Id != after.Id {
		d.add("hub.empty", path, after.Name, nil)
	}
	d.resource("hub", path, before, after, Changes(before, after, "id", "name", "queues", "changed"))
	pair(before.GetQueues(), after.GetQueues(), func(before, after *storev1.TaskQueue) { d.queue(path, before, after) })
}

func (d *difference) queue(hub string, before, after *storev1.TaskQueue) {
	changes := Changes(before, after, "id", "name", "changed")
	switch {
	case before == nil || after == nil || len(changes) != 1 || before.Paused == after.Paused:
		d.resource("queue", hub, before, after, changes)
	case after.Paused:
		d.add("queue.pause", hub, after.Name, nil)
	default:
		d.add("queue.resume", hub, after.Name, nil)
	}
}

// pubSub gives only the names of fields, since its keys are secrets, and a handler's URL may hold one.
func (d *difference) pubSub(before, after *storev1.PubSub) {
	d.resource("pubsub", "", before, after, ChangedFields(before, after, "id", "name"))
}

func (d *difference) revocations(action string, before, after map[string]int64) {
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if before[name] != after[name] {
			d.add(action, "", name, nil)
		}
	}
}

func (d *difference) members(before, after []*storev1.Member) {
	for _, member := range after {
		i := slices.IndexFunc(before, func(m *storev1.Member) bool { return m.Id == member.Id })
		if i < 0 {
			d.add("node.join", "", member.Name, nil)
		} else if member.Leaving && !before[i].Leaving {
			d.add("node.remove", "", member.Name, nil)
		}
	}
}
