// Package auth decides who may do what. It knows nothing of the protocol that carried a request.
//
// A caller is a bearer token and an address. A token names roles, each within a scope, and every route names one
// action. The decision comes before any look-up, so a refusal never says whether a resource exists. A route with no
// rule is refused. With no key and no provider everyone has every role, and only allow-lists apply.
package auth

import (
	"context"
	"crypto/sha256"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
)

const (
	maxTokenBytes = 16 << 10
	cachedTokens  = 4096
)

var errKeyWithdrawn = fault.Unauthenticated.Errorf("the key that signed the token has been withdrawn")

// Caller is what a transport knows of a request's sender.
type Caller struct {
	// Authorization is the header of that name.
	Authorization string
	// RemoteAddr is the IP:PORT of the connection's other end.
	RemoteAddr string
}

// Catalog gives the revocations and allow-lists.
type Catalog interface {
	View() *catalog.View
}

// Gate admits or refuses requests.
type Gate struct {
	// caughtUp closes once the catalog has caught up. An older one may lack a revocation.
	caughtUp <-chan struct{}
	catalog  Catalog
	issuer   *Issuer
	provider *Provider
	verified *lru.Cache[[sha256.Size]byte, *Identity]
	now      func() time.Time
	workers  Workers
	renewals *renewals
}

// NewGate returns a gate that accepts the tokens of an issuer and of a provider. Either or both may be nil.
// The channel closes once the catalog has caught up, and is nil for one that is never behind.
func NewGate(c Catalog, caughtUp <-chan struct{}, issuer *Issuer, provider *Provider) *Gate {
	verified, _ := lru.New[[sha256.Size]byte, *Identity](cachedTokens) // Only a size of zero fails.
	return &Gate{
		catalog: c, caughtUp: caughtUp, issuer: issuer, provider: provider, verified: verified, now: time.Now,
		renewals: &renewals{byHolder: map[holder]*renewal{}},
	}
}

// Run keeps the provider's keys fresh until ctx ends.
func (g *Gate) Run(ctx context.Context) {
	if g.provider != nil {
		g.provider.keys.run(ctx)
	}
}

// Required reports whether callers need a token.
func (g *Gate) Required() bool { return g.issuer != nil || g.provider != nil }

// Authenticate refuses a caller with no valid token. It is for a route whose scope is in a body that is yet to be read.
func (g *Gate) Authenticate(ctx context.Context, authorization string) error {
	_, err := g.identify(ctx, authorization)
	return err
}

// Authorize decides on a call of a procedure, such as "/TaskHubSidecarService/Hello", for a hub as SDKs name it.
func (g *Gate) Authorize(ctx context.Context, caller Caller, procedure, hub string) error {
	_, err := g.Admit(ctx, caller, rules[procedure], HubScope(hub))
	return err
}

// Admit decides on an action within a scope, and returns who the caller is.
func (g *Gate) Admit(ctx context.Context, caller Caller, action Action, scope Scope) (*Identity, error) {
	who, err := g.identify(ctx, caller.Authorization)
	if err != nil {
		return nil, err
	}
	if err := g.permit(g.catalog.View(), who, caller, action, scope); err != nil {
		return nil, err
	}
	if action == Work && g.Required() {
		g.renewals.note(caller.RemoteAddr, who)
	}
	return who, nil
}

func (g *Gate) permit(view *catalog.View, who *Identity, caller Caller, action Action, scope Scope) error {
	// Status and metrics are how an operator finds out why a node has not caught up.
	if g.Required() && action != Observe && action != Scrape && !g.synced() {
		return fault.Unavailable.Errorf("this node has not caught up with its cluster, so it cannot tell which tokens are revoked")
	}
	if who.revokedIn(view.Catalog) {
		return fault.Unauthenticated.Errorf("the token has been revoked")
	}
	if err := who.checkIssuedSinceRestore(view.Catalog); err != nil {
		return err
	}
	if action != Identify && len(action.Roles()) == 0 {
		return fault.Denied.Errorf("no role allows this request")
	}
	if !who.May(action, scope) {
		return fault.Denied.Errorf("this needs the role %.160s, and %.100q has %s", Grant{action.Roles()[0], scope}, who.Subject, who.describeGrants())
	}
	if action.touchesData() {
		return checkAddress(catalog.FindScheduler(view.Catalog, scope.Scheduler), caller.RemoteAddr)
	}
	return nil
}

func (g *Gate) synced() bool {
	select {
	case <-g.caughtUp:
		return true
	default:
		return g.caughtUp == nil
	}
}

func (g *Gate) identify(ctx context.Context, authorization string) (*Identity, error) {
	if !g.Required() {
		return anyone, nil
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	token = strings.TrimSpace(token)
	if token == "" || !strings.EqualFold(scheme, "Bearer") {
		return nil, fault.Unauthenticated.Errorf("this cluster needs a bearer token")
	}
	if len(token) > maxTokenBytes {
		return nil, fault.Unauthenticated.Errorf("the token is longer than %d bytes", maxTokenBytes)
	}
	digest := sha256.Sum256([]byte(token))
	who, known := g.verified.Get(digest)
	if !known {
		var err error
		who, err = g.verify(ctx, token)
		if err != nil {
			return nil, err
		}
		g.verified.Add(digest, who)
	}
	if err := g.checkStillValid(ctx, who); err != nil {
		return nil, err
	}
	return who, nil
}

// checkStillValid refuses a token that was verified earlier, if it has expired or its key is no longer trusted.
func (g *Gate) checkStillValid(ctx context.Context, who *Identity) error {
	if !g.now().Before(who.Expires) {
		return expired(who)
	}
	if g.issuer != nil && g.issuer.keys.Load().has(who.authKey) {
		return nil
	}
	if g.provider == nil || who.providerKey == "" {
		return errKeyWithdrawn
	}
	keys, err := g.provider.keys.find(ctx, func(keys *keySet) bool { return keys.has(who.providerKey) })
	if err == nil && !keys.has(who.providerKey) {
		return errKeyWithdrawn
	}
	return err
}

// verify checks a token's signature and claims.
func (g *Gate) verify(ctx context.Context, token string) (*Identity, error) {
	claimed, err := readUnverified(token)
	switch {
	case err != nil:
		return nil, err
	case claimed.Issuer == issuerName && g.issuer != nil:
		return g.issuer.verify(token)
	case claimed.Issuer != issuerName && g.provider != nil:
		return g.provider.verify(ctx, token, claimed.Issuer)
	}
	return nil, untrusted(claimed.Issuer)
}

func expired(who *Identity) error {
	return fault.Unauthenticated.Errorf("the token expired at %s", who.Expires.UTC().Format(time.RFC3339))
}

func untrusted(issuer string) error {
	return fault.Unauthenticated.Errorf("this cluster does not trust the token's issuer, %.200q", issuer)
}
