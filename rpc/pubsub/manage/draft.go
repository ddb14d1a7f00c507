package manage

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/billing"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/metering"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	pubsubv1 "github.com/perdure-dev/perdure/proto/perdure/pubsub/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
	"github.com/perdure-dev/perdure/rpc/auth"
	"github.com/perdure-dev/perdure/rpc/pubsub"
	"github.com/perdure-dev/perdure/rpc/pubsub/webhook"
)

const (
	maxKeepAliveSeconds = 120
	maxHandlers         = 100
	maxLabelBytes       = 64
	replicaTagsLevel    = 2
)

// A draft is an instance that is being edited within a catalog update.
type draft struct {
	*storev1.PubSub
	catalog *storev1.Catalog
	before  *storev1.PubSub
	caller  *auth.Identity
}

func openDraft(ctx context.Context, c *storev1.Catalog, name string, create bool) (*draft, error) {
	instance, missing := find(c, name)
	d := &draft{PubSub: instance, catalog: c, before: proto.CloneOf(instance), caller: auth.IdentityOf(ctx)}
	switch {
	case !create:
		return d, missing
	case missing == nil:
		return nil, fault.Exists.Errorf("there is already a Web PubSub instance %s", instance.Name)
	}
	d.PubSub = &storev1.PubSub{Id: catalog.NewID(c), Name: name, PrimaryKey: catalog.NewAccessKey(), SecondaryKey: catalog.NewAccessKey()}
	d.Replicas = []*storev1.PubSubReplica{{Id: catalog.NewID(c), Name: Primary, Capacity: &pubsubv1.Capacity{Tier: pubsubv1.Tier_TIER_STANDARD, Units: 1}}}
	c.PubSubs = append(c.PubSubs, d.PubSub)
	return d, CheckName(name)
}

// close checks what the edits came to, and notes each change of capacity for the bill.
func (d *draft) close(now time.Time) error {
	resource := billing.PubSubResource(d.Name)
	earlier := map[uint64]*pubsubv1.Capacity{}
	for _, r := range d.before.GetReplicas() {
		earlier[r.Id] = r.Capacity
		if !slices.ContainsFunc(d.Replicas, func(kept *storev1.PubSubReplica) bool { return kept.Id == r.Id }) {
			billing.Allocate(d.catalog, resource, r.Name, r.Id, nil, now)
		}
	}
	for _, r := range d.Replicas {
		if err := billing.CheckCapacity(r.Capacity, metering.Zone); err != nil {
			return err
		}
		if len(d.Replicas) > 1 && !billing.TierOf(r.Capacity.Tier).Replicas {
			return fault.Invalid.Errorf("replicas need the Premium tier, on the instance and on each of them")
		}
		r.Capacity.LoadUnits = min(r.Capacity.LoadUnits, r.Capacity.LoadRule.GetMaxUnits())
		if !proto.Equal(r.Capacity, earlier[r.Id]) {
			billing.Allocate(d.catalog, resource, r.Name, r.Id, r.Capacity, now)
		}
	}
	return nil
}

func (d *draft) delete() error {
	for _, hub := range linkedHubs(d.catalog, d.Id) {
		hub.PubSubLink = nil
	}
	d.Replicas = nil
	d.catalog.PubSubs = slices.DeleteFunc(d.catalog.PubSubs, func(p *storev1.PubSub) bool { return p == d.PubSub })
	return nil
}

func linkedHubs(c *storev1.Catalog, instance uint64) (hubs []*storev1.Hub) {
	for _, scheduler := range c.Schedulers {
		for _, hub := range scheduler.Hubs {
			if hub.PubSubLink.GetInstance() == instance {
				hubs = append(hubs, hub)
			}
		}
	}
	return hubs
}

// put replaces the item of the same name, or adds one.
func put[T named](items []T, item T) []T {
	if i := indexOf(items, item.GetName()); i >= 0 {
		items[i] = item
		return items
	}
	return append(items, item)
}

