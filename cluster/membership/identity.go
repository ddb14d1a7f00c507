package membership

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/replica"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	// GroupsDir is the folder of a data directory that holds its replicas.
	GroupsDir    = "groups"
	identityFile = "identity.json"
)

// Identity is what a data directory says of its node. Opening it locks the directory.
type Identity struct {
	dir  string
	lock io.Closer

	mu     sync.Mutex
	record record
}

type record struct {
	// Format is the feature level that a release needs to open the directory. It is raised before the cluster's level is.
	Format uint32 `json:"format"`
	Node   string `json:"node"`
	Boot   uint64 `json:"boot"`
	// Cluster is empty until the node has founded or joined one.
	Cluster string `json:"cluster,omitempty"`
	// Charter is the one that this founder has accepted.
	Charter *peerv1.Charter `json:"charter,omitempty"`
	// Founded is set once the charter's groups are stored.
	Founded bool `json:"founded,omitempty"`
}

// OpenIdentity opens a data directory, which it creates if need be, and counts a new start.
func OpenIdentity(dir string) (*Identity, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	lock, err := vfs.Default.Lock(filepath.Join(dir, "lock"))
	if _, cannotOpen := errors.AsType[*fs.PathError](err); cannotOpen {
		return nil, fmt.Errorf("open the data directory: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("the data directory %s is in use by another process; stop that one or choose another --data-dir", dir)
	}
	id := &Identity{dir: dir, lock: lock}
	if err = id.read(); err == nil {
		// The clock keeps the number rising when an older copy of the directory is put back.
		err = id.change(func(r *record) { r.Boot = max(r.Boot+1, uint64(time.Now().UnixMilli())) })
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return id, nil
}

func (id *Identity) read() error {
	path := filepath.Join(id.dir, identityFile)
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Join(id.dir, GroupsDir)); err == nil {
			return fmt.Errorf("%s is missing from a directory that holds data; restore it, or start with an empty directory", path)
		}
		id.record = record{Format: catalog.FirstLevel, Node: newID()}
		return replica.SyncDir(filepath.Dir(filepath.Clean(id.dir)))
	}
	if err != nil {
		return err
	}
	err = json.Unmarshal(raw, &id.record)
	switch {
	case id.record.Format > catalog.LatestLevel:
		return fmt.Errorf("the data in %s has format %d and this release reads up to format %d; run a newer release", id.dir, id.record.Format, catalog.LatestLevel)
	case err != nil || id.record.Format < 1 || id.record.Node == "":
		return errors.Join(fmt.Errorf("%s is damaged", path), err)
	}
	return nil
}

func newID() string {
	var raw [8]byte
	_, _ = rand.Read(raw[:]) // It never fails.
	return hex.EncodeToString(raw[:])
}

// Found makes the directory's node the one member of a new cluster. The function must store that cluster's groups.
// Until it has, the directory does not open as a node's.
func Found(dir string, format uint32, store func(node, cluster string) error) error {
	if entries, _ := os.ReadDir(dir); slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != "lost+found" }) {
		return fmt.Errorf("%s is not empty; name a new directory with --data-dir", dir)
	}
	groups := filepath.Join(dir, GroupsDir)
	if err := os.MkdirAll(groups, 0o700); err != nil {
		return err
	}
	id := &Identity{dir: dir, record: record{Format: format, Node: newID(), Cluster: newID()}}
	if err := store(id.Node(), id.Cluster()); err != nil {
		return errors.Join(err, os.RemoveAll(groups))
	}
	return errors.Join(id.change(func(*record) {}), replica.SyncDir(filepath.Dir(filepath.Clean(dir))))
}

// Close unlocks the directory.
func (id *Identity) Close() error { return id.lock.Close() }

// Node returns the node's id, which lasts as long as the directory.
func (id *Identity) Node() string { return id.current().Node }

// Boot is higher at each start.
func (id *Identity) Boot() uint64 { return id.current().Boot }

// Cluster returns the id of the node's cluster, or "".
func (id *Identity) Cluster() string { return id.current().Cluster }

// Format returns the feature level that a release needs to open the directory.
func (id *Identity) Format() uint32 { return id.current().Format }

// Pin closes the directory, for good, to releases below a feature level.
func (id *Identity) Pin(level uint32) error {
	if id.Format() >= level {
		return nil
	}
	return id.change(func(r *record) { r.Format = max(r.Format, level) })
}

func (id *Identity) current() record {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.record
}

// change shows an edit only once it is on disk.
func (id *Identity) change(edit func(*record)) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	next := id.record
	edit(&next)
	raw, err := json.MarshalIndent(next, "", "  ")
	if err != nil {
		return err
	}
	if err := replica.WriteFile(filepath.Join(id.dir, identityFile), append(raw, '\n')); err != nil {
		return fmt.Errorf("save the node's identity: %w", err)
	}
	id.record = next
	return nil
}
