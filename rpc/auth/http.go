package auth

import (
	"context"
	"net/http"

	"connectrpc.com/connect"
)

// CallerOf returns the sender of an HTTP request.
func CallerOf(r *http.Request) Caller {
	return Caller{Authorization: r.Header.Get("Authorization"), RemoteAddr: r.RemoteAddr}
}

// Interceptor guards an admin service by the rules of its procedures, and puts the caller's identity in the context.
// A request's scope is its field "hub", or else its field "scheduler", or else the cluster. Refusals are fault errors.
func (g *Gate) Interceptor() connect.Interceptor { return interceptor{g} }

type interceptor struct{ gate *Gate }

func (i interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		caller := Caller{Authorization: request.Header().Get("Authorization"), RemoteAddr: request.Peer().Addr}
		who, err := i.gate.Admit(ctx, caller, rules[request.Spec().Procedure], scopeOf(request.Any()))
		if err != nil {
			return nil, err
		}
		return next(WithIdentity(ctx, who), request)
	}
}

// WrapStreamingHandler has no request to read a scope from, so a stream needs its role on the whole cluster.
func (i interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		caller := Caller{Authorization: conn.RequestHeader().Get("Authorization"), RemoteAddr: conn.Peer().Addr}
		watched, stop, err := i.gate.watch(ctx, caller, rules[conn.Spec().Procedure], Scope{})
		if err != nil {
			return err
		}
		defer stop()
		err = next(watched, conn)
		if watched.Err() != nil && ctx.Err() == nil {
			return context.Cause(watched)
		}
		return err
	}
}

func (interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

func scopeOf(request any) Scope {
	switch named := request.(type) {
	case interface{ GetHub() string }:
		return HubScope(named.GetHub())
	case interface{ GetScheduler() string }:
		return Scope{Scheduler: named.GetScheduler()}
	}
	return Scope{}
}
