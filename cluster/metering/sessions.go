package metering

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/sabotage"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// This is the shard's side of the Roster.
const (
	// sessionLife is how long a session may be silent, unless nodes are replaced sooner than that.
	sessionLife = 15 * time.Second
	// orphanBatch is how many ends are announced at once. A leader that fails may leave that many to be announced again.
	orphanBatch = 256
)

type nodeSession struct {
	*storev1.RosterSession
	heard time.Time
}

func sessionKey(id uint64) string { return sessionPrefix + number(id) }

func entriesKey(session uint64) string { return entryPrefix + number(session) }

func (l *ledger) loadSessions() {
	l.sessions = map[uint64]*nodeSession{}
	for key, value := range l.leadership.Scan(sessionPrefix, kv.PrefixEnd(sessionPrefix)) {
		if stored := new(storev1.RosterSession); kv.Decode(l.leadership, value, stored) {
			l.sessions[binary.BigEndian.Uint64([]byte(key[len(sessionPrefix):]))] = &nodeSession{stored, time.Now()}
			l.hasSessions.Store(true)
		}
	}
}

func (l *ledger) changeRoster(ctx context.Context, _ string, req *peerv1.RosterRequest) (*peerv1.RosterResponse, error) {
	return commit(ctx, l, func() (*peerv1.RosterResponse, error) {
		s := l.sessions[req.Session]
		isNew := s == nil && req.First
		if isNew {
			s = &nodeSession{RosterSession: &storev1.RosterSession{Cluster: l.cfg.Catalog.View().ClusterId}}
			l.sessions[req.Session] = s
			l.hasSessions.Store(true)
		}
		if s == nil || s.Expired {
			return &peerv1.RosterResponse{Expired: true}, nil
		}
		if req.Sequence < s.Sequence {
			return nil, fault.WrongState.Errorf("a later request came first")
		}
		s.heard = time.Now()
		if isNew || len(req.Added)+len(req.Removed)+len(req.Moved) > 0 {
			s.Sequence = req.Sequence
			l.leadership.Save(sessionKey(req.Session), s.RosterSession)
		}

		response := new(peerv1.RosterResponse)
		for _, entry := range req.Added {
			l.leadership.Save(entriesKey(req.Session)+entry.Id, entry)
		}
		for id, from := range req.Moved {
			if !l.moveEntry(id, from, req.Session) {
				response.Lost = append(response.Lost, id)
			}
		}
		for _, id := range req.Removed {
			l.leadership.Delete(entriesKey(req.Session) + id)
		}
		return response, nil
	})
}

func (l *ledger) moveEntry(id string, from, to uint64) (moved bool) {
	entry := new(storev1.RosterEntry)
	if old := l.sessions[from]; old != nil && !old.Expired && kv.Load(l.leadership, entriesKey(from)+id, entry) {
		l.leadership.Delete(entriesKey(from) + id)
		l.leadership.Save(entriesKey(to)+id, entry)
		return true
	}
	return kv.Load(l.leadership, entriesKey(to)+id, entry) // The request may be a repeat.
}

// orphans are entries of a session that has expired.
type orphans struct {
	session uint64
	entries []*storev1.RosterEntry
}

// announceOrphans has the end of each expired session's connections announced, and then deletes their entries.
func (l *ledger) announceOrphans(ctx context.Context, announce func(*storev1.RosterEntry) bool) {
	for l.hasSessions.Load() && !sabotage.Broken(sabotage.OrphanEvents) {
		batch, err := commit(ctx, l, func() (*orphans, error) { return l.nextOrphans(), nil })
		if err != nil || batch == nil {
			return
		}
		announced := make([]bool, len(batch.entries))
		var calls sync.WaitGroup
		for i, entry := range batch.entries {
			calls.Go(func() { announced[i] = announce(entry) })
		}
		calls.Wait()
		complete := true
		err = l.leadership.Do(ctx, func() error {
			for i, entry := range batch.entries {
				if announced[i] {
					l.leadership.Delete(entriesKey(batch.session) + entry.Id)
				} else {
					complete = false
				}
			}
			return nil
		})
		if err != nil || !complete {
			return
		}
	}
}

// nextOrphans expires the silent sessions, and deletes those that are done with. It returns nil if nothing is left to announce.
func (l *ledger) nextOrphans() *orphans {
	life := min(sessionLife, max(l.cfg.DeadAfter, 5*reportInterval))
	for id, s := range l.sessions {
		if !s.Expired && time.Since(s.heard) < life {
			continue
		}
		batch := &orphans{session: id}
		from, to := entriesKey(id), kv.PrefixEnd(entriesKey(id))
		for _, value := range l.leadership.Scan(from, to) {
			if entry := new(storev1.RosterEntry); kv.Decode(l.leadership, value, entry) {
				batch.entries = append(batch.entries, entry)
			}
			if len(batch.entries) == orphanBatch {
				break
			}
		}
		// The cluster that a backup came from may be running still, with those clients connected.
		restored := s.Cluster != l.cfg.Catalog.View().ClusterId
		if len(batch.entries) > 0 && !restored {
			s.Expired = true
			l.leadership.Save(sessionKey(id), s.RosterSession)
			return batch
		}
		if len(batch.entries) > 0 {
			l.leadership.DeleteRange(from, to)
		}
		l.leadership.Delete(sessionKey(id))
		delete(l.sessions, id)
	}
	l.hasSessions.Store(len(l.sessions) > 0)
	return nil
}
