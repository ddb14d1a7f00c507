package shard

import (
	"context"
	"slices"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const maxWaiters = 100_000

// A waiter is a client that waits for an instance to start or finish, which need not exist yet.
type waiter struct {
	*peerv1.Get
	state *pb.OrchestrationState
	done  chan error
}

type waiters struct {
	byActor map[actorKey][]*waiter
	count   int
}

func (all *waiters) remove(key actorKey, w *waiter) {
	waiting := all.byActor[key]
	i := slices.Index(waiting, w)
	if i < 0 {
		return
	}
	if all.count--; len(waiting) == 1 {
		delete(all.byActor, key)
	} else {
		all.byActor[key] = slices.Delete(waiting, i, i+1)
	}
}

func (l *leader) wait(ctx context.Context, key actorKey, get *peerv1.Get) (*pb.OrchestrationState, error) {
	w := &waiter{Get: get, done: make(chan error, 1)}
	err := l.g.Post(ctx, func() {
		switch h := l.hub(key.hub); {
		case h == nil:
			w.done <- errHubDeleted
		case l.answer(w, l.load(h, key.id)):
		case l.waiters.count >= maxWaiters:
			w.done <- fault.Exhausted.Errorf("%d clients are already waiting on %s; poll for the instance's state instead", maxWaiters, l.g.Group())
		default:
			l.waiters.byActor[key] = append(l.waiters.byActor[key], w)
			l.waiters.count++
		}
	})
	if err == nil {
		err = l.g.Await(ctx, w.done)
	}
	if err != nil {
		l.post(func() { l.waiters.remove(key, w) })
		return nil, fault.Harmless(err)
	}
	return w.state, nil
}

// answer reports whether an instance is what a waiter waits for, and if so tells it through the gate.
func (l *leader) answer(w *waiter, r *resident) bool {
	s := r.stored.Instance
	if s == nil || s.Status == orchestration.Pending || w.Until == peerv1.Until_UNTIL_FINISHED && !orchestration.Finished(s.Status) {
		return false
	}
	w.state = orchestration.Describe(s, w.Payloads)
	l.g.After(func(err error) { w.done <- err })
	return true
}

func (l *leader) answerWaiters(r *resident) {
	key := actorKey{r.hub.id, r.id}
	waiting, ok := l.waiters.byActor[key]
	if !ok {
		return
	}
	left := slices.DeleteFunc(waiting, func(w *waiter) bool { return l.answer(w, r) })
	if l.waiters.count -= len(waiting) - len(left); len(left) == 0 {
		delete(l.waiters.byActor, key)
	} else {
		l.waiters.byActor[key] = left
	}
}
