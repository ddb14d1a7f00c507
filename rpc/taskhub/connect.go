package taskhub

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/rpc/status"
)

type callKey struct{}

// Mount serves gRPC, gRPC-Web and Connect on a mux.
func (s *Service) Mount(mux *http.ServeMux) {
	refuse := connect.NewErrorWriter()
	for _, m := range s.methods() {
		handler := m.connect(connect.WithReadMaxBytes(m.maxBytes()), connect.WithCodec(connectCodec{}), connect.WithCompressMinBytes(1<<30))
		mux.HandleFunc(m.procedure, func(w http.ResponseWriter, r *http.Request) {
			c := call{header: r.Header.Get}
			ctx, done, err := s.admit(r.Context(), m, &c, r.RemoteAddr)
			if err != nil {
				_ = refuse.Write(w, r, status.RPC(r.Context(), err)) // The caller has gone.
				return
			}
			defer done()
			// Connect fails the writes of a call whose context has ended, so the handler's own travels as a value.
			handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callKey{}, admitted{ctx, c})))
		})
	}
}

type admitted struct {
	ctx context.Context
	call
}

// admittedIn returns the call, in a context that also has the deadline that Connect read from the request.
func admittedIn(ctx context.Context) (admitted, context.CancelFunc) {
	a, _ := ctx.Value(callKey{}).(admitted)
	cancel := func() {}
	if deadline, ok := ctx.Deadline(); ok {
		a.ctx, cancel = context.WithDeadline(a.ctx, deadline)
	}
	return a, cancel
}

func connectUnary[Req, Resp any](procedure string, handle func(context.Context, call, *Req) (*Resp, error)) func(...connect.HandlerOption) http.Handler {
	return func(options ...connect.HandlerOption) http.Handler {
		return connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, req *Req) (*Resp, error) {
			a, cancel := admittedIn(ctx)
			defer cancel()
			resp, err := handle(a.ctx, a.call, req)
			if err != nil {
				return nil, status.RPC(a.ctx, blame(a.ctx, err))
			}
			return resp, nil
		}, options...)
	}
}

func connectStream[Req, Resp any](
	procedure string, handle func(context.Context, call, *Req, func(*Resp) error) error,
) func(...connect.HandlerOption) http.Handler {
	return func(options ...connect.HandlerOption) http.Handler {
		return connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, req *Req, out *connect.ServerStream[Resp]) error {
			a, cancel := admittedIn(ctx)
			defer cancel()
			send := out.Send
			if strings.Contains(a.header("content-type"), "json") {
				send = func(resp *Resp) error { return sendDecoded(out, resp) }
			}
			if err := handle(a.ctx, a.call, req, send); err != nil {
				return status.RPC(a.ctx, blame(a.ctx, err))
			}
			return nil
		}, options...)
	}
}

// sendDecoded is for JSON, which cannot carry fields that are still encoded.
func sendDecoded[Resp any](out *connect.ServerStream[Resp], resp *Resp) error {
	encoded, err := connectCodec{}.Marshal(resp)
	if err != nil {
		return err
	}
	decoded := new(Resp)
	if err := (connectCodec{}).Unmarshal(encoded, decoded); err != nil {
		return err
	}
	return out.Send(decoded)
}

type connectCodec struct{}

func (connectCodec) Name() string { return "proto" }

func (connectCodec) Marshal(v any) ([]byte, error) {
	message, ok := v.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("%T is not a message", v)
	}
	return proto.Marshal(message)
}

func (connectCodec) Unmarshal(data []byte, v any) error {
	message, ok := v.(proto.Message)
	if !ok {
		return fmt.Errorf("%T is not a message", v)
	}
	return decoding.Unmarshal(data, message)
}