func remove[T named](items *[]T, kind, name string) error {
	i := indexOf(*items, name)
	if i < 0 {
		return fault.NotFound.Errorf("there is no %s %.130q; `perdure pubsub show` lists them", kind, name)
	}
	*items = slices.Delete(*items, i, i+1)
	return nil
}

func replicaOf(instance *storev1.PubSub, name string) (*storev1.PubSubReplica, error) {
	if i := indexOf(instance.Replicas, cmp.Or(name, Primary)); i >= 0 {
		return instance.Replicas[i], nil
	}
	return nil, fault.NotFound.Errorf("%s has no replica %.70q", instance.Name, name)
}

func (d *draft) apply(edit *adminv1.PubSubEdit) error {
	switch change := edit.GetChange().(type) {
	case *adminv1.PubSubEdit_AddReplicaInRegion:
		return d.addReplica(edit.Replica, change.AddReplicaInRegion)
	case *adminv1.PubSubEdit_RemoveReplica:
		if strings.EqualFold(cmp.Or(edit.Replica, Primary), Primary) {
			return fault.Invalid.Errorf("the primary goes only with its instance")
		}
		delete(d.Origin.GetReplicaTags(), strings.ToLower(edit.Replica))
		return remove(&d.Replicas, "replica", edit.Replica)
	case *adminv1.PubSubEdit_ReplicaTags:
		return d.tagReplica(edit.Replica, change.ReplicaTags)
	case *adminv1.PubSubEdit_PutHub:
		d.Hubs = put(d.Hubs, change.PutHub)
		return checkHub(change.PutHub)
	case *adminv1.PubSubEdit_RemoveHub:
		return remove(&d.Hubs, "hub with settings named", change.RemoveHub)
	case *adminv1.PubSubEdit_LiveTrace:
		d.LiveTrace = change.LiveTrace
	case *adminv1.PubSubEdit_Origin:
		replicaTags := d.Origin.GetReplicaTags()
		d.Origin = proto.CloneOf(cmp.Or(change.Origin, new(pubsubv1.Origin)))
		d.Origin.ReplicaTags = replicaTags
	case *adminv1.PubSubEdit_PublicHost:
		d.PublicHost = strings.ToLower(change.PublicHost)
		return webhook.CheckOrigin(change.PublicHost)
	case *adminv1.PubSubEdit_Link:
		return d.link(change.Link)
	case *adminv1.PubSubEdit_UnlinkTaskHub:
		hub := catalog.FindHub(d.catalog, change.UnlinkTaskHub)
		if hub.GetPubSubLink().GetInstance() != d.Id {
			return fault.NotFound.Errorf("the task hub %.130q is not linked to %s", change.UnlinkTaskHub, d.Name)
		}
		hub.PubSubLink = nil
	default:
		r, err := replicaOf(d.PubSub, edit.GetReplica())
		if err != nil {
			return err
		}
		return resize(r.Capacity, edit)
	}
	return nil
}

func resize(c *pubsubv1.Capacity, edit *adminv1.PubSubEdit) error {
	switch change := edit.GetChange().(type) {
	case *adminv1.PubSubEdit_Tier:
		c.Tier = change.Tier
	case *adminv1.PubSubEdit_Units:
		c.Units = change.Units
	case *adminv1.PubSubEdit_PutSchedule:
		c.Schedules = put(c.Schedules, change.PutSchedule)
		return checkLabel("schedule", change.PutSchedule.GetName())
	case *adminv1.PubSubEdit_RemoveSchedule:
		return remove(&c.Schedules, "schedule", change.RemoveSchedule)
	case *adminv1.PubSubEdit_PutLoadRule:
		c.LoadRule = change.PutLoadRule
	case *adminv1.PubSubEdit_RemoveLoadRule:
		c.LoadRule = nil
	default:
		return fault.Invalid.Errorf("an edit names no change")
	}
	return nil
}

