package broker

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/cluster/clock"
	"github.com/perdure-dev/perdure/cluster/peer"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	// linkOpenTimeout is how long senders wait for a link that should be about to open.
	linkOpenTimeout = 3 * time.Second
	redialPause     = 100 * time.Millisecond
	// Senders wait while this much has not been confirmed.
	maxUnconfirmedBytes = 16 << 20
	publicationOverhead = 256
)

// A link carries this node's publications to one other node.
type link struct {
	node            string
	stop            context.CancelFunc
	debts           *debts
	atHandoverLevel func() bool
	// home is how the ids of the node's own connections begin. It is nil until the node has answered.
	home atomic.Pointer[string]

	mu      sync.Mutex
	changed sync.Cond
	stream  *peer.Stream // Nil while the link is down.
	// answered is set once the node has had the stream's first frame, with the gaps.
	answered bool
	// parted is set once this node has said farewell. The link does not open again.
	parted bool
	// vacated is set once the node at the end of this stream has said farewell.
	vacated bool
	// retiring holds senders back while the stream is being replaced.
	retiring bool
	// streamID is random, so that no permit is given for a stream from before a restart.
	streamID uint64
	// permitEnd is when the last permit for this stream runs out, and formerPermitEnd the same for earlier streams.
	permitEnd, formerPermitEnd time.Time
	// expected is the time until which senders wait for the link to open, and do not count their messages as lost.
	expected time.Time
	// declined holds the topics that the node does not want, and when a message was last held back for that reason.
	declined         map[uint64]time.Time
	unconfirmed      []relayed
	unconfirmedBytes int
	// gaps holds, by topic, when a message was last lost. A lost command is kept under the key withdrawalOf(topic).
	gaps map[uint64]time.Time
}

type relayed struct {
	digest    uint64
	bytes     int
	confirmed *sync.WaitGroup
}

func newLink(node string, owed *debts, atHandoverLevel func() bool) *link {
	l := &link{node: node, debts: owed, atHandoverLevel: atHandoverLevel, expected: time.Now().Add(linkOpenTimeout), gaps: owed.gapsOf(node)}
	l.changed.L = &l.mu
	return l
}

func (l *link) isHomeOf(connection string) bool {
	home := l.home.Load()
	return home != nil && strings.HasPrefix(connection, *home)
}

// waitUntil reports whether a condition, which it tests under the lock, came true before ctx ended.
func (l *link) waitUntil(ctx context.Context, condition func() bool) bool {
	defer context.AfterFunc(ctx, func() { l.update(func() {}) })()
	l.mu.Lock()
	defer l.mu.Unlock()
	for !condition() {
		if ctx.Err() != nil {
			return false
		}
		l.changed.Wait()
	}
	return true
}

// await waits, with the lock held, until the link is open or is no longer expected to be.
func (l *link) await() (open bool) {
	for l.stream == nil && time.Now().Before(l.expected) {
		alarm := time.AfterFunc(time.Until(l.expected), func() { l.update(func() {}) })
		l.changed.Wait()
		alarm.Stop()
	}
	return l.stream != nil
}

func (l *link) open() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.await()
}

func (l *link) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.changed.Broadcast()
}

// relay sends a publication if the node may want it. confirmed, if given, waits for the node or the link's end.
func (l *link) relay(digest uint64, p *peerv1.Publication, confirmed *sync.WaitGroup) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.await() && (l.retiring || l.unconfirmedBytes > maxUnconfirmedBytes) {
		l.changed.Wait()
	}
	if _, declined := l.declined[digest]; declined {
		l.declined[digest] = time.Now()
		return
	}
	if l.stream == nil || l.stream.Send(&peerv1.RelayFrame{Publication: p}) != nil {
		l.lose(digest, time.Now())
		return
	}
	if confirmed != nil {
		confirmed.Add(1)
	}
	l.unconfirmed = append(l.unconfirmed, relayed{digest, len(p.Data) + publicationOverhead, confirmed})
	l.unconfirmedBytes += len(p.Data) + publicationOverhead
}

func (l *link) lose(digest uint64, at time.Time) { l.noteGap(digest, everyTopic, at) }

// loseWithdrawal notes that the node has missed a command which takes access from a topic's connections.
func (l *link) loseWithdrawal(digest uint64) {
	l.mu.Lock()
	l.noteGap(withdrawalOf(digest), withdrawalOf(everyTopic), time.Now())
	stream := l.stream
	l.mu.Unlock()
	if stream != nil {
		stream.Close() // Gaps are reported only when a stream opens.
	}
}

