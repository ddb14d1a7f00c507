package shard

import (
	"context"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/entity"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/cluster/replica"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// PageBytes is where a page of rows ends, unless it would be empty.
const PageBytes = 3 << 20

// A scanner reads a snapshot, off the leader's loop. A row's position is its time and id, or an entity's id.
type scanner struct {
	*peerv1.Scan
	ctx      context.Context
	snapshot replica.Snapshot
	keys     hubKeys
}

func scan(ctx context.Context, snapshot replica.Snapshot, keys hubKeys, query *peerv1.Scan) (rows []*peerv1.Row, err error) {
	s := scanner{query, ctx, snapshot, keys}
	source := s.instances
	if s.Order == peerv1.Order_ORDER_ENTITIES {
		source = s.entities
	}
	size := 0
	for row := range source {
		if size += proto.Size(row); len(rows) > 0 && (len(rows) == int(s.Limit) || size > PageBytes) {
			rows[len(rows)-1].More = true
			break
		}
		rows = append(rows, row)
	}
	if ctx.Err() != nil {
		return nil, fault.Unavailable.Errorf("the query did not finish in time; narrow it by time or status")
	}
	return rows, nil
}

func (s scanner) entities(yield func(*peerv1.Row) bool) {
	table, prefix := s.keys.key(actorTable), s.keys.actor("@"+strings.TrimPrefix(s.IdPrefix, "@"))
	for key, raw := range s.snapshot.Scan(max(prefix, table+string(s.After)+"\x00"), replica.PrefixEnd(prefix)) {
		a := new(storev1.Actor)
		if s.ctx.Err() != nil || !replica.Decode(s.snapshot, raw, a) {
			return
		}
		transient := a.Entity.State == nil && a.Spilled == 0
		if transient && !s.Transient || s.From != nil && a.Entity.Modified < *s.From || s.To != nil && a.Entity.Modified > *s.To {
			continue
		}
		if s.Payloads {
			loadPayloads(s.snapshot, s.keys, a.Entity.Id, a)
		}
		if !yield(&peerv1.Row{Position: []byte(key[len(table):]), Entity: entity.Describe(a.Entity, backlogOf(a), s.Payloads)}) {
			return
		}
	}
}

// instances merges the index ranges of the classes that are asked for.
func (s scanner) instances(yield func(*peerv1.Row) bool) {
	type source struct {
		position string
		next     func() (string, bool)
	}
	var sources []source
	for _, class := range s.classes() {
		next, stop := iter.Pull(s.positions(class))
		defer stop()
		if position, ok := next(); ok {
			sources = append(sources, source{position, next})
		}
	}
	for len(sources) > 0 && s.ctx.Err() == nil {
		first := 0
		for i := range sources {
			if (sources[i].position < sources[first].position) != (s.Order == peerv1.Order_ORDER_NEWEST) {
				first = i
			}
		}
		if row := s.instance(sources[first].position); row != nil && !yield(row) {
			return
		}
		var ok bool
		if sources[first].position, ok = sources[first].next(); !ok {
			sources = slices.Delete(sources, first, first+1)
		}
	}
}

func (s scanner) wants(status pb.OrchestrationStatus) bool {
	return len(s.Statuses) == 0 || slices.Contains(s.Statuses, status)
}

func (s scanner) classes() (classes []byte) {
	if s.Order != peerv1.Order_ORDER_COMPLETED && (s.wants(orchestration.Pending) || s.wants(orchestration.Running) || s.wants(orchestration.Suspended)) {
		classes = append(classes, 0)
	}
	for _, status := range finalStatuses {
		if s.wants(status) {
			classes = append(classes, classOf(status))
		}
	}
	return classes
}

// positions yields those of one class that pass every filter that the index can answer.
func (s scanner) positions(class byte) iter.Seq[string] {
	prefix, read := s.keys.index(createdTable, class), s.snapshot.Scan
	if s.Order == peerv1.Order_ORDER_COMPLETED {
		prefix = s.keys.index(finishedTable, class)
	}
	from, to := numbered(prefix, uint64(max(s.GetFrom(), 0))), replica.PrefixEnd(prefix)
	if s.To != nil {
		to = numbered(prefix, uint64(max(*s.To+1, 0)))
	}
	if after := prefix + string(s.After); s.Order != peerv1.Order_ORDER_NEWEST {
		from = max(from, after+"\x00")
	} else if read = s.snapshot.ScanBack; len(s.After) > 0 {
		to = min(to, after)
	}
	return func(yield func(string) bool) {
		for key, value := range read(from, to) {
			position := key[len(prefix):]
			matches := strings.HasPrefix(position[8:], s.IdPrefix) &&
				(len(value) == 0 || s.wants(pb.OrchestrationStatus(value[0])) && (s.Name == "" || strings.EqualFold(s.Name, string(value[1:]))))
			if s.ctx.Err() != nil || matches && !yield(position) {
				return
			}
		}
	}
}

func (s scanner) instance(position string) *peerv1.Row {
	id, a := position[8:], new(storev1.Actor)
	if !replica.Load(s.snapshot, s.keys.actor(id), a) {
		return nil
	}
	for key, want := range s.Tags {
		if value, ok := a.Instance.Tags[key]; !ok || want != "" && value != want {
			return nil
		}
	}
	if s.Payloads {
		loadPayloads(s.snapshot, s.keys, id, a)
	}
	return &peerv1.Row{Position: []byte(position), Instance: orchestration.Describe(a.Instance, s.Payloads)}
}
