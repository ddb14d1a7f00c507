package metering

import (
	"slices"
	"sync"
	"testing"
	"time"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// silence makes the shard's sessions look long unheard, and returns the ids of the connections whose ends it then announces.
func (s *shard) silence(change func(id uint64, session *nodeSession)) (announced []string) {
	l := s.ledger.Load()
	check(s.t, l.leadership.Do(s.t.Context(), func() error {
		for id, session := range l.sessions {
			change(id, session)
		}
		l.nextOrphans() // The next request of a node that is alive comes too late.
		return nil
	}))
	var mu sync.Mutex
	l.announceOrphans(s.t.Context(), func(entry *storev1.RosterEntry) bool {
		mu.Lock()
		defer mu.Unlock()
		announced = append(announced, entry.Id)
		return true
	})
	slices.Sort(announced)
	return announced
}

func longUnheard(_ uint64, session *nodeSession) { session.heard = time.Time{} }

func (s *shard) enrol(id string) (_ *Enrolment, revoked chan struct{}) {
	revoked = make(chan struct{})
	e := NewEnrolment(id, func() { close(revoked) })
	check(s.t, s.Roster().Add(e, &storev1.RosterEntry{Id: id}))
	return e, revoked
}

func TestEitherANodeOrTheShardAnnouncesAnEnd(t *testing.T) {
	s := startShard(t)
	roster := s.Roster()
	left, _ := s.enrol("left")
	stayed, revoked := s.enrol("stayed")
	if !roster.Owns(t.Context(), left) {
		t.Fatal("a node that is heard does not own its connection")
	}
	roster.Remove(left)
	roster.Owns(t.Context(), stayed) // It follows the removal.

	if announced := s.silence(longUnheard); !slices.Equal(announced, []string{"stayed"}) {
		t.Fatalf("the shard announced %v", announced)
	}
	if roster.Owns(t.Context(), stayed) {
		t.Error("the node would announce it too")
	}
	<-revoked
	s.enrol("later")
	if announced := s.silence(longUnheard); !slices.Equal(announced, []string{"later"}) {
		t.Errorf("the shard then announced %v", announced)
	}
}

func TestAnEntryMovesUnlessItsSessionHasExpired(t *testing.T) {
	s := startShard(t)
	roster := s.Roster()
	s.enrol("own")
	const other = 2
	_, err := s.ledger.Load().changeRoster(t.Context(), "n2", &peerv1.RosterRequest{Session: other, First: true, Added: []*storev1.RosterEntry{{Id: "in time"}, {Id: "late"}}})
	check(t, err)
	moved := NewEnrolment("in time", func() {})
	roster.Move(moved, other)
	if !roster.Owns(t.Context(), moved) {
		t.Fatal("the entry did not move")
	}
	announced := s.silence(func(id uint64, session *nodeSession) {
		if id == other {
			longUnheard(id, session)
		}
	})
	if !slices.Equal(announced, []string{"late"}) {
		t.Fatalf("the shard announced %v", announced)
	}
	revoked := make(chan struct{})
	roster.Move(NewEnrolment("late", func() { close(revoked) }), other)
	<-revoked
}

func TestARestoredClusterAnnouncesNothingForTheOriginal(t *testing.T) {
	s := startShard(t)
	s.enrol("connected elsewhere")
	announced := s.silence(func(id uint64, session *nodeSession) {
		session.Cluster = "the original"
		longUnheard(id, session)
	})
	if len(announced) > 0 {
		t.Errorf("the shard announced %v", announced)
	}
}
