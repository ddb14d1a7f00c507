package taskhub

import (
	"context"
	"net/http"

	"connectrpc.com/connect"

	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/rpc/auth"
)

type traits uint8

const (
	// A lasting call has no deadline of the server's.
	lasting traits = 1 << iota
	// A bulky request is read even if it is past the limits, so that the work can be failed with a clear cause.
	bulky
	hubless
	// An audited call carries who has made it.
	audited
)

// maxResultBytes is the size of the largest request of any method.
const maxResultBytes = 2 * limit.ResponseBytes

// method is one RPC, in a form that each transport can serve.
type method struct {
	name, procedure string
	traits          traits
	// answer is nil unless the method takes a worker's result or abandon.
	answer  *answerShape
	connect func(...connect.HandlerOption) http.Handler
	grpc    func(context.Context, *call, *grpcExchange) error
}

func (m method) maxBytes() int {
	if m.traits&bulky != 0 {
		return maxResultBytes
	}
	return limit.MessageBytes
}

func newMethod(name string, t traits) method {
	m := method{name: name, procedure: "/" + Name + "/" + name, traits: t}
	if auth.Changes(m.procedure) {
		m.traits |= audited
	}
	return m
}

func unary[Req, Resp any](name string, t traits, handle func(context.Context, *catalog.Hub, *Req) (*Resp, error)) method {
	return unaryCall(name, t, func(ctx context.Context, c *call, req *Req) (*Resp, error) { return handle(ctx, c.hub, req) })
}

func unaryCall[Req, Resp any](name string, t traits, handle func(context.Context, *call, *Req) (*Resp, error)) method {
	m := newMethod(name, t)
	m.connect = connectUnary(m.procedure, handle)
	m.grpc = grpcCall(func(ctx context.Context, c *call, req *Req, send func(*Resp) error) error {
		resp, err := handle(ctx, c, req)
		if err != nil {
			return err
		}
		return send(resp)
	})
	return m
}

func stream[Req, Resp any](name string, handle func(context.Context, *call, *Req, func(*Resp) error) error) method {
	m := newMethod(name, lasting)
	m.connect, m.grpc = connectStream(m.procedure, handle), grpcCall(handle)
	return m
}
