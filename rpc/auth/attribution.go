package auth

import (
	"context"
	"net/url"

	"github.com/perdure-dev/perdure/cluster/caller"
)

// ReasonHeader may give the reason for a change, percent-encoded, for the audit.
const ReasonHeader = "perdure-reason"

// WithOrigin returns a context that tells the audit where a request has come from, and the value of its ReasonHeader.
func WithOrigin(ctx context.Context, remoteAddr, reason string) context.Context {
	// People who type the header leave a percent sign as it is.
	if decoded, err := url.PathUnescape(reason); err == nil {
		reason = decoded
	}
	return caller.WithReason(caller.WithAddress(ctx, remoteAddr), reason)
}

// AuthorizeChange is Authorize for a call that the audit may record. It returns a context with the caller's identity.
func (g *Gate) AuthorizeChange(ctx context.Context, c Caller, procedure, hub string) (context.Context, error) {
	who, err := g.Admit(ctx, c, rules[procedure], HubScope(hub))
	if err != nil {
		return ctx, err
	}
	return WithIdentity(ctx, who), nil
}

// Changes reports whether a procedure is one with which a client or an operator changes something.
func Changes(procedure string) bool { return rules[procedure] == Write || rules[procedure] == Manage }
