package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/cluster/catalog"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Keyed makes changes under a client's idempotency key. The key and the request together name a receipt on the
// shard, so a resend counts once through any node, for as long as the shard keeps its receipts.
type Keyed struct {
	g   *Gateway
	hub *catalog.Hub
	key string
}

// WithKey checks a key, and that the cluster can honour it. A leader of level 1 would take a resent start for a new one.
func (g *Gateway) WithKey(hub *catalog.Hub, key string) (*Keyed, error) {
	if err := limit.First(limit.Name("the idempotency key", key), g.view().Require(actors.LevelRecords, "an idempotency key")); err != nil {
		return nil, err
	}
	return &Keyed{g: g, hub: hub, key: key}, nil
}

// receiptID covers the whole request, so that a key which is used again by mistake makes nothing vanish.
func (k *Keyed) receiptID(req proto.Message) []byte {
	sum := sha256.Sum256(append(digest(k.hub, req), k.key...))
	return sum[:16]
}

func (k *Keyed) terms(req proto.Message) *peerv1.StartTerms {
	return &peerv1.StartTerms{Digest: k.receiptID(req), Resent: true}
}

// Start is Gateway.Start. If the request names no id, one is made from the key. That takes a resend to the same shard,
// and lets the instance itself stand for the receipt once that has expired.
func (k *Keyed) Start(ctx context.Context, req *pb.CreateInstanceRequest) (*pb.CreateInstanceResponse, error) {
	if req.InstanceId != "" {
		return k.g.create(ctx, k.hub, req, k.terms(req))
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", req.Name, k.key))
	named := proto.CloneOf(req)
	named.InstanceId = hex.EncodeToString(sum[:16])
	named.OrchestrationIdReusePolicy = &pb.OrchestrationIdReusePolicy{} // It replaces nothing.
	resp, err := k.g.create(ctx, k.hub, named, k.terms(named))
	if fault.Exists.Is(err) {
		return resp, k.checkSameStart(ctx, named)
	}
	return resp, err
}

func (k *Keyed) checkSameStart(ctx context.Context, req *pb.CreateInstanceRequest) error {
	found, err := k.g.Get(ctx, k.hub, &pb.GetInstanceRequest{InstanceId: req.InstanceId, GetInputsAndOutputs: true})
	if err != nil {
		return err
	}
	if state := found.OrchestrationState; state.GetName() == req.Name && proto.Equal(state.GetInput(), req.Input) {
		return nil
	}
	return fault.Exists.Errorf("this idempotency key has started the orchestration '%s', whose input is different; use a new key for a new request", req.InstanceId)
}

// Restart is Gateway.Restart.
func (k *Keyed) Restart(ctx context.Context, req *pb.RestartInstanceRequest) (*pb.RestartInstanceResponse, error) {
	return k.g.restart(ctx, k.hub, req, k.terms(req))
}

// Signal is Gateway.Signal, with the key in place of the request's own id.
func (k *Keyed) Signal(ctx context.Context, req *pb.SignalEntityRequest) error {
	named := proto.CloneOf(req)
	id := k.receiptID(req)
	named.RequestId = fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	_, err := k.g.Signal(ctx, k.hub, named)
	return err
}

// RaiseEvent is Gateway.RaiseEvent.
func (k *Keyed) RaiseEvent(ctx context.Context, req *pb.RaiseEventRequest) error {
	if err := limit.First(limit.InstanceID(req.InstanceId), checkEvent(req)); err != nil {
		return err
	}
	event := k.g.telling(k.hub, req.InstanceId, eventMessage(req))
	k.g.nameByClient(event, k.receiptID(req))
	_, err := k.g.send(ctx, k.hub, event)
	return err
}

// HasAnswered reports whether the shard has a receipt for an event, from which it would answer RaiseEvent.
//
// A probe is the one request that looks for a receipt and leaves none. That of a restart changes nothing in any case:
// with no receipt it is told that it would start, or that the instance is missing or has not finished.
func (k *Keyed) HasAnswered(ctx context.Context, req *pb.RaiseEventRequest) (bool, error) {
	probe := k.g.about(k.hub, req.InstanceId)
	probe.Op = &peerv1.ShardRequest_Tell{Tell: &storev1.Message{Kind: &storev1.Message_Restart{Restart: &storev1.Restart{}}}}
	probe.StartTerms = k.terms(req)
	probe.StartTerms.Probe = true
	resp, err := k.g.cfg.Shards.Call(ctx, probe)
	if fault.NotFound.Is(err) || fault.WrongState.Is(err) {
		return false, nil
	}
	return resp.GetUnchanged(), err
}
