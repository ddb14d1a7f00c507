//go:build !linux

package proxy

import "net"

// Elsewhere no connection's maker is known, so none is relayed.
func farSocket(net.Conn) (inode uint32, open bool) { return 0, false }

func sockets(int) []uint32 { return nil }
