package replica

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/sabotage"
)

const (
	// progressKey holds the applied log index and the stamp. It is written in the same batch as the data.
	progressKey = "\x00progress"
)

type progress struct {
	index uint64
	stamp stamp
	// term is that of the last batch. It is zero below format 2.
	term uint64
}

func (p progress) encode() []byte {
	raw := binary.BigEndian.AppendUint64(make([]byte, 0, 28), p.index)
	raw = binary.BigEndian.AppendUint64(raw, p.stamp.seq)
	raw = binary.BigEndian.AppendUint32(raw, p.stamp.checksum)
	if p.term == 0 {
		return raw
	}
	return binary.BigEndian.AppendUint64(raw, p.term)
}

func decodeProgress(raw []byte) *progress {
	p := new(progress)
	if len(raw) > 0 {
		p.index = binary.BigEndian.Uint64(raw)
		p.stamp = stamp{binary.BigEndian.Uint64(raw[8:]), binary.BigEndian.Uint32(raw[16:])}
	}
	if len(raw) > 20 {
		p.term = binary.BigEndian.Uint64(raw[20:])
	}
	return p
}

// store is a replica's state, and Raft's state machine. It has no write-ahead log: what it loses in a
// crash comes back from the Raft log, which is only cut behind a flush.
type store struct {
	dir   string
	cache *pebble.Cache
	// memTableBytes may be zero, for the largest.
	memTableBytes int64
	files         *pebble.FileCache
	logger        *slog.Logger
	applied       func(kv.Reader)
	// restored runs when a snapshot has replaced the state, while Raft waits.
	restored func() error
	fatal    func(error)

	// inUse is held for reading by every user of db but Apply, and for writing to replace it.
	inUse  sync.RWMutex
	db     *pebble.DB
	buffer writeBuffer

	progress atomic.Pointer[progress]
	// covered is the index of the latest snapshot.
	covered atomic.Uint64
	halted  atomic.Bool
	// keepsHistory is set from format 2.
	keepsHistory atomic.Bool
	// These count what has been logged since the last snapshot, and freed since the last compaction.
	loggedBytes, loggedEntries, freedBytes atomic.Uint64
}

func (s *store) path(name string) string { return filepath.Join(s.dir, name) }

func (s *store) options() *pebble.Options {
	options := &pebble.Options{
		Cache:              s.cache,
		FileCache:          s.files,
		DisableWAL:         true,
		FormatMajorVersion: pebble.FormatTableFormatV6,
		MemTableSize:       uint64(cmp.Or(s.memTableBytes, largestMemTable)),
		// One more than the default, so that a flush under way does not stall writes.
		MemTableStopWritesThreshold: 3,
		// Ids are random, so each merge into the level below rewrites all of it. Gathering more first makes that rarer.
		L0CompactionThreshold: 16,
		L0StopWritesThreshold: 64,
		Logger:                pebbleLogger{s.logger},
		// Left alone, Pebble would try a failed flush for ever.
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				if !errors.Is(err, context.Canceled) && !errors.Is(err, pebble.ErrCancelledCompaction) {
					_ = s.halt(err)
				}
			},
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				_ = s.halt(damaged("%s is damaged: %w", info.Path, info.Details))
			},
		},
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// Most of what is flushed is overwritten or merged soon, so only the levels below are compressed.
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	options.Levels[1].Compression = func() *sstable.CompressionProfile { return sstable.SnappyCompression }
	options.EnsureDefaults()
	return options
}

func (s *store) open() error {
	if err := s.installStaged(); err != nil {
		return fmt.Errorf("install a snapshot: %w", err)
	}
	db, err := pebble.Open(s.path(stateDir), s.options())
	if err != nil {
		return classifyUnreadable(err)
	}
	s.db = db
	s.buffer.discard()
	snapshot, err := readSnapshotMeta(db)
	if err != nil {
		return err
	}
	if snapshot != nil {
		s.covered.Store(snapshot.Index)
	}
	reader := &storeReader{source: db}
	s.progress.Store(decodeProgress(reader.Get(progressKey)))
	return errors.Join(reader.err, s.announce())
}

func (s *store) announce() error {
	if s.applied == nil {
		return nil
	}
	reader := s.liveReader()
	s.applied(reader)
	return reader.failure()
}

func (s *store) close() error {
	s.inUse.Lock() // For good: later readers are turned away.
	if s.db == nil {
		return nil
	}
	if s.halted.Load() {
		return s.db.Close()
	}
	return errors.Join(s.buffer.drain(s.db), s.db.Flush(), s.db.Close())
}

func (s *store) halt(err error) error {
	s.halted.Store(true)
	s.fatal(err)
	return err
}

