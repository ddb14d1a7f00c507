// Package page holds the rules of a read that spans shards. Each shard gives rows in the order of their positions, for a
// bounded effort, and their pages are merged as far as no row can be missing between them.
package page

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// Bytes is where a page ends, unless it would be empty.
const Bytes = 3 << 20

// Effort is counted in keys that have been passed over. A page's share takes a few tenths of a second.
const (
	effortPerPage = 500_000
	// RecordEffort is that of looking a record up, and decoding it.
	RecordEffort = 25
)

// Builder gathers one shard's page.
type Builder struct {
	// Limit is the most rows that it takes.
	Limit int
	// Resumable says that the page may end early, at a row that has only a position.
	Resumable bool
	Rows      []*peerv1.Row

	bytes, effort int
}

// Spend counts effort.
func (b *Builder) Spend(effort int) { b.effort += effort }

// Add takes the next position, with its row or nil, and reports whether there is room to go on.
func (b *Builder) Add(position string, row *peerv1.Row) bool {
	b.effort++
	if row != nil {
		row.Position = []byte(position)
		b.bytes += proto.Size(row)
		if len(b.Rows) > 0 && (len(b.Rows) == b.Limit || b.bytes > Bytes) {
			b.Rows[len(b.Rows)-1].More = true
			return false
		}
		b.Rows = append(b.Rows, row)
	}
	if !b.Resumable || b.effort < effortPerPage {
		return true
	}
	if row == nil {
		b.Rows = append(b.Rows, &peerv1.Row{Position: []byte(position)})
	}
	b.Rows[len(b.Rows)-1].More = true
	return false
}

// Merged is a page over all shards.
type Merged struct {
	Rows []*peerv1.Row
	// Through is the position up to which the rows are complete. It is nil if nothing follows them.
	Through []byte
}

// Merge takes the rows of every shard. It ends where a shard's own page did, since that shard's next row is unknown.
func Merge(rows []*peerv1.Row, backwards bool) (merged Merged) {
	slices.SortFunc(rows, func(a, b *peerv1.Row) int { return bytes.Compare(a.Position, b.Position) })
	if backwards {
		slices.Reverse(rows)
	}
	var last []byte
	for _, row := range rows {
		if merged.Through != nil && !bytes.Equal(row.Position, merged.Through) {
			break
		}
		if row.More {
			merged.Through = row.Position
		}
		// A row that a split has just moved may have come from both shards.
		if !isEmpty(row) && !bytes.Equal(row.Position, last) {
			merged.Rows = append(merged.Rows, row)
			last = row.Position
		}
	}
	return merged
}

func isEmpty(row *peerv1.Row) bool {
	return row.Instance == nil && row.Entity == nil && row.Audit == nil
}

// Cut returns the beginning of a page, with at most a number of rows and about Bytes.
func (m Merged) Cut(limit int) Merged {
	size := 0
	for i, row := range m.Rows {
		size += proto.Size(row)
		if i > 0 && (i == limit || size > Bytes) {
			return Merged{Rows: m.Rows[:i], Through: m.Rows[i-1].Position}
		}
	}
	return m
}

// IsBackwards reports whether an order goes from the highest position down.
func IsBackwards(order peerv1.Order) bool {
	return order == peerv1.Order_ORDER_NEWEST || order == peerv1.Order_ORDER_LAST_COMPLETED
}
