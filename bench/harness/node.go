package harness

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Node is one `perdure serve` and its data, through any number of restarts. One goroutine at a time may start
// and stop it. A change to a field takes effect at the next start.
type Node struct {
	Name    string
	DataDir string
	// Binary, if set, is the server to run in place of this checkout's, such as Released.
	Binary string
	// Flags follow the harness's own, and so override them.
	Flags []string
	// Env holds extra NAME=value pairs.
	Env []string
	// Access says how to reach a node that was given TLS or authentication.
	Access Access
	// PeerProxy and GossipProxy, if set, are the addresses at which other members are told to find the node.
	PeerProxy, GossipProxy string
	// NoJoin leaves out --join, as on the first node of a cluster that grew from it.
	NoJoin bool
	// Evidence, if set, is a folder that gets the node's log and data when its T has failed.
	Evidence string

	t         T
	dir       string
	addresses addresses
	cluster   *Cluster // Nil for a lone node.
	founders  int      // The value of --bootstrap-expect, or 0.
	process   *process // Nil once the last run has been accounted for.
	spentCPU  time.Duration
	logStart  int // Where the latest run begins in the log.
}

// NewNode prepares a lone node and does not start it.
func NewNode(t T, name string, flags ...string) *Node {
	t.Helper()
	dir, err := os.MkdirTemp("", "perdure-"+name+"-")
	Check(t, err)
	n := &Node{Name: name, DataDir: filepath.Join(dir, "data"), Flags: slices.Clone(flags), t: t, dir: dir}
	n.addresses = reserveAddresses(t)
	t.Cleanup(n.release)
	return n
}

// StartNode starts a lone node and waits until it is ready.
func StartNode(t T, flags ...string) *Node {
	t.Helper()
	n := NewNode(t, "n1", flags...)
	n.Start()
	return n
}

// Addr is the HOST:PORT that clients use.
func (n *Node) Addr() string { return n.addresses.client }

// PeerAddr is the HOST:PORT of Raft and peer calls, when the node is in a cluster.
func (n *Node) PeerAddr() string { return n.addresses.peer }

// GossipAddr is the HOST:PORT that other nodes join.
func (n *Node) GossipAddr() string { return n.addresses.gossip }

// Running reports whether the node has a live process.
func (n *Node) Running() bool { return n.process != nil && !n.process.exited() }

// Pid is the id of the live process.
func (n *Node) Pid() int { return n.process.cmd.Process.Pid }

// CPU is the processor time of all the node's runs. Only on Linux does it include the live one.
func (n *Node) CPU() time.Duration {
	if n.process == nil {
		return n.spentCPU
	}
	return n.spentCPU + n.process.cpu()
}

// Start launches the node and waits until it is ready.
func (n *Node) Start() {
	n.t.Helper()
	n.Launch()
	n.AwaitReady()
}

// Launch starts the process and returns at once.
func (n *Node) Launch() {
	n.t.Helper()
	if n.process != nil {
		n.t.Fatalf("%s was started twice", n.Name)
	}
	args := []string{"serve", "--node-name", n.Name, "--data-dir", n.DataDir, "--listen", n.Addr()}
	if n.cluster != nil {
		args = append(args, n.cluster.memberFlags(n)...)
	}
	n.logStart = len(n.wholeLog())
	log, err := os.OpenFile(n.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Check(n.t, err)
	defer log.Close()
	cmd := exec.Command(n.binary(), append(args, n.Flags...)...) //nolint:noctx // release ends it, after later cleanups have used it.
	cmd.Env = append(environment(), n.Env...)
	cmd.Stdout = log
	cmd.Stderr = log
	running, err := spawn(cmd)
	Check(n.t, err)
	n.process = running
}

func (n *Node) binary() string {
	n.t.Helper()
	if n.Binary != "" {
		return n.Binary
	}
	return Binary(n.t)
}

// Signal sends a signal, such as SIGSTOP or SIGCONT, and does not wait.
func (n *Node) Signal(signal os.Signal) {
	n.t.Helper()
	if err := n.process.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Check(n.t, err)
	}
}

