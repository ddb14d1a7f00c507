package gossip

import (
	"io"
	"net"
	"sync"

	"github.com/hashicorp/memberlist"

	"github.com/perdure-dev/perdure/cluster/peer"
)

// maxStreamBytes is far more than the state of the largest cluster. The library would buffer 20 MiB before it tried the key.
const maxStreamBytes = 1 << 20

// boundedTransport limits the connections that the gossip port keeps, and what it reads from each.
type boundedTransport struct {
	*memberlist.NetTransport
	limit    int
	open     peer.Strangers
	admitted chan net.Conn
	stop     chan struct{}
	stopped  chan struct{}
	stopOnce sync.Once
}

func newBoundedTransport(config *memberlist.Config, limit int) (*boundedTransport, error) {
	plain, err := memberlist.NewNetTransport(&memberlist.NetTransportConfig{
		BindAddrs: []string{config.BindAddr}, BindPort: config.BindPort, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	t := &boundedTransport{NetTransport: plain, limit: limit, admitted: make(chan net.Conn), stop: make(chan struct{}), stopped: make(chan struct{})}
	go t.admit()
	return t, nil
}

func (t *boundedTransport) admit() {
	defer close(t.stopped)
	for {
		select {
		case conn := <-t.NetTransport.StreamCh():
			bounded := &boundedConn{Conn: conn, limited: io.LimitReader(conn, maxStreamBytes), remove: t.open.Add(conn, t.limit)}
			select {
			case t.admitted <- bounded:
			case <-t.stop:
				_ = bounded.Close() // Nobody has used it.
			}
		case <-t.stop:
			return
		}
	}
}

// StreamCh implements memberlist.Transport.
func (t *boundedTransport) StreamCh() <-chan net.Conn { return t.admitted }

// Shutdown implements memberlist.Transport.
func (t *boundedTransport) Shutdown() error {
	err := t.NetTransport.Shutdown()
	t.stopOnce.Do(func() { close(t.stop) })
	<-t.stopped
	return err
}

type boundedConn struct {
	net.Conn
	limited io.Reader
	remove  func()
}

func (c *boundedConn) Read(p []byte) (int, error) { return c.limited.Read(p) }

func (c *boundedConn) Close() error {
	c.remove()
	return c.Conn.Close()
}
