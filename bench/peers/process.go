package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// logName is the file in the scratch folder to which every process of a measurement prints.
const logName = "log"

// server is a process that has been started for one measurement.
type server struct{ *exec.Cmd }

func start(dir string, cmd *exec.Cmd) (*server, error) {
	log, err := os.OpenFile(filepath.Join(dir, logName), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "TMPDIR="+dir)
	cmd.Stdout = log
	cmd.Stderr = log
	return &server{cmd}, cmd.Start()
}

func runToEnd(dir string, cmd *exec.Cmd) error {
	s, err := start(dir, cmd)
	if err == nil {
		err = s.Wait()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}

func (s *server) stop() {
	_ = s.Cancel() // It may have ended already.
	_ = s.Wait()
}

// cpu includes the server's children, running or ended. Without /proc it is zero.
func (s *server) cpu() time.Duration {
	const tick = 10 * time.Millisecond
	processes, _ := procfs.AllProcs()
	var ticks int
	for _, process := range processes {
		stat, err := process.Stat()
		if err == nil && (stat.PID == s.Process.Pid || stat.PPID == s.Process.Pid) {
			ticks += int(stat.UTime+stat.STime) + stat.CUTime + stat.CSTime
		}
	}
	return time.Duration(ticks) * tick
}

func endOfLog(dir string) string {
	log, _ := os.ReadFile(filepath.Join(dir, logName)) // There is none if nothing was started.
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return "\n" + strings.Join(lines[max(0, len(lines)-12):], "\n")
}

// freeAddresses gives ports from below the ephemeral range, so that no outgoing connection takes one, and since Temporal
// stores them in 15 bits. It holds each until it has them all, so that they differ.
func freeAddresses(ctx context.Context, count int) (addresses []string, err error) {
	const firstPort, ports = 10000, 2000
	for _, offset := range rand.Perm(ports) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", firstPort+offset))
		if err != nil {
			continue
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
		if len(addresses) == count {
			return addresses, nil
		}
	}
	return nil, fmt.Errorf("there are not %d free ports from %d up", count, firstPort)
}

// eventually repeats a step while a server starts.
func eventually(ctx context.Context, step func() error) error {
	deadline := time.Now().Add(time.Minute)
	for {
		err := step()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}
