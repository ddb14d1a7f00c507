package node

import (
	"connectrpc.com/connect"

	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/proto/perdure/admin/v1/adminv1connect"
	"github.com/perdure-dev/perdure/rpc/admin"
	"github.com/perdure-dev/perdure/rpc/arm"
	"github.com/perdure-dev/perdure/rpc/auth"
	"github.com/perdure-dev/perdure/rpc/status"
)

// mountManagement serves the admin service, the resource manager's face and the managed-identity endpoint.
// It returns the face, to which other kinds of resource may be added.
func (n *node) mountManagement(mux *auth.Mux) *arm.Handler {
	service := &admin.Service{Catalog: n.catalog, Meter: n.meter, Gate: n.gate, Gateway: n.gateway, Placer: n.placer, Traffic: n.traffic, Waiting: n.waiting, Backups: n.backup}
	mux.Handle(adminv1connect.NewAdminServiceHandler(service,
		connect.WithReadMaxBytes(limit.MessageBytes), connect.WithInterceptors(status.Interceptor(), n.gate.Interceptor())))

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
