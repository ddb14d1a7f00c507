package broker

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/perdure-dev/perdure/cluster/peer"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

func always() bool { return true }

func TestALinkChangesItsKeyAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink("far", openDebts(filepath.Join(t.TempDir(), "gaps"), always, slog.Default()), always)
		connect := func(rekeyed context.Context) *peer.Stream {
			near, far := net.Pipe()
			go l.serve(t.Context(), rekeyed, peer.NewStream(near))
			stream := peer.NewStream(far)
			t.Cleanup(stream.Close)
			return stream
		}
		expect := func(stream *peer.Stream, data string) {
			t.Helper()
			frame := new(peerv1.RelayFrame)
			if err := stream.Receive(frame); err != nil || string(frame.Publication.GetData()) != data || len(frame.Gaps) > 0 {
				t.Fatalf("got %v, %v; want %q and no gap", frame, err, data)
			}
		}
		reply := func(stream *peer.Stream, reply *peerv1.RelayReply) {
			t.Helper()
			if err := stream.Send(reply); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		const opening = ""

		rekeyed, rekey := context.WithCancel(t.Context())
		old := connect(rekeyed)
		expect(old, opening)
		reply(old, &peerv1.RelayReply{})
		l.relay(1, &peerv1.Publication{Data: []byte("under way")}, nil)
		rekey()
		synctest.Wait()
		go l.relay(1, &peerv1.Publication{Data: []byte("held back")}, nil)
		expect(old, "under way")
		reply(old, &peerv1.RelayReply{Confirmed: true})
		if frame := new(peerv1.RelayFrame); old.Receive(frame) == nil {
			t.Fatalf("the old stream went on with %v", frame)
		}

		next := connect(context.Background())
		expect(next, opening)
		expect(next, "held back")
	})
}
