package broker

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/peer"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// A distantCatalog has a leader whose answer the test sets.
type distantCatalog struct {
	*testCluster
	answer error
}

func (c *distantCatalog) Sync(context.Context) (*catalog.View, error) { return c.View(), c.answer }

func TestSendsAreRefusedWhileANodeMayHaveBeenRemoved(t *testing.T) {
	t.Parallel()
	leader := &distantCatalog{testCluster: &testCluster{t: t, changed: make(chan struct{})}}
	leader.setMembers("a", "b")
	logger := slog.New(slog.DiscardHandler)
	network := peer.New(peer.Config{Self: "a", ClusterID: func() string { return "c" }, Logger: logger})
	t.Cleanup(network.Close)
	b := New(Config{Network: network, Catalog: leader, GapFile: filepath.Join(t.TempDir(), "gaps"), DeadAfter: time.Hour, Logger: logger})
	b.mesh.links.Store(new([]*link))
	in := (&testNode{Broker: b}).connect("ada")

	try := func(text string, answer error, refusal string) {
		t.Helper()
		leader.answer = answer
		b.renewContact(t.Context())
		revoke := func(p *peerv1.Publication) error {
			_, err := b.Command(t.Context(), &peerv1.ConnectionCommand{Audience: p.Audience, Verb: peerv1.Verb_VERB_LEAVE})
			return err
		}
		for _, send := range []func(*peerv1.Publication) error{b.Publish, b.Cast, revoke} {
			err := send(&peerv1.Publication{Audience: inHub(&peerv1.Audience{}), Data: []byte(text)})
			if refusal == "" {
				check(t, err)
			} else if !fault.Unavailable.Is(err) || !strings.Contains(err.Error(), refusal) {
				t.Fatalf("%s: got %v, want a refusal with %q", text, err, refusal)
			}
		}
	}
	silence := errors.New("no leader")
	b.standing.renew(time.Now().Add(-20 * time.Minute))
	try("briefly silent", silence, "")
	b.standing.renew(time.Now().Add(-31 * time.Minute))
	try("long silent", silence, "out of touch")
	try("back", nil, "")
	try("removed", catalog.ErrRemoved, "has been removed")

	leader.setMembers("a")
	b.standing.renew(time.Now().Add(-time.Hour))
	check(t, b.CheckContact())
	in.expect(t, "briefly silent", "briefly silent", "back", "back")
}
