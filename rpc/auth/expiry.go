package auth

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/perdure-dev/perdure/actors/fault"
)

// SDKs cannot renew the token of an open stream, and to end a worker's stream would run its long activities twice. So a
// later token that the same subject shows on the same connection counts for the stream too. With none, the worker gets no
// more work once its token has expired, and its stream ends when it has finished what it holds.

// Every SDK connects again after UNAVAILABLE, and is told then if it has no better token.
var errStreamExpired = fault.Unavailable.Errorf("the token of this stream has expired; connect again with a new one")

// Workers can keep work from a worker's stream.
type Workers interface {
	// Pause returns once the streams of a connection and an authorization hold nothing, ctx has ended, or resume has
	// returned true. Only in that last case do they get work again.
	Pause(ctx context.Context, connection, authorization string, resume func() bool)
}

// SetWorkers must be called before a worker's stream is watched.
func (g *Gate) SetWorkers(workers Workers) { g.workers = workers }

type holder struct{ connection, subject string }

// renewals keeps the latest token of each holder that has a worker's stream.
type renewals struct {
	mu       sync.RWMutex
	byHolder map[holder]*renewal
}

type renewal struct {
	streams int
	latest  atomic.Pointer[Identity]
}

func (r *renewals) follow(h holder) (_ *renewal, stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	followed := r.byHolder[h]
	if followed == nil {
		followed = new(renewal)
		r.byHolder[h] = followed
	}
	followed.streams++
	return followed, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		followed.streams--
		if followed.streams == 0 {
			delete(r.byHolder, h)
		}
	}
}

func (r *renewals) note(connection string, who *Identity) {
	r.mu.RLock()
	followed := r.byHolder[holder{connection, who.Subject}]
	r.mu.RUnlock()
	if followed == nil {
		return
	}
	if known := followed.latest.Load(); known == nil || known.Expires.Before(who.Expires) {
		followed.latest.Store(who)
	}
}

// superviseWorker is awaitRefusal for a worker's stream.
func (g *Gate) superviseWorker(ctx context.Context, who *Identity, caller Caller, scope Scope) error {
	followed, stop := g.renewals.follow(holder{caller.RemoteAddr, who.Subject})
	defer stop()
	for {
		unexpired, cancel := context.WithTimeout(ctx, who.Expires.Sub(g.now()))
		refusal := g.awaitRefusal(unexpired, who, caller, Work, scope)
		cancel()
		if refusal != nil || ctx.Err() != nil {
			return refusal
		}
		who, refusal = g.awaitRenewal(ctx, followed, who, caller, scope)
		if refusal != nil {
			return refusal
		}
	}
}

// awaitRenewal pauses a worker whose token has expired, until it has shown another or has nothing left to lose.
func (g *Gate) awaitRenewal(ctx context.Context, followed *renewal, expired *Identity, caller Caller, scope Scope) (renewed *Identity, _ error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() { cancel(g.awaitRefusal(ctx, expired, caller, Work, scope)) })
	g.workers.Pause(ctx, caller.RemoteAddr, caller.Authorization, func() bool {
		latest := followed.latest.Load()
		if latest != nil && g.now().Before(latest.Expires) && g.permit(g.catalog.View(), latest, caller, Work, scope) == nil {
			renewed = latest
		}
		return renewed != nil
	})
	switch {
	case renewed != nil:
		return renewed, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	return nil, errStreamExpired
}
