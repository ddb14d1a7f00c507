// Package manage is the admin service of Web PubSub, behind the CLI and the resource-manager face.
//
// Its methods take requests that have been admitted already, and return fault errors. A change is one catalog update,
// which also notes any change of units for the bill, and is in force on every node that answers when it returns.
package manage

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/billing"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/broker"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/metering"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	pubsubv1 "github.com/perdure-dev/perdure/proto/perdure/pubsub/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
	"github.com/perdure-dev/perdure/rpc/auth"
	"github.com/perdure-dev/perdure/rpc/pubsub"
	"github.com/perdure-dev/perdure/rpc/pubsub/webhook"
)

// Primary names the replica that every instance has.
const Primary = "primary"

const occupancyTimeout = 2 * time.Second

var resourceName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9-]{1,61}[a-zA-Z0-9]$`)

// CheckName checks the name of an instance or a replica.
func CheckName(name string) error {
	if !resourceName.MatchString(name) {
		return fault.Invalid.Errorf("the name %.80q must be 3 to 63 letters, digits or dashes, start with a letter and not end in a dash", name)
	}
	return nil
}

// ConnectionString returns what SDKs need to reach an instance through the node at an origin such as "http://host:8080".
func ConnectionString(origin, name, key string) string {
	return "Endpoint=" + Endpoint(origin, name) + "/;AccessKey=" + key + ";Version=1.0;"
}

// Endpoint returns an instance's address, with no final slash.
func Endpoint(origin, name string) string { return origin + "/pubsub/" + strings.ToLower(name) }

// Service implements adminv1connect.PubSubServiceHandler.
type Service struct {
	Catalog *catalog.Catalog
	Meter   *metering.Meter
	Broker  *broker.Broker
}

type named interface{ GetName() string }

func indexOf[T named](items []T, name string) int {
	return slices.IndexFunc(items, func(item T) bool { return strings.EqualFold(item.GetName(), name) })
}

func find(c *storev1.Catalog, name string) (*storev1.PubSub, error) {
	if i := indexOf(c.PubSubs, name); i >= 0 {
		return c.PubSubs[i], nil
	}
	return nil, pubsub.NotFound(name)
}

func (s *Service) read(ctx context.Context, name string) (*catalog.View, *storev1.PubSub, error) {
	view, err := s.Catalog.Sync(ctx)
	if err != nil {
		return nil, nil, err
	}
	instance, err := find(view.Catalog, name)
	return view, instance, err
}

// change edits an instance. With create, the instance must be new.
func (s *Service) change(ctx context.Context, name string, create bool, edit func(*draft) error) (*catalog.View, error) {
	view, err := s.Catalog.Update(ctx, func(c *storev1.Catalog) error {
		d, err := openDraft(ctx, c, name, create)
		if err == nil {
			err = edit(d)
		}
		if err == nil {
			err = d.close(s.Meter.Now())
		}
		return err
	})
	if err == nil {
		s.Broker.Announce(ctx)
	}
	return view, err
}

func (s *Service) edit(ctx context.Context, name string, create bool, edits []*adminv1.PubSubEdit) (*adminv1.PubSub, error) {
	view, err := s.change(ctx, name, create, func(d *draft) error {
		for _, edit := range edits {
			if err := d.apply(edit); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.show(ctx, view, view.PubSubs[indexOf(view.PubSubs, name)])[0], nil
}

// CreatePubSub creates an instance with two new keys.
func (s *Service) CreatePubSub(ctx context.Context, req *adminv1.CreatePubSubRequest) (*adminv1.CreatePubSubResponse, error) {
	var host string
	if call, overRPC := connect.CallInfoForHandlerContext(ctx); overRPC {
		host = call.RequestHeader().Get("Host")
	}
	return s.CreateAt(ctx, host, req)
}

// CreateAt is CreatePubSub for a caller who reached this node by some host. That becomes the instance's public host, unless
// it is malformed or an edit gives another.
func (s *Service) CreateAt(ctx context.Context, host string, req *adminv1.CreatePubSubRequest) (*adminv1.CreatePubSubResponse, error) {
	edits := req.Edits
	if webhook.CheckOrigin(host) == nil {
		byDefault := &adminv1.PubSubEdit{Change: &adminv1.PubSubEdit_PublicHost{PublicHost: host}}
		edits = append([]*adminv1.PubSubEdit{byDefault}, edits...)
	}
	instance, err := s.edit(ctx, req.Name, true, edits)
	return &adminv1.CreatePubSubResponse{Instance: instance}, err
}

// UpdatePubSub applies all of its edits or none.
func (s *Service) UpdatePubSub(ctx context.Context, req *adminv1.UpdatePubSubRequest) (*adminv1.UpdatePubSubResponse, error) {
	instance, err := s.edit(ctx, req.Name, false, req.Edits)
	return &adminv1.UpdatePubSubResponse{Instance: instance}, err
}

// DeletePubSub closes an instance's accounts and links.
func (s *Service) DeletePubSub(ctx context.Context, req *adminv1.DeletePubSubRequest) (*adminv1.DeletePubSubResponse, error) {
	_, err := s.change(ctx, req.Name, false, (*draft).delete)
	return &adminv1.DeletePubSubResponse{}, err
}

// GetPubSub describes an instance, without its keys.
func (s *Service) GetPubSub(ctx context.Context, req *adminv1.GetPubSubRequest) (*adminv1.GetPubSubResponse, error) {
	view, instance, err := s.read(ctx, req.Name)
	if err != nil {
		return nil, err
	}
	return &adminv1.GetPubSubResponse{Instance: s.show(ctx, view, instance)[0]}, nil
}

// ListPubSubs describes every instance.
func (s *Service) ListPubSubs(ctx context.Context, _ *adminv1.ListPubSubsRequest) (*adminv1.ListPubSubsResponse, error) {
	view, err := s.Catalog.Sync(ctx)
	if err != nil {
		return nil, err
	}
	return &adminv1.ListPubSubsResponse{Instances: s.show(ctx, view, view.PubSubs...)}, nil
}

// GetPubSubKeys returns an instance's keys.
func (s *Service) GetPubSubKeys(ctx context.Context, req *adminv1.GetPubSubKeysRequest) (*adminv1.GetPubSubKeysResponse, error) {
	_, instance, err := s.read(ctx, req.Name)
	return &adminv1.GetPubSubKeysResponse{PrimaryKey: instance.GetPrimaryKey(), SecondaryKey: instance.GetSecondaryKey()}, err
}

// RegeneratePubSubKey replaces one key. Connections that are open stay open.
func (s *Service) RegeneratePubSubKey(ctx context.Context, req *adminv1.RegeneratePubSubKeyRequest) (*adminv1.RegeneratePubSubKeyResponse, error) {
	_, err := s.change(ctx, req.Name, false, func(d *draft) error {
		if req.Secondary {
			d.SecondaryKey = catalog.NewAccessKey()
		} else {
			d.PrimaryKey = catalog.NewAccessKey()
		}
		return nil
	})
	return &adminv1.RegeneratePubSubKeyResponse{}, err
}

func (s *Service) show(ctx context.Context, view *catalog.View, instances ...*storev1.PubSub) (shown []*adminv1.PubSub) {
	ctx, cancel := context.WithTimeout(ctx, occupancyTimeout)
	defer cancel()
	connections, uncounted := s.Meter.Connections(ctx)
	for _, stored := range instances {
		instance := &adminv1.PubSub{
			Name: stored.Name, LiveTrace: stored.LiveTrace, Origin: stored.Origin, PublicHost: stored.PublicHost, Hubs: showHubs(ctx, stored.Hubs),
		}
		for i, r := range stored.Replicas {
			replica := showReplica(r, s.Meter.Now())
			if uncounted == nil {
				replica.Connections = new(connections[r.Id])
			}
			instance.Warnings = append(instance.Warnings, s.limitWarnings(ctx, stored.Name, replica)...)
			if i > 0 && !slices.ContainsFunc(view.Members, func(m *storev1.Member) bool { return strings.EqualFold(m.Region, r.Region) }) {
				instance.Warnings = append(instance.Warnings, fmt.Sprintf("the replica %s of %s is billed, but no node has --region %s", r.Name, stored.Name, r.Region))
			}
			instance.Replicas = append(instance.Replicas, replica)
		}
		for _, hub := range linkedHubs(view.Catalog, stored.Id) {
			instance.Links = append(instance.Links, &adminv1.TaskHubLink{TaskHub: view.HubByID(hub.Id).Path(), Hub: hub.PubSubLink.Hub})
		}
		shown = append(shown, instance)
	}
	return shown
}

// showHubs keeps the secrets in handlers' URLs from a caller who may not have the instance's keys either.
func showHubs(ctx context.Context, hubs []*pubsubv1.HubSettings) (shown []*pubsubv1.HubSettings) {
	if auth.IdentityOf(ctx).May(auth.Manage, auth.Scope{}) {
		return hubs
	}
	for _, hub := range hubs {
		hub = proto.CloneOf(hub)
		for _, handler := range hub.EventHandlers {
			handler.UrlTemplate = webhook.Redact(handler.UrlTemplate)
		}
		shown = append(shown, hub)
	}
	return shown
}

func showReplica(r *storev1.PubSubReplica, now time.Time) *adminv1.PubSubReplica {
	scale := billing.NewScale(r.Capacity, metering.Zone)
	return &adminv1.PubSubReplica{Name: r.Name, Region: r.Region, Capacity: r.Capacity, CurrentUnits: scale.Units(now), ConnectionLimit: scale.Limit(now)}
}

// GetPrices returns the price table.
func (s *Service) GetPrices(ctx context.Context, _ *adminv1.GetPricesRequest) (*adminv1.GetPricesResponse, error) {
	view, err := s.Catalog.Sync(ctx)
	if err != nil {
		return nil, err
	}
	return &adminv1.GetPricesResponse{Table: billing.Prices(view.Prices)}, nil
}

// UpdatePrices changes the price table, by which every day is billed, past ones too.
func (s *Service) UpdatePrices(ctx context.Context, req *adminv1.UpdatePricesRequest) (*adminv1.UpdatePricesResponse, error) {
	var table *pubsubv1.PriceTable
	_, err := s.Catalog.Update(ctx, func(c *storev1.Catalog) (err error) {
		table, err = billing.Reprice(c.Prices, req.Table)
		c.Prices = table
		return err
	})
	return &adminv1.UpdatePricesResponse{Table: table}, err
}
