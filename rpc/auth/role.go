package auth

import (
	"strings"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
)

// Role is a set of actions.
type Role string

// Contributor manages resources and sees no data. Monitor reads metrics alone. The other roles use data and manage nothing.
const (
	Contributor     Role = "contributor"
	DataContributor Role = "data-contributor"
	Worker          Role = "worker"
	Reader          Role = "reader"
	Monitor         Role = "monitor"
)

var roles = []Role{Contributor, DataContributor, Worker, Reader, Monitor}

// Action is a kind of request. The zero value is allowed to nobody.
type Action uint8

// The actions. Roles lists who may take each.
const (
	// Identify needs a valid token and no role.
	Identify Action = iota + 1
	// Manage creates, changes and deletes resources.
	Manage
	// Observe reads settings, backlogs, usage and health, and no payloads.
	Observe
	// Scrape reads a node's metrics.
	Scrape
	// Audit reads who did what.
	Audit
	// Greet opens a connection to a hub.
	Greet
	// Read reads instances and entities.
	Read
	// Replay reads a history, as workers must too.
	Replay
	// Work takes and completes work items.
	Work
	// Write starts, steers and purges instances and entities.
	Write
)

// Roles returns the roles that allow the action, the narrowest first.
func (a Action) Roles() []Role { return allowed[a] }

var allowed = map[Action][]Role{
	Manage:  {Contributor},
	Observe: {Reader, DataContributor, Contributor},
	Scrape:  {Monitor, Reader, DataContributor, Contributor},
	Audit:   {Reader, DataContributor, Contributor},
	Greet:   {Reader, Worker, DataContributor},
	Read:    {Reader, DataContributor},
	Replay:  {Reader, Worker, DataContributor},
	Work:    {Worker, DataContributor},
	Write:   {DataContributor},
}

// touchesData reports whether a scheduler's allow-list applies. It spares management, so that nobody is locked out.
func (a Action) touchesData() bool { return a >= Greet }

// Scope is a hub, a scheduler with all its hubs, or the whole cluster, which is the zero value.
type Scope struct{ Scheduler, Hub string }

// HubScope returns the scope of a hub as SDKs name it: "hub", "scheduler/hub", or nothing for the default.
func HubScope(path string) Scope {
	// The catalog looks hubs up in lower case, which turns a few non-ASCII letters into ASCII ones. The scope must match
	// the same hub.
	scheduler, hub := catalog.SplitPath(strings.ToLower(path))
	return Scope{Scheduler: scheduler, Hub: hub}
}

// Covers reports whether inner is s or lies within it.
func (s Scope) Covers(inner Scope) bool {
	return s.Scheduler == "" ||
		(strings.EqualFold(s.Scheduler, inner.Scheduler) && (s.Hub == "" || strings.EqualFold(s.Hub, inner.Hub)))
}

// Grant is a role within a scope.
type Grant struct {
	Role  Role
	Scope Scope
}

// ParseGrant reads "role" for the cluster, "role:scheduler/*", "role:scheduler/hub", or "role:hub" for a hub of
// the default scheduler.
func ParseGrant(text string) (Grant, error) {
	name, path, scoped := strings.Cut(strings.ToLower(strings.TrimSpace(text)), ":")
	var grant Grant
	for _, role := range roles {
		if name == string(role) {
			grant.Role = role
		}
	}
	if grant.Role == "" {
		return Grant{}, fault.Invalid.Errorf("there is no role %.80q; the roles are contributor, data-contributor, worker, reader and monitor", name)
	}
	if !scoped {
		return grant, nil
	}
	if grant.Role == Monitor {
		return Grant{}, fault.Invalid.Errorf("metrics cover the whole cluster, so the role monitor takes no scope; leave out the colon and what follows")
	}
	if path == "" {
		return Grant{}, fault.Invalid.Errorf("%.80q names no scope; for the whole cluster leave out the colon", text)
	}
	grant.Scope = HubScope(path)
	if err := catalog.CheckName("scheduler", grant.Scope.Scheduler); err != nil {
		return Grant{}, err
	}
	if strings.HasSuffix(path, "/*") && grant.Scope.Hub == "*" {
		grant.Scope.Hub = ""
		return grant, nil
	}
	return grant, catalog.CheckName("hub", grant.Scope.Hub)
}

// String returns what ParseGrant reads.
func (g Grant) String() string {
	switch {
	case g.Scope.Scheduler == "":
		return string(g.Role)
	case g.Scope.Hub == "":
		return string(g.Role) + ":" + g.Scope.Scheduler + "/*"
	}
	return string(g.Role) + ":" + g.Scope.Scheduler + "/" + g.Scope.Hub
}
