package node

import (
	"context"
	"net/http"
	"path/filepath"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/broker"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/proto/durabletask"
	"github.com/perdure-dev/perdure/proto/perdure/admin/v1/adminv1connect"
	"github.com/perdure-dev/perdure/rpc/arm"
	"github.com/perdure-dev/perdure/rpc/auth"
	"github.com/perdure-dev/perdure/rpc/pubsub"
	"github.com/perdure-dev/perdure/rpc/pubsub/manage"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

func (n *node) assemblePubSub() {
	n.broker = broker.New(broker.Config{
		Network: n.network, Catalog: n.catalog, GapFile: filepath.Join(n.settings.DataDir, "gaps.json"),
		DeadAfter: n.settings.DeadAfter, Logger: n.logger,
	})
	n.pubSub = pubsub.New(pubsub.Config{
		Network: n.network, Catalog: n.catalog, Broker: n.broker, Meter: n.meter, Gate: n.gate, ReadInstance: n.readInstance,
		RecoveryWindow: n.settings.RecoveryWindow, BufferBytes: pubSubBufferBytes(), WebhookConnections: webhookConnectionLimit(), Logger: n.logger,
	})
}

// readInstance lets Web PubSub use the gateway, which is made after it.
func (n *node) readInstance(ctx context.Context, hub *catalog.Hub, req *durabletask.GetInstanceRequest) (*durabletask.GetInstanceResponse, error) {
	return n.gateway.Get(ctx, hub, req)
}

// pubSubBufferBytes is a quarter of the memory limit that fitMemory has set, or else of the machine's memory.
func pubSubBufferBytes() int64 {
	limit := debug.SetMemoryLimit(-1)
	if installed, err := memlimit.FromSystem(); err == nil {
		limit = min(limit, int64(installed))
	}
	// However small the node, one client may fall as far behind as the manual says.
	return max(limit/4, 2*socket.MaxQueuedBytes)
}

func (n *node) mountPubSubManagement(mux *auth.Mux, resources *arm.Handler) {
	service := &manage.Service{Catalog: n.catalog, Meter: n.meter, Broker: n.broker}
	mux.Handle(adminv1connect.NewPubSubServiceHandler(service, n.adminOptions()))
	resources.AddPubSub(service)
}

// servePubSub reports whether a request was the data plane's. That skips the router, and the check of Origin,
// since its own keys guard it.
func (n *node) servePubSub(w http.ResponseWriter, r *http.Request) bool {
	if !pubsub.Handles(r) {
		return false
	}
	if err := n.credentials.guard.CheckHost(r); err != nil {
		pubsub.WriteError(w, err)
	} else if !n.isServing() {
		pubsub.WriteError(w, fault.Unavailable.Errorf("this node is not ready: %s", n.waiting()))
	} else {
		n.pubSub.ServeHTTP(w, r)
	}
	return true
}
