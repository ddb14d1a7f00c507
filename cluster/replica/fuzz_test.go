package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
)

// resum gives an altered entry a valid checksum.
func resum(data []byte) []byte {
	binary.BigEndian.PutUint32(data[1:], crc32.Checksum(data[5:], castagnoli))
	return data
}

// Any bytes either apply whole, or leave the state where it was.
func FuzzEntry(f *testing.F) {
	b := newBatch()
	b.clear(keyRange{"a", "z"})
	b.put("key", []byte("value"))
	b.delete("gone")
	b.create("new", []byte("value"))
	b.freed = 300
	seed, _ := encodeEntry(1, stamp{}, b)
	f.Add(seed[headerBytes:], uint(0))
	f.Add([]byte{opPut, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1}, uint(77))
	s := openStore(f)
	f.Fuzz(func(t *testing.T, ops []byte, bit uint) {
		_, _ = decodeEntry(ops)
		before := *s.progress.Load()
		header, _ := encodeEntry(1, before.stamp, newBatch())
		data := resum(append(header, ops...))

		flipped := bytes.Clone(data)
		flipped[bit/8%uint(len(data))] ^= 1 << (bit % 8)
		if _, err := decodeEntry(flipped); err == nil {
			t.Fatal("a flipped bit went unnoticed")
		}

		refusal := s.Apply(&raft.Log{Index: before.index + 1, Term: 1, Data: data})
		if halted, moved := s.halted.Swap(false), *s.progress.Load() != before; halted != (refusal != nil) || moved == halted {
			t.Fatalf("Apply answered %v; halted: %v; moved: %v", refusal, halted, moved)
		}
	})
}

// A file that is accepted lands in the folder, and packs into the very bytes that were read.
func FuzzSnapshotStream(f *testing.F) {
	f.Add("000001.sst", int64(4), []byte("data"), true)
	f.Add("../outside", int64(0), []byte{}, true)
	f.Add("MANIFEST", int64(-1), []byte{}, true)
	f.Add("CURRENT", int64(1)<<62, []byte("x"), false)
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, name string, size int64, data []byte, summed bool) {
		stream, _ := binary.Append(nil, binary.BigEndian, fileHeader{uint16(len(name)), size})
		stream = append(append(stream, name...), data...)
		if summed {
			stream = binary.BigEndian.AppendUint32(stream, crc32.Checksum(stream, castagnoli))
		}
		dir := filepath.Join(root, incomingDir)
		check(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)))
		reader := bytes.NewReader(stream)
		err := unpackFile(reader, dir)
		if beside, _ := os.ReadDir(root); len(beside) != 1 || errors.Is(err, io.EOF) {
			t.Fatalf("it wrote outside its folder, or took a part for the whole: %v, %v", beside, err)
		}
		if err != nil {
			return
		}
		files, err := os.ReadDir(dir)
		check(t, err)
		info, err := files[0].Info()
		check(t, err)
		var again bytes.Buffer
		check(t, packFile(&again, dir, info))
		if !bytes.Equal(again.Bytes(), stream[:len(stream)-reader.Len()]) {
			t.Fatalf("%q was read as %q", stream, again.Bytes())
		}
	})
}
