package broker

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/broker/odata"
	"github.com/perdure-dev/perdure/cluster/sabotage"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// MaxGroups is how many groups one connection may be in.
const MaxGroups = 10_000

// ErrTooManyGroups refuses a join beyond MaxGroups.
var ErrTooManyGroups = fault.WrongState.Errorf("a connection can be in at most %d groups", MaxGroups)

// Sink is the far end of a connection. Its methods must not block, nor call the broker.
type Sink interface {
	Deliver(*Message)
	// Dismiss ends a connection that the application has closed. It has been removed already.
	Dismiss(reason string)
	// Missed says that a message which may have been meant for the connection is lost.
	Missed()
	// MissedWithdrawal says that a command is lost which may have been meant to close the connection, or to take
	// a group or a permission from it.
	MissedWithdrawal()
	// Regrouped follows each join or leave that changes anything.
	Regrouped(group string, member bool)
}

// Subscriber is a connection as the broker knows it. Once it is added, its Groups belong to the broker.
type Subscriber struct {
	odata.Subject
	Instance uint64
	// Hub is in lower case.
	Hub    string
	Sink   Sink
	Rights *Rights

	added time.Time
}

// A topic names a set of connections before any filter applies: a whole hub, or a group, a user or a connection in it.
type topic struct {
	instance uint64
	hub      string
	kind     byte
	name     string
}

const (
	wholeHub byte = iota
	groupTopic
	userTopic
	connectionTopic
)

func topicOf(a *peerv1.Audience) topic {
	switch {
	case a.Connection != "":
		return topic{a.Instance, a.Hub, connectionTopic, a.Connection}
	case a.Group != "":
		return topic{a.Instance, a.Hub, groupTopic, a.Group}
	case a.User != "":
		return topic{a.Instance, a.Hub, userTopic, a.User}
	}
	return topic{instance: a.Instance, hub: a.Hub}
}

// everyTopic is the digest that stands for all.
const everyTopic uint64 = 0

// withdrawalOf is the key among a link's gaps for a topic's lost commands. A node that does not know such keys
// finds no topic for them.
func withdrawalOf(digest uint64) uint64 { return ^digest }

// digest is how nodes name a topic to each other. It is never zero.
func (t topic) digest() uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(append(append(append(binary.BigEndian.AppendUint64(nil, t.instance), t.hub...), 0, t.kind), t.name...))
	return max(hash.Sum64(), 1)
}

func (m *Subscriber) topic(kind byte, name string) topic { return topic{m.Instance, m.Hub, kind, name} }

// topics lists the topics under which the registry indexes a connection. Its own topic is left out, since byID serves for
// that.
func (m *Subscriber) topics() []topic {
	topics := []topic{m.topic(wholeHub, "")}
	if m.UserID != "" {
		topics = append(topics, m.topic(userTopic, m.UserID))
	}
	for group := range m.Groups {
		topics = append(topics, m.topic(groupTopic, group))
	}
	return topics
}

// registry indexes this node's connections.
type registry struct {
	mu     sync.RWMutex
	topics map[topic]map[*Subscriber]struct{}
	byID   map[string]*Subscriber
	feeds  map[*feed]struct{}
	// latest holds each node's last feed, even if it has ended.
	latest map[string]*feed
	// reportedFarewells holds what the catalog last said of each member. It counts for a node that has had no feed.
	reportedFarewells map[string]bool
}

// Add makes connections reachable. Every message that is sent after it returns will find them.
func (b *Broker) Add(subscribers ...*Subscriber) {
	b.awaitLinks()
	r := &b.local
	r.mu.Lock()
	for _, m := range subscribers {
		m.added = time.Now()
		r.byID[m.ConnectionID] = m
		for _, t := range m.topics() {
			r.subscribe(m, t)
		}
	}
	r.mu.Unlock()
	r.awaitWantsAcked()
}

// Remove forgets a connection. It may be called more than once.
func (b *Broker) Remove(m *Subscriber) {
	b.local.mu.Lock()
	defer b.local.mu.Unlock()
	b.local.remove(m)
}

// Join adds a connection to a group, with the same promise as Add.
func (b *Broker) Join(m *Subscriber, group string) error {
	b.local.mu.Lock()
	err := b.local.join(m, group)
	b.local.mu.Unlock()
	b.local.awaitWantsAcked()
	return err
}

// AwaitJoins returns once the joins that sinks have been told of are in force on every node.
func (b *Broker) AwaitJoins() { b.local.awaitWantsAcked() }

