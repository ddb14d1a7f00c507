package auth

import (
	"context"
	"encoding/json"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
)

// Most calls end too soon to be worth a goroutine, so a call's token is watched only after this long.
const watchDelay = 500 * time.Millisecond

// Watch is Authorize for a stream or a long wait. The context ends, with the refusal as its cause, once the token is
// revoked, its key is withdrawn or the address is no longer allowed. A worker's stream also ends some time after its
// token has expired, while a call that asks for one answer still gets it. Call stop when the call is over.
func (g *Gate) Watch(ctx context.Context, caller Caller, procedure, hub string) (_ context.Context, stop func(), _ error) {
	return g.watch(ctx, caller, rules[procedure], HubScope(hub))
}

func (g *Gate) watch(ctx context.Context, caller Caller, action Action, scope Scope) (context.Context, func(), error) {
	who, err := g.Admit(ctx, caller, action, scope)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	watcher := time.AfterFunc(watchDelay, func() {
		if action == Work && g.Required() {
			cancel(g.superviseWorker(ctx, who, caller, scope))
		} else {
			cancel(g.awaitRefusal(ctx, who, caller, action, scope))
		}
	})
	stop := func() {
		cancel(nil)
		watcher.Stop()
	}
	return WithIdentity(ctx, who), stop, nil
}

// awaitRefusal decides again whenever the catalog or the trusted keys change. It returns nil if ctx ends first.
func (g *Gate) awaitRefusal(ctx context.Context, who *Identity, caller Caller, action Action, scope Scope) error {
	for {
		view := g.catalog.View()
		if err := g.permit(view, who, caller, action, scope); err != nil {
			return err
		}
		trusted, keysChanged := g.trustsSigner(who)
		if !trusted {
			return errKeyWithdrawn
		}
		select {
		case <-view.Superseded():
		case <-keysChanged:
		case <-ctx.Done():
			return nil
		}
	}
}

// trustsSigner reports whether the key of an admitted token is still trusted. The channel closes when that may have changed.
func (g *Gate) trustsSigner(who *Identity) (trusted bool, changed <-chan struct{}) {
	switch {
	case who.authKey != "":
		keys := g.issuer.keys.Load()
		return keys.has(who.authKey), keys.superseded
	case who.providerKey != "":
		keys := g.provider.keys.latest.Load()
		return keys.has(who.providerKey), keys.superseded
	}
	return true, nil
}

// parentToken is all that decides whether a token is still good.
type parentToken struct {
	Subject, TokenID            string
	IssuedMicros, ExpiresMicros int64
	AuthKey, ProviderKey        string
}

// AsParent describes the caller's token, so that a token derived from it can be made to end with it. The text holds no
// secret, and must be among the derived token's signed claims. It is empty where callers need no token.
func (i *Identity) AsParent() string {
	if i.authKey == "" && i.providerKey == "" {
		return ""
	}
	text, _ := json.Marshal(parentToken{
		Subject: i.Subject, TokenID: i.TokenID, IssuedMicros: i.Issued.UnixMicro(), ExpiresMicros: i.Expires.UnixMicro(),
		AuthKey: i.authKey, ProviderKey: i.providerKey,
	}) // None of its fields can fail.
	return string(text)
}

// CheckParent refuses a token whose parent, as AsParent gave it, has expired or been made void. Otherwise it returns
// a function that waits for that to happen and gives the refusal, or nil if its context ends first.
func (g *Gate) CheckParent(ctx context.Context, parent string) (await func(context.Context) error, _ error) {
	if parent == "" || !g.Required() {
		return func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		}, nil
	}
	who, err := readParent(parent)
	if err != nil {
		return nil, err
	}
	if err := g.checkStillValid(ctx, who); err != nil {
		return nil, err
	}
	if err := g.permit(g.catalog.View(), who, Caller{}, Identify, Scope{}); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		unexpired, cancel := context.WithTimeout(ctx, who.Expires.Sub(g.now()))
		defer cancel()
		refusal := g.awaitRefusal(unexpired, who, Caller{}, Identify, Scope{})
		if refusal == nil && ctx.Err() == nil {
			return expired(who)
		}
		return refusal
	}, nil
}

func readParent(parent string) (*Identity, error) {
	var claimed parentToken
	if json.Unmarshal([]byte(parent), &claimed) != nil {
		return nil, fault.Unauthenticated.Errorf("the token names a parent that cannot be read")
	}
	return &Identity{
		Subject: claimed.Subject, TokenID: claimed.TokenID, Issued: time.UnixMicro(claimed.IssuedMicros), Expires: time.UnixMicro(claimed.ExpiresMicros),
		authKey: claimed.AuthKey, providerKey: claimed.ProviderKey,
	}, nil
}
