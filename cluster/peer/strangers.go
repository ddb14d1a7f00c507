package peer

import (
	"container/list"
	"net"
	"sync"
)

// Strangers holds the connections that have yet to show the cluster key, the oldest first.
type Strangers struct {
	mu    sync.Mutex
	conns list.List
}

// Add closes the oldest if there would be more than a limit, since a peer greets at once. A limit of zero is none.
// The function that it returns must be called once the connection has greeted, or has failed to.
func (s *Strangers) Add(conn net.Conn, limit int) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if limit > 0 && s.conns.Len() >= limit {
		oldest, _ := s.conns.Remove(s.conns.Front()).(net.Conn)
		_ = oldest.Close() // Its reader then fails.
	}
	place := s.conns.PushBack(conn)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.conns.Remove(place)
	}
}
