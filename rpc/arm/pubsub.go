package arm

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/perdure-dev/perdure/actors/billing"
	"github.com/perdure-dev/perdure/actors/fault"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	pubsubv1 "github.com/perdure-dev/perdure/proto/perdure/pubsub/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/manage"
)

const (
	pubSubType  = "Microsoft.SignalRService/webPubSub"
	pubSubSince = "2021-04-01-preview"
)

// pubSubs serves Web PubSub instances and what they hold. A change is complete when it is answered.
type pubSubs struct{ service *manage.Service }

// AddPubSub adds the routes of Microsoft.SignalRService/webPubSub.
func (h *Handler) AddPubSub(service *manage.Service) {
	const (
		all      = group + "/providers/" + pubSubType
		instance = all + "/{instance}"
		location = "/subscriptions/{subscription}/providers/Microsoft.SignalRService/locations/{location}"
	)
	type methods = map[string]method
	p := pubSubs{service}
	for pattern, served := range map[string]methods{
		"/subscriptions/{subscription}/providers/" + pubSubType: {"GET": p.list},

		location + "/checkNameAvailability":   {"POST": p.checkName},
		instance + "/restart":                 {"POST": p.within(p.restart)},
		instance + "/replicas/{replica}/skus": {"GET": p.within(listReplicaSKUs)},

		all:                              {"GET": p.list},
		instance:                         {"GET": p.within(getPubSub), "PUT": p.put, "PATCH": p.within(p.patch), "DELETE": deleting(p.within(p.delete))},
		instance + "/listKeys":           {"POST": p.within(p.keys)},
		instance + "/regenerateKey":      {"POST": p.within(p.regenerateKey)},
		instance + "/skus":               {"GET": p.within(listSKUs)},
		instance + "/hubs":               {"GET": p.within(listPubSubHubs)},
		instance + "/hubs/{hub}":         {"GET": p.within(getPubSubHub), "PUT": p.within(p.putHub), "DELETE": deleting(p.within(p.deleteHub))},
		instance + "/replicas":           {"GET": p.within(listReplicas)},
		instance + "/replicas/{replica}": {"GET": p.within(getReplica), "PUT": p.within(p.setReplica), "PATCH": p.within(p.setReplica), "DELETE": deleting(p.within(p.deleteReplica))},
	} {
		h.routes = append(h.routes, route{pattern: pattern, since: pubSubSince, methods: served})
	}
}

// filedUnder reports whether an instance answers under a request's group. One made by the CLI answers under all.
func (r *request) filedUnder(instance *adminv1.PubSub) bool {
	home, asked := instance.Origin, r.group()
	return home.GetSubscription() == "" || strings.EqualFold(home.Subscription, asked.Subscription) && strings.EqualFold(home.ResourceGroup, cmp.Or(asked.Name, home.ResourceGroup))
}

// within finds the instance that the path names, for a method that needs it.
func (p pubSubs) within(serve func(*request, *adminv1.PubSub) (*reply, error)) method {
	return func(r *request) (*reply, error) {
		found, err := p.service.GetPubSub(r.ctx, &adminv1.GetPubSubRequest{Name: r.PathValue("instance")})
		if err != nil {
			return nil, err
		}
		if !r.filedUnder(found.Instance) {
			return nil, fault.NotFound.Errorf("there is no Web PubSub instance %s in this resource group", found.Instance.Name)
		}
		return serve(r, found.Instance)
	}
}

// deleting answers 200 if a deletion found something, and 204 if not.
func deleting(serve method) method {
	return func(r *request) (*reply, error) {
		if _, err := serve(r); !fault.NotFound.Is(err) {
			return &reply{status: http.StatusOK}, err
		}
		return &reply{status: http.StatusNoContent}, nil
	}
}

// edit applies edits, and answers with what show makes of the result.
func (p pubSubs) edit(r *request, show func(*request, *adminv1.PubSub) (*reply, error), edits ...*adminv1.PubSubEdit) (*reply, error) {
	updated, err := p.service.UpdatePubSub(r.ctx, &adminv1.UpdatePubSubRequest{Name: r.PathValue("instance"), Edits: edits})
	if err != nil {
		return nil, err
	}
	return show(r, updated.Instance)
}

type pubSubResource struct {
	taskResource
	Kind string         `json:"kind,omitempty"`
	SKU  map[string]any `json:"sku"`
}

func showSKU(id pubsubv1.Tier) map[string]any {
	name, size, _ := strings.Cut(billing.TierOf(id).SKU, "_")
	return map[string]any{"name": name + "_" + size, "tier": name, "size": size}
}

func showCapacity(c *pubsubv1.Capacity) map[string]any {
	sku := showSKU(c.Tier)
	sku["capacity"] = c.Units
	return sku
}

func traceCategories(on *pubsubv1.LiveTrace) map[string]*bool {
	return map[string]*bool{"ConnectivityLogs": &on.Connectivity, "MessagingLogs": &on.Messaging, "HttpRequestLogs": &on.HttpRequests}
}

