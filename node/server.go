package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip" // Clients may compress.
	"google.golang.org/grpc/keepalive"

	"github.com/perdure-dev/perdure/cluster/dispatch/pool"
	"github.com/perdure-dev/perdure/node/telemetry"
	"github.com/perdure-dev/perdure/rpc/admission"
	"github.com/perdure-dev/perdure/rpc/auth"
	"github.com/perdure-dev/perdure/rpc/dashboard"
	"github.com/perdure-dev/perdure/rpc/httpapi"
	"github.com/perdure-dev/perdure/rpc/port"
	"github.com/perdure-dev/perdure/rpc/taskhub"
)

const (
	farewellTimeout = 2 * time.Second
	// A request has this many times --request-timeout to arrive. It may first have to wait for the node and its hub.
	requestTimeoutsToRead = 3
	// Each wait of a client is a stream.
	streamsPerConnection = 20_000
	// Goroutines that are kept, with their grown stacks, to serve calls.
	streamWorkers = 512
)

// server is the one port for clients.
type server struct {
	tls         *tls.Config
	connections *port.Connections
	http        *http.Server
	grpc        *grpc.Server
}

func (n *node) newServer() (*server, error) {
	mux := new(auth.Mux)
	readTimeout := requestTimeoutsToRead * n.settings.RequestTimeout
	// Pings tell a frozen worker from an idle one. One whose only thread runs a long activity answers none, so it keeps
	// its connection for at least as long as its items. A host that has gone is found sooner, by TCP.
	pingInterval := pool.PingInterval(n.settings.WorkerTimeout)
	pingPatience := max(n.settings.WorkerTimeout, pool.DefaultWorkerTimeout)
	tasks := taskhub.New(taskhub.Config{
		Catalog: n.catalog, Gateway: n.gateway, Dispatcher: n.dispatcher, Gate: n.gate, Serving: n.serving, Closing: n.closing,
		Observe: n.telemetry.Observe, JoinTrace: telemetry.JoinTrace,
		RequestTimeout: n.settings.RequestTimeout, ReadTimeout: readTimeout, AnswerTimeout: pingPatience,
	})
	tasks.Mount(mux)
	n.mountPubSubManagement(mux, n.mountManagement(mux))
	n.mountProbes(mux)
	mux.HandleFunc("GET /metrics", n.serveMetrics)
	if err := dashboard.Mount(mux); err != nil {
		return nil, err
	}

	connections := port.NewConnections(connectionLimit, n.logger)
	s := &server{tls: n.credentials.tls, connections: connections, http: &http.Server{
		Handler: newAdmitter(n.guarded(httpapi.New(tasks, n.gateway).Before(mux)), connections), ConnState: connections.Track, ConnContext: port.ConnContext, Protocols: new(http.Protocols),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: readTimeout, IdleTimeout: 10 * time.Minute, MaxHeaderBytes: 64 << 10,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: streamsPerConnection, SendPingTimeout: pingInterval, PingTimeout: pingPatience,
			// Unlike grpc-go, net/http counts unread bytes against their connection's window. With less than a full
			// window for each stream, results that wait for room would block the ones that have it.
			MaxReceiveBufferPerStream: admission.StreamWindow, MaxReceiveBufferPerConnection: streamsPerConnection * admission.StreamWindow,
		},
		ErrorLog: slog.NewLogLogger(n.logger.Handler(), slog.LevelDebug),
	}}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetHTTP2(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	s.grpc = grpc.NewServer(
		grpc.ForceServerCodecV2(port.Codec{}), grpc.UnknownServiceHandler(port.Bridge(s.http.Handler, readTimeout)),
		grpc.StreamInterceptor(port.Interceptor(n.logger)), grpc.MaxConcurrentStreams(streamsPerConnection), grpc.MaxHeaderListSize(64<<10),
		grpc.StaticStreamWindowSize(admission.StreamWindow), grpc.StaticConnWindowSize(16<<20), grpc.NumStreamWorkers(streamWorkers),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval, Timeout: pingPatience}),
	)
	tasks.Register(s.grpc)
	return s, nil
}

func (n *node) guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n.credentials.tls != nil && r.TLS == nil { // The port has done it.
			r.TLS = &tls.ConnectionState{HandshakeComplete: true}
		}
		if n.servePubSub(w, r) {
			return
		}
		if err := n.credentials.guard.Check(r); err != nil {
			writeText(w, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(auth.WithOrigin(r.Context(), r.RemoteAddr, r.Header.Get(auth.ReasonHeader))))
	})
}

// serve returns when the server has been shut down, or has failed.
func (s *server) serve(listener net.Listener) error {
	sockets, ok := listener.(*net.TCPListener)
	if !ok {
		return fmt.Errorf("cannot serve on a %T", listener)
	}
	p := port.New(sockets, s.connections, s.tls, "/"+taskhub.Name+"/")
	var tasks errgroup.Group
	tasks.Go(func() error { return s.http.Serve(p.HTTP) })
	tasks.Go(func() error { return s.grpc.Serve(p.GRPC) })
	p.Run()
	return tasks.Wait()
}

// shutDown lets the calls under way finish, for a moment.
func (s *server) shutDown() {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	context.AfterFunc(ctx, s.grpc.Stop)
	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(s.grpc.GracefulStop)
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // Only the listener can fail to close, and it has been closed.
	}
}
