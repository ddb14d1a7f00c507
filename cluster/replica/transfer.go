package replica

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// The folders of a replica. A received copy becomes the state by two renames: to stagedDir once it is
// whole and synced, and from there to stateDir, which is repeated at the next start if it was cut short.
const (
	stateDir    = "state"
	incomingDir = "incoming"
	stagedDir   = "staged"
	outgoingDir = "outgoing-"
)

// A copy of a store is a series of files, each a header, a name, the data and a checksum of all three.
type fileHeader struct {
	NameBytes uint16
	DataBytes int64
}

const framingBytes = 2 + 8 + 4

// packCheckpoint streams a checkpoint made under dir, and removes dir when the stream is closed.
func (s *store) packCheckpoint(db *pebble.DB, dir string) (io.ReadCloser, int64, error) {
	checkpoint := filepath.Join(dir, stateDir)
	// With no write-ahead log, a checkpoint holds only what has been flushed.
	if err := errors.Join(db.Flush(), db.Checkpoint(checkpoint)); err != nil {
		return nil, 0, err
	}
	entries, err := os.ReadDir(checkpoint)
	if err != nil {
		return nil, 0, err
	}
	var size int64
	files := make([]fs.FileInfo, len(entries))
	for i, e := range entries {
		files[i], err = e.Info()
		if err != nil {
			return nil, 0, err
		}
		// The copy's own checksums would vouch for damage that was already there.
		if err := s.verifyTable(filepath.Join(checkpoint, e.Name())); err != nil {
			return nil, 0, s.halt(fmt.Errorf("verify %s: %w", e.Name(), classifyUnreadable(err)))
		}
		size += framingBytes + int64(len(e.Name())) + files[i].Size()
	}
	reader, writer := io.Pipe()
	out := &outgoingSnapshot{PipeReader: reader, dir: dir, packed: make(chan struct{})}
	go func() {
		defer close(out.packed)
		var err error
		for i := 0; i < len(files) && err == nil; i++ {
			err = packFile(writer, checkpoint, files[i])
		}
		writer.CloseWithError(err)
	}()
	return out, size, nil
}

func (s *store) verifyTable(path string) error {
	if filepath.Ext(path) != ".sst" {
		return nil
	}
	file, err := vfs.Default.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	table, err := sstable.NewReader(context.Background(), readable, s.options().MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(table.ValidateBlockChecksums(), table.Close())
}

type outgoingSnapshot struct {
	*io.PipeReader
	dir    string
	packed chan struct{}
}

func (o *outgoingSnapshot) Close() error {
	_ = o.PipeReader.Close() // It never fails.
	<-o.packed
	return os.RemoveAll(o.dir)
}

func packFile(w io.Writer, dir string, info fs.FileInfo) error {
	file, err := os.Open(filepath.Join(dir, info.Name()))
	if err != nil {
		return err
	}
	defer file.Close()
	header, err := binary.Append(nil, binary.BigEndian, fileHeader{uint16(len(info.Name())), info.Size()})
	if err != nil {
		return err
	}
	sum := crc32.New(castagnoli)
	if _, err := io.Copy(io.MultiWriter(w, sum), io.MultiReader(bytes.NewReader(append(header, info.Name()...)), file)); err != nil {
		return err
	}
	return binary.Write(w, binary.BigEndian, sum.Sum32())
}

// unpackFile returns io.EOF at the end of the series.
func unpackFile(r io.Reader, dir string) error {
	sum := crc32.New(castagnoli)
	summed := io.TeeReader(r, sum)
	var header fileHeader
	if err := binary.Read(summed, binary.BigEndian, &header); err != nil {
		return err
	}
	name := make([]byte, header.NameBytes)
	if _, err := io.ReadFull(summed, name); err != nil || !isPlainName(string(name)) || header.DataBytes < 0 {
		return errors.New("a snapshot holds a bad file name or size")
	}
	file, err := os.Create(filepath.Join(dir, string(name)))
	if err != nil {
		return err
	}
	defer file.Close()
	var want uint32
	if _, err := io.Copy(file, io.LimitReader(summed, header.DataBytes)); err != nil {
		return err
	}
	if binary.Read(r, binary.BigEndian, &want) != nil || want != sum.Sum32() {
		return fmt.Errorf("file %q of a snapshot fails its checksum", name)
	}
	return file.Sync()
}

func isPlainName(name string) bool { return filepath.IsLocal(name) && filepath.Base(name) == name }

type incomingSnapshot struct {
	*io.PipeWriter
	store    *store
	unpacked chan error
}

func receiveSnapshot(s *store) *incomingSnapshot {
	reader, writer := io.Pipe()
	in := &incomingSnapshot{PipeWriter: writer, store: s, unpacked: make(chan error, 1)}
	go func() {
		dir := s.path(incomingDir)
		err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700))
		for err == nil {
			err = unpackFile(reader, dir)
		}
		reader.CloseWithError(err)
		in.unpacked <- err
	}()
	return in
}

func (in *incomingSnapshot) stage(check func(dir string) error) error {
	_ = in.Close() // It never fails.
	if err := <-in.unpacked; !errors.Is(err, io.EOF) {
		return err
	}
	if check != nil {
		if err := check(in.store.path(incomingDir)); err != nil {
			return err
		}
	}
	if err := SyncDir(in.store.path(incomingDir)); err != nil {
		return err
	}
	return Rename(in.store.path(incomingDir), in.store.path(stagedDir))
}

func (in *incomingSnapshot) discard() error {
	_ = in.Close() // It never fails.
	<-in.unpacked
	return os.RemoveAll(in.store.path(incomingDir))
}

func (s *store) installStaged() error {
	if _, err := os.Stat(s.path(stagedDir)); err != nil {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	if err := os.RemoveAll(s.path(stateDir)); err != nil {
		return err
	}
	return Rename(s.path(stagedDir), s.path(stateDir))
}

// removeUnfinishedTransfers clears what a crash left behind.
func (s *store) removeUnfinishedTransfers() error {
	dirs, err := fs.Glob(os.DirFS(s.dir), outgoingDir+"*")
	for _, dir := range append(dirs, incomingDir) {
		err = errors.Join(err, os.RemoveAll(s.path(dir)))
	}
	return err
}