// noteGap records a loss under key. Once there are too many keys, it uses wider, which covers every topic.
func (l *link) noteGap(key, wider uint64, at time.Time) {
	if _, known := l.gaps[key]; !known && len(l.gaps) >= maxDigests {
		key = wider
	}
	if at.After(l.gaps[key]) {
		l.gaps[key] = at
		l.debts.incur(l.node, wider)
	}
}

// confirmOldest ends the wait for the oldest unconfirmed publication.
func (l *link) confirmOldest() {
	oldest := l.unconfirmed[0]
	l.unconfirmed = l.unconfirmed[1:]
	l.unconfirmedBytes -= oldest.bytes
	if oldest.confirmed != nil {
		oldest.confirmed.Done()
	}
}

func (l *link) run(ctx context.Context, network *peer.Network) {
	defer l.update(func() { l.expected = time.Time{} })
	for ctx.Err() == nil && !l.hasParted() {
		rekeyed := network.Rekeyed()
		if conn, err := network.DialLasting(ctx, l.node, relayService); err == nil {
			l.serve(ctx, rekeyed, peer.NewStream(conn))
		}
		clock.Sleep(ctx, redialPause)
	}
}

func (l *link) hasParted() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.parted
}

// retire ends a stream once all that it has carried is confirmed, so that nothing is lost with its cluster key.
func (l *link) retire(stream *peer.Stream) {
	l.mu.Lock()
	for l.stream == stream {
		l.retiring = true
		if len(l.unconfirmed) == 0 {
			break
		}
		l.changed.Wait()
	}
	l.mu.Unlock()
	stream.Close()
}

func (l *link) serve(ctx, rekeyed context.Context, stream *peer.Stream) {
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	var reported map[uint64]time.Time
	l.update(func() {
		l.streamID = rand.Uint64()
		opening := &peerv1.RelayFrame{Stream: l.streamID, Gaps: map[uint64]int64{}}
		for digest, at := range l.gaps {
			opening.Gaps[digest] = time.Since(at).Milliseconds()
		}
		opening.Restarted = l.home.Load() == nil && l.atHandoverLevel()
		_ = stream.Send(opening) // Receive reports a broken stream.
		l.stream = stream
		l.declined = map[uint64]time.Time{}
		reported = maps.Clone(l.gaps)
	})
	defer context.AfterFunc(rekeyed, func() { l.retire(stream) })()
	for reply := new(peerv1.RelayReply); stream.Receive(reply) == nil; {
		l.update(func() {
			switch {
			case reply.Confirmed:
				l.confirmOldest()
			case reply.Unwanted != 0:
				l.declined[reply.Unwanted] = time.Time{}
			case reply.Wanted != 0:
				delete(l.declined, reply.Wanted)
				_ = stream.Send(&peerv1.RelayFrame{Heeded: true})
			default:
				maps.DeleteFunc(l.gaps, func(digest uint64, at time.Time) bool { return at.Equal(reported[digest]) })
				if len(l.gaps) == 0 {
					l.debts.clear(l.node)
				}
				l.home.Store(new(cmp.Or(reply.Home, NodeTag(l.node))))
				l.answered = true
				l.expected = time.Time{}
				reported = nil
			}
		})
	}
	l.update(func() {
		if l.retiring && len(l.unconfirmed) == 0 {
			l.expected = time.Now().Add(linkOpenTimeout)
			// The node has nothing of this stream left to deliver, so the next need not wait out its permit.
			l.permitEnd = l.formerPermitEnd
		}
		if l.vacated {
			l.permitEnd = l.formerPermitEnd // It has nobody left to deliver to.
		}
		l.vacated = false
		l.retiring = false
		l.answered = false
		for _, lost := range l.unconfirmed {
			l.lose(lost.digest, time.Now())
			if lost.confirmed != nil {
				time.AfterFunc(time.Until(l.permitEnd), lost.confirmed.Done)
			}
		}
		l.unconfirmed = nil
		l.unconfirmedBytes = 0
		l.formerPermitEnd = l.permitEnd
		for digest, heldBack := range l.declined {
			l.lose(digest, heldBack) // The node may have asked for it again, unheard.
		}
		l.stream = nil
		l.declined = nil
	})
}
