package shard

import (
	"time"

	"github.com/perdure-dev/perdure/cluster/sabotage"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const redeliveryPause = 100 * time.Millisecond

// An outbox holds the messages for one shard, in the order of their numbers. One delivery is under way at a time,
// and the receiver keeps the highest number that it has applied: so each arrives once, and in order.
type outbox struct {
	window[storev1.Envelope, *storev1.Envelope]
	sending bool
}

func (l *leader) outbox(shard uint32) *outbox {
	box := l.outboxes[shard]
	if box == nil {
		box = new(outbox)
		box.prefix = numbered(outboxPrefix, uint64(shard))
		l.outboxes[shard] = box
	}
	return box
}

func (l *leader) loadOutboxes() {
	eachNumber(l.g, outboxPrefix, func(shard uint64) { l.outbox(uint32(shard)).resume(0) })
}

// deliverLocal passes on what actors have sent. A message within the shard is delivered in the same batch,
// unless that is full or earlier ones still wait in the shard's outbox to itself.
func (l *leader) deliverLocal() {
	for i := 0; i < len(l.local); i++ {
		envelope := l.local[i]
		shard := l.view.ShardOf(envelope.Hub, envelope.Target)
		if box := l.outbox(shard); shard == l.number && len(box.head) == 0 && box.cursor == 0 && !l.g.Full() {
			l.deliver(envelope)
		} else {
			box.add(l.g, l.nextSeq(), envelope)
			l.unripe = true
		}
	}
	clear(l.local)
	l.local = l.local[:0]
}

func (l *leader) deliver(envelope *storev1.Envelope) {
	if h := l.hub(envelope.Hub); h != nil {
		_ = l.load(h, envelope.Target).receive(envelope.Message) // An actor tells a sender that needs to know of a refusal.
	}
}

func (l *leader) sendOutboxes() {
	if l.holding() {
		return
	}
	for shard, box := range l.outboxes {
		if first, ok := box.at(l.g, 0); box.sending || !ok || first.seq > l.appliedSeq {
			continue
		}
		delivery := &peerv1.Delivery{FromShard: l.number}
		for _, e := range box.head {
			if e.seq <= l.appliedSeq {
				delivery.Numbers, delivery.Envelopes = append(delivery.Numbers, e.seq), append(delivery.Envelopes, e.value)
			}
		}
		box.sending = true
		l.tasks.Go(func() { l.send(shard, box, delivery) })
	}
}

func (l *leader) send(shard uint32, box *outbox, delivery *peerv1.Delivery) {
	for {
		if _, err := l.shards.Call(l.ctx, &peerv1.ShardRequest{Shard: shard, Op: &peerv1.ShardRequest_Delivery{Delivery: delivery}}); err == nil {
			break
		}
		select {
		case <-l.ctx.Done():
			return
		case <-time.After(redeliveryPause):
		}
	}
	l.post(func() {
		for range delivery.Numbers {
			box.pop(l.g)
		}
		box.sending = false
	})
}

func (l *leader) accept(delivery *peerv1.Delivery) {
	key := numbered(deliveredPrefix, uint64(delivery.FromShard))
	highest := loadNumber(l.g, key)
	for i, number := range delivery.Numbers {
		if number > highest || sabotage.Broken(sabotage.OutboxDeduplication) {
			highest = number
			l.deliver(delivery.Envelopes[i])
		}
	}
	saveNumber(l.g, key, highest)
}