func checkLabel(kind, name string) error {
	if strings.TrimSpace(name) == "" || len(name) > maxLabelBytes {
		return fault.Invalid.Errorf("a %s needs a name of at most %d bytes", kind, maxLabelBytes)
	}
	return nil
}

func (d *draft) addReplica(name, region string) error {
	if err := cmp.Or(CheckName(name), checkLabel("region", region)); err != nil {
		return err
	}
	region = regionName(region)
	for _, r := range d.Replicas {
		switch sameName, sameRegion := strings.EqualFold(r.Name, name), strings.EqualFold(regionName(r.Region), region); {
		case sameName && sameRegion:
			r.Region = regionName(r.Region)
			return nil
		case sameName:
			return fault.Exists.Errorf("there is already a replica %s, and it cannot move to another region", r.Name)
		case sameRegion:
			return fault.Exists.Errorf("the replica %s already serves the region %s", r.Name, r.Region)
		}
	}
	primary := d.Replicas[0].Capacity
	d.Replicas = append(d.Replicas, &storev1.PubSubReplica{
		Id: catalog.NewID(d.catalog), Name: name, Region: region, Capacity: &pubsubv1.Capacity{Tier: primary.Tier, Units: primary.Units},
	})
	return nil
}

// regionName turns a display name such as "West US" into the name that --region takes, "westus".
func regionName(location string) string {
	if !strings.Contains(location, " ") {
		return location
	}
	return strings.ToLower(strings.ReplaceAll(location, " ", ""))
}

func (d *draft) tagReplica(name string, tags *pubsubv1.Tags) error {
	r, err := replicaOf(d.PubSub, name)
	if err != nil {
		return err
	}
	key := strings.ToLower(r.Name)
	if len(tags.GetValues()) == 0 {
		delete(d.Origin.GetReplicaTags(), key)
		return nil
	}
	if err := catalog.ViewOf(d.catalog).Require(replicaTagsLevel, "a replica's tag"); err != nil {
		return err
	}
	if d.Origin == nil {
		d.Origin = new(pubsubv1.Origin)
	}
	if d.Origin.ReplicaTags == nil {
		d.Origin.ReplicaTags = map[string]*pubsubv1.Tags{}
	}
	d.Origin.ReplicaTags[key] = tags
	return nil
}

func checkHub(hub *pubsubv1.HubSettings) error {
	if hub.GetKeepAliveSeconds() > maxKeepAliveSeconds {
		return fault.Invalid.Errorf("the keep-alive interval is at most %d seconds", maxKeepAliveSeconds)
	}
	if len(hub.GetEventHandlers()) > maxHandlers {
		return fault.Invalid.Errorf("a hub has at most %d event handlers", maxHandlers)
	}
	for _, handler := range hub.GetEventHandlers() {
		if err := webhook.CheckHandler(handler); err != nil {
			return err
		}
	}
	return pubsub.CheckHub(hub.GetName())
}

func (d *draft) link(link *adminv1.TaskHubLink) error {
	// Managing resources does not allow reading instances, and a link must not be a way around that.
	if scope := auth.HubScope(link.GetTaskHub()); !d.caller.May(auth.Read, scope) {
		return fault.Denied.Errorf("a link publishes a task hub's data, so it also needs the role %.160s", auth.Grant{Role: auth.Reader, Scope: scope})
	}
	hub := catalog.FindHub(d.catalog, link.GetTaskHub())
	if hub == nil {
		return catalog.HubNotFound(link.GetTaskHub())
	}
	if hub.PubSubLink != nil && hub.PubSubLink.Instance != d.Id {
		return fault.Exists.Errorf("the task hub %s is linked to another instance; unlink it there first", hub.Name)
	}
	hub.PubSubLink = &storev1.PubSubLink{Instance: d.Id, Hub: link.GetHub()}
	return pubsub.CheckHub(link.GetHub())
}
