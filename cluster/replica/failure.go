package replica

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
)

var (
	// ErrIncomplete marks a replica that lacks some of its log, votes or state, or that has none yet.
	ErrIncomplete = errors.New("files have been lost")
	// errDamaged marks stored bytes that are not what was written.
	errDamaged = errors.New("data is damaged")
)

// A markedError matches kind in errors.Is, and shows only the text of its cause.
type markedError struct{ cause, kind error }

func (e markedError) Error() string   { return e.cause.Error() }
func (e markedError) Unwrap() []error { return []error{e.cause, e.kind} }

func incomplete(format string, args ...any) error {
	return markedError{fmt.Errorf(format, args...), ErrIncomplete}
}

func damaged(format string, args ...any) error {
	return markedError{fmt.Errorf(format, args...), errDamaged}
}

// systemRemedies lists failures of the machine, which do not mean that the data is damaged, and what to do about each.
var systemRemedies = []struct {
	causes []syscall.Errno
	remedy string
}{
	{[]syscall.Errno{syscall.ENOSPC, syscall.EFBIG, syscall.EDQUOT}, "make room on the disk"},
	{[]syscall.Errno{syscall.EMFILE, syscall.ENFILE}, "raise the limit on open files (ulimit -n)"},
	{[]syscall.Errno{syscall.ENOMEM}, "give the node more memory"},
	{[]syscall.Errno{syscall.EACCES, syscall.EPERM, syscall.EROFS}, "let the node's user read and write its data directory"},
}

func systemRemedy(err error) string {
	for _, entry := range systemRemedies {
		for _, cause := range entry.causes {
			// Bolt, Pebble and Raft pass some errors on as text.
			if strings.Contains(err.Error(), cause.Error()) {
				return entry.remedy
			}
		}
	}
	return ""
}

// classifyUnreadable marks a failure to read the store's files. Unless the system refused, the files are at fault.
func classifyUnreadable(err error) error {
	_, refused := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), "size mismatch"):
		return incomplete("part of the store is missing: %w", err)
	case refused || systemRemedy(err) != "":
		return err
	}
	return damaged("the store is damaged: %w", err)
}

// advise adds what an operator can do about a replica that has stopped. It says to give data up only if that is damaged.
func advise(err error) error {
	if remedy := systemRemedy(err); remedy != "" {
		return fmt.Errorf("%w; nothing that was acknowledged is lost: %s and start the node again", err, remedy)
	}
	if strings.Contains(err.Error(), syscall.EIO.Error()) {
		return fmt.Errorf("%w; the disk has failed a request: check it, and start the node again", err)
	}
	if errors.Is(err, errDiverged) {
		return fmt.Errorf("%w; some node has run on an older copy of its data, and this node may be the only one with those writes: "+
			"save them with `perdure salvage`, and then either restore that archive, or go on without them "+
			"by starting this node with an empty data directory", err)
	}
	if errors.Is(err, errDamaged) || errors.Is(err, ErrIncomplete) || pebble.IsCorruptionError(err) {
		return fmt.Errorf("%w; if other nodes hold this group, move its folder out of the data directory and start this node again, "+
			"or start it with an empty data directory, and it is rebuilt from them; otherwise restore a backup", err)
	}
	return err
}
