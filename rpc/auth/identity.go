package auth

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/cluster/caller"
)

// Identity is what a verified token says. Nothing in it may be changed.
type Identity struct {
	Subject string
	// TokenID is the name by which one token is revoked. A provider's token may have none.
	TokenID         string
	Issued, Expires time.Time
	Grants          []Grant

	// One of these names the key that signed the token.
	authKey, providerKey string
}

// anyone is every caller of a cluster without authentication.
var anyone = &Identity{Grants: []Grant{{Role: Contributor}, {Role: DataContributor}}}

// May reports whether some grant allows an action within a scope.
func (i *Identity) May(action Action, scope Scope) bool {
	return action == Identify || slices.ContainsFunc(i.Grants, func(g Grant) bool {
		return slices.Contains(action.Roles(), g.Role) && g.Scope.Covers(scope)
	})
}

// Roles returns the grants as text.
func (i *Identity) Roles() []string {
	texts := make([]string, len(i.Grants))
	for n, grant := range i.Grants {
		texts[n] = grant.String()
	}
	return texts
}

func (i *Identity) describeGrants() string {
	const shown = 8
	switch texts := i.Roles(); {
	case len(texts) == 0:
		return "no role"
	case len(texts) > shown:
		return strings.Join(texts[:shown], ", ") + " and others"
	default:
		return strings.Join(texts, ", ")
	}
}

type identityKey struct{}

// WithIdentity returns a context that carries the caller's identity to a handler, and its subject to the audit.
func WithIdentity(ctx context.Context, who *Identity) context.Context {
	return context.WithValue(caller.WithSubject(ctx, who.Subject), identityKey{}, who)
}

// IdentityOf returns the identity that a context carries, or one with no role.
func IdentityOf(ctx context.Context) *Identity {
	if who, ok := ctx.Value(identityKey{}).(*Identity); ok {
		return who
	}
	return &Identity{}
}
