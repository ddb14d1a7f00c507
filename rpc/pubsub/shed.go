package pubsub

import (
	"cmp"
	"slices"
)

const outOfBuffers = "The node has no room for more waiting messages, and this client had the most."

// shed brings the buffers back within their budget, by closing the connections that have the largest share of it.
// It frees a quarter, so that it need not look at every connection for each message.
// Senders call it too, and so wait for it. No connection's lock may be held.
func (s *Server) shed() {
	limit := s.budget.Limit()
	if s.budget.Used() <= limit {
		return
	}
	s.shedding.Lock()
	defer s.shedding.Unlock()
	if s.budget.Used() <= limit {
		return
	}
	s.abortLingering()

	excess := s.budget.Used() - limit/4*3
	closed := 0
	for _, worst := range s.rankByShare() {
		if excess <= 0 {
			break
		}
		worst.connection.cutOff(outOfBuffers)
		excess -= worst.share
		closed++
	}
	if closed > 0 {
		s.warnThrottled("closed the Web PubSub connections that had the most messages waiting, since the node's buffers were full",
			"connections", closed, "limit", limit)
	}
}

// abortLingering stops waiting for closed clients to read their last frames, if those take a quarter of the budget.
func (s *Server) abortLingering() {
	lingering := s.budget.Lingering()
	var total int64
	for _, closed := range lingering {
		total += closed.Share()
	}
	if total <= s.budget.Limit()/4 {
		return
	}
	for _, closed := range lingering {
		if closed.Share() > 0 {
			closed.Abort()
		}
	}
}

type holder struct {
	connection *connection
	share      int64
}

// rankByShare returns the connections for which something waits, the largest share first.
func (s *Server) rankByShare() []holder {
	var holders []holder
	for _, c := range s.connections() {
		if share := c.share(); share > 0 {
			holders = append(holders, holder{c, share})
		}
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.share, a.share) })
	return holders
}

// share is the connection's part of the budget. A frame that many wait for weighs little on each.
func (c *connection) share() (share int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != nil {
		share = c.socket.Share()
	}
	for _, f := range c.held {
		share += f.Share()
	}
	return share
}
