package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/actors/resources"
	"github.com/perdure-dev/perdure/cluster/catalog"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// The values of OrchestrationIdReusePolicy.action.
const (
	keepExisting    = 1
	replaceExisting = 2
)

// Start creates an instance. If the client may have sent the request before, and a recent start matches it, that one stands.
// Unless the request is malformed, the response names the instance even beside an error.
func (g *Gateway) Start(ctx context.Context, hub *catalog.Hub, req *pb.CreateInstanceRequest, resent bool) (*pb.CreateInstanceResponse, error) {
	// Two requests that name the same moment are one.
	terms := &peerv1.StartTerms{Resent: resent || req.RequestTime != nil}
	if req.InstanceId != "" {
		terms.Digest = digest(hub, req)
	}
	return g.create(ctx, hub, req, terms)
}

func (g *Gateway) create(ctx context.Context, hub *catalog.Hub, req *pb.CreateInstanceRequest, terms *peerv1.StartTerms) (*pb.CreateInstanceResponse, error) {
	id := cmp.Or(req.InstanceId, newInstanceID())
	start := &storev1.Start{Reuse: req.OrchestrationIdReusePolicy, Event: &pb.ExecutionStartedEvent{
		Name: req.Name, Version: req.Version, Input: req.Input, Tags: req.Tags,
		ScheduledStartTimestamp: req.ScheduledStartTimestamp, ParentTraceContext: req.ParentTraceContext,
	}}
	start.KeepExisting = start.Reuse.GetAction() == keepExisting
	if err := limit.First(limit.NewInstanceID(id), limit.Start(start.Event), checkReuse(start.Reuse)); err != nil {
		return nil, err
	}
	var by *storev1.Attribution
	// Such a start may terminate an instance.
	if !start.KeepExisting && slices.ContainsFunc(start.Reuse.GetReplaceableStatus(), isLive) {
		by = g.by(ctx)
	}
	_, err := g.start(ctx, hub, id, &storev1.Message{Kind: &storev1.Message_Start{Start: start}}, terms, by)
	return &pb.CreateInstanceResponse{InstanceId: id}, err
}

// start returns the id of the instance, which for a resend is the one that the first request made.
func (g *Gateway) start(ctx context.Context, hub *catalog.Hub, id string, message *storev1.Message, terms *peerv1.StartTerms, by *storev1.Attribution) (string, error) {
	req := g.telling(hub, id, message)
	req.By = by
	req.StartTerms = terms
	resp, err := g.send(ctx, hub, req)
	return cmp.Or(resp.GetInstanceId(), id), err
}

func digest(hub *catalog.Hub, req proto.Message) []byte {
	encoded := fmt.Appendf(nil, "%d %T ", hub.Id, req)
	encoded, _ = proto.MarshalOptions{Deterministic: true}.MarshalAppend(encoded, req) // It has just been decoded.
	sum := sha256.Sum256(encoded)
	return sum[:16]
}

func isLive(s pb.OrchestrationStatus) bool {
	return s == orchestration.Pending || s == orchestration.Running || s == orchestration.Suspended
}

func checkReuse(policy *pb.OrchestrationIdReusePolicy) error {
	statuses, action := policy.GetReplaceableStatus(), policy.GetAction()
	if action != keepExisting && action != replaceExisting && slices.ContainsFunc(statuses, isLive) && !slices.Contains(statuses, orchestration.Terminated) {
		// SDKs match these words.
		return fault.Invalid.Errorf("Invalid reusable statuses: cannot exclude 'Terminated' while also allowing reuse of running instances")
	}
	return nil
}

// Restart starts an instance again from its input. A resend is treated as in Start.
func (g *Gateway) Restart(ctx context.Context, hub *catalog.Hub, req *pb.RestartInstanceRequest, resent bool) (*pb.RestartInstanceResponse, error) {
	return g.restart(ctx, hub, req, &peerv1.StartTerms{Digest: digest(hub, req), Resent: resent})
}

func (g *Gateway) restart(ctx context.Context, hub *catalog.Hub, req *pb.RestartInstanceRequest, terms *peerv1.StartTerms) (*pb.RestartInstanceResponse, error) {
	// The first request's receipt may be on the new shard, and this one's id still on the old.
	if terms.Resent && req.RestartWithNewInstanceId && g.isMoving(hub, req.InstanceId) {
		return nil, fault.Uncertain.Errorf("a split is moving '%s', so it is not known whether this restart has been made already", req.InstanceId)
	}
	found, err := g.Get(ctx, hub, &pb.GetInstanceRequest{InstanceId: req.InstanceId, GetInputsAndOutputs: req.RestartWithNewInstanceId})
	if err != nil {
		return nil, err
	}
	if !found.Exists {
		return nil, orchestration.NotFound(req.InstanceId)
	}
	id, message := req.InstanceId, &storev1.Message{Kind: &storev1.Message_Restart{Restart: &storev1.Restart{}}}
	if req.RestartWithNewInstanceId {
		terms.RestartOf = id
		id = g.newIDBeside(hub, id)
		message = actors.Start(sameStart(found.OrchestrationState))
	}
	id, err = g.start(ctx, hub, id, message, terms, g.by(ctx))
	return &pb.RestartInstanceResponse{InstanceId: id}, err
}

func sameStart(s *pb.OrchestrationState) *pb.ExecutionStartedEvent {
	return &pb.ExecutionStartedEvent{Name: s.Name, Version: s.Version, Input: s.Input, Tags: s.Tags}
}

func (g *Gateway) isMoving(hub *catalog.Hub, id string) bool {
	view := g.view()
	return resources.ShardIn(view.Live, hub.Id, id) != view.ShardOf(hub.Id, id)
}

// newIDBeside returns a new id on the shard of another, where a resend will look for it.
func (g *Gateway) newIDBeside(hub *catalog.Hub, other string) string {
	ranges := g.view().Live
	wanted := resources.ShardIn(ranges, hub.Id, other)
	for {
		if id := newInstanceID(); resources.ShardIn(ranges, hub.Id, id) == wanted {
			return id
		}
	}
}

// newInstanceID returns a UUID as 32 hex digits, the form that SDKs give their own ids.
func newInstanceID() string {
	id := uuid.New()
	return hex.EncodeToString(id[:])
}
