package shard

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors/entity"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	mailBytes  = 2 << 20
	turnEvents = 1000
	// Room for ids, the trace context and the completion token.
	envelopeBytes = 2*limit.TraceBytes + 2<<10
	// WorkItem.orchestratorRequest.
	turnField = 1
)

// Workers refuse entity calls unless the reorder window is present, and some unless it is zero.
var entityParameters = &pb.OrchestratorEntityParameters{EntityMessageReorderWindow: &durationpb.Duration{}}

// encodeItem returns a WorkItem without its completion token, and notes in the token what it holds.
func (l *leader) encodeItem(w work, token *peerv1.Token, route *storev1.Route, streamsHistory bool) []byte {
	item := new(pb.WorkItem)
	switch route.Kind {
	case storev1.WorkKind_WORK_KIND_ACTIVITY:
		item.Request = &pb.WorkItem_ActivityRequest{ActivityRequest: w.activity.Request}
	case storev1.WorkKind_WORK_KIND_ENTITY:
		item.Request = &pb.WorkItem_EntityRequestV2{EntityRequestV2: w.actor.batch(token)}
	default:
		l.batch.turnHandedOut = true
		return w.actor.encodeTurn(token, route.Large, streamsHistory)
	}
	encoded, err := proto.Marshal(item)
	l.g.Fail(err)
	return encoded
}

func (r *resident) roomForMail() int {
	return r.l.shards.WorkerMessageBytes - envelopeBytes - int(r.stored.HistoryBytes)
}

// take returns the first entry of an inbox and those after it that fit and are admitted.
func (b *inbox) take(count, room int, token *peerv1.Token, admit func(entry[*storev1.Mail]) bool) (mail []*storev1.Mail) {
	for i := range min(count, b.Len()) {
		e, ok := b.at(b.l.g, i)
		if room -= e.size; !ok || i > 0 && (room < 0 || !admit(e)) {
			break
		}
		mail, token.LastMail = append(mail, e.value), e.seq
	}
	return mail
}

func (r *resident) encodeTurn(token *peerv1.Token, large, streamsHistory bool) []byte {
	s, room := r.stored.Instance, mailBytes
	if !large {
		room = min(room, r.roomForMail())
	}
	token.Version, token.Time = r.stored.Version, orchestration.TurnTime(s, r.l.now)
	turn := orchestration.Turn{Time: token.Time, Mail: r.inboxes[0].take(turnEvents, room, token, func(entry[*storev1.Mail]) bool { return true })}
	request := &pb.OrchestratorRequest{
		InstanceId: r.id, ExecutionId: wrapperspb.String(s.ExecutionId), NewEvents: turn.Events(), EntityParameters: entityParameters,
		OrchestrationTraceContext: s.Span, RequiresHistoryStreaming: large && streamsHistory,
	}
	var history []byte
	if !request.RequiresHistoryStreaming {
		history = r.encodedHistory()
	}
	r.l.cache.weigh(r)
	size := len(history) + proto.Size(request)
	// The spare room is for the token.
	item := protowire.AppendTag(slices.Grow([]byte(nil), size+256), turnField, protowire.BytesType)
	item = append(protowire.AppendVarint(item, uint64(size)), history...)
	item, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(item, request)
	r.l.g.Fail(err)
	return item
}

// nextInbox is the one from which an entity's operations run.
func (r *resident) nextInbox() *inbox {
	a := r.entity()
	next, _ := a.Next().(*inbox)
	return next
}

func (r *resident) batch(token *peerv1.Token) *pb.EntityRequest {
	a := r.entity()
	token.Version = r.stored.Version
	request := &pb.EntityRequest{InstanceId: r.id, EntityState: a.State.State}
	applied := func(e entry[*storev1.Mail]) bool { return e.seq <= r.l.appliedSeq && entity.IsOperation(e.value) }
	for _, mail := range r.nextInbox().take(a.BatchLimit(), mailBytes, token, applied) {
		request.OperationRequests = append(request.OperationRequests, mail.Event)
	}
	r.l.cache.weigh(r)
	return request
}