// Kill ends the node with SIGKILL.
func (n *Node) Kill() {
	n.t.Helper()
	if n.process.exited() {
		n.t.Errorf("%s had exited by itself: %v", n.Name, n.process.err)
	}
	n.Signal(syscall.SIGKILL)
	_ = n.AwaitExit()
}

// Stop sends SIGTERM and expects a clean exit.
func (n *Node) Stop() {
	n.t.Helper()
	n.Signal(syscall.SIGTERM)
	if err := n.AwaitExit(); err != nil {
		n.t.Errorf("%s did not stop cleanly: %v", n.Name, err)
	}
}

// Restart stops the node cleanly, starts it and waits until it is ready.
func (n *Node) Restart() {
	n.t.Helper()
	n.Stop()
	n.Start()
}

// RestartWith is Restart with another binary, which the node keeps: an upgrade or a rollback.
func (n *Node) RestartWith(binary string) {
	n.t.Helper()
	n.Binary = binary
	n.Restart()
}

// AwaitExit waits for an exit that the caller expects. The error is nil for status 0.
func (n *Node) AwaitExit() error {
	n.t.Helper()
	last := n.process
	Receive(n.t, n.Name+" to exit", last.done)
	n.spentCPU = n.CPU()
	n.process = nil
	return last.err
}

// Wipe deletes the data of a stopped node.
func (n *Node) Wipe() {
	n.t.Helper()
	Check(n.t, os.RemoveAll(n.DataDir))
}

// Restore fills the empty data directory of a stopped node from a backup. Tokens and Web PubSub keys stay valid.
func (n *Node) Restore(archive string) {
	n.t.Helper()
	args := []string{"restore", archive, "--data-dir", n.DataDir}
	// The released server always keeps them, and lacks the flag.
	if n.binary() == Binary(n.t) {
		args = append(args, "--keep-credentials")
	}
	_, err := CLIOf(n.t, n.binary(), args...)
	Check(n.t, err)
}

// Readdress gives a stopped node new ports for everything.
func (n *Node) Readdress() {
	n.t.Helper()
	n.addresses = reserveAddresses(n.t)
}

// Log returns what the latest run has printed.
func (n *Node) Log() string { return n.wholeLog()[n.logStart:] }

// AwaitLog waits until the latest run has printed text.
func (n *Node) AwaitLog(text string) {
	n.t.Helper()
	Eventually(n.t, n.Name+" to log "+text, func() error {
		if !strings.Contains(n.Log(), text) {
			return errors.New("not in the log")
		}
		return nil
	})
}

func (n *Node) logPath() string { return filepath.Join(n.dir, n.Name+".log") }

func (n *Node) wholeLog() string {
	log, err := os.ReadFile(n.logPath())
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		n.t.Errorf("%v", err)
	}
	return string(log)
}

func (n *Node) release() {
	if n.process != nil {
		n.Kill()
	}
	log := n.wholeLog()
	if fault := findFault(log); fault != "" {
		n.t.Errorf("%s:\n%s", n.Name, fault)
	}
	if !n.t.Failed() {
		Check(n.t, os.RemoveAll(n.dir))
		return
	}
	if n.Evidence != "" {
		Check(n.t, os.CopyFS(filepath.Join(n.Evidence, n.Name), os.DirFS(n.dir)))
		Check(n.t, os.RemoveAll(n.dir))
		return
	}
	lines := strings.Split(strings.TrimSpace(log), "\n")
	n.t.Logf("the end of %s:\n%s", n.logPath(), strings.Join(lines[max(0, len(lines)-12):], "\n"))
	Check(n.t, os.RemoveAll(filepath.Join(n.dir, "data")))
}
