package keyfile

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/cluster/beat"
	"github.com/perdure-dev/perdure/cluster/peer"
)

// The file is polled by its path, which finds a rename or a swap of links as surely as a write.
const pollInterval = 250 * time.Millisecond

// Watcher follows one key file.
type Watcher struct {
	path   string
	logger *slog.Logger
	// once is set for a pipe or the like, which has nothing more to give.
	once bool
	// inForce is what the file last held while it was sound.
	inForce []peer.Key
	// last is the latest reading, and settled the latest that has been acted on.
	last, settled reading
}

// A reading has either keys or a fault.
type reading struct {
	keys  []peer.Key
	fault string
}

func (r reading) equal(other reading) bool {
	return r.fault == other.fault && slices.Equal(r.keys, other.keys)
}

// Open returns a file's keys, and a watcher of its later changes.
func Open(path string, logger *slog.Logger) ([]peer.Key, *Watcher, error) {
	keys, err := Read(path)
	if err != nil {
		return nil, nil, err
	}
	first := reading{keys: keys}
	w := &Watcher{path: path, logger: logger, once: isSpecial(path), inForce: keys, last: first, settled: first}
	w.logKeys()
	return keys, w, nil
}

// Run passes each new list of keys to apply, until ctx ends. If apply fails, it must have changed nothing.
func (w *Watcher) Run(ctx context.Context, apply func([]peer.Key) error) {
	if w.once {
		return
	}
	ticker := beat.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			w.poll(apply)
		case <-ctx.Done():
			return
		}
	}
}

// poll acts only on what it has read twice running, since a file that is half written may just lack its last key.
func (w *Watcher) poll(apply func([]peer.Key) error) {
	previous := w.last
	w.last = w.read()
	if !w.last.equal(previous) || w.last.equal(w.settled) {
		return
	}
	w.settled = w.last
	if w.settled.fault != "" {
		w.logFault(w.settled.fault)
		return
	}
	if err := apply(w.settled.keys); err != nil {
		w.logFault(err.Error())
		return
	}
	w.inForce = w.settled.keys
	w.logKeys()
}

func (w *Watcher) read() reading {
	if isSpecial(w.path) {
		return reading{fault: fmt.Sprintf("%s is no longer a plain file", w.path)}
	}
	keys, err := Read(w.path)
	if err != nil {
		return reading{fault: err.Error()}
	}
	return reading{keys: keys}
}

// isSpecial reports whether a path leads to something other than a plain file. Reading that might never end.
func isSpecial(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}

func (w *Watcher) logKeys() {
	w.logger.Info("keys in force", "file", w.path, "names", namesOf(w.inForce))
}

func (w *Watcher) logFault(cause string) {
	w.logger.Error("cannot use a key file; the previous keys stay in force", "cause", cause, "names", namesOf(w.inForce))
}

func namesOf(keys []peer.Key) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.Name()
	}
	return strings.Join(names, ",")
}
