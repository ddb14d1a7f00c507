package queue

import (
	"github.com/perdure-dev/perdure/actors/engine/kv"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// keys holds the part of a lane's work that has a key. Each key has a line of its own and one entry among the turns,
// which goes to the back whenever the key is served. Keys are unbounded, so a line is in memory only while it is in use.
type keys struct {
	turns  kv.FIFO[storev1.KeyTurn, *storev1.KeyTurn]
	loaded map[string]*keyLine
	// count is of the keys, and the other two are of their work.
	count, items, waiting uint64
	// inherited says that an earlier leader left some.
	inherited bool
	busiest   busiestKeys

	// The work with no key has its turn here, unless it is parked.
	plainTurn   uint64
	plainParked bool
}

// A keyLine stays in memory for as long as it knows something that the store does not: while it has a lease or is parked.
type keyLine struct {
	lane   *Lane
	key    string
	record *storev1.KeyLine
	leased uint64
	// No waiting entry has a ticket below next. If head is set, it is the one with that ticket.
	next uint64
	head *storev1.WorkRef
	// passed says that the turns have been read past its entry, which is still in the store.
	passed, parked   bool
	touched, unsaved bool
}

func (k *keyLine) waiting() uint64 { return k.record.Count - k.leased }

func (k *keyLine) entryKey(ticket uint64) string {
	return k.lane.hub.keys.Key(kv.KeyedWorkTable, k.record.Id, ticket)
}

func (ln *Lane) recordKey(key string) string { return ln.hub.keys.Key(kv.KeyTable, ln.ID) + key }

// leave notes that a waiting entry has been leased or withdrawn.
func (k *keyLine) leave(ticket uint64) {
	k.lane.keys.waiting--
	if ticket == k.next {
		k.next++
		k.head = nil
	}
}

// keyLine returns nil for a key that has no work.
func (q *Queues) keyLine(lane *Lane, key string) *keyLine {
	k := lane.keys.loaded[key]
	if k == nil {
		record := new(storev1.KeyLine)
		if lane.keys.count == uint64(len(lane.keys.loaded)) || !kv.Load(q.store, lane.recordKey(key), record) {
			return nil
		}
		k = lane.keep(key, record)
	}
	q.touch(k)
	return k
}

func (ln *Lane) keep(key string, record *storev1.KeyLine) *keyLine {
	if ln.keys.loaded == nil {
		ln.keys.loaded = map[string]*keyLine{}
	}
	ln.keys.loaded[key] = &keyLine{lane: ln, key: key, record: record, next: record.From}
	return ln.keys.loaded[key]
}

func (q *Queues) touch(k *keyLine) {
	if !k.touched {
		k.touched = true
		q.touched = append(q.touched, k)
	}
}

func (q *Queues) addKeyed(lane *Lane, ticket *storev1.Ticket, work *storev1.WorkRef) {
	k := q.keyLine(lane, ticket.Key)
	if k == nil {
		k = lane.keep(ticket.Key, &storev1.KeyLine{Id: ticket.Seq, From: ticket.Seq})
		k.passed = true
		lane.keys.count++
		q.touch(k)
	}
	if k.waiting() == 0 {
		k.next = ticket.Seq
		k.head = work
	}
	kv.Save(q.store, k.entryKey(ticket.Seq), work)
	k.record.Count++
	k.unsaved = true
	lane.keys.items++
	lane.keys.waiting++
	if k.passed && !k.parked {
		q.goToBack(k)
	}
}

func (q *Queues) goToBack(k *keyLine) {
	turns := &k.lane.keys.turns
	if k.record.Turn != 0 {
		turns.Delete(k.record.Turn)
	}
	k.record.Turn = q.seq.Next()
	turns.Push(k.record.Turn, &storev1.KeyTurn{Key: k.key})
	k.passed = false
	k.unsaved = true
}

func (q *Queues) leaseKeyed(lane *Lane, ticket *storev1.Ticket) {
	k := q.keyLine(lane, ticket.Key)
	k.leased++
	k.leave(ticket.Seq)
	hasRivals := lane.keys.count > 1 || lane.plainWaiting() > 0
	if hasRivals && k.waiting() > 0 && !k.parked {
		q.goToBack(k)
	}
}

func (q *Queues) withdrawKeyed(lane *Lane, ticket *storev1.Ticket, wasLeased bool) {
	k := q.keyLine(lane, ticket.Key)
	q.store.Delete(k.entryKey(ticket.Seq))
	k.record.Count--
	k.unsaved = true
	lane.keys.items--
	if wasLeased {
		k.leased--
	} else {
		k.leave(ticket.Seq)
	}
	if k.record.Count > 0 {
		return
	}
	lane.keys.turns.Delete(k.record.Turn)
	q.store.Delete(lane.recordKey(k.key))
	delete(lane.keys.loaded, k.key)
	lane.keys.count--
	if lane.keys.count == 0 {
		lane.keys.turns.Forget()
		lane.keys.inherited = false
	}
}

// keyInTurn returns the first key that has work waiting, or nil.
func (q *Queues) keyInTurn(lane *Lane) *keyLine {
	for lane.keys.waiting > 0 {
		turn, ok := lane.keys.turns.At(0)
		if !ok {
			break
		}
		// Only a store that has failed lacks the line of a key that has a turn.
		k := q.keyLine(lane, turn.Value.Key)
		if k == nil || k.waiting() > 0 {
			return k
		}
		lane.keys.turns.Skip()
		k.passed = true
	}
	return nil
}

// firstOf passes over the entries that are leased.
func (q *Queues) firstOf(k *keyLine) (Head, bool) {
	if k == nil || k.waiting() == 0 {
		return Head{}, false
	}
	if k.head == nil {
		q.readHead(k)
	}
	return Head{Ticket: k.next, Work: k.head, Key: k.key, InLine: k.waiting()}, k.head != nil
}

func (q *Queues) readHead(k *keyLine) {
	for key, raw := range q.store.Scan(k.entryKey(k.next), k.lane.hub.keys.Key(kv.KeyedWorkTable, k.record.Id+1)) {
		k.next = kv.LastNumber(key)
		if q.leases.OnTicket(k.next) == nil {
			k.head = new(storev1.WorkRef)
			kv.Decode(q.store, raw, k.head)
			return
		}
	}
}

// Park takes the key whose work Next has just returned out of the turns. The empty key stands for the work that has none.
func (q *Queues) Park(lane *Lane, key string) {
	if key == "" {
		lane.keys.plainParked = true
		return
	}
	k := q.keyLine(lane, key)
	lane.keys.turns.Skip()
	k.passed = true
	k.parked = true
}

// Unpark puts a key back, behind the others.
func (q *Queues) Unpark(lane *Lane, key string) {
	q.MarkChanged(lane)
	if key == "" {
		lane.keys.plainParked = false
		lane.keys.plainTurn = q.seq.Last()
		return
	}
	k := lane.keys.loaded[key]
	if k == nil || !k.parked {
		return
	}
	q.touch(k)
	k.parked = false
	if k.waiting() > 0 {
		q.goToBack(k)
	}
}

// saveKeys writes the lines that have changed, and forgets those that the store can give back.
func (q *Queues) saveKeys() {
	for _, k := range q.touched {
		k.touched = false
		k.lane.keys.busiest.note(k.key, k.record.Count)
		if k.record.Count == 0 {
			continue
		}
		if k.unsaved && k.leased == 0 {
			k.record.From = k.next
		}
		if k.unsaved {
			k.unsaved = false
			kv.Save(q.store, k.lane.recordKey(k.key), k.record)
		}
		if k.leased == 0 && !k.passed {
			delete(k.lane.keys.loaded, k.key)
		}
	}
	clear(q.touched)
	q.touched = q.touched[:0]
}
