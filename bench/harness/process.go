package harness

import (
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"
)

// process is one run of the binary. err is set before done closes.
type process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// forking is read-locked while a child is being started.
var forking sync.RWMutex

func spawn(cmd *exec.Cmd) (*process, error) {
	cmd.SysProcAttr = dieWithParent()
	p := &process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel ties a child to the thread that made it, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		forking.RLock()
		err := cmd.Start()
		forking.RUnlock()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
	}()
	return p, <-started
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) cpu() time.Duration {
	if used, ok := liveCPU(p.cmd.Process.Pid); ok && !p.exited() {
		return used
	}
	if p.exited() {
		return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
	}
	return 0
}

var faultPattern = regexp.MustCompile(`(?m)WARNING: DATA RACE|^panic: |^fatal error: |panic serving`)

// findFault returns the start of the first race report or panic in a log, or "".
func findFault(log string) string {
	at := faultPattern.FindStringIndex(log)
	if at == nil {
		return ""
	}
	lines := strings.Split(log[at[0]:], "\n")
	return strings.Join(lines[:min(len(lines), 80)], "\n")
}

// CPUOf returns the processor time of a live process, or zero where the system does not tell.
func CPUOf(pid int) time.Duration {
	used, _ := liveCPU(pid)
	return used
}
