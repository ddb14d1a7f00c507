package node

import (
	"context"
	"net/http"

	"connectrpc.com/connect"

	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/proto/perdure/admin/v1/adminv1connect"
	"github.com/perdure-dev/perdure/rpc/admin"
	"github.com/perdure-dev/perdure/rpc/arm"
	"github.com/perdure-dev/perdure/rpc/auth"
	"github.com/perdure-dev/perdure/rpc/codec"
	"github.com/perdure-dev/perdure/rpc/status"
)

// mountManagement serves the admin service, the resource manager's face and the managed-identity endpoint.
// It returns the face, to which other kinds of resource may be added.
func (n *node) mountManagement(mux *auth.Mux) *arm.Handler {
	service := admin.New(admin.Config{
		Catalog: n.catalog, Meter: n.meter, Gate: n.gate, Gateway: n.gateway, Dispatcher: n.dispatcher, Placer: n.placer, Backups: n.backup,
		Automation: n.automation, Splitter: n.splitter, Waiting: n.waiting, Retention: n.settings.Retention, BytesPerUnit: n.settings.StoragePerUnit,
	})
	mux.Handle(adminv1connect.NewAdminServiceHandler(service, n.adminOptions()))

	resources := arm.New(n.gate)
	resources.AddTasks(service)
	for _, root := range []string{"/subscriptions/", "/Subscriptions/", "/SUBSCRIPTIONS/"} {
		mux.Handle(root, resources)
	}

	// Some libraries end the URL with a slash.
	mux.HandleFunc("GET "+auth.IdentityPath, n.gate.ServeIdentity)
	mux.HandleFunc("GET "+auth.IdentityPath+"/{$}", n.gate.ServeIdentity)
	return resources
}

// adminOptions guard an admin service. The token is checked first, so that a stranger's message is never decoded.
func (n *node) adminOptions() connect.HandlerOption {
	authenticate := func(ctx context.Context, _ connect.Spec, _ connect.Peer, header http.Header) (context.Context, error) {
		if err := n.gate.Authenticate(ctx, header.Get("Authorization")); err != nil {
			return nil, status.RPC(ctx, err)
		}
		return ctx, nil
	}
	return connect.WithHandlerOptions(connect.WithRequestGate(authenticate), connect.WithReadMaxBytes(limit.MessageBytes), codec.Option(),
		connect.WithInterceptors(status.Interceptor(), n.gate.Interceptor()))
}
