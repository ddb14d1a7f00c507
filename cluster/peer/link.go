package peer

import (
	"context"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// redialPause keeps a crowd of callers from each dialling a node that is down.
const redialPause = 50 * time.Millisecond

// A link is one connection's worth of calls to another node.
type link struct {
	dialled chan struct{}
	stream  *Stream // Set, or else err, before dialled closes.
	err     error
	broken  chan struct{}

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan *peerv1.CallFrame
}

func (n *Network) call(ctx context.Context, node, method string, body []byte) ([]byte, error) {
	l, err := n.connect(ctx, node)
	if err != nil {
		return nil, err
	}
	answer := make(chan *peerv1.CallFrame, 1)
	l.mu.Lock()
	l.lastID++
	id := l.lastID
	l.waiting[id] = answer
	l.mu.Unlock()
	defer l.claim(id)

	if err := l.stream.Send(&peerv1.CallFrame{Id: id, Method: method, Body: body}); err != nil {
		return nil, fault.Unavailable.Errorf("node %s is unreachable: %v", node, err)
	}
	select {
	case frame := <-answer:
		if f := frame.Fault; f != nil {
			return nil, &fault.Error{Kind: fault.Kind(f.Kind), Message: f.Message, RetryAfter: time.Duration(f.RetryAfterNanos), Leader: f.Leader}
		}
		return frame.Body, nil
	case <-l.broken:
		return nil, fault.Uncertain.Errorf("the connection to node %s was lost", node)
	case <-ctx.Done():
		_ = l.stream.Send(&peerv1.CallFrame{Id: id, Cancel: true}) // A broken link cancels it too.
		return nil, fault.Uncertain.Errorf("node %s did not answer in time", node)
	}
}

// Reachable reports whether a node is connected or can be.
func (n *Network) Reachable(ctx context.Context, node string) bool {
	if node == n.Self() {
		return true
	}
	_, err := n.connect(ctx, node)
	return err == nil
}

func (n *Network) connect(ctx context.Context, node string) (*link, error) {
	n.mu.Lock()
	l := n.links[node]
	if l == nil && n.ctx.Err() == nil {
		l = &link{dialled: make(chan struct{}), broken: make(chan struct{}), waiting: map[uint64]chan *peerv1.CallFrame{}}
		n.links[node] = l
		n.tasks.Go(func() { n.runLink(node, l) })
	}
	n.mu.Unlock()
	if l == nil {
		return nil, fault.Unavailable.Errorf("this node is shutting down")
	}
	select {
	case <-l.dialled:
		return l, l.err
	case <-ctx.Done():
		return nil, fault.Unavailable.Errorf("node %s is unreachable", node)
	}
}

func (n *Network) runLink(node string, l *link) {
	defer close(l.broken)
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.links, node)
	}()
	conn, err := n.Dial(n.ctx, node, callService)
	if err != nil {
		l.err = err
		close(l.dialled)
		time.Sleep(redialPause)
		return
	}
	l.stream = NewStream(conn)
	close(l.dialled)
	defer l.stream.Close()
	defer context.AfterFunc(n.ctx, l.stream.Close)()
	for {
		frame := new(peerv1.CallFrame)
		if l.stream.Receive(frame) != nil {
			return
		}
		if answer := l.claim(frame.Id); answer != nil {
			answer <- frame
		}
	}
}

func (l *link) claim(id uint64) chan *peerv1.CallFrame {
	l.mu.Lock()
	defer l.mu.Unlock()
	answer := l.waiting[id]
	delete(l.waiting, id)
	return answer
}
