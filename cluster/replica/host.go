package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/peer"
	"github.com/perdure-dev/perdure/cluster/sabotage"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// A folder with this suffix is half made or half deleted.
const scrapSuffix = ".scrap"

// Config holds what all of a node's replicas share.
type Config struct {
	// Dir gets a folder for each group.
	Dir string
	// WatermarkDir, if set, gets a small file for each group. It must lie outside Dir.
	WatermarkDir string
	Network      *peer.Network
	// SnapshotEntries is how many log entries may gather before the log is cut.
	SnapshotEntries uint64
	// ElectionTimeout is how long a leader and its followers may go without hearing from one another, unless they have
	// lately been slow. Zero means the default.
	ElectionTimeout time.Duration
	// HasFormat2 reports whether the data directory is closed to releases that read only format 1. Nil means that it is not.
	HasFormat2 func() bool
	// TrustData lets replicas that look like older copies vote without having heard from every other voter.
	TrustData bool
	// Neighbors is nil on a node that no other can reach.
	Neighbors func() Neighbors
	// MemoryBytes is the most that all stores together may use, for memory tables and cached blocks. Zero means no limit.
	MemoryBytes int64
	// OpenFiles is how many table files all stores together may keep open. Zero means the storage library's default.
	OpenFiles int
	Logger    *slog.Logger
	// Fatal is told when a replica has halted on damaged data or a failed write. It must not block.
	Fatal func(error)
}

// Role is what a kind of group does.
type Role struct {
	// Lead is called each time that this node becomes the leader. It loads what it needs from the stored state, and then
	// calls Run. If it is nil, the leader only calls Run.
	Lead func(context.Context, *Leadership) error
	// Applied, if set, sees the state on every replica at the start and after each change.
	Applied func(kv.Reader)
}

// Host keeps the replicas of one node.
type Host struct {
	cfg        Config
	cache      *sharedCache
	files      *pebble.FileCache
	succession *peer.Method[*peerv1.SuccessionRequest, *peerv1.SuccessionResponse]
	position   *peer.Method[*peerv1.PositionRequest, *peerv1.PositionResponse]

	// opening is held while a replica is opened, closed or deleted.
	opening sync.Mutex

	mu       sync.RWMutex
	roles    map[string]Role
	replicas map[string]*Replica
	// incomplete holds the groups whose folders were last found to lack something.
	incomplete map[string]bool
}

// NewHost returns a host with no replica open.
func NewHost(cfg Config) (*Host, error) {
	cfg.ElectionTimeout = cmp.Or(cfg.ElectionTimeout, DefaultElectionTimeout)
	if err := errors.Join(os.MkdirAll(cfg.Dir, 0o700), SyncDir(filepath.Dir(cfg.Dir))); err != nil {
		return nil, err
	}
	scraps, err := fs.Glob(os.DirFS(cfg.Dir), "*"+scrapSuffix)
	for _, scrap := range scraps {
		err = errors.Join(err, os.RemoveAll(filepath.Join(cfg.Dir, scrap)))
	}
	if err != nil {
		return nil, err
	}
	h := &Host{cfg: cfg, cache: newSharedCache(cfg.MemoryBytes), roles: map[string]Role{}, replicas: map[string]*Replica{}, incomplete: map[string]bool{}}
	h.succession = peer.NewMethod(cfg.Network, peer.Control, "succession", h.serveSuccession)
	h.position = peer.NewMethod(cfg.Network, peer.Control, "position", h.servePosition)
	if cfg.OpenFiles > 0 {
		h.files = pebble.NewFileCache(min(runtime.GOMAXPROCS(0), cfg.OpenFiles), cfg.OpenFiles)
	}
	return h, nil
}

// Assign gives a role to the groups with a name, or with that name and a dash before a number.
// It must be called before they are opened.
func (h *Host) Assign(kind string, role Role) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.roles[kind] = role
}

func (h *Host) role(group string) Role {
	kind, _, _ := strings.Cut(group, "-")
	h.mu.RLock()
	defer h.mu.RUnlock()
	role := h.roles[kind]
	if role.Lead == nil {
		role.Lead = func(ctx context.Context, l *Leadership) error { return l.Run(ctx, Hooks{}) }
	}
	return role
}

func (h *Host) dir(group string) string { return filepath.Join(h.cfg.Dir, group) }

func (h *Host) replica(group string) *Replica {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.replicas[group]
}

func (h *Host) all() []*Replica {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.Collect(maps.Values(h.replicas))
}

// Found stores a new group with its first voters, unless the group is stored already.
// Every founder must be given the same list.
func (h *Host) Found(group string, voters []string) error {
	if _, err := os.Stat(h.dir(group)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var configuration raft.Configuration
	for _, node := range voters {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: raft.ServerID(node), Address: raft.ServerAddress(node)})
	}
	return h.create(group, func(log *diskLog) error {
		return raft.BootstrapCluster(h.raftConfig(h.cfg.ElectionTimeout, h.cfg.Logger), log, log, raft.NewDiscardSnapshotStore(), nil, configuration)
	})
}

// create makes a group's folder, which appears only once its log has been written.
func (h *Host) create(group string, write func(*diskLog) error) error {
	draft := h.dir(group + scrapSuffix)
	if err := errors.Join(h.removeWatermark(group), os.Mkdir(draft, 0o700)); err != nil {
		return err
	}
	log, err := openLog(filepath.Join(draft, logFile), func(err error) error { return err })
	if err != nil {
		return err
	}
	if err := errors.Join(write(log), log.Close(), SyncDir(draft)); err != nil {
		return err
	}
	return Rename(draft, h.dir(group))
}

