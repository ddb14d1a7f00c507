package pool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/actors/resources"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	// A concurrency of zero leaves the choice to the server.
	defaultSlots = 200
	// Java runs its items one at a time, on the thread that reads the stream.
	javaSlots = 2
	maxSlots  = 10_000
)

// Identity is what a worker's headers and connection say of it.
type Identity struct {
	ID string
	// UserAgent is the Azure add-on's, or else the gRPC library's.
	UserAgent string
	// Connection is the address of the connection's other end, which may be a proxy.
	Connection string
	// Credentials is a digest of the call's authorization.
	Credentials []byte
	// LastHeard returns when the connection last brought anything. It is nil for one that is not pinged when idle.
	LastHeard func() time.Time
}

func (who Identity) is(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(who.UserAgent, name) })
}

// profile is what a worker may be given.
type profile struct {
	Identity
	slots          [queue.Kinds]int
	streamsHistory bool
	takesLarge     bool
	// readsBetweenItems is true of a worker that runs its items on the thread that reads the stream.
	readsBetweenItems bool
	// filters is nil for a worker that takes everything.
	filters *pb.WorkItemFilters
	// versions maps a name, or "*", to the versions that are taken. An empty list takes any.
	versions [queue.Kinds]map[string][]string
}

// shown makes a header, which may hold any bytes, fit to be shown to operators.
func shown(text string) string { return limit.Clip(strings.ToValidUTF8(text, "?"), limit.NameBytes) }

func newProfile(who Identity, request *pb.GetWorkItemsRequest) profile {
	p := profile{Identity: who, streamsHistory: slices.Contains(request.Capabilities, pb.WorkerCapability_WORKER_CAPABILITY_HISTORY_STREAMING)}
	p.ID = shown(cmp.Or(p.ID, request.WorkerInstanceId))
	p.UserAgent = shown(p.UserAgent)
	p.takesLarge = p.streamsHistory || who.is("durabletask-js/", "grpc-node")
	java, fallback := who.is("durabletask-java/", "grpc-java"), defaultSlots
	if java {
		fallback = javaSlots
		// One that asks for several activities at once must have threads for them.
		p.readsBetweenItems = request.MaxConcurrentActivityWorkItems <= 1
	}
	for kind, asked := range [queue.Kinds]int32{
		queue.Turn: request.MaxConcurrentOrchestrationWorkItems, queue.Activity: request.MaxConcurrentActivityWorkItems, queue.EntityBatch: request.MaxConcurrentEntityWorkItems,
	} {
		p.slots[kind] = min(cmp.Or(max(int(asked), 0), fallback), maxSlots)
	}
	if java && request.MaxConcurrentEntityWorkItems <= 0 {
		p.slots[queue.EntityBatch] = 0
	}

	// .NET sends a filter whose lists are all empty to mean everything.
	f := request.WorkItemFilters
	if len(f.GetOrchestrations())+len(f.GetActivities())+len(f.GetEntities()) == 0 {
		return p
	}
	p.filters = f
	for _, o := range f.Orchestrations {
		p.allow(queue.Turn, o.Name, o.Versions)
	}
	for _, a := range f.Activities {
		p.allow(queue.Activity, a.Name, a.Versions)
	}
	for _, e := range f.Entities {
		p.allow(queue.EntityBatch, e.Name, nil)
	}
	// Elsewhere one empty list means none of that kind. Go means any, and Java cannot list entities.
	for _, kind := range []storev1.WorkKind{queue.Turn, queue.Activity, queue.EntityBatch} {
		if p.versions[kind] == nil && (who.is("durabletask-go/") || java && kind == queue.EntityBatch) {
			p.allow(kind, "*", nil)
		}
	}
	return p
}

func (p *profile) allow(kind storev1.WorkKind, name string, versions []string) {
	if p.versions[kind] == nil {
		p.versions[kind] = map[string][]string{}
	}
	name = strings.ToLower(name)
	taken, listed := p.versions[kind][name]
	if len(versions) == 0 || listed && len(taken) == 0 {
		taken, versions = nil, nil
	}
	for _, version := range versions {
		taken = append(taken, strings.ToLower(version))
	}
	p.versions[kind][name] = taken
}

func (p *profile) lists(route queue.Route, name string) bool {
	versions, ok := p.versions[route.Kind][name]
	return ok && (len(versions) == 0 || slices.Contains(versions, route.Version))
}

// IsEligible reports whether a worker with these filters may take work of a queue, which is nil for the work in none.
func IsEligible(filters *pb.WorkItemFilters, settings *storev1.TaskQueue) bool {
	return filters == nil || settings == nil || settings.FilteredWorkers
}

func (p *profile) fit(hub *resources.Hub, route queue.Route) peerv1.Fit {
	switch {
	case p.slots[route.Kind] == 0:
		return peerv1.Fit_FIT_UNSPECIFIED
	case !IsEligible(p.filters, hub.Queue(route.Queue)):
		return peerv1.Fit_FIT_FILTERED
	case p.filters != nil && !p.lists(route, route.Name) && !p.lists(route, "*"):
		return peerv1.Fit_FIT_UNSPECIFIED
	case route.Large && !p.takesLarge:
		return peerv1.Fit_FIT_TOO_LARGE
	}
	return peerv1.Fit_FIT_TAKES
}

// routesKey is equal for two workers that take the same routes.
func (p *profile) routesKey() string {
	var takesKind [queue.Kinds]bool
	for kind, slots := range p.slots {
		takesKind[kind] = slots > 0
	}
	return fmt.Sprintf("%v %v %v %q", takesKind, p.takesLarge, p.filters != nil, p.versions)
}