func (r *request) showPubSub(instance *adminv1.PubSub) pubSubResource {
	home := instance.Origin
	if home.GetSubscription() == "" {
		home = &pubsubv1.Origin{Subscription: r.group().Subscription, ResourceGroup: cmp.Or(r.group().Name, "default")}
	}
	var categories []map[string]string
	traced, switches := false, traceCategories(cmp.Or(instance.LiveTrace, new(pubsubv1.LiveTrace)))
	for _, name := range []string{"ConnectivityLogs", "MessagingLogs", "HttpRequestLogs"} {
		traced = traced || *switches[name]
		categories = append(categories, map[string]string{"name": name, "enabled": strconv.FormatBool(*switches[name])})
	}
	properties := map[string]any{
		"provisioningState": "Succeeded", "version": "1.0", "publicNetworkAccess": "Enabled", "regionEndpointEnabled": "Enabled",
		"resourceStopped": "false", "disableLocalAuth": false, "disableAadAuth": true,
		"liveTraceConfiguration": map[string]any{"enabled": strconv.FormatBool(traced), "categories": categories},
		// Tools put this between "https://" and a path.
		"hostName": manage.Endpoint(r.Host, instance.Name),
	}
	if port, err := strconv.Atoi((&url.URL{Host: r.Host}).Port()); err == nil {
		properties["publicPort"], properties["serverPort"] = port, port
	}
	return pubSubResource{taskResource{
		ID:   "/subscriptions/" + home.Subscription + "/resourceGroups/" + home.ResourceGroup + "/providers/" + pubSubType + "/" + instance.Name,
		Name: instance.Name, Type: pubSubType, Location: cmp.Or(home.Location, "local"), Tags: home.Tags, Properties: properties,
	}, "WebPubSub", showCapacity(instance.Replicas[0].Capacity)}
}

func getPubSub(r *request, instance *adminv1.PubSub) (*reply, error) {
	return ok(r.showPubSub(instance))
}

func (p pubSubs) list(r *request) (*reply, error) {
	all, err := p.service.ListPubSubs(r.ctx, &adminv1.ListPubSubsRequest{})
	if err != nil {
		return nil, err
	}
	var shown []pubSubResource
	for _, instance := range all.Instances {
		if r.filedUnder(instance) {
			shown = append(shown, r.showPubSub(instance))
		}
	}
	return list(shown)
}

func showOffer(resourceType string, id pubsubv1.Tier) map[string]any {
	units := billing.TierOf(id).Units
	return map[string]any{"resourceType": resourceType, "sku": showSKU(id), "capacity": map[string]any{
		"minimum": units[0], "maximum": units[len(units)-1], "default": units[0], "allowedValues": units, "scaleType": "Automatic",
	}}
}

func listSKUs(*request, *adminv1.PubSub) (*reply, error) {
	var skus []map[string]any
	for _, tier := range billing.Tiers {
		skus = append(skus, showOffer(pubSubType, tier.ID))
	}
	return list(skus)
}

func listReplicaSKUs(r *request, instance *adminv1.PubSub) (*reply, error) {
	if _, err := getReplica(r, instance); err != nil {
		return nil, err
	}
	var skus []map[string]any
	for _, tier := range billing.Tiers {
		if tier.Replicas {
			skus = append(skus, showOffer(replicaType, tier.ID))
		}
	}
	return list(skus)
}

func (p pubSubs) put(r *request) (*reply, error) {
	name := r.PathValue("instance")
	if err := manage.CheckName(name); err != nil {
		return nil, refuse(http.StatusBadRequest, "InvalidResourceName", "resourceName", "%v", err)
	}
	edits, err := r.readPubSub(nil)
	if err != nil {
		return nil, err
	}
	created, err := p.service.CreateAt(r.ctx, r.Host, &adminv1.CreatePubSubRequest{Name: name, Edits: edits})
	if err == nil {
		return &reply{status: http.StatusCreated, body: r.showPubSub(created.Instance)}, nil
	} else if !fault.Exists.Is(err) {
		return nil, err
	}
	answer, err := p.within(func(r *request, _ *adminv1.PubSub) (*reply, error) { return p.edit(r, getPubSub, edits...) })(r)
	if fault.NotFound.Is(err) {
		err = fault.Exists.Errorf("the name %s is taken in another resource group", name)
	}
	return answer, err
}

func (p pubSubs) patch(r *request, instance *adminv1.PubSub) (*reply, error) {
	edits, err := r.readPubSub(instance.Origin)
	if err != nil {
		return nil, err
	}
	return p.edit(r, getPubSub, edits...)
}

func (p pubSubs) delete(r *request, instance *adminv1.PubSub) (*reply, error) {
	_, err := p.service.DeletePubSub(r.ctx, &adminv1.DeletePubSubRequest{Name: instance.Name})
	return nil, err
}

func (p pubSubs) keys(r *request, instance *adminv1.PubSub) (*reply, error) {
	keys, err := p.service.GetPubSubKeys(r.ctx, &adminv1.GetPubSubKeysRequest{Name: instance.Name})
	if err != nil {
		return nil, err
	}
	return &reply{status: http.StatusOK, header: http.Header{"Cache-Control": {"no-store"}}, body: map[string]string{
		"primaryKey": keys.PrimaryKey, "primaryConnectionString": manage.ConnectionString(r.origin(), instance.Name, keys.PrimaryKey),
		"secondaryKey": keys.SecondaryKey, "secondaryConnectionString": manage.ConnectionString(r.origin(), instance.Name, keys.SecondaryKey),
	}}, nil
}

func (p pubSubs) regenerateKey(r *request, instance *adminv1.PubSub) (*reply, error) {
	keyType := r.body("keyType").get("keyType").required()
	secondary := keyType.oneOf("Primary", "Secondary") == "Secondary"
	if err := keyType.err(); err != nil {
		return nil, err
	}
	if _, err := p.service.RegeneratePubSubKey(r.ctx, &adminv1.RegeneratePubSubKeyRequest{Name: instance.Name, Secondary: secondary}); err != nil {
		return nil, err
	}
	return p.keys(r, instance)
}
