//go:build !linux

package harness

import (
	"syscall"
	"time"
)

// Only Linux can tie a child to its parent. Elsewhere it shares the process group, so Ctrl-C still reaches it.
func dieWithParent() *syscall.SysProcAttr { return nil }

func liveCPU(int) (time.Duration, bool) { return 0, false }
