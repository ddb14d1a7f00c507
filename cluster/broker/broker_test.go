package broker

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

func TestAMessageReachesItsAudienceAndNobodyElse(t *testing.T) {
	_, a, b, c := startCluster(t)
	ada := a.connect("ada", "red")
	bob := b.connect("bob", "red", "blue")
	otherBob := c.connect("bob")
	stranger := newInbox(c.NewConnectionID(), "bob", "red")
	stranger.Instance = 2
	c.Add(&stranger.Subscriber)

	a.send(&peerv1.Audience{}, "hub")
	c.send(toGroup("red"), "group")
	a.send(&peerv1.Audience{User: "bob"}, "user")
	b.send(&peerv1.Audience{Connection: otherBob.ConnectionID}, "connection")
	b.send(&peerv1.Audience{Connection: stranger.ConnectionID}, "another instance")
	b.send(&peerv1.Audience{Connection: "unknown"}, "nobody")
	c.send(&peerv1.Audience{Group: "red", Excluded: []string{bob.ConnectionID}}, "excluded")
	a.send(&peerv1.Audience{Filter: "'blue' in groups"}, "filter")
	ada.expect(t, "hub", "group", "excluded")
	bob.expect(t, "hub", "group", "user", "filter")
	otherBob.expect(t, "hub", "user", "connection")
	stranger.expect(t)
}

func TestAnsweredSendsKeepTheirOrderAcrossNodesAndCastsWithinOne(t *testing.T) {
	_, a, b, c := startCluster(t)
	nodes := []*testNode{a, b, c}
	inboxes := []*inbox{a.connect("a", "g"), b.connect("b", "g"), c.connect("c", "g")}
	var sent []string
	for n := range 600 {
		sent = append(sent, strconv.Itoa(n))
		if n < 300 {
			nodes[n%3].send(toGroup("g"), sent[n])
		} else {
			check(t, a.Cast(&peerv1.Publication{Audience: inHub(toGroup("g")), Data: []byte(sent[n])}))
		}
	}
	a.send(toGroup("g"), "last")
	for _, in := range inboxes {
		in.expect(t, append(sent, "last")...)
	}
}

func TestAJoinReopensATopicThatItsNodeHadDeclined(t *testing.T) {
	_, a, b, c := startCluster(t)
	in := b.connect("ada")
	join := &peerv1.ConnectionCommand{Audience: inHub(&peerv1.Audience{User: "ada"}), Verb: peerv1.Verb_VERB_JOIN, Groups: []string{"g"}}
	const rounds = 100
	for n := range rounds {
		a.send(toGroup("g"), "to nobody")
		if n%2 == 0 {
			check(t, b.Join(&in.Subscriber, "g"))
		} else {
			_, err := c.Command(t.Context(), join)
			check(t, err)
		}
		a.send(toGroup("g"), "heard")
		b.Leave(&in.Subscriber, "g")
	}
	in.expect(t, slices.Repeat([]string{"heard"}, rounds)...)
}

func TestOnlyThoseWhoMissedSomethingAreTold(t *testing.T) {
	_, a, b, _ := startCluster(t)
	member := b.connect("member", "g")
	banned := b.connect("banned")
	bystander := b.connect("bystander")
	heal := a.cut(b)
	a.send(toGroup("g"), "lost")
	_, err := a.Command(t.Context(), &peerv1.ConnectionCommand{Audience: inHub(&peerv1.Audience{User: "banned"}), Verb: peerv1.Verb_VERB_CLOSE})
	check(t, err)
	heal()
	awaitLinked(a, b)
	a.send(&peerv1.Audience{}, "after")
	member.expect(t, "missed", "after")
	banned.expect(t, "missed a withdrawal", "after")
	bystander.expect(t, "after")
}

func TestALossIsReportedAfterItsSenderHasCrashedAndOnlyOnce(t *testing.T) {
	cluster, a, b, c := startCluster(t)
	missed, served := b.connect("missed"), c.connect("served")
	a.cut(b)
	a.send(&peerv1.Audience{}, "answered")
	for range 2 {
		a.crash()
		a = cluster.start("a")
		awaitLinked(a, b, c)
		missed.expect(t, "missed")
		served.expect(t, "answered")
	}

	a.crash()
	check(t, os.WriteFile(filepath.Join(cluster.dir, "a"), []byte("damaged"), 0o600))
	awaitLinked(cluster.start("a"), b, c)
	served.expect(t, "answered", "missed a withdrawal")
}

// The sender may not yet have seen the link break, and so have skipped the group with no debt.
func TestAJoinThatACrashedSenderNeverHeardOfCountsAsALoss(t *testing.T) {
	cluster, a, b, c := startCluster(t)
	joiner, bystander := b.connect("joiner"), b.connect("bystander")
	a.send(toGroup("g"), "to nobody")
	a.cut(b)
	check(t, b.Join(&joiner.Subscriber, "g"))
	a.crash()
	awaitLinked(cluster.start("a"), b, c)
	joiner.expect(t, "missed")
	bystander.expect(t)
}

func TestANodeThatIsRemovedWithoutAFarewellMayHaveLostAnything(t *testing.T) {
	cluster, a, b, c := startCluster(t)
	in := a.connect("ada")
	b.stop()
	cluster.setMembers("a", "c")
	eventually(t, "the removal", func() bool { return a.linkTo("b") == nil })
	in.expect(t)

	c.crash()
	cluster.setMembers("a")
	eventually(t, "the news", func() bool { return slices.Contains(in.all(), "missed a withdrawal") })
}
