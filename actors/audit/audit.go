// Package audit keeps the record of who did what, when and why.
//
// A record is written in the batch that makes its change, so each shard has a log, and so has the catalog's group. It lies
// outside every hub's keys, and a split leaves it where it is. A reader merges all the logs.
package audit

import (
	"iter"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/page"
	"github.com/perdure-dev/perdure/actors/limit"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// System is the subject of what a cluster does by itself.
const System = "perdure"

// Instance begins the action of each record whose target is an instance's id.
const Instance = "instance."

const (
	// TextBytes is where a subject or a reason is cut.
	TextBytes = 256
	// One call of Expire deletes no more records than this.
	expiriesPerBatch = 256
)

// By returns an attribution that is short enough to store.
func By(subject, address, reason string) *storev1.Attribution {
	return &storev1.Attribution{Subject: clip(subject), Address: address, Reason: clip(reason)}
}

func clip(text string) string { return limit.Clip(strings.ToValidUTF8(text, "\ufffd"), TextBytes) }

// Log is the audit in one group's store.
type Log struct {
	store kv.Store
	// No record is older than oldest. A scan starts there, since the store is slow to pass over deleted keys.
	oldest int64
}

// Open returns the log that a store holds.
func Open(store kv.Store) *Log { return &Log{store: store} }

func indexPrefix(instanceID string) string { return kv.Key(kv.AuditIndexPrefix, kv.Hash(instanceID)) }

// Add stores a record. Its number tells it from the others of the same moment, in any log.
func (l *Log) Add(number uint64, record *storev1.AuditRecord) {
	position := kv.Key("", uint64(record.Time), number)
	kv.Save(l.store, kv.AuditPrefix+position, record)
	if strings.HasPrefix(record.Action, Instance) {
		l.store.Put(indexPrefix(record.Target)+position, nil)
	}
	l.oldest = min(l.oldest, record.Time)
}

// Expire deletes one batch's share of the records that have been kept long enough, and reports whether more are due.
func (l *Log) Expire(now int64, retention time.Duration) (more bool) {
	cutoff, count := max(now-retention.Microseconds(), 0), 0
	for key, raw := range l.store.Scan(kv.Key(kv.AuditPrefix, uint64(l.oldest)), kv.Key(kv.AuditPrefix, uint64(cutoff))) {
		record := new(storev1.AuditRecord)
		if !kv.Decode(l.store, raw, record) {
			return false
		}
		l.oldest = record.Time
		if count == expiriesPerBatch {
			return true
		}
		count++
		l.store.Delete(key)
		if strings.HasPrefix(record.Action, Instance) {
			l.store.Delete(indexPrefix(record.Target) + key[len(kv.AuditPrefix):])
		}
	}
	l.oldest = max(l.oldest, cutoff)
	return false
}

// Read returns one page of a log, the newest first. A row's position is its time and its number.
func Read(snapshot kv.Snapshot, query *peerv1.AuditQuery) []*peerv1.Row {
	builder := page.Builder{Limit: int(query.Limit), Resumable: true}
	for position, raw := range candidates(snapshot, query) {
		record := new(storev1.AuditRecord)
		builder.Spend(page.RecordEffort)
		var row *peerv1.Row
		if kv.Decode(snapshot, raw, record) && matches(record, query) {
			row = &peerv1.Row{Audit: record}
		}
		if !builder.Add(position, row) {
			break
		}
	}
	return builder.Rows
}

// candidates yields the records in a query's range, with their positions.
func candidates(snapshot kv.Snapshot, query *peerv1.AuditQuery) iter.Seq2[string, []byte] {
	from, to := kv.Key("", uint64(max(query.GetFrom(), 0))), "\xff"
	if query.To != nil {
		to = kv.Key("", uint64(max(*query.To+1, 0)))
	}
	if len(query.After) > 0 {
		to = min(to, string(query.After))
	}
	prefix := kv.AuditPrefix
	if query.InstanceId != "" {
		prefix = indexPrefix(query.InstanceId)
	}
	return func(yield func(string, []byte) bool) {
		for key, raw := range snapshot.ScanBack(prefix+from, prefix+to) {
			position := key[len(prefix):]
			if query.InstanceId != "" {
				raw = snapshot.Get(kv.AuditPrefix + position)
			}
			if !yield(position, raw) {
				return
			}
		}
	}
}

func matches(record *storev1.AuditRecord, query *peerv1.AuditQuery) bool {
	inHub := query.Hub == "" || strings.EqualFold(query.Hub, record.Hub)
	ofInstance := query.InstanceId == "" || query.InstanceId == record.Target
	return inHub && ofInstance && (query.Subject == "" || query.Subject == record.By.GetSubject())
}
