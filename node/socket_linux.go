package node

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

const unacknowledgedMillis = 60_000

// giveUpOnSilentHosts ends a connection whose data goes unacknowledged for a minute, not a quarter of an hour,
// so that the work of a machine that has vanished is soon delivered again. Accepted sockets inherit it.
func giveUpOnSilentHosts(_, _ string, conn syscall.RawConn) error {
	var refused error
	err := conn.Control(func(fd uintptr) {
		refused = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, unacknowledgedMillis)
	})
	if errors.Is(refused, unix.ENOPROTOOPT) || errors.Is(refused, unix.EOPNOTSUPP) { // Some sandboxes lack it.
		return err
	}
	return errors.Join(err, refused)
}
