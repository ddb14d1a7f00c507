package pubsub

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/cluster/broker"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

const (
	// progressPrefix and an orchestration's id name the group of its followers.
	progressPrefix = "instance."
	firstStateWait = time.Second
)

// progress is what the followers of an orchestration are told. Its input, output and failure stay private.
type progress struct {
	TaskHub       string    `json:"taskHub"`
	InstanceID    string    `json:"instanceId"`
	ExecutionID   string    `json:"executionId,omitempty"`
	Name          string    `json:"name"`
	RuntimeStatus string    `json:"runtimeStatus"`
	CustomStatus  any       `json:"customStatus"`
	TooLarge      bool      `json:"customStatusTooLarge,omitempty"`
	LastUpdatedAt time.Time `json:"lastUpdatedAt"`
}

// Watched reports whether a task hub is linked to a Web PubSub hub.
func Watched(hub *catalog.Hub) bool { return hub.PubSubLink != nil }

// Announce sends an orchestration's state to the group "instance.<id>" of the linked hub. It does not block.
func (s *Server) Announce(taskHub uint64, state *durabletask.OrchestrationState) {
	d := s.directory()
	hub := d.view.HubByID(taskHub)
	if hub == nil || d.byID[hub.PubSubLink.GetInstance()] == nil {
		return
	}
	p := progressOf(hub, state)
	if d.view.Level() < secondLevel {
		p.Progress = nil
	}
	s.Meter.Account(d.byID[p.Audience.Instance].replica).Add(storev1.Measure_MEASURE_INBOUND_BYTES, uint64(len(p.Data)))
	s.Broker.Post(p)
}

// progressOf returns the message that tells of a state in a task hub that has a link.
func progressOf(hub *catalog.Hub, state *durabletask.OrchestrationState) *peerv1.Publication {
	p := progress{
		TaskHub: hub.Path(), InstanceID: state.InstanceId, ExecutionID: state.ExecutionId.GetValue(), Name: state.Name,
		RuntimeStatus: orchestration.StatusTitle(state.OrchestrationStatus), LastUpdatedAt: state.LastUpdatedTimestamp.AsTime(),
	}
	custom := []byte(state.CustomStatus.GetValue())
	switch {
	case len(custom) > socket.MaxMessageBytes/2:
		p.TooLarge = true
		custom = nil
	case frame.CheckData(frame.JSON, custom) == nil:
		p.CustomStatus = json.RawMessage(custom)
	case len(custom) > 0:
		p.CustomStatus = string(custom)
	}
	data, err := json.Marshal(p)
	if err != nil { // The custom status may be nested deeper than the encoder allows.
		p.CustomStatus = string(custom)
		data, _ = json.Marshal(p) // No other field can fail.
	}
	digest := fnv.New64a()
	_, _ = fmt.Fprintf(digest, "%q %s %t %s", p.ExecutionID, p.RuntimeStatus, p.TooLarge, custom)
	return &peerv1.Publication{
		Audience: &peerv1.Audience{Instance: hub.PubSubLink.Instance, Hub: strings.ToLower(hub.PubSubLink.Hub), Group: progressPrefix + state.InstanceId},
		DataType: frame.JSON, Data: data,
		Progress: &peerv1.Progress{TaskHub: hub.Id, UpdatedNanos: p.LastUpdatedAt.UnixNano(), Digest: digest.Sum64()},
	}
}

// followed is what a connection has been sent of one orchestration id.
type followed struct {
	// shown is by task hub, since several may be linked to one hub.
	shown map[uint64]shownState
	// firstRead closes once the state at the time of the join has been sent, or could not be read. It may be nil.
	firstRead <-chan struct{}
}

type shownState struct {
	*peerv1.Progress
	at time.Time
	// read is set if it was not announced but read from the shard. Announcements of earlier states may then still come.
	read bool
}

// Regrouped implements broker.Sink.
func (c *connection) Regrouped(group string, member bool) {
	if !strings.HasPrefix(group, progressPrefix) {
		return
	}
	if member {
		c.followAll([]string{group})
		c.requestFirstState(group)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.following, group)
}

// followAll begins to follow those of some groups that stand for orchestrations, and returns them.
func (c *connection) followAll(groups []string) (chosen []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, group := range groups {
		if !strings.HasPrefix(group, progressPrefix) {
			continue
		}
		if c.following == nil {
			c.following = map[string]followed{}
		}
		c.following[group] = followed{shown: map[uint64]shownState{}}
		chosen = append(chosen, group)
	}
	return chosen
}

func (c *connection) requestFirstState(group string) {
	done := c.server.followers.request(c, group)
	c.mu.Lock()
	defer c.mu.Unlock()
	if f, ok := c.following[group]; ok {
		f.firstRead = done
		c.following[group] = f
	}
}

// awaitFirstStates holds up the answer to a join for a moment. What the client does next then comes after the read,
// so it sees every change that it causes.
func (c *connection) awaitFirstStates(groups ...string) {
	deadline := time.Now().Add(firstStateWait)
	for _, group := range groups {
		c.mu.Lock()
		done := c.following[group].firstRead
		c.mu.Unlock()
		if done == nil {
			continue
		}
		select {
		case <-done:
		case <-time.After(time.Until(deadline)):
			return
		}
	}
}

// showProgress sends a state, unless the client has it or may have a later one. readAt is when the read of the state
// began, or zero if it was announced. A state that is wrongly held back is found by a later read.
func (c *connection) showProgress(m *broker.Message, readAt time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	shown := c.following[m.Audience.Group].shown
	last, hasOne := shown[m.Progress.TaskHub]
	read := !readAt.IsZero()
	switch {
	case shown == nil: // It has left the group.
	case hasOne && last.Digest == m.Progress.Digest:
		last.read = last.read && read
		shown[m.Progress.TaskHub] = last
	case hasOne && read && !last.at.Before(readAt):
	case hasOne && !read && last.read && m.Progress.UpdatedNanos <= last.UpdatedNanos:
	default:
		shown[m.Progress.TaskHub] = shownState{m.Progress, time.Now(), read}
		c.enqueueLocked(c.wire.Message(m))
	}
}

// lastShown returns nil if the connection has been sent no state of an orchestration.
func (c *connection) lastShown(group string, taskHub uint64) *peerv1.Progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.following[group].shown[taskHub].Progress
}

func (c *connection) followedGroups() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.following))
}
