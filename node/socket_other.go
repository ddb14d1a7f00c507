//go:build !linux

package node

import "syscall"

// giveUpOnSilentHosts leaves that to the system.
func giveUpOnSilentHosts(string, string, syscall.RawConn) error { return nil }