var errHalted = errors.New("the replica has halted")

// Apply implements raft.FSM. It returns nil only if the entry's writes are now part of the state.
func (s *store) Apply(log *raft.Log) any {
	if s.halted.Load() {
		return errHalted
	}
	s.loggedBytes.Add(uint64(len(log.Data)))
	s.loggedEntries.Add(1)
	at := s.progress.Load()
	if log.Index <= at.index {
		return errSkipped
	}
	e, err := decodeEntry(log.Data)
	switch {
	case err != nil:
	case e.term != log.Term || e.stamp.seq != at.stamp.seq+1:
		return errSkipped
	case e.previous != at.stamp.checksum:
		err = fmt.Errorf("this replica's state differs from its leader's: %w", errDiverged)
	default:
		err = s.write(e, log.Index)
	}
	if err != nil {
		return s.halt(fmt.Errorf("apply log entry %d: %w", log.Index, err))
	}
	return nil
}

func (s *store) write(e entry, index uint64) error {
	if err := e.check(); err != nil {
		return err
	}
	next := progress{index: index, stamp: e.stamp}
	if s.keepsHistory.Load() {
		next.term = e.term
	}
	err := s.buffer.add(s.db, func(writes *writeSet) {
		e.each(func(op byte, key, value []byte) { s.carryOut(writes, op, string(key), value) })
		if previous := s.progress.Load().term; previous > 0 && previous < next.term {
			recordTermStart(writes, next)
		}
		writes.put(progressKey, next.encode())
	})
	if err != nil {
		return err
	}
	s.progress.Store(&next)
	if sabotage.WantsDigests() {
		s.logDigest(e.stamp.seq)
	}
	if len(e.ops) == 0 {
		return nil
	}
	return s.announce()
}

func (s *store) carryOut(writes *writeSet, op byte, key string, value []byte) {
	switch op {
	case opPut:
		writes.put(key, value)
	case opCreate:
		writes.create(key, value)
	case opDelete:
		if !skipsDelete() {
			writes.delete(key)
		}
	case opDeleteRange:
		writes.clear(keyRange{key, string(value)})
	case opFreed:
		freed, _ := binary.Uvarint(value)
		s.freedBytes.Add(freed)
	}
}

// Restore implements raft.FSM. The data has already been staged; see incomingSnapshot.
func (s *store) Restore(io.ReadCloser) error {
	s.inUse.Lock()
	err := s.db.Close()
	s.db = nil
	if err == nil {
		err = s.open()
	}
	s.halted.Store(err != nil)
	s.inUse.Unlock()
	if err == nil {
		err = s.restored()
	}
	if err != nil {
		return s.halt(err)
	}
	s.logger.Info("installed snapshot")
	return nil
}

// use runs fn on all that has been applied so far, unless the store is closed, halted or being replaced.
func (s *store) use(fn func(db *pebble.DB) error) error {
	if !s.inUse.TryRLock() {
		return fault.Unavailable.Errorf("the replica is closing or installing a snapshot")
	}
	defer s.inUse.RUnlock()
	if s.halted.Load() {
		return fault.Unavailable.Errorf("%v", errHalted) // Another replica will lead.
	}
	if err := s.buffer.drain(s.db); err != nil {
		return s.halt(err)
	}
	return fn(s.db)
}

// liveReader sees each write as soon as it has been applied. It is for Apply, and for use inside use.
func (s *store) liveReader() *liveReader {
	return &liveReader{drained: storeReader{source: s.db}, db: s.db, buffer: &s.buffer}
}

func (s *store) view(fn func(kv.Snapshot) error) error {
	return s.use(func(db *pebble.DB) error {
		snapshot := db.NewSnapshot()
		defer snapshot.Close()
		reader := &storeReader{source: snapshot}
		if err := fn(reader); reader.err == nil {
			return err
		}
		return reader.err
	})
}

// reclaim compacts once a good share of the store is garbage, so its cost is in proportion to what was freed.
func (s *store) reclaim(ctx context.Context, idle bool) error {
	freed := s.freedBytes.Load()
	if freed < 1<<20 || !idle && freed < 256<<20 {
		return nil
	}
	return s.use(func(db *pebble.DB) error {
		if freed < db.Metrics().DiskSpaceUsage()/4 {
			return nil
		}
		s.freedBytes.Add(-freed)
		return db.Compact(ctx, []byte{0}, []byte{0xff}, false)
	})
}

type pebbleLogger struct{ logger *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) { l.logger.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error(fmt.Sprintf(format, args...))
}

// Fatalf must not return.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.logger.Error("the replica has halted", "cause", advise(fmt.Errorf(format, args...)))
	os.Exit(1)
}
