package peer

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/perdure-dev/perdure/cluster/beat"
	"github.com/perdure-dev/perdure/cluster/clock"
)

// The watch service echoes what it is sent, on a connection that carries nothing else.
const watchService = "watch"

const (
	// A node is sent this many pings in each Patience, and an echo may take what is left.
	pingsPerPatience = 4
	// A slow node may be given this many times as long. That wears off by one part in so many with each ping.
	maxSlowdown   = 8
	recoveryPings = 250
	// A node that has itself been paused finds every timer expired, so it looks once more after this long.
	secondLook = 50 * time.Millisecond
	// After this much more, a new connection is likelier to get through than the old.
	lastEchoWait = 1500 * time.Millisecond

	firstRedialPause = 50 * time.Millisecond
	lastRedialPause  = time.Second
	// A relay is kept until the direct link has been back for this long.
	relayLinger = 3 * time.Second
)

// A watcher is the failure detector for one other node.
type watcher struct {
	network *Network
	node    string
	board   *board
	ctx     context.Context
	stop    context.CancelFunc
}

func (n *Network) startWatcher(node string) *watcher {
	w := &watcher{network: n, node: node, board: n.boardOf(node)}
	w.ctx, w.stop = context.WithCancel(n.ctx)
	n.tasks.Go(w.watchDirect)
	n.tasks.Go(w.keepRelay)
	return w
}

func serveWatch(_ context.Context, _ string, conn net.Conn) {
	for ping := make([]byte, 1); ; {
		_ = conn.SetDeadline(time.Now().Add(time.Minute)) // The read reports a closed connection.
		if _, err := conn.Read(ping); err != nil {
			return
		}
		if _, err := conn.Write(ping); err != nil {
			return
		}
	}
}

// echoed reports whether a byte came within a time. With an error, none ever will.
func echoed(conn net.Conn, within time.Duration) (bool, error) {
	_ = conn.SetReadDeadline(time.Now().Add(within)) // The read reports a closed connection.
	_, err := conn.Read(make([]byte, 1))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, nil
	}
	return err == nil, err
}

// A pacer says how long an answer may take. It backs off when one comes late, and recovers by itself.
type pacer struct{ interval, least, limit time.Duration }

func newPacer(patience time.Duration) *pacer {
	interval := patience / pingsPerPatience
	return &pacer{interval: interval, least: patience - interval, limit: patience - interval}
}

func (p *pacer) answered(took time.Duration) {
	p.limit = min(max(p.limit-p.limit/recoveryPings, 3*took, p.least), 2*p.limit, maxSlowdown*p.least)
}

// ping reports whether an echo came. It calls late if that takes longer than the limit.
func (p *pacer) ping(conn net.Conn, late func()) bool {
	began := time.Now()
	if _, err := conn.Write([]byte{0}); err != nil {
		return false
	}
	came, err := echoed(conn, p.limit)
	if !came && err == nil {
		came, err = echoed(conn, secondLook)
	}
	if !came && err == nil {
		late()
		came, _ = echoed(conn, lastEchoWait)
	}
	if came {
		p.answered(time.Since(began))
	}
	return came
}

// follow pings until that fails, or the watcher stops, or goOn returns false after an echo.
func (w *watcher) follow(conn net.Conn, p *pacer, late func(), goOn func() bool) {
	defer CloseNow(conn)
	defer context.AfterFunc(w.ctx, func() { CloseNow(conn) })()
	for p.ping(conn, late) && goOn() {
		// Only a close ends this wait early, so that is noticed at once.
		if _, err := echoed(conn, beat.Until(p.interval)); err != nil {
			return
		}
	}
}

func (w *watcher) watchDirect() {
	p, pause := newPacer(w.network.cfg.Patience), firstRedialPause
	late := func() { w.board.setDirect(Silent) }
	for w.ctx.Err() == nil {
		overdue := time.AfterFunc(p.limit+secondLook, late)
		conn, err := w.network.dial(w.ctx, route{ctx: w.ctx}, w.node, watchService)
		overdue.Stop()
		if err == nil {
			pause = firstRedialPause
			w.follow(conn, p, late, func() bool {
				w.board.patience.Store(int64(p.interval + p.limit))
				w.board.setDirect(Up)
				return true
			})
			continue
		}
		condition := conditionAfter(err)
		w.board.setDirect(condition)
		clock.Sleep(w.ctx, pause)
		// A node that is back must not be taken for gone, and a refused connection costs next to nothing.
		if condition != Gone {
			pause = min(2*pause, lastRedialPause)
		}
	}
}

// conditionAfter takes the failure of a dial. A proxy in front of a node that has gone accepts, and then hangs up.
func conditionAfter(err error) Condition {
	refused, answered := errors.AsType[refusal](err)
	switch {
	case refused == replacedRefusal, errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ECONNRESET), errors.Is(err, io.EOF):
		return Gone
	case answered:
		return Unknown
	}
	return Silent
}

// keepRelay looks for a node to relay whenever the direct link is down.
func (w *watcher) keepRelay() {
	for pause := firstRedialPause; w.ctx.Err() == nil; {
		status := w.board.status.Load()
		var retry <-chan time.Time
		if !status.IsDown() || w.relayThrough(w.network.anyUp()) {
			pause = firstRedialPause
		}
		if status.IsDown() {
			retry = time.After(pause)
			pause = min(2*pause, 2*lastRedialPause)
		}
		select {
		case <-status.Changed:
		case <-retry:
		case <-w.ctx.Done():
		}
	}
}

// relayThrough uses a node as the relay for as long as that works and is needed. It reports whether it worked at all.
func (w *watcher) relayThrough(via string) (worked bool) {
	if via == "" {
		return false
	}
	ctx, end := context.WithCancel(context.Background())
	defer end()
	relay := route{via: via, ctx: ctx}
	conn, err := w.network.dial(w.ctx, relay, w.node, watchService)
	if err != nil {
		return false
	}
	// A node that was gone, or silent for a while, may just have come back on every link. A needless relay would break
	// its streams when the next node restarts.
	status := w.board.status.Load()
	mayBeBack := status.Condition == Gone || time.Since(status.Since) > w.network.cfg.Patience/2
	if !status.IsDown() || mayBeBack && w.answersDirectly() {
		CloseNow(conn)
		return false
	}
	w.network.cfg.Logger.Warn("a node can be reached only through another", "node", w.node, "through", via)
	w.board.setRelay(relay)
	defer w.board.setRelay(route{})
	// There are two hops to wait for.
	w.follow(conn, newPacer(2*w.network.cfg.Patience), func() { CloseNow(conn) }, func() bool {
		status := w.board.status.Load()
		return status.Condition != Up || time.Since(status.Since) < relayLinger
	})
	return true
}

func (w *watcher) answersDirectly() bool {
	ctx, cancel := context.WithTimeout(w.ctx, w.network.cfg.Patience)
	defer cancel()
	conn, err := w.network.dial(ctx, route{ctx: w.ctx}, w.node, watchService)
	if err == nil {
		CloseNow(conn)
	}
	return err == nil
}

// anyUp returns a node with a direct link, or "".
func (n *Network) anyUp() string {
	n.mu.RLock()
	defer n.mu.RUnlock()
	var up []string
	for node, w := range n.watchers {
		if w.board.status.Load().Condition == Up {
			up = append(up, node)
		}
	}
	if len(up) == 0 {
		return ""
	}
	return up[rand.IntN(len(up))]
}
