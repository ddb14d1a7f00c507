package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/perdure-dev/perdure/actors/fault"
)

// ProviderSettings describe an OpenID Connect provider whose tokens are accepted.
type ProviderSettings struct {
	Issuer, Audience string
	// RolesClaim names the claim that lists grants. Dots lead into nested objects.
	RolesClaim string
	// Grants are "SUBJECT=ROLE" pairs, for tokens whose claims cannot be chosen.
	Grants []string
}

// Provider checks tokens against a provider's published keys. It finds them on first use, so a provider that is
// down does not keep a node from starting.
type Provider struct {
	ProviderSettings
	grants map[string][]Grant
	client *http.Client
	logger *slog.Logger

	mu       sync.Mutex
	verifier *oidc.IDTokenVerifier
	failed   time.Time
}

// providerPause is the least time between two requests to a provider, which any stranger's token can cause.
const providerPause = time.Second

// NewProvider checks the settings.
func NewProvider(settings ProviderSettings, logger *slog.Logger) (*Provider, error) {
	if settings.Issuer == "" || settings.Audience == "" {
		return nil, errors.New("--oidc-issuer and --oidc-audience go together")
	}
	issuer, err := url.Parse(settings.Issuer)
	if err != nil || issuer.Host == "" || (issuer.Scheme != "https" && (issuer.Scheme != "http" || !isLoopback(issuer.Hostname()))) {
		return nil, fmt.Errorf("--oidc-issuer must be an https URL, or http on loopback, and not %q", settings.Issuer)
	}
	p := &Provider{ProviderSettings: settings, logger: logger, grants: map[string][]Grant{}}
	p.client = &http.Client{Timeout: 5 * time.Second, Transport: &pacedTransport{last: map[string]time.Time{}}}
	for _, pair := range settings.Grants {
		split := strings.LastIndex(pair, "=")
		if split < 1 {
			return nil, fmt.Errorf("--oidc-grant must be SUBJECT=ROLE, and not %q", pair)
		}
		grant, err := ParseGrant(pair[split+1:])
		if err != nil {
			return nil, fmt.Errorf("--oidc-grant: %w", err)
		}
		subject := strings.TrimSpace(pair[:split])
		p.grants[subject] = append(p.grants[subject], grant)
	}
	return p, nil
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

func (p *Provider) verify(ctx context.Context, token, claimedIssuer string) (*Identity, error) {
	if claimedIssuer != p.Issuer {
		return nil, untrusted(claimedIssuer)
	}
	verifier, err := p.discover(ctx)
	if err != nil {
		return nil, err
	}
	verified, err := verifier.Verify(ctx, token)
	var said map[string]any
	if err == nil {
		err = verified.Claims(&said)
	}
	if err != nil {
		return nil, fault.Unauthenticated.Errorf("the token was refused: %.200s", strings.TrimPrefix(err.Error(), "oidc: "))
	}
	// Microsoft Entra names a principal by "oid".
	text := func(claim string) string { value, _ := said[claim].(string); return value }
	who := &Identity{
		Subject: cmp.Or(text("oid"), verified.Subject), TokenID: text("jti"),
		Issued: verified.IssuedAt, Expires: verified.Expiry,
	}
	who.Grants = append(knownGrants(listAt(said, p.RolesClaim)), p.grants[who.Subject]...)
	return who, nil
}

func (p *Provider) discover(ctx context.Context) (*oidc.IDTokenVerifier, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.verifier == nil && time.Since(p.failed) > providerPause {
		if found, err := oidc.NewProvider(oidc.ClientContext(context.WithoutCancel(ctx), p.client), p.Issuer); err == nil {
			p.verifier = found.Verifier(&oidc.Config{ClientID: p.Audience})
		} else {
			p.failed = time.Now()
			p.logger.Warn("cannot read the identity provider's configuration", "issuer", p.Issuer, "error", err)
		}
	}
	if p.verifier == nil {
		return nil, fault.Unavailable.Errorf("the identity provider's configuration cannot be read; the node's log says why")
	}
	return p.verifier, nil
}

// listAt returns the words of a claim that is a list of strings, or one string with spaces.
func listAt(claims map[string]any, path string) (words []string) {
	value, whole := claims[path]
	if first, rest, nested := strings.Cut(path, "."); nested && !whole {
		inner, _ := claims[first].(map[string]any)
		return listAt(inner, rest)
	}
	if text, ok := value.(string); ok {
		return strings.Fields(text)
	}
	items, _ := value.([]any)
	for _, item := range items {
		if word, ok := item.(string); ok {
			words = append(words, word)
		}
	}
	return words
}

// pacedTransport spaces out the requests for each URL. The library shares one request among all who wait for it.
type pacedTransport struct {
	mu   sync.Mutex
	last map[string]time.Time
}

func (t *pacedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.mu.Lock()
	wait := max(0, time.Until(t.last[request.URL.Path].Add(providerPause)))
	t.last[request.URL.Path] = time.Now().Add(wait)
	t.mu.Unlock()
	select {
	case <-time.After(wait):
		return http.DefaultTransport.RoundTrip(request)
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
}
