package replica

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
)

// snapshotKey holds the metadata of the latest Raft snapshot. Kept in the store itself, it can never
// claim more than the store has, and it travels with a copy of the store.
const snapshotKey = "\x00snapshot"

// stagedID is the snapshot that has just been received.
const stagedID = "staged"

// snapshots implements raft.SnapshotStore. Taking a snapshot only flushes the store. Its data is
// copied when a follower needs it, and may by then be ahead of the snapshot's index, which is harmless
// because Apply skips entries that the store already has.
type snapshots struct {
	store *store
	// check, if set, may refuse the copy in a folder before it replaces the state.
	check func(dir string) error
	// mu keeps the metadata that is announced equal to that inside the copy.
	mu     sync.Mutex
	staged atomic.Pointer[raft.SnapshotMeta]
}

// Snapshot implements raft.FSM.
func (s *store) Snapshot() (raft.FSMSnapshot, error) {
	if s.halted.Load() {
		return nil, errHalted
	}
	return flushSnapshot{}, nil
}

type flushSnapshot struct{}

func (flushSnapshot) Release() {}

func (flushSnapshot) Persist(sink raft.SnapshotSink) error {
	own, ok := sink.(*snapshotSink)
	if !ok {
		return fmt.Errorf("unexpected snapshot sink %T", sink)
	}
	return own.snapshots.record(own.meta)
}

func (s *snapshots) record(meta *raft.SnapshotMeta) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.store.use(func(db *pebble.DB) error {
		latest, err := readSnapshotMeta(db)
		if err != nil {
			return err
		}
		if latest != nil && latest.Index > meta.Index {
			return errors.New("a newer snapshot was installed meanwhile")
		}
		raw, err := json.Marshal(meta)
		if err != nil {
			return err
		}
		if err := errors.Join(db.Set([]byte(snapshotKey), raw, pebble.NoSync), db.Flush()); err != nil {
			return err
		}
		s.store.covered.Store(meta.Index)
		return nil
	})
}

func readSnapshotMeta(db *pebble.DB) (meta *raft.SnapshotMeta, err error) {
	reader := &storeReader{source: db}
	if raw := reader.Get(snapshotKey); raw != nil {
		reader.Fail(json.Unmarshal(raw, &meta))
	}
	return meta, reader.err
}

func (s *snapshots) Create(
	version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration, configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return &snapshotSink{snapshots: s, meta: &raft.SnapshotMeta{
		Version: version, ID: "latest", Index: index, Term: term, Configuration: configuration, ConfigurationIndex: configurationIndex,
	}}, nil
}

func (s *snapshots) List() (list []*raft.SnapshotMeta, err error) {
	err = s.store.use(func(db *pebble.DB) error {
		meta, err := readSnapshotMeta(db)
		if meta != nil {
			list = append(list, meta)
		}
		return err
	})
	return list, err
}

func (s *snapshots) Open(id string) (meta *raft.SnapshotMeta, data io.ReadCloser, err error) {
	if id == stagedID {
		return s.staged.Load(), io.NopCloser(strings.NewReader("")), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.store.use(func(db *pebble.DB) error {
		meta, err = readSnapshotMeta(db)
		if err != nil {
			return err
		}
		dir, err := os.MkdirTemp(s.store.dir, outgoingDir)
		if err != nil {
			return err
		}
		data, meta.Size, err = s.store.packCheckpoint(db, dir)
		if err != nil {
			return errors.Join(err, os.RemoveAll(dir))
		}
		return nil
	})
	return meta, data, err
}

// snapshotSink serves both a snapshot taken here, which writes nothing, and one sent by the leader.
type snapshotSink struct {
	snapshots *snapshots
	meta      *raft.SnapshotMeta
	incoming  *incomingSnapshot
}

func (s *snapshotSink) ID() string { return stagedID }

func (s *snapshotSink) Write(p []byte) (int, error) {
	if s.incoming == nil {
		s.snapshots.store.logger.Info("receiving snapshot", "index", s.meta.Index)
		s.incoming = receiveSnapshot(s.snapshots.store)
	}
	return s.incoming.Write(p)
}

func (s *snapshotSink) Close() error {
	if s.incoming == nil {
		return nil
	}
	s.snapshots.staged.Store(s.meta)
	return s.incoming.stage(s.snapshots.check)
}

func (s *snapshotSink) Cancel() error {
	if s.incoming == nil {
		return nil
	}
	return s.incoming.discard()
}
