package replica

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"sync"
)

const peerMarksSuffix = ".peers"

// peerMarks are the highest indexes that the group's other replicas have said that they have applied. They show a replica
// that its disk has been rolled back. Like a watermark, they are not synced.
type peerMarks struct {
	write func([]byte) error

	mu      sync.Mutex
	reached map[string]uint64
	changed bool
}

func (h *Host) readPeerMarks(group string) *peerMarks {
	name := group + peerMarksSuffix
	m := &peerMarks{write: func(content []byte) error { return h.overwriteMark(name, content) }}
	raw, _ := os.ReadFile(h.watermarkPath(name)) // Without them, the check is only weaker.
	// The end of a longer, earlier version may follow.
	if json.NewDecoder(bytes.NewReader(raw)).Decode(&m.reached) != nil || m.reached == nil {
		m.reached = map[string]uint64{}
	}
	return m
}

// raise notes an index, and returns the node's highest.
func (m *peerMarks) raise(node string, index uint64) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if index > m.reached[node] {
		m.reached[node] = index
		m.changed = true
	}
	return m.reached[node]
}

// save forgets all but some nodes. Only one goroutine at a time may call it.
func (m *peerMarks) save(nodes []string) error {
	m.mu.Lock()
	maps.DeleteFunc(m.reached, func(node string, _ uint64) bool { return !slices.Contains(nodes, node) })
	changed := m.changed
	m.changed = false
	raw, err := json.Marshal(m.reached)
	m.mu.Unlock()
	if err != nil || !changed {
		return err
	}
	return m.write(raw)
}
