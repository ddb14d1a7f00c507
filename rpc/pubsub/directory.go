package pubsub

import (
	"context"
	"regexp"
	"strings"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	pubsubv1 "github.com/perdure-dev/perdure/proto/perdure/pubsub/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

var hubName = regexp.MustCompile("^[A-Za-z][A-Za-z0-9_`,.[\\]]{0,127}$")

// CheckHub checks the name of a Web PubSub hub.
func CheckHub(name string) error {
	if !hubName.MatchString(name) {
		return fault.Invalid.Errorf("the hub name %.140q must be a letter and then at most 127 letters, digits or any of _`,.[] (no dashes)", name)
	}
	return nil
}

// NotFound is the error for an instance that does not exist.
func NotFound(name string) error {
	return fault.NotFound.Errorf("there is no Web PubSub instance %.70q; create one with `perdure pubsub create NAME`", name)
}

// directory indexes the instances in one view of the catalog.
type directory struct {
	view     *catalog.View
	byName   map[string]*instance
	byID     map[uint64]*instance
	replicas map[uint64]bool
	// followable is set if any hub sends its late followers their states.
	followable bool
}

type instance struct {
	*storev1.PubSub
	hubs map[string]*pubsubv1.HubSettings
	// replica is the id of the one that this node serves.
	replica uint64
	// linked holds, by hub, the task hubs that announce their orchestrations in it.
	linked map[string][]*catalog.Hub
}

func (s *Server) directory() *directory {
	view := s.Catalog.View()
	if d := s.index.Load(); d != nil && d.view == view {
		return d
	}
	d := &directory{view: view, byName: map[string]*instance{}, byID: map[uint64]*instance{}, replicas: map[uint64]bool{}}
	region := view.Member(s.Network.Self()).GetRegion()
	for _, stored := range view.PubSubs {
		found := &instance{PubSub: stored, hubs: map[string]*pubsubv1.HubSettings{}, linked: map[string][]*catalog.Hub{}}
		for _, hub := range stored.Hubs {
			found.hubs[strings.ToLower(hub.Name)] = hub
		}
		for i, r := range stored.Replicas {
			d.replicas[r.Id] = true
			if i == 0 || strings.EqualFold(r.Region, region) {
				found.replica = r.Id
			}
		}
		d.byName[strings.ToLower(stored.Name)] = found
		d.byID[stored.Id] = found
	}
	if view.Level() >= secondLevel {
		d.indexLinks()
	}
	s.index.Store(d)
	return d
}

func (d *directory) indexLinks() {
	for _, scheduler := range d.view.Schedulers {
		for _, hub := range scheduler.Hubs {
			if found := d.byID[hub.PubSubLink.GetInstance()]; found != nil {
				name := strings.ToLower(hub.PubSubLink.Hub)
				found.linked[name] = append(found.linked[name], d.view.HubByID(hub.Id))
				d.followable = true
			}
		}
	}
}

// instance finds an instance by name. A miss is confirmed with the catalog's leader.
func (s *Server) instance(ctx context.Context, name string) (*instance, error) {
	if found := s.directory().byName[strings.ToLower(name)]; found != nil {
		return found, nil
	}
	if _, err := s.Catalog.Sync(ctx); err != nil {
		return nil, err
	}
	if found := s.directory().byName[strings.ToLower(name)]; found != nil {
		return found, nil
	}
	return nil, NotFound(name)
}
