package replica

import (
	"errors"
	"os"
	"path/filepath"
)

// A file mark names itself and a replica's log as the file system knows them, which no copy of the files preserves. It
// is made anew at each start and stop, so that an older copy does not match even when it is written over the same files.
// It leaves out devices, whose numbers change as volumes are mounted. It is not synced: an empty one shows nothing.

const fileMarkSuffix = ".files"

func (h *Host) describeFiles(group, mark string) (string, error) {
	own, markErr := fileIdentity(mark)
	log, logErr := fileIdentity(filepath.Join(h.dir(group), logFile))
	return own + " " + log + "\n", errors.Join(markErr, logErr)
}

// isCopy reports whether a replica's files are known to be others than those that it last ran on.
func (h *Host) isCopy(group string) bool {
	if h.cfg.WatermarkDir == "" {
		return false
	}
	path := h.watermarkPath(group + fileMarkSuffix)
	marked, readErr := os.ReadFile(path)
	found, err := h.describeFiles(group, path)
	return readErr == nil && err == nil && len(marked) > 0 && string(marked) != found
}

func (r *Replica) markFiles() {
	err := r.host.writeFileMark(r.group)
	r.filesAreMarked = err == nil
	if err != nil {
		r.logger.Debug("the file mark will be written later", "cause", err)
	}
}

func (h *Host) writeFileMark(group string) error {
	if h.cfg.WatermarkDir == "" {
		return nil
	}
	name := group + fileMarkSuffix
	draft := name + scrapSuffix
	if err := errors.Join(os.RemoveAll(h.watermarkPath(draft)), h.overwriteMark(draft, nil)); err != nil {
		return err
	}
	content, err := h.describeFiles(group, h.watermarkPath(draft))
	if err != nil {
		return err
	}
	if err := h.overwriteMark(draft, []byte(content)); err != nil {
		return err
	}
	return os.Rename(h.watermarkPath(draft), h.watermarkPath(name))
}
