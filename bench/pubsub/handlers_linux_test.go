package pubsub

import (
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/perdure-dev/perdure/bench/harness"
)

func TestAUserIDReachesItsHandlerAsItIsIfAHeaderCanCarryIt(t *testing.T) {
	instance, nodes := start(t)
	calls := instance.handle("--system-events connected", nil)
	for _, c := range []struct{ user, sent, encoding string }{
		{"a%40example.test", "a%40example.test", ""},
		{`Ada "the first" +100%`, `Ada "the first" +100%`, ""},
		{"Zo%C3%AB", "Zo%C3%AB", ""},
		{"Zoë", "Zo%C3%AB", "percent"},
		{" 100%\r\nX: y", "%20100%25%0D%0AX: y", "percent"},
	} {
		instance.Dial(nodes[0], JSON, Claims{"sub": c.user})
		call := harness.Receive(t, "the event", calls)
		expect(t, "the id", call.Get("ce-userId"), c.sent)
		expect(t, "its encoding", call.Get("ce-userIdEncoding"), c.encoding)
	}
}

// A forgetfulBalancer relays TCP. Once it has forgotten a connection, it drops all of its bytes and tells neither end.
type forgetfulBalancer struct {
	net.Listener
	// generation is raised to forget the connections so far.
	generation atomic.Int32
}

func startForgetfulBalancer(t *testing.T, target string) *forgetfulBalancer {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	harness.Check(t, err)
	b := &forgetfulBalancer{Listener: listener}
	var tasks sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		tasks.Wait()
	})
	tasks.Go(func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
			if err != nil {
				_ = in.Close()
				continue
			}
			born := b.generation.Load()
			tasks.Go(func() { _, _ = io.Copy(forgetfulWriter{out, b, born}, in) })
			tasks.Go(func() { _, _ = io.Copy(forgetfulWriter{in, b, born}, out) })
			tasks.Go(func() {
				<-t.Context().Done()
				_ = in.Close()
				_ = out.Close()
			})
		}
	})
	return b
}

type forgetfulWriter struct {
	to       io.Writer
	balancer *forgetfulBalancer
	born     int32
}

func (w forgetfulWriter) Write(p []byte) (int, error) {
	if w.balancer.generation.Load() != w.born {
		return len(p), nil
	}
	return w.to.Write(p)
}

func TestAHandlerIsDialledAgainWhenItsConnectionIsDroppedSilently(t *testing.T) {
	t.Parallel()
	handler := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 {
			t.Errorf("the handler was called with %s", r.Proto)
		}
		w.Header().Set("WebHook-Allowed-Origin", "*")
	}))
	handler.EnableHTTP2 = true
	handler.StartTLS()
	t.Cleanup(handler.Close)
	trusted := filepath.Join(t.TempDir(), "handler.pem")
	harness.Check(t, os.WriteFile(trusted, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: handler.Certificate().Raw}), 0o600))
	balancer := startForgetfulBalancer(t, handler.Listener.Addr().String())

	node := harness.NewNode(t, "n1")
	node.Env = []string{"SSL_CERT_FILE=" + trusted}
	node.Start()
	instance := Create(t, node, 1)
	instance.cli("pubsub hub set NAME " + Hub + " --url https://" + balancer.Addr().String() + "/{event} --system-events connect")
	instance.Dial(node, JSON, nil)
	balancer.generation.Add(1)

	// Clients keep coming, so the dead connection is never idle.
	statuses := make(chan int, 1)
	var clients sync.WaitGroup
	defer clients.Wait()
	arrivals := time.NewTicker(500 * time.Millisecond)
	defer arrivals.Stop()
	for range harness.Patience / (500 * time.Millisecond) {
		clients.Go(func() {
			if _, status := TryDial(t, node, instance.URL(node, nil), JSON); status == http.StatusSwitchingProtocols {
				select {
				case statuses <- status:
				default:
				}
			}
		})
		select {
		case <-statuses:
			return
		case <-arrivals.C:
		}
	}
	t.Error("no client was let in again")
}