// Stored lists the groups that have a folder here.
func (h *Host) Stored() (groups []string, err error) {
	entries, err := os.ReadDir(h.cfg.Dir)
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasSuffix(entry.Name(), scrapSuffix) {
			groups = append(groups, entry.Name())
		}
	}
	return groups, err
}

// Resume starts a group's replica from its folder, if it is not running. It fails with [ErrIncomplete] unless the
// replica is complete, since the node may have a vote in the group.
func (h *Host) Resume(group string) error { return h.open(group, false) }

// Renew replaces whatever is stored of a stopped replica with an empty one, which follows no leader from before a term.
// The group must have committed, in that term or an earlier one, that the node has no vote.
func (h *Host) Renew(group string, term uint64) error {
	err := h.Discard(group)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = h.create(group, func(log *diskLog) error { return log.SetUint64([]byte(currentTermKey), term) })
	}
	if err != nil {
		return fmt.Errorf("create the replica of %s in %s: %w", group, h.dir(group), advise(err))
	}
	return h.Open(group)
}

// Open is Resume for a replica that is known to have lost nothing. An empty one waits until the group's leader adds it.
func (h *Host) Open(group string) error { return h.open(group, true) }

func (h *Host) open(group string, mayBeEmpty bool) error {
	h.opening.Lock()
	defer h.opening.Unlock()
	if h.replica(group) != nil {
		return nil
	}
	r, err := openReplica(h, group, mayBeEmpty)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.incomplete[group] = errors.Is(err, ErrIncomplete)
	if err != nil && !h.incomplete[group] {
		err = advise(err)
	}
	if err != nil {
		return fmt.Errorf("open the replica of %s in %s: %w", group, h.dir(group), err)
	}
	h.replicas[group] = r
	h.fitCache()
	return nil
}

// hasLog reports whether a group's folder is here and may hold promises, whether or not its replica runs.
func (h *Host) hasLog(group string) bool {
	_, err := os.Stat(h.dir(group))
	h.mu.RLock()
	defer h.mu.RUnlock()
	return !errors.Is(err, fs.ErrNotExist) && !h.incomplete[group]
}

// fitCache counts the groups of which there may be several. Each of the others stores little. The caller holds mu.
func (h *Host) fitCache() {
	numbered := 0
	for group := range h.replicas {
		if strings.Contains(group, "-") {
			numbered++
		}
	}
	h.cache.fit(max(numbered, 1))
}

// Stop ends a group's replica and keeps its data.
func (h *Host) Stop(group string) error {
	h.opening.Lock()
	defer h.opening.Unlock()
	h.mu.Lock()
	r := h.replicas[group]
	delete(h.replicas, group)
	h.fitCache()
	h.mu.Unlock()
	if r == nil {
		return nil
	}
	return r.close()
}

// Discard deletes the data of a stopped replica. The node must have left the group's configuration, since it forgets its
// votes.
func (h *Host) Discard(group string) error {
	if err := Rename(h.dir(group), h.dir(group+scrapSuffix)); err != nil {
		return err
	}
	return os.RemoveAll(h.dir(group + scrapSuffix))
}

// Close stops every replica.
func (h *Host) Close() (err error) {
	for _, r := range h.all() {
		err = errors.Join(err, h.Stop(r.group))
	}
	if h.files != nil {
		h.files.Unref()
	}
	h.cache.Unref()
	return err
}

// Report describes every running replica.
func (h *Host) Report() (reports []*peerv1.ReplicaReport) {
	for _, r := range h.all() {
		reports = append(reports, r.report())
	}
	return reports
}

// ChangeConfig changes the Raft configuration, or the leader, of a group that this node leads.
func (h *Host) ChangeConfig(ctx context.Context, req *peerv1.ConfigChangeRequest) error {
	r := h.replica(req.Group)
	if r == nil {
		return h.NotLeader(req.Group)
	}
	return r.changeConfig(ctx, req.Node, req.Change)
}

// Resign hands over every leadership that another node can take.
func (h *Host) Resign(ctx context.Context) {
	var tasks sync.WaitGroup
	for _, r := range h.all() {
		tasks.Go(func() {
			if err := r.resign(ctx); err != nil {
				r.logger.Warn("could not hand over leadership", "cause", err)
			}
		})
	}
	tasks.Wait()
}

// View is Leadership.View for a group that this node leads. The snapshot lasts until fn returns, even if the node stops
// leading.
func (h *Host) View(ctx context.Context, group string, fn func(kv.Snapshot) error) error {
	if r := h.replica(group); r != nil {
		if l := r.leadership.Load(); l != nil {
			return l.View(ctx, fn)
		}
	}
	return h.NotLeader(group)
}

// FreeBytes returns how much more the disk can take.
func (h *Host) FreeBytes() (uint64, error) {
	if sabotage.DiskIsFull() {
		return 0, nil
	}
	usage, err := vfs.Default.GetDiskUsage(h.cfg.Dir)
	return usage.AvailBytes, err
}

// NotLeader is the answer to a request for a group that this node does not lead. It names the leader, if known.
func (h *Host) NotLeader(group string) error {
	if r := h.replica(group); r != nil {
		return r.notLeader()
	}
	return fault.Unavailable.Errorf("%s has no leader", group)
}
