//go:build unix

package socket

import (
	"net"
	"syscall"
)

func nonblocking(conn net.Conn) syscall.RawConn {
	if tcp, ok := conn.(syscall.Conn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}

// writeNow writes as much as the kernel takes at once. A blocking write of the rest reports any error.
func writeNow(raw syscall.RawConn, p []byte) (n int) {
	_ = raw.Write(func(fd uintptr) bool {
		n, _ = syscall.Write(int(fd), p)
		return true
	})
	return max(n, 0)
}
