// Package session is a leader's side of dispatch. It offers its lanes to every node, answers their claims, and keeps
// track of which node holds what.
//
// A node claims only for slots that are free, and is answered within moments, so no slot waits at one shard while another
// has work. Only the lanes that have changed are looked at. Times are on the leader's monotonic clock.
package session

import (
	"slices"
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/actors/engine/budget"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/ratelimit"
	"github.com/perdure-dev/perdure/actors/resources"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A message to a node takes no more items once it has reached this size.
const messageBytes = 4 << 20

// Work is what the entries of the lanes stand for.
type Work interface {
	// Ticket returns the one that a token's work has now, or nil.
	Ticket(*peerv1.Token) *storev1.Ticket
	// IsCancelled reports whether work is about to be withdrawn.
	IsCancelled(hub uint64, work *storev1.WorkRef) bool
	// HandOut encodes a token's work, and completes the token. It also says whether an earlier delivery brought no result.
	HandOut(token *peerv1.Token, route queue.Route, streamsHistory bool) (handout *peerv1.Handout, again bool)
	// GiveBack ends a delivery that brought no result. The token's ticket is the present one.
	GiveBack(*peerv1.Loss) queue.Route
	// Age returns how long ago a token was handed out, by the time of day.
	Age(*peerv1.Token) time.Duration
	// TimeOut and FailUndeliverable end a token's activity with a failure.
	TimeOut(token *peerv1.Token, limit time.Duration)
	FailUndeliverable(*peerv1.Token)
	// HasLeft reports whether a split has moved a token's actor. Its new shard must then be told when the lease ends.
	HasLeft(*peerv1.Token) bool
	ReportEnd(*peerv1.Loss)
}

// Config holds what does not change while a node leads.
type Config struct {
	Shard uint32
	// Began is when the leader did.
	Began time.Duration
	// TurnTimeout is how long a worker may keep a turn.
	TurnTimeout time.Duration
	// WorkerGrace is how long the workers of a node that has gone may take to finish.
	WorkerGrace time.Duration
	Defect      defect.Defect
}

// Session is one connection between the leader and a node. Its first message has an Attach.
type Session struct {
	Node string
	// Owner is for whoever carries the messages.
	Owner any

	id          uint64
	leaving     bool
	unsent      *peerv1.LeaderMessage
	unsentBytes int
	// activities counts its leases on activities, by hub.
	activities map[uint64]int
}

// Output is what the leader has to say.
type Output struct {
	// Messages are to be sent in order.
	Messages []Message
	// Replaced lists the sessions whose nodes have opened new ones. Their connections are to be closed.
	Replaced []*Session
	// These two are for the allocator.
	TokenRequests []*budget.Request
	PermitReport  *peerv1.PermitReport
	Counts        []Count
}

// Message is for the node of a session.
type Message struct {
	To   *Session
	Body *peerv1.LeaderMessage
}

// Count says what has become of some work items. The queue is empty for work that is in none.
type Count struct {
	Hub   *resources.Hub
	Kind  storev1.WorkKind
	Queue string
	// Items have been handed out. Redelivered counts those of them whose last delivery brought no result.
	Items, Redelivered int
	// TimedOut and Undeliverable count activities that have been failed.
	TimedOut, Undeliverable int
	// UnknownQueue says that their tag names a queue which the hub does not have.
	UnknownQueue bool
}

// Table holds the sessions of one leader.
type Table struct {
	cfg     Config
	seq     *kv.Sequence
	queues  *queue.Queues
	work    Work
	offers  *offers
	budgets *budget.Budgets
	permits *budget.Permits
	// confirmation is the commit that follows the news of an allocator.
	confirmation confirmation
	// sessions has one for each node that is attached.
	sessions []*Session
	lastID   uint64
	takeover takeover
	kept     []keptClaim
	releases kv.Gate[release]
	returns  kv.Gate[ratelimit.PermitKey]
	out      Output
}

// New returns a table that holds back the work of earlier leaders until each member has reported.
func New(cfg Config, seq *kv.Sequence, queues *queue.Queues, work Work, index *resources.Index) *Table {
	permits := budget.NewPermits(cfg.Shard, seq.First(), index)
	budgets := budget.New(queues, permits, index)
	return &Table{
		cfg: cfg, seq: seq, queues: queues, work: work, budgets: budgets, permits: permits,
		offers: newOffers(queues, budgets, work, index), takeover: takeover{unreported: index.MemberIDs()},
	}
}

// Budgets returns what the lanes have from the allocator.
func (t *Table) Budgets() *budget.Budgets { return t.budgets }

// Reported takes the allocator's answer to the last PermitReport, or nil.
func (t *Table) Reported(receipt *peerv1.PermitReceipt) { t.permits.Reported(receipt) }

// SetResources takes a new revision of the catalog, in which any queue may have changed.
func (t *Table) SetResources(index *resources.Index) {
	t.offers.index = index
	t.permits.SetResources(index)
	t.budgets.SetResources(index)
	if index.Level() >= actors.LevelRecords {
		t.queues.Strays().Enable()
	}
	for _, lease := range t.queues.Leases().Where(func(lease *queue.Lease) bool { return lease.Token.Kind == queue.Activity }) {
		t.setExpiry(lease)
	}
	t.queues.MarkAllChanged()
}

// Receive takes a node's message.
func (t *Table) Receive(now time.Duration, s *Session, message *peerv1.NodeMessage) {
	if message.Attach != nil {
		t.attach(now, s, message.Attach)
	}
	if t.find(s.id) == nil {
		return
	}
	s.leaving = s.leaving || message.Leaving
	for _, loss := range message.Losses {
		t.lose(loss)
	}
	for _, claim := range message.Claims {
		t.takeClaim(now, s, claim)
	}
}

func (t *Table) attach(now time.Duration, s *Session, attach *peerv1.Attach) {
	if i := slices.IndexFunc(t.sessions, func(other *Session) bool { return other.Node == s.Node }); i >= 0 {
		t.out.Replaced = append(t.out.Replaced, t.sessions[i])
		t.Close(now, t.sessions[i])
	}
	t.lastID++
	s.id = t.lastID
	s.activities = map[uint64]int{}
	t.sessions = append(t.sessions, s)
	for _, token := range attach.Held {
		t.adopt(now, s, token)
	}
	t.heardFrom(s.Node, now+time.Duration(attach.GraceLeftNanos))
	t.queues.MarkAllChanged()
}

// find returns nil for a session that has ended.
func (t *Table) find(id uint64) *Session {
	for _, s := range t.sessions {
		if s.id == id {
			return s
		}
	}
	return nil
}

// Close ends a session, which may have ended already or never begun.
func (t *Table) Close(now time.Duration, s *Session) {
	if t.find(s.id) == nil {
		return
	}
	t.sessions = slices.DeleteFunc(t.sessions, func(other *Session) bool { return other == s })
	t.offers.forgetSession(s)
	t.orphan(now, s)
}

// Seal ends the open batch, and reports whether anything waits for it.
func (t *Table) Seal() bool {
	releases, returns := t.releases.Seal(), t.returns.Seal()
	return releases || returns
}

// Applied notes that the sealed batch has been applied.
func (t *Table) Applied() {
	for _, r := range t.releases.Release() {
		r.tell()
	}
	for _, key := range t.returns.Release() {
		t.permits.Return(key, 1)
	}
	t.queues.Applied()
}

// NextWake returns when time alone will give the table something to do.
func (t *Table) NextWake() time.Duration {
	next := min(t.queues.Leases().NextExpiry(), t.offers.nextReview(), t.budgets.NextExpiry(), t.nextKeptClaim())
	if !t.isConfirmed() {
		return next
	}
	return min(next, max(t.knowsPermitsAt(), t.permits.NextReport()))
}

// Flush makes the offers that have become possible, and returns all that is to be said.
func (t *Table) Flush(now time.Duration) Output {
	t.budgets.Expire(now)
	t.answerKeptClaims(now)
	t.offers.update(now, t.sessions)
	for _, s := range t.sessions {
		t.send(s)
	}
	out := t.out
	t.out = Output{}
	out.TokenRequests = t.budgets.TakeRequests()
	t.confirm()
	if now >= t.knowsPermitsAt() && t.isConfirmed() {
		out.PermitReport = t.permits.Report(now)
	}
	return out
}

// tally puts out a count of a hub's work whose tag names a queue, or none.
func (t *Table) tally(hub uint64, tagged string, count Count) {
	count.Hub = t.offers.index.HubByID(hub)
	count.Queue = count.Hub.Queue(tagged).GetName()
	count.UnknownQueue = tagged != "" && count.Queue == ""
	t.out.Counts = append(t.out.Counts, count)
}

func (t *Table) send(s *Session) {
	if s.unsent != nil {
		t.out.Messages = append(t.out.Messages, Message{To: s, Body: s.unsent})
		s.unsent = nil
		s.unsentBytes = 0
	}
}

func (s *Session) outgoing() *peerv1.LeaderMessage {
	if s.unsent == nil {
		s.unsent = new(peerv1.LeaderMessage)
	}
	return s.unsent
}
