package broker

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure-dev/perdure/cluster/broker/odata"
	"github.com/perdure-dev/perdure/cluster/peer"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	relayService = "broker.relay"
	// maxDigests bounds each set of topics that two nodes keep about one another.
	maxDigests = 1 << 16
)

// A feed is the receiving end of another node's link.
//
// That node sends every topic except those that this one has declined, for lack of listeners. So a join costs a round
// trip only if its topic was declined, and no node has to know all the groups of the cluster.
type feed struct {
	node     string
	stream   *peer.Stream
	streamID uint64
	// senderGone reports whether the sender's process is known to have ended.
	senderGone func() bool

	permitEnd atomic.Pointer[time.Time]
	// delivering is held from the check of the permit until the publication is queued.
	delivering sync.Mutex

	mu       sync.Mutex
	changed  sync.Cond
	declined map[uint64]struct{}
	// wantsSent counts the requests to resume a declined topic, and wantsAcked those that the sender has confirmed.
	wantsSent, wantsAcked uint64
	// unheeded holds the topics of the requests between those two counts.
	unheeded []uint64
	// closed is when the stream ended, or zero.
	closed time.Time
	// farewell is set if the sender stopped with nothing lost.
	farewell bool
}

func (b *Broker) serveFeed(ctx context.Context, from string, conn net.Conn) {
	f := &feed{node: from, stream: peer.NewStream(conn), declined: map[uint64]struct{}{}}
	f.changed.L = &f.mu
	defer f.stream.Close()
	opening := new(peerv1.RelayFrame)
	if f.stream.Receive(opening) != nil || !b.expect(ctx, from) {
		return
	}
	f.streamID = opening.Stream
	f.permitEnd.Store(new(time.Time))
	f.senderGone = func() bool { return b.network.Status(from).Condition == peer.Gone }
	previous := b.local.attach(f)
	defer func() {
		b.local.detach(f)
		if ctx.Err() == nil {
			b.suspectRemoved(from)
		}
	}()
	if previous != nil && opening.Restarted {
		b.local.missed(previous.unheededGaps())
	}
	b.local.missed(opening.Gaps)
	greeting := new(peerv1.RelayReply)
	if b.atHandoverLevel() {
		greeting.Home = *b.mesh.home.Load()
	}
	for reply := greeting; reply == nil || f.stream.Send(reply) == nil; {
		frame := new(peerv1.RelayFrame)
		if f.stream.Receive(frame) != nil {
			return
		}
		if frame.Farewell {
			b.takeFarewell(f)
			return
		}
		if p := frame.Publication; p != nil {
			filter, err := odata.Parse(p.GetAudience().GetFilter())
			for err == nil && !b.local.deliver(p, filter, f) {
				if !b.renewPermit(ctx, f) {
					return
				}
			}
			reply = &peerv1.RelayReply{Confirmed: true}
		} else {
			f.update(func() {
				f.wantsAcked++
				f.unheeded = f.unheeded[min(1, len(f.unheeded)):]
			})
			reply = nil
		}
	}
}

// attach returns the node's feed before this one, or nil.
func (r *registry) attach(f *feed) (previous *feed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.feeds[f] = struct{}{}
	previous = r.latest[f.node]
	r.latest[f.node] = f
	return previous
}

// detach drops a feed that broke. Until its sender notices, it goes on skipping the declined topics, and then reports
// those messages as lost.
func (r *registry) detach(f *feed) {
	f.update(func() { f.closed = time.Now() })
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.feeds, f)
}

func (f *feed) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	f.changed.Broadcast()
}

// decline and want are called under the registry's lock, so they reach the sender in their true order.
func (f *feed) decline(digest uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.declined[digest]; known {
		return
	}
	if len(f.declined) >= maxDigests {
		for forgotten := range f.declined {
			f.recall(forgotten)
			break
		}
	}
	f.declined[digest] = struct{}{}
	_ = f.stream.Send(&peerv1.RelayReply{Unwanted: digest}) // Receive reports a broken stream.
}

func (f *feed) want(digest uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, declined := f.declined[digest]; declined {
		f.recall(digest)
	}
}

func (f *feed) recall(digest uint64) {
	delete(f.declined, digest)
	f.wantsSent++
	if f.closed.IsZero() || !f.farewell && time.Since(f.closed) < noticeTime && !f.senderGone() {
		f.unheeded = append(f.unheeded, digest)
	}
	_ = f.stream.Send(&peerv1.RelayReply{Wanted: digest}) // Receive reports a broken stream.
}

// awaitWantsAcked waits until every sender has confirmed the topics that were asked for so far, or has been cut off.
func (r *registry) awaitWantsAcked() {
	r.mu.RLock()
	feeds := slices.Collect(maps.Keys(r.feeds))
	r.mu.RUnlock()
	for _, f := range feeds {
		f.mu.Lock()
		for wantsSent := f.wantsSent; f.wantsAcked < wantsSent && f.closed.IsZero(); {
			f.changed.Wait()
		}
		f.mu.Unlock()
	}
}
