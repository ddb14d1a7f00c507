package replica

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// A log entry is: format (1 byte), checksum of the rest (4), term (8), sequence number (8),
// checksum of the entry before (4), then operations. An operation is its code and two
// length-prefixed strings.
const (
	entryFormat = 1
	headerBytes = 25
)

const (
	opPut byte = iota + 1
	opDelete
	opDeleteRange
	// opFreed carries a count of bytes that the batch made garbage, as a hint to compact. Its key only enters the checksum.
	opFreed
	// opCreate is opPut for a key that does not exist. It is logged from feature level 2.
	opCreate
)

var (
	castagnoli      = crc32.MakeTable(crc32.Castagnoli)
	errDamagedEntry = damaged("a log entry fails its checksum")
)

// A stamp identifies a state by the batches that made it. Since each entry's checksum covers the
// one before, equal stamps mean equal histories.
type stamp struct {
	seq      uint64
	checksum uint32
}

type entry struct {
	term     uint64
	stamp    stamp
	previous uint32
	ops      []byte
}

// encodeEntry returns the entry that follows after, and its stamp.
func encodeEntry(term uint64, after stamp, b *batch) ([]byte, stamp) {
	data := make([]byte, 5, entryBytes(b))
	data[0] = entryFormat
	data = binary.BigEndian.AppendUint64(data, term)
	data = binary.BigEndian.AppendUint64(data, after.seq+1)
	data = binary.BigEndian.AppendUint32(data, after.checksum)
	for _, r := range b.cleared {
		data = appendOp(data, opDeleteRange, r.from, []byte(r.to))
	}
	for key, w := range b.writes {
		data = appendOp(data, w.op(), key, w.value)
	}
	if b.freed > 0 || b.leader != "" {
		data = appendOp(data, opFreed, b.leader, binary.AppendUvarint(nil, b.freed))
	}
	checksum := crc32.Checksum(data[5:], castagnoli)
	binary.BigEndian.PutUint32(data[1:], checksum)
	return data, stamp{after.seq + 1, checksum}
}

// entryBytes is a close bound on an entry's size. Room to spare would stay in memory for as long as any of its values.
func entryBytes(b *batch) int {
	const opBytes = 8 // A code and two lengths.
	size := headerBytes + opBytes + len(b.leader) + binary.MaxVarintLen64
	for _, r := range b.cleared {
		size += opBytes + len(r.from) + len(r.to)
	}
	for key, w := range b.writes {
		size += opBytes + len(key) + len(w.value)
	}
	return size
}

func (w write) op() byte {
	switch {
	case w.value == nil:
		return opDelete
	case w.created:
		return opCreate
	}
	return opPut
}

func appendOp(data []byte, op byte, key string, value []byte) []byte {
	data = append(binary.AppendUvarint(append(data, op), uint64(len(key))), key...)
	return append(binary.AppendUvarint(data, uint64(len(value))), value...)
}

func decodeEntry(data []byte) (entry, error) {
	if len(data) > 0 && data[0] != entryFormat {
		return entry{}, fmt.Errorf("a log entry has format %d and this release reads format %d; run a newer release", data[0], entryFormat)
	}
	if len(data) < headerBytes || binary.BigEndian.Uint32(data[1:]) != crc32.Checksum(data[5:], castagnoli) {
		return entry{}, errDamagedEntry
	}
	return entry{
		term:     binary.BigEndian.Uint64(data[5:]),
		stamp:    stamp{binary.BigEndian.Uint64(data[13:]), binary.BigEndian.Uint32(data[1:])},
		previous: binary.BigEndian.Uint32(data[21:]),
		ops:      data[headerBytes:],
	}, nil
}

// check fails unless all operations are whole, and of known kinds.
func (e entry) check() error {
	var err error
	whole := e.each(func(op byte, _, _ []byte) {
		if op < opPut || op > opCreate {
			err = fmt.Errorf("unknown operation %d; run a newer release", op)
		}
	})
	if err == nil && !whole {
		return damaged("a log entry is cut short")
	}
	return err
}

func (e entry) each(visit func(op byte, key, value []byte)) (whole bool) {
	for rest := e.ops; len(rest) > 0; {
		op := rest[0]
		rest = rest[1:]
		var fields [2][]byte
		for i := range fields {
			size, n := binary.Uvarint(rest)
			if n <= 0 || size > uint64(len(rest)-n) {
				return false
			}
			end := n + int(size)
			fields[i] = rest[n:end:end]
			rest = rest[end:]
		}
		visit(op, fields[0], fields[1])
	}
	return true
}
