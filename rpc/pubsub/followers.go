package pubsub

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/perdure-dev/perdure/cluster/broker"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/clock"
	"github.com/perdure-dev/perdure/proto/durabletask"
)

const (
	checkInterval = 2 * time.Second
	// checkSpacing keeps a node to 500 checks a second, however many orchestrations it follows.
	checkSpacing = 2 * time.Millisecond
	readTimeout  = 2 * time.Second
	readsAtOnce  = 32
)

// followers reads orchestrations' states for this node's connections. It sends one to each that joins. And since
// an announcement can be lost, as when a leader fails, it keeps checking that each has the present state.
type followers struct {
	server *Server
	wake   chan struct{}

	mu sync.Mutex
	// joins holds the connections that wait for their first state. Those of one group share a read.
	joins map[followedGroup]*firstRead
}

type followedGroup struct {
	instance   uint64
	hub, group string
}

type firstRead struct {
	connections map[*connection]struct{}
	done        chan struct{}
}

// A subject is one orchestration that has followers.
type subject struct {
	taskHub uint64
	group   string
}

// A sighting is what the last check found of a subject.
type sighting struct {
	version version
	digest  uint64
}

// A version can be read without payloads. A state with the same version has not changed.
type version struct {
	execution    string
	status       durabletask.OrchestrationStatus
	updatedNanos int64
}

func versionOf(state *durabletask.OrchestrationState) version {
	return version{state.ExecutionId.GetValue(), state.OrchestrationStatus, state.LastUpdatedTimestamp.AsTime().UnixNano()}
}

func newFollowers(s *Server) *followers {
	return &followers{server: s, wake: make(chan struct{}, 1), joins: map[followedGroup]*firstRead{}}
}

func (f *followers) taskHubsOf(instance uint64, hub string) []*catalog.Hub {
	if found := f.server.directory().byID[instance]; found != nil {
		return found.linked[hub]
	}
	return nil
}

// request has a connection sent its first state of a group, and does not block. It returns nil if the hub has no link.
func (f *followers) request(c *connection, group string) (done <-chan struct{}) {
	if len(f.taskHubsOf(c.Instance, c.Hub)) == 0 {
		return nil
	}
	key := followedGroup{c.Instance, c.Hub, group}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.joins[key] == nil {
		f.joins[key] = &firstRead{connections: map[*connection]struct{}{}, done: make(chan struct{})}
	}
	f.joins[key].connections[c] = struct{}{}
	select {
	case f.wake <- struct{}{}:
	default:
	}
	return f.joins[key].done
}

func (f *followers) run(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { f.serveJoins(ctx) })
	var sightings map[subject]*sighting
	for clock.Sleep(ctx, checkInterval) {
		sightings = f.checkAll(ctx, sightings)
	}
	tasks.Wait()
}

func (f *followers) serveJoins(ctx context.Context) {
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	for ctx.Err() == nil {
		select {
		case <-f.wake:
		case <-ctx.Done():
		}
		f.mu.Lock()
		joins := f.joins
		f.joins = map[followedGroup]*firstRead{}
		f.mu.Unlock()
		for key, waiting := range joins {
			reads.Go(func() error {
				f.greet(ctx, key, waiting)
				return nil
			})
		}
	}
	_ = reads.Wait() // None returns an error.
}

func (f *followers) greet(ctx context.Context, key followedGroup, waiting *firstRead) {
	defer close(waiting.done)
	f.server.Broker.AwaitJoins() // Whatever changes after the read is then announced.
	for _, hub := range f.taskHubsOf(key.instance, key.hub) {
		f.show(ctx, hub, key.group, slices.Collect(maps.Keys(waiting.connections)))
	}
}

// read returns nil if there is no such orchestration, or if it cannot be read now. The next check tries again.
func (f *followers) read(ctx context.Context, hub *catalog.Hub, group string, payloads bool) *durabletask.OrchestrationState {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	request := &durabletask.GetInstanceRequest{InstanceId: strings.TrimPrefix(group, progressPrefix), GetInputsAndOutputs: payloads}
	response, err := f.server.ReadInstance(ctx, hub, request)
	if err != nil {
		return nil
	}
	return response.OrchestrationState
}

func (f *followers) show(ctx context.Context, hub *catalog.Hub, group string, connections []*connection) {
	began := time.Now()
	state := f.read(ctx, hub, group, true)
	if state == nil {
		return
	}
	message := broker.NewMessage(progressOf(hub, state))
	for _, c := range connections {
		c.showProgress(message, began)
	}
	f.server.shed()
}

// checkAll checks each subject once, and returns what it found.
func (f *followers) checkAll(ctx context.Context, earlier map[subject]*sighting) map[subject]*sighting {
	d := f.server.directory()
	if !d.followable {
		return nil
	}
	audiences := map[subject][]*connection{}
	for _, c := range f.server.connections() {
		if found := d.byID[c.Instance]; found != nil && len(found.linked[c.Hub]) > 0 {
			for _, group := range c.followedGroups() {
				for _, hub := range found.linked[c.Hub] {
					audiences[subject{hub.Id, group}] = append(audiences[subject{hub.Id, group}], c)
				}
			}
		}
	}

	sightings := make(map[subject]*sighting, len(audiences))
	var checks errgroup.Group
	checks.SetLimit(readsAtOnce)
	for key, connections := range audiences {
		if !clock.Sleep(ctx, checkSpacing) {
			break
		}
		last := earlier[key]
		if last == nil {
			last = new(sighting)
		}
		sightings[key] = last
		checks.Go(func() error {
			// The link may have gone during a long round.
			if hub := d.view.HubByID(key.taskHub); f.stillLinked(hub) {
				f.check(ctx, hub, key.group, connections, last)
			}
			return nil
		})
	}
	_ = checks.Wait() // None returns an error.
	return sightings
}

func (f *followers) stillLinked(hub *catalog.Hub) bool {
	linked := f.taskHubsOf(hub.PubSubLink.Instance, strings.ToLower(hub.PubSubLink.Hub))
	return slices.ContainsFunc(linked, func(other *catalog.Hub) bool { return other.Id == hub.Id })
}

// check sends a state to those who lack it only once two checks in a row have found it. Before that its announcement, and
// those of earlier states, may just be on their way.
func (f *followers) check(ctx context.Context, hub *catalog.Hub, group string, connections []*connection, last *sighting) {
	state := f.read(ctx, hub, group, false)
	if state == nil {
		return
	}
	if versionOf(state) != last.version {
		state = f.read(ctx, hub, group, true)
		if state == nil {
			return
		}
		before := last.digest
		*last = sighting{versionOf(state), progressOf(hub, state).Progress.Digest}
		if last.digest != before {
			return
		}
	}
	behind := slices.DeleteFunc(connections, func(c *connection) bool { return c.lastShown(group, hub.Id).GetDigest() == last.digest })
	if len(behind) > 0 {
		f.show(ctx, hub, group, behind)
	}
}
