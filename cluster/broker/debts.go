package broker

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/perdure-dev/perdure/cluster/replica"
)

// debts keeps on disk which nodes have yet to be told that they missed something, so that a restart does not hide it.
// It is written when a link first loses something and when the link is back. So it names no topic: after a restart,
// a node is told that it may have missed anything.
type debts struct {
	file    string
	mayKeep func() bool
	logger  *slog.Logger
	opened  time.Time
	// unreadable stands for a debt to every node.
	unreadable bool

	mu sync.Mutex
	// byNode holds everyTopic, withdrawalOf(everyTopic) or both.
	byNode map[string][]uint64
}

func openDebts(file string, mayKeep func() bool, logger *slog.Logger) *debts {
	d := &debts{file: file, mayKeep: mayKeep, logger: logger, opened: time.Now()}
	content, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(content, &d.byNode)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		logger.Warn("cannot read which nodes have missed Web PubSub messages, so all will be told that they may have", "cause", err)
		d.unreadable = true
	}
	if err != nil || d.byNode == nil {
		d.byNode = map[string][]uint64{}
	}
	return d
}

// gapsOf returns the gaps with which a link to a node begins.
func (d *debts) gapsOf(node string) map[uint64]time.Time {
	if d.unreadable {
		d.incur(node, withdrawalOf(everyTopic))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	gaps := map[uint64]time.Time{}
	for _, key := range d.byNode[node] {
		gaps[key] = d.opened
	}
	return gaps
}

func (d *debts) incur(node string, key uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Contains(d.byNode[node], key) && d.mayKeep() {
		d.byNode[node] = append(d.byNode[node], key)
		d.save()
	}
}

func (d *debts) clear(node string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byNode[node] != nil {
		delete(d.byNode, node)
		d.save()
	}
}

func (d *debts) save() {
	content, _ := json.Marshal(d.byNode) // Strings and numbers cannot fail.
	if err := replica.WriteFile(d.file, content); err != nil {
		d.logger.Error("could not save which nodes have missed Web PubSub messages", "cause", err)
	}
}