// Leave takes a connection out of a group.
func (b *Broker) Leave(m *Subscriber, group string) {
	b.local.mu.Lock()
	defer b.local.mu.Unlock()
	b.local.leave(m, group)
}

// GroupsOf lists a connection's groups.
func (b *Broker) GroupsOf(m *Subscriber) []string {
	b.local.mu.RLock()
	defer b.local.mu.RUnlock()
	return slices.Collect(maps.Keys(m.Groups))
}

// Find returns one of this node's connections, or nil.
func (b *Broker) Find(id string) *Subscriber {
	b.local.mu.RLock()
	defer b.local.mu.RUnlock()
	return b.local.byID[id]
}

func (r *registry) remove(m *Subscriber) {
	delete(r.byID, m.ConnectionID)
	for _, t := range m.topics() {
		r.unsubscribe(m, t)
	}
}

func (r *registry) join(m *Subscriber, group string) error {
	if _, member := m.Groups[group]; member || r.byID[m.ConnectionID] != m {
		return nil
	}
	if len(m.Groups) >= MaxGroups {
		return ErrTooManyGroups
	}
	group = strings.Clone(group) // It may be a small part of a large request.
	m.Groups[group] = struct{}{}
	r.subscribe(m, m.topic(groupTopic, group))
	m.Sink.Regrouped(group, true)
	return nil
}

func (r *registry) leave(m *Subscriber, group string) {
	if _, member := m.Groups[group]; !member {
		return
	}
	delete(m.Groups, group)
	r.unsubscribe(m, m.topic(groupTopic, group))
	m.Sink.Regrouped(group, false)
}

func (r *registry) subscribe(m *Subscriber, t topic) {
	if r.topics[t] == nil {
		r.topics[t] = map[*Subscriber]struct{}{}
		for f := range r.feeds {
			f.want(t.digest())
		}
		for _, ended := range r.latest {
			ended.want(t.digest()) // Nothing more happens to one that is open.
		}
	}
	r.topics[t][m] = struct{}{}
}

func (r *registry) unsubscribe(m *Subscriber, t topic) {
	delete(r.topics[t], m)
	if len(r.topics[t]) == 0 {
		delete(r.topics, t)
	}
}

// each visits an audience, under the caller's lock.
func (r *registry) each(a *peerv1.Audience, filter odata.Filter, visit func(*Subscriber)) {
	if a.Connection != "" {
		if m := r.byID[a.Connection]; m != nil && m.Instance == a.Instance && m.Hub == a.Hub {
			visit(m)
		}
		return
	}
	excluded := a.Excluded
	if len(excluded) > 1 {
		excluded = slices.Sorted(slices.Values(excluded))
	}
	for m := range r.topics[topicOf(a)] {
		if _, skip := slices.BinarySearch(excluded, m.ConnectionID); !skip && filter(&m.Subject) {
			visit(m)
		}
	}
}

// deliver queues a publication for its receivers here, unless it came on a feed whose permit has run out.
// If nobody listens, the feed is told.
func (r *registry) deliver(p *peerv1.Publication, filter odata.Filter, source *feed) (delivered bool) {
	message := NewMessage(p)
	r.mu.RLock()
	defer r.mu.RUnlock()
	r.awaitStragglers()
	if source != nil {
		source.delivering.Lock()
		defer source.delivering.Unlock()
		if !source.permitted() {
			return false
		}
	}
	r.each(p.Audience, filter, func(m *Subscriber) { m.Sink.Deliver(message) })
	if t := topicOf(p.Audience); source != nil && t.kind != connectionTopic && r.topics[t] == nil {
		source.decline(t.digest())
	}
	return true
}

// missed tells the connections that were already listening when a message or a command was lost.
func (r *registry) missed(gaps map[uint64]int64) {
	if len(gaps) == 0 || sabotage.Broken(sabotage.GapReports) {
		return
	}
	now := time.Now()
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, m := range r.byID {
		digests := []uint64{everyTopic, m.topic(connectionTopic, m.ConnectionID).digest()}
		for _, t := range m.topics() {
			digests = append(digests, t.digest())
		}
		hit := func(key uint64) bool {
			ago, lost := gaps[key]
			return lost && now.Sub(m.added).Milliseconds() >= ago
		}
		if slices.ContainsFunc(digests, func(digest uint64) bool { return hit(withdrawalOf(digest)) }) {
			m.Sink.MissedWithdrawal()
		} else if slices.ContainsFunc(digests, hit) {
			m.Sink.Missed()
		}
	}
}
