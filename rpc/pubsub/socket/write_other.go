//go:build !unix

package socket

import (
	"net"
	"syscall"
)

func nonblocking(net.Conn) syscall.RawConn { return nil }

func writeNow(syscall.RawConn, []byte) int { return 0 }
