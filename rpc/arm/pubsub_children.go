package arm

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/perdure-dev/perdure/actors/fault"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	pubsubv1 "github.com/perdure-dev/perdure/proto/perdure/pubsub/v1"
)

func (r *request) showPubSubHub(instance *adminv1.PubSub, hub *pubsubv1.HubSettings) taskResource {
	handlers, anonymous := []map[string]any{}, "deny"
	for _, h := range hub.EventHandlers {
		handlers = append(handlers, map[string]any{
			"urlTemplate": h.UrlTemplate, "userEventPattern": h.UserEventPattern, "systemEvents": append([]string{}, h.SystemEvents...),
		})
	}
	if hub.AllowAnonymous {
		anonymous = "allow"
	}
	return r.showPubSub(instance).child("hubs", hub.Name, map[string]any{
		"eventHandlers": handlers, "anonymousConnectPolicy": anonymous, "webSocketKeepAliveIntervalInSeconds": cmp.Or(hub.KeepAliveSeconds, 20),
	})
}

func listPubSubHubs(r *request, instance *adminv1.PubSub) (*reply, error) {
	var shown []taskResource
	for _, hub := range instance.Hubs {
		shown = append(shown, r.showPubSubHub(instance, hub))
	}
	return list(shown)
}

func getPubSubHub(r *request, instance *adminv1.PubSub) (*reply, error) {
	for _, hub := range instance.Hubs {
		if strings.EqualFold(hub.Name, r.PathValue("hub")) {
			return ok(r.showPubSubHub(instance, hub))
		}
	}
	return nil, fault.NotFound.Errorf("%s has no settings for the hub %.130q", instance.Name, r.PathValue("hub"))
}

func (p pubSubs) putHub(r *request, _ *adminv1.PubSub) (*reply, error) {
	hub, err := r.readPubSubHub()
	if err != nil {
		return nil, err
	}
	return p.edit(r, getPubSubHub, &adminv1.PubSubEdit{Change: &adminv1.PubSubEdit_PutHub{PutHub: hub}})
}

func (p pubSubs) deleteHub(r *request, _ *adminv1.PubSub) (*reply, error) {
	return p.edit(r, getPubSub, &adminv1.PubSubEdit{Change: &adminv1.PubSubEdit_RemoveHub{RemoveHub: r.PathValue("hub")}})
}

func (r *request) showReplica(instance *adminv1.PubSub, replica *adminv1.PubSubReplica) pubSubResource {
	resource := r.showPubSub(instance).child("replicas", replica.Name, map[string]any{
		"provisioningState": "Succeeded", "regionEndpointEnabled": "Enabled", "resourceStopped": "false",
	})
	resource.Location = replica.Region
	resource.Tags = instance.Origin.GetReplicaTags()[strings.ToLower(replica.Name)].GetValues()
	return pubSubResource{taskResource: resource, SKU: showCapacity(replica.Capacity)}
}

// The resource manager does not count the primary among the replicas.
func listReplicas(r *request, instance *adminv1.PubSub) (*reply, error) {
	var shown []pubSubResource
	for _, replica := range instance.Replicas[1:] {
		shown = append(shown, r.showReplica(instance, replica))
	}
	return list(shown)
}

func getReplica(r *request, instance *adminv1.PubSub) (*reply, error) {
	for _, replica := range instance.Replicas[1:] {
		if strings.EqualFold(replica.Name, r.PathValue("replica")) {
			return ok(r.showReplica(instance, replica))
		}
	}
	return nil, fault.NotFound.Errorf("%s has no replica %.70q", instance.Name, r.PathValue("replica"))
}

func (p pubSubs) setReplica(r *request, instance *adminv1.PubSub) (*reply, error) {
	name, body := r.PathValue("replica"), r.body("location", "tags", "sku", "properties")
	checkOpen(body.get("properties").object("provisioningState", "regionEndpointEnabled", "resourceStopped"))
	var edits []*adminv1.PubSubEdit
	if r.Method == http.MethodPut {
		region := body.get("location").required().text()
		edits = append(edits, &adminv1.PubSubEdit{Replica: name, Change: &adminv1.PubSubEdit_AddReplicaInRegion{AddReplicaInRegion: region}})
	} else if _, err := getReplica(r, instance); err != nil {
		return nil, err
	}
	if tags := body.get("tags"); tags.present || r.Method == http.MethodPut {
		edits = append(edits, &adminv1.PubSubEdit{Replica: name, Change: &adminv1.PubSubEdit_ReplicaTags{ReplicaTags: &pubsubv1.Tags{Values: tags.texts()}}})
	}
	edits = append(edits, r.readSKU(body, name)...)
	if body.err() != nil {
		return nil, body.err()
	}
	return p.edit(r, getReplica, edits...)
}

func (p pubSubs) deleteReplica(r *request, _ *adminv1.PubSub) (*reply, error) {
	return p.edit(r, getPubSub, &adminv1.PubSubEdit{Replica: r.PathValue("replica"), Change: &adminv1.PubSubEdit_RemoveReplica{RemoveReplica: true}})
}
