package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
	"connectrpc.com/grpcreflect"

	"github.com/perdure-dev/perdure/proto/perdure/admin/v1/adminv1connect"
	"github.com/perdure-dev/perdure/rpc/status"
	"github.com/perdure-dev/perdure/rpc/taskhub"
)

const (
	farewellTimeout = 2 * time.Second
	// Each wait of a client is a stream.
	streamsPerConnection = 20_000
)

// server is the one port for clients.
type server struct{ http *http.Server }

func (n *node) newServer() (*server, error) {
	mux := http.NewServeMux()
	tasks := &taskhub.Service{Gateway: n.gateway, Gate: n.gate, Serving: n.serving, Closing: n.closing}
	tasks.Mount(mux)
	n.mountManagement(mux)
	n.mountProbes(mux)

	s := &server{http: &http.Server{
		Handler: n.guarded(mux), TLSConfig: n.credentials.tls, Protocols: new(http.Protocols),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 10 * time.Minute, MaxHeaderBytes: 64 << 10,
		HTTP2:    &http.HTTP2Config{MaxConcurrentStreams: streamsPerConnection, SendPingTimeout: 30 * time.Second, PingTimeout: 30 * time.Second},
		ErrorLog: slog.NewLogLogger(n.logger.Handler(), slog.LevelDebug),
	}}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetHTTP2(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	return s, nil
}

func (n *node) guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := n.credentials.guard.Check(r); err != nil {
			http.Error(w, err.Error(), status.HTTP(err))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (n *node) mountProbes(mux *http.ServeMux) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := n.ready(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	small := connect.WithReadMaxBytes(4 << 10)
	mux.Handle(grpchealth.NewHandler(healthChecker{n}, small))
	reflector := grpcreflect.NewStaticReflector(taskhub.Name, adminv1connect.AdminServiceName, grpchealth.HealthV1ServiceName)
	mux.Handle(grpcreflect.NewHandlerV1(reflector, small))
	mux.Handle(grpcreflect.NewHandlerV1Alpha(reflector, small))
}

type healthChecker struct{ node *node }

func (h healthChecker) Check(ctx context.Context, req *grpchealth.CheckRequest) (*grpchealth.CheckResponse, error) {
	if req.Service != "" && req.Service != taskhub.Name && req.Service != adminv1connect.AdminServiceName {
		return nil, connect.NewError(connect.CodeNotFound, errors.New("there is no such service"))
	}
	answer := &grpchealth.CheckResponse{Status: grpchealth.StatusNotServing}
	if h.node.ready(ctx) == nil {
		answer.Status = grpchealth.StatusServing
	}
	return answer, nil
}

func (s *server) serve(listener net.Listener) error {
	if s.http.TLSConfig != nil {
		return s.http.ServeTLS(listener, "", "")
	}
	return s.http.Serve(listener)
}

// shutDown lets the calls under way finish, for a moment.
func (s *server) shutDown() {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // Only the listener can fail to close, and it has been closed.
	}
}
