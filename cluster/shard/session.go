package shard

import (
	"context"
	"net"
	"slices"
	"sync"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/peer"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const sessionService = "dispatch"

// A Taker is a node's end of a session with a shard's leader.
type Taker interface {
	// Open begins the session. The taker's first news must be an Attach. Send never blocks.
	Open(send func(*peerv1.NodeNews))
	// Hear takes the leader's news, in order, until Attend returns or a little after. It must not block.
	Hear(*peerv1.ShardNews)
}

// Attend holds sessions with a shard's leaders, one after another, until ctx ends.
// For each it calls begin for a taker, and end with that taker when the session is over.
func (s *Shards) Attend(ctx context.Context, shard uint32, begin func() Taker, end func(Taker)) {
	for ctx.Err() == nil {
		_ = s.Router.Persist(ctx, catalog.ShardGroup(shard), func(ctx context.Context, node string) error { // It is tried again.
			taker := begin()
			defer end(taker)
			if node == s.Network.Self() {
				return s.attendHere(ctx, shard, taker)
			}
			return s.attendThere(ctx, node, taker)
		})
	}
}

func (s *Shards) attendHere(ctx context.Context, shard uint32, taker Taker) error {
	l, err := s.leader(shard)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	session := &session{node: s.Network.Self(), tell: taker.Hear, hangUp: cancel}
	taker.Open(func(news *peerv1.NodeNews) { l.receive(session, news) })
	select {
	case <-ctx.Done():
	case <-l.ctx.Done():
	}
	l.post(func() { l.detach(session) })
	return s.Host.NotLeader(l.g.Group())
}

func (s *Shards) attendThere(ctx context.Context, node string, taker Taker) error {
	conn, err := s.Network.Dial(ctx, node, sessionService)
	if err != nil {
		return err
	}
	stream := peer.NewStream(conn)
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	taker.Open(func(news *peerv1.NodeNews) { _ = stream.Send(news) }) // Receive reports a broken stream.
	for {
		news := new(peerv1.ShardNews)
		if err := stream.Receive(news); err != nil {
			return fault.Unavailable.Errorf("the session with node %s ended: %v", node, err)
		}
		taker.Hear(news)
	}
}

func (s *Shards) serveSession(_ context.Context, node string, conn net.Conn) {
	stream := peer.NewStream(conn)
	defer stream.Close()
	news := new(peerv1.NodeNews)
	if stream.Receive(news) != nil || news.Attach == nil {
		return
	}
	l, err := s.leader(news.Attach.Shard)
	if err != nil {
		return
	}
	hangUp := func() { peer.Sever(conn) }
	defer context.AfterFunc(l.ctx, hangUp)()
	session := &session{node: node, hangUp: hangUp, tell: func(news *peerv1.ShardNews) {
		if stream.Send(news) != nil {
			hangUp()
		}
	}}
	for err == nil {
		l.receive(session, news)
		news = new(peerv1.NodeNews)
		err = stream.Receive(news)
	}
	l.post(func() { l.detach(session) })
}

// A session is a leader's end of its talk with one node.
type session struct {
	node    string
	tell    func(*peerv1.ShardNews)
	hangUp  func()
	unsent  *peerv1.ShardNews
	leaving bool

	// unheard is filled from outside the loop. A node has few claims open at a time, which bounds it.
	mu      sync.Mutex
	unheard []*peerv1.NodeNews
}

// receive may be called from anywhere. It blocks only for an Attach.
func (l *leader) receive(s *session, news *peerv1.NodeNews) {
	if news.Attach != nil {
		l.post(func() { l.attach(s, news.Attach.Held) })
		return
	}
	s.mu.Lock()
	s.unheard = append(s.unheard, news)
	s.mu.Unlock()
	l.g.Wake()
}

func (s *session) takeNews() (news []*peerv1.NodeNews) {
	s.mu.Lock()
	defer s.mu.Unlock()
	news, s.unheard = s.unheard, nil
	return news
}

func (s *session) outgoing() *peerv1.ShardNews {
	if s.unsent == nil {
		s.unsent = new(peerv1.ShardNews)
	}
	return s.unsent
}

func (s *session) released(lease uint64, abandoned bool) {
	if news := s.outgoing(); abandoned {
		news.Abandoned = append(news.Abandoned, lease)
	} else {
		news.Released = append(news.Released, lease)
	}
}

// flush reports whether there was anything to say.
func (s *session) flush() bool {
	news := s.unsent
	if s.unsent = nil; news != nil {
		s.tell(news)
	}
	return news != nil
}

func (l *leader) attach(s *session, held []*peerv1.Token) {
	if i := slices.IndexFunc(l.dispatch.sessions, func(other *session) bool { return other.node == s.node }); i >= 0 {
		l.detach(l.dispatch.sessions[i])
	}
	l.dispatch.sessions = append(l.dispatch.sessions, s)
	for _, token := range held {
		l.adopt(s, token)
	}
	l.noteReport(s.node)
	l.stirAll()
}

func (l *leader) detach(s *session) {
	i := slices.Index(l.dispatch.sessions, s)
	if i < 0 {
		return
	}
	for _, news := range s.takeNews() {
		l.hear(s, &peerv1.NodeNews{Losses: news.Losses, Leaving: news.Leaving})
	}
	l.dispatch.sessions = slices.Delete(l.dispatch.sessions, i, i+1)
	s.hangUp()
	l.orphan(s)
	for _, h := range l.hubs {
		for _, ln := range h.lanes {
			delete(ln.offeredTo, s)
		}
	}
}
