package replica

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/actors/engine/kv"
)

// These work on the folders of a node that is not running.

func offlineStore(dir string, failure *error) *store {
	return &store{dir: dir, logger: slog.New(slog.DiscardHandler), fatal: func(err error) { *failure = errors.Join(*failure, err) }}
}

// Import builds a group with one voter from keys that a backup holds.
type Import struct {
	store   *store
	voter   string
	failure error
}

// NewImport begins a group in a folder of its own. The caller must call Close.
func NewImport(dir, voter string) (*Import, error) {
	in := &Import{voter: voter}
	in.store = offlineStore(dir, &in.failure)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	log, err := openLog(in.store.path(logFile), in.store.halt)
	if err != nil {
		return nil, err
	}
	return in, errors.Join(log.Close(), in.store.open())
}

// Put stores keys and their values.
func (in *Import) Put(keys, values [][]byte) error {
	b := in.store.db.NewBatch()
	defer b.Close()
	for i, key := range keys {
		if err := b.Set(key, values[i], nil); err != nil {
			return err
		}
	}
	return b.Commit(pebble.NoSync)
}

// Close makes the data a snapshot with no log before it, so that every later replica is sent the snapshot.
func (in *Import) Close() error {
	meta, err := json.Marshal(&raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: "latest", Index: 1, Term: 1, ConfigurationIndex: 1,
		Configuration: raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(in.voter), Address: raft.ServerAddress(in.voter)}}},
	})
	err = errors.Join(err, in.Put([][]byte{[]byte(snapshotKey), []byte(progressKey)}, [][]byte{meta, progress{index: 1, stamp: stamp{seq: 1}}.encode()}))
	return errors.Join(err, in.store.close(), SyncDir(in.store.dir), in.failure)
}

// Remains describes what is left of a replica.
type Remains struct {
	// Batches is how many made its state.
	Batches uint64
	// LacksLog is true if the state is only what had been flushed.
	LacksLog bool
}

// Salvage shows fn a group's state with its whole log applied, committed or not.
// It works on a copy under scratch, and leaves the replica as it was. It does without a log that has been lost,
// and fails with [ErrIncomplete] if the state has.
func Salvage(dir, scratch string, fn func(Remains, kv.Snapshot) error) (err error) {
	var failure error
	original, copied := offlineStore(dir, &failure), offlineStore(scratch, &failure)
	if err := original.open(); err != nil {
		return err
	}
	if err := errors.Join(original.db.Checkpoint(copied.path(stateDir)), original.close()); err != nil {
		return err
	}
	if err := copied.open(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, copied.close()) }()
	var remains Remains
	var log *diskLog
	if err = original.checkLogExists(); err == nil {
		log, err = openLog(original.path(logFile), copied.halt)
	}
	switch {
	case err == nil:
		err = errors.Join(replay(log, copied), log.Close())
	case errors.Is(err, ErrIncomplete) && copied.progress.Load().index > 0:
		remains.LacksLog = true
		err = nil
	}
	if errors.Is(failure, errDiverged) {
		// The rest of the log is of another history, and the state is whole without it.
		failure = nil
		copied.halted.Store(false)
	}
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	remains.Batches = copied.progress.Load().stamp.seq
	return copied.view(func(state kv.Snapshot) error { return fn(remains, state) })
}

// replay applies the entries of a log that a store lacks.
func replay(log *diskLog, s *store) error {
	first, err := log.FirstIndex()
	if err != nil {
		return err
	}
	reached := max(s.progress.Load().index, s.covered.Load())
	if first > reached+1 || first == 0 && reached == 0 {
		return incomplete("the state is missing")
	}
	last, err := log.LastIndex()
	for index := s.progress.Load().index + 1; err == nil && !s.halted.Load() && index <= last; index++ {
		var entry raft.Log
		err = log.GetLog(index, &entry)
		switch {
		case errors.Is(err, raft.ErrLogNotFound): // Entries with no writes may lie between the state and the log.
			err = nil
		case err == nil && entry.Type == raft.LogCommand:
			s.Apply(&entry)
		}
	}
	return err
}
