package auth

import (
	"net/http"
	"slices"
	"strings"
)

// open lists the beginnings of the routes that need no token. They hold no data.
var open = []string{
	"GET /{$}", "GET /dashboard/", "GET /healthz", "GET /readyz",
	"/grpc.health.v1.Health/", "/grpc.reflection.v1.ServerReflection/", "/grpc.reflection.v1alpha.ServerReflection/",
}

// gated lists the beginnings of the routes whose handlers ask the gate, in the scope that each request names.
var gated = []string{taskHub, admin, pubSub, "/subscriptions/", "GET /metrics", "GET " + IdentityPath}

// Mux routes requests, and takes no route that has not been given a rule above.
type Mux struct{ routes http.ServeMux }

// Handle panics on a route with no rule, as http.ServeMux does on a malformed one.
func (m *Mux) Handle(pattern string, handler http.Handler) {
	begins := func(known string) bool { return strings.HasPrefix(strings.ToLower(pattern), strings.ToLower(known)) }
	if !slices.ContainsFunc(open, begins) && !slices.ContainsFunc(gated, begins) {
		panic("the route " + pattern + " has no access rule")
	}
	m.routes.Handle(pattern, handler)
}

// HandleFunc is Handle for a function.
func (m *Mux) HandleFunc(pattern string, handler http.HandlerFunc) { m.Handle(pattern, handler) }

func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.routes.ServeHTTP(w, r) }
