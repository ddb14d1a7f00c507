package replica

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

// A watermark is the highest term and committed index that a replica has stored. It is kept outside the replica's folder,
// to detect an older copy of that folder, or a log that has lost its end. It is not synced: a stale or torn one only
// weakens the check.
type watermark struct{ term, index uint64 }

const watermarkBytes = 16

func (h *Host) watermarkPath(group string) string { return filepath.Join(h.cfg.WatermarkDir, group) }

func (h *Host) readWatermark(group string) (watermark, error) {
	if h.cfg.WatermarkDir == "" {
		return watermark{}, nil
	}
	raw, err := os.ReadFile(h.watermarkPath(group))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return watermark{}, err
	}
	if len(raw) != watermarkBytes+crc32.Size || binary.BigEndian.Uint32(raw[watermarkBytes:]) != crc32.Checksum(raw[:watermarkBytes], castagnoli) {
		return watermark{}, nil
	}
	return watermark{term: binary.BigEndian.Uint64(raw), index: binary.BigEndian.Uint64(raw[8:])}, nil
}

// writeWatermark writes in place, since it runs every second beside the log's syncs.
func (h *Host) writeWatermark(group string, w watermark) error {
	raw := binary.BigEndian.AppendUint64(nil, w.term)
	raw = binary.BigEndian.AppendUint64(raw, w.index)
	return h.overwriteMark(group, binary.BigEndian.AppendUint32(raw, crc32.Checksum(raw, castagnoli)))
}

// overwriteMark writes the start of a file among the watermarks.
func (h *Host) overwriteMark(name string, content []byte) error {
	if h.cfg.WatermarkDir == "" {
		return nil
	}
	if err := os.MkdirAll(h.cfg.WatermarkDir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(h.watermarkPath(name), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// removeWatermark syncs the removal. Otherwise a new replica could be checked against the watermark of an earlier one.
func (h *Host) removeWatermark(group string) error {
	if h.cfg.WatermarkDir == "" {
		return nil
	}
	removed := false
	for _, suffix := range []string{"", peerMarksSuffix, fileMarkSuffix} {
		err := os.Remove(h.watermarkPath(group + suffix))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		removed = removed || err == nil
	}
	if !removed {
		return nil
	}
	return SyncDir(h.cfg.WatermarkDir)
}

// raiseWatermark saves the replica's present term and index. Only one goroutine at a time may call it.
func (r *Replica) raiseWatermark(rn *raftNode) {
	// Raft's own term may be one that a full disk did not take.
	term, err := r.disk.GetUint64([]byte(currentTermKey))
	if err != nil {
		return
	}
	// After a start, Raft's index begins again at the last snapshot.
	next := watermark{term: term, index: max(r.watermark.index, rn.AppliedIndex())}
	if next == r.watermark {
		return
	}
	if err := r.host.writeWatermark(r.group, next); err != nil {
		r.logger.Debug("the watermark will be written later", "cause", err)
		return
	}
	r.watermark = next
}
