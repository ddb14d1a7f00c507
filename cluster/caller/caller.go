// Package caller carries who has asked for a change, and why, from the API that took the request to the audit.
package caller

import (
	"context"
	"net"

	"github.com/perdure-dev/perdure/actors/audit"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// anonymous is every caller of a cluster without authentication.
const anonymous = "anonymous"

// A caller is built up as a request passes the transport, the gate and its handler.
type caller struct{ subject, address, reason string }

type key struct{}

func of(ctx context.Context) caller {
	c, _ := ctx.Value(key{}).(caller)
	return c
}

// WithAddress notes the IP:PORT that a request has come from.
func WithAddress(ctx context.Context, address string) context.Context {
	c := of(ctx)
	c.address = address
	return context.WithValue(ctx, key{}, c)
}

// WithSubject notes whose token a request has. With none, it is "".
func WithSubject(ctx context.Context, subject string) context.Context {
	c := of(ctx)
	c.subject = subject
	if subject == "" {
		c.subject = anonymous
	}
	return context.WithValue(ctx, key{}, c)
}

// WithReason notes why, unless the request has said so already.
func WithReason(ctx context.Context, reason string) context.Context {
	c := of(ctx)
	if reason == "" || c.reason != "" {
		return ctx
	}
	c.reason = reason
	return context.WithValue(ctx, key{}, c)
}

// Attribution returns what a context says. With no subject, it is the cluster that acts.
func Attribution(ctx context.Context) *storev1.Attribution {
	c := of(ctx)
	if c.subject == "" {
		c.subject = audit.System
	}
	host, _, _ := net.SplitHostPort(c.address) // With no address there is no host.
	return audit.By(c.subject, host, c.reason)
}
