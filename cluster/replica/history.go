package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// If a voter's disk is rolled back and nobody notices, the group may elect a leader that lacks committed entries. Raft
// would overwrite them on the replicas that have them. These checks halt such a replica instead. Logs are cut, and the two
// sides may have used the same terms, so from format 2 the state keeps a history: the first batch of each term.

const (
	historyPrefix = "\x00term"
	keptTerms     = 1 << 16
	// Two histories that have parted differ in the term in which they did, or in the next.
	comparedTerms = 2
)

// errDiverged marks a replica whose group has gone on without some of its committed entries.
var errDiverged = errors.New("other nodes have gone on without writes that were committed here")

func historyKey(term uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(historyPrefix), term))
}

func recordTermStart(writes *writeSet, first progress) {
	start := &peerv1.TermStart{Term: first.term, Index: first.index, Batch: first.stamp.seq, Checksum: first.stamp.checksum}
	raw, _ := proto.Marshal(start) // Numbers cannot fail.
	if first.term > keptTerms {
		writes.clear(keyRange{historyKey(0), historyKey(first.term - keptTerms)})
	}
	writes.put(historyKey(first.term), raw)
}

// readHistory returns what a state has to be compared with one whose last batch is of a term.
func readHistory(db pebble.Reader, otherTerm uint64) (*peerv1.History, error) {
	reader := &storeReader{source: db}
	applied := decodeProgress(reader.Get(progressKey))
	history := &peerv1.History{Term: applied.term, Batch: applied.stamp.seq}
	for _, raw := range reader.Scan(historyKey(min(applied.term, otherTerm)), historyPrefix+"\xff") {
		start := new(peerv1.TermStart)
		reader.Fail(proto.Unmarshal(raw, start))
		history.Starts = append(history.Starts, start)
		if len(history.Starts) == comparedTerms {
			break
		}
	}
	return history, reader.err
}

func (s *store) history(otherTerm uint64) (history *peerv1.History, err error) {
	err = s.use(func(db *pebble.DB) error {
		history, err = readHistory(db, otherTerm)
		return err
	})
	return history, err
}

// departsFrom reports whether a history has a term that began otherwise in another, or in place of one of its batches.
func departsFrom(history, other *peerv1.History) bool {
	return slices.ContainsFunc(history.GetStarts(), func(start *peerv1.TermStart) bool {
		differs := func(theirs *peerv1.TermStart) bool { return theirs.Term == start.Term && !proto.Equal(theirs, start) }
		replacesBatch := other.GetTerm() > 0 && start.Term > other.GetTerm() && start.Batch <= other.GetBatch()
		return replacesBatch || slices.ContainsFunc(other.GetStarts(), differs)
	})
}

// checkHistory halts the replica if neither its history nor another's continues the other.
func (r *Replica) checkHistory(rn *raft.Raft, theirs *peerv1.History) error {
	ours, err := r.store.history(theirs.GetTerm())
	if err != nil {
		return err
	}
	if departsFrom(ours, theirs) || departsFrom(theirs, ours) {
		return r.store.halt(fmt.Errorf("%w, up to batch %d", errDiverged, ours.Batch))
	}
	// After a crash, the state is behind what is known to be committed.
	if r.store.progress.Load().index >= r.committedAtStart {
		return nil
	}
	committed, err := r.committed(rn)
	if err != nil {
		return err
	}
	for _, start := range theirs.GetStarts() {
		if committed.contradicts(position{start.Term, start.Index}) {
			return r.store.halt(divergedAt(committed))
		}
	}
	return nil
}

// checkIncoming compares a snapshot that has been received with the state that it is to replace.
func (r *Replica) checkIncoming(dir string) error {
	if !r.store.keepsHistory.Load() {
		return nil
	}
	rn := r.raftNode.Load().Raft
	committed, err := r.committed(rn)
	if err != nil {
		return err
	}
	options := r.store.options()
	options.ReadOnly = true
	incoming, err := pebble.Open(dir, options)
	if err != nil {
		return err
	}
	theirs, err := readHistory(incoming, committed.term)
	if err := errors.Join(err, incoming.Close()); err != nil {
		return err
	}
	return r.checkHistory(rn, theirs)
}

// checkEntries compares a leader's request with an entry that is committed here.
func checkEntries(req *raft.AppendEntriesRequest, committed position) error {
	agrees := req.PrevLogEntry == 0 || !committed.contradicts(position{req.PrevLogTerm, req.PrevLogEntry})
	for _, entry := range req.Entries {
		agrees = agrees && !committed.contradicts(position{entry.Term, entry.Index})
	}
	if !agrees {
		return divergedAt(committed)
	}
	return nil
}

func divergedAt(committed position) error {
	return fmt.Errorf("%w, up to entry %d of term %d", errDiverged, committed.index, committed.term)
}
