// Package status is the one place where errors become status codes.
package status

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"strconv"

	"connectrpc.com/connect"

	"github.com/perdure-dev/perdure/actors/fault"
)

// Codes of gRPC and Connect, which share their numbers, and of HTTP.
var codes = map[fault.Kind]struct {
	rpc  connect.Code
	http int
}{
	fault.Internal:   {connect.CodeInternal, http.StatusInternalServerError},
	fault.Invalid:    {connect.CodeInvalidArgument, http.StatusBadRequest},
	fault.NotFound:   {connect.CodeNotFound, http.StatusNotFound},
	fault.Exists:     {connect.CodeAlreadyExists, http.StatusConflict},
	fault.WrongState: {connect.CodeFailedPrecondition, http.StatusConflict},
	fault.Exhausted:  {connect.CodeResourceExhausted, http.StatusTooManyRequests},
	// SDKs resend on UNAVAILABLE, so it is kept for requests that are known not to have been committed.
	fault.Unavailable:     {connect.CodeUnavailable, http.StatusServiceUnavailable},
	fault.Uncertain:       {connect.CodeDeadlineExceeded, http.StatusGatewayTimeout},
	fault.Unauthenticated: {connect.CodeUnauthenticated, http.StatusUnauthorized},
	fault.Denied:          {connect.CodePermissionDenied, http.StatusForbidden},
}

// HTTP returns the HTTP status of an error.
func HTTP(err error) int { return codes[fault.From(err).Kind].http }

// Code returns the gRPC code of an error.
func Code(err error) connect.Code { return codes[fault.From(err).Kind].rpc }

// RPC returns the status of an error that ended a call, with any hint of when to retry in its metadata.
// It never says CANCELLED, on which some workers stop for good.
func RPC(ctx context.Context, err error) *connect.Error {
	if classified, ok := errors.AsType[*connect.Error](err); ok {
		return classified
	}
	failure := fault.From(err)
	if failure.Kind == fault.Internal && ctx.Err() != nil {
		failure.Kind = fault.Uncertain
	} else if failure.Kind == fault.Internal {
		slog.ErrorContext(ctx, "a request failed", "cause", err)
	}
	status := connect.NewError(codes[failure.Kind].rpc, errors.New(failure.Message))
	if wait := failure.RetryAfter; wait > 0 {
		status.Meta().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
		status.Meta().Set("Retry-After-Ms", strconv.FormatInt(wait.Milliseconds()+1, 10))
	}
	return status
}

// Interceptor gives a Connect service's errors their codes. It must be the outermost.
func Interceptor() connect.Interceptor { return interceptor{} }

type interceptor struct{}

func (interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		if err != nil {
			return nil, RPC(ctx, err)
		}
		return response, nil
	}
}

func (interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		if err := next(ctx, conn); err != nil {
			return RPC(ctx, err)
		}
		return nil
	}
}

func (interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}
