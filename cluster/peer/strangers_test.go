package peer

import (
	"net"
	"slices"
	"testing"
)

type notedConn struct {
	net.Conn
	closed bool
}

func (c *notedConn) Close() error {
	c.closed = true
	return nil
}

func TestACrowdOfStrangersDisplacesOnlyTheOldestThatHasNotGreeted(t *testing.T) {
	var all Strangers
	conns := []*notedConn{{}, {}, {}, {}}
	greeted := all.Add(conns[0], 2)
	greeted()
	for _, conn := range conns[1:] {
		defer all.Add(conn, 2)()
	}
	var closed []bool
	for _, conn := range conns {
		closed = append(closed, conn.closed)
	}
	if !slices.Equal(closed, []bool{false, true, false, false}) {
		t.Errorf("these were closed: %v", closed)
	}
}
