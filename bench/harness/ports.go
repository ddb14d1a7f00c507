package harness

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come from below every system's ephemeral range, so no outgoing connection takes one while its node is down.
const (
	firstPort = 12000
	blockSize = 4
	blocks    = 5000
)

// addresses are the loopback addresses of one node.
type addresses struct{ client, peer, gossip string }

// reserveAddresses claims a block of ports until t ends. The claim is a listener on the block's first port,
// which other processes see and which cannot outlive this one.
func reserveAddresses(t T) addresses {
	t.Helper()
	var config net.ListenConfig
	for range 200 {
		base := firstPort + blockSize*rand.IntN(blocks)
		claim, err := config.Listen(t.Context(), "tcp", loopback(base))
		if err != nil {
			continue
		}
		block := addresses{client: loopback(base + 1), peer: loopback(base + 2), gossip: loopback(base + 3)}
		if block.free(t.Context()) {
			t.Cleanup(func() { _ = claim.Close() })
			return block
		}
		_ = claim.Close()
	}
	t.Fatalf("no free ports from %d up", firstPort)
	return addresses{}
}

func (a addresses) free(ctx context.Context) bool {
	// A child forked just now would keep a copy of a trial socket for a moment, and the node would find its port taken.
	forking.Lock()
	defer forking.Unlock()
	var config net.ListenConfig
	for _, address := range []string{a.client, a.peer, a.gossip} {
		listener, err := config.Listen(ctx, "tcp", address)
		if err != nil {
			return false
		}
		_ = listener.Close()
	}
	socket, err := config.ListenPacket(ctx, "udp", a.gossip)
	return err == nil && socket.Close() == nil
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
