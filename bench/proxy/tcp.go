package proxy

import (
	"bytes"
	"context"
	"net"
	"sync"
	"time"
)

// A link is one relayed connection.
type link struct {
	caller, callee *Host
	sever          context.CancelFunc
}

func (n *Network) relayStreams(callee *Host, traffic Traffic, target string) (addr string, err error) {
	listener, err := new(net.ListenConfig).Listen(n.ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	n.tasks.Go(func() {
		for {
			conn, err := listener.Accept()
			if err == nil {
				n.tasks.Go(func() { n.relay(conn, callee, traffic, target) })
			} else if !sleep(n.ctx, 10*time.Millisecond) {
				return
			}
		}
	})
	return listener.Addr().String(), nil
}

func (n *Network) relay(in net.Conn, callee *Host, traffic Traffic, target string) {
	defer in.Close()
	ctx, sever := context.WithCancel(n.ctx)
	defer sever()
	l := &link{caller: n.caller(in), callee: callee, sever: sever}
	if l.caller == nil {
		return
	}
	n.mu.Lock()
	n.links[l] = true
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.links, l)
	}()

	forth, back := route{l.caller, callee, traffic, false}, route{callee, l.caller, traffic, true}
	if !n.awaitOpen(ctx, forth) {
		return
	}
	out, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer out.Close()
	context.AfterFunc(ctx, func() { _, _ = in.Close(), out.Close() })
	var pumps sync.WaitGroup
	pumps.Go(func() { n.pump(ctx, back, out, in, sever) })
	n.pump(ctx, forth, in, out, sever)
	pumps.Wait()
}

// pump copies one direction of a link, and ends the link when that has ended and all has been delivered.
func (n *Network) pump(ctx context.Context, r route, from, to net.Conn, sever func()) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan chunk, 64)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer sever()
	reading.Go(func() {
		defer close(inFlight)
		buffer := make([]byte, 32<<10)
		for {
			size, err := from.Read(buffer)
			if err != nil {
				return
			}
			delay, _ := n.condition(r)
			select {
			case inFlight <- chunk{bytes.Clone(buffer[:size]), time.Now().Add(delay)}:
			case <-ctx.Done():
				return
			}
		}
	})
	for c := range inFlight {
		if !sleep(ctx, time.Until(c.due)) || !n.awaitOpen(ctx, r) {
			return
		}
		if _, err := to.Write(c.data); err != nil {
			return
		}
	}
	n.awaitOpen(ctx, r) // News of a close cannot cross a cut either.
}

func (n *Network) awaitOpen(ctx context.Context, r route) bool {
	for {
		_, cut := n.condition(r)
		if cut == nil {
			return true
		}
		select {
		case <-cut:
		case <-ctx.Done():
			return false
		}
	}
}
