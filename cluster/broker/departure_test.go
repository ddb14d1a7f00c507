package broker

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/perdure-dev/perdure/cluster/catalog"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// A testAdopter adds one inbox, whatever it is sent.
type testAdopter struct {
	node  *testNode
	inbox *inbox
	kept  chan bool
}

func (n *testNode) expectToAdopt(old *inbox) *testAdopter {
	adopter := &testAdopter{n, newInbox(old.ConnectionID, old.UserID, "g"), make(chan bool, 1)}
	n.OnDeparture(func(string) Adopter { return adopter })
	return adopter
}

func (a *testAdopter) Room() (bool, int64) { return a.inbox != nil, 0 }

func (a *testAdopter) Adopt(*peerv1.ConnectionBatch) error {
	a.node.Add(&a.inbox.Subscriber)
	return nil
}

func (a *testAdopter) Finish(_ context.Context, keep bool) {
	if a.kept != nil {
		a.kept <- keep
	}
}

// move takes a departure as far as the end of its pause.
func (n *testNode) move(in *inbox) *Departure {
	t := n.c.t
	d, err := n.Depart(t.Context())
	check(t, err)
	t.Cleanup(d.Close)
	check(t, d.Pause())
	n.Remove(&in.Subscriber)
	check(t, d.Send(d.Targets()[0].Node, &peerv1.ConnectionBatch{}))
	return d
}

func TestAHandoverUnderLoadDeliversEachMessageOnExactlyOneNode(t *testing.T) {
	_, a, b, c := startCluster(t)
	before := a.connect("ada", "g")
	adopter := b.expectToAdopt(before)
	var stopping atomic.Bool
	var senders sync.WaitGroup
	counts := make([]atomic.Int64, 3)
	for i, n := range []*testNode{a, b, c} {
		senders.Go(func() {
			audiences := []*peerv1.Audience{inHub(toGroup("g")), inHub(&peerv1.Audience{Connection: before.ConnectionID})}
			for number := 0; !stopping.Load(); number++ {
				p := &peerv1.Publication{Audience: audiences[number%2], Data: []byte(n.name + strconv.Itoa(number))}
				// Most are not waited for, so that the pause finds some on their way.
				if number%20 == 0 {
					_ = n.Publish(p)
				} else {
					_ = n.Cast(p)
				}
				counts[i].Add(1)
			}
			n.send(toGroup("g"), "end")
		})
	}
	goOn := func() {
		for i := range counts {
			goal := counts[i].Load() + 100
			eventually(t, "more sends", func() bool { return counts[i].Load() > goal })
		}
	}

	goOn()
	d := a.move(before)
	check(t, d.Resume())
	check(t, d.Commit())
	d.Close()
	goOn()
	stopping.Store(true)
	senders.Wait()

	if !<-adopter.kept || c.Locate(t.Context(), inHub(&peerv1.Audience{Connection: before.ConnectionID})) != "b" {
		t.Fatal("the connection is not b's")
	}
	received := slices.Concat(before.all(), adopter.inbox.all())
	for i, name := range []string{"a", "b", "c"} {
		var next int64
		for _, text := range received {
			if number, ok := strings.CutPrefix(text, name); ok {
				if number != strconv.FormatInt(next, 10) {
					t.Fatalf("%s came in place of %s%d", text, name, next)
				}
				next++
			}
		}
		if sent := counts[i].Load(); next != sent {
			t.Errorf("%d of the %d messages from %s came", next, sent, name)
		}
	}
}

func TestAHandoverFailsIfAnyNodeCouldHaveSentDuringIt(t *testing.T) {
	_, a, b, c := startCluster(t)
	in := a.connect("ada", "g")
	adopter := b.expectToAdopt(in)
	d := a.move(in)
	d.party("c").stream.Close()
	c.send(&peerv1.Audience{User: "nobody"}, "the pause has ended with its stream")
	if d.Resume() == nil {
		t.Error("the broken pause went unnoticed")
	}
	d.Close()
	if <-adopter.kept {
		t.Error("the connection was kept")
	}
}

func TestAHandoverGoesOnWithoutANodeOnlyIfThatSaidFarewell(t *testing.T) {
	cluster, a, b, c := startCluster(t)
	c.crash()
	if _, err := a.Depart(t.Context()); err == nil || !strings.Contains(err.Error(), "c took no part") {
		t.Fatalf("got %v, with a node that has crashed", err)
	}
	c = cluster.start("c")
	awaitLinked(a, b, c)
	c.stop()

	in := a.connect("ada", "g")
	adopter := b.expectToAdopt(in)
	d := a.move(in)
	check(t, d.Resume())
	check(t, d.Commit())
	if !<-adopter.kept {
		t.Error("the connection was not kept")
	}
}

// A laggingCatalog keeps the view that it was given.
type laggingCatalog struct {
	*testCluster
	view *catalog.View
}

func (c laggingCatalog) View() *catalog.View { return c.view }

func TestANodeThatHasNotHeardOfItsRemovalHandsNothingOver(t *testing.T) {
	cluster, a, b, c := startCluster(t)
	a.crash()
	before := laggingCatalog{cluster, cluster.View()}
	cluster.setMembers("b", "c")
	eventually(t, "the removal", func() bool { return b.linkTo("a") == nil && c.linkTo("a") == nil })

	a = cluster.startWith("a", before)
	awaitLinked(a, b, c)
	d, err := a.Depart(t.Context())
	check(t, err)
	defer d.Close()
	if d.Pause() == nil {
		t.Error("the others went along with the handover")
	}
}
