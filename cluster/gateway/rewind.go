package gateway

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/job"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/cluster/caller"
	"github.com/perdure-dev/perdure/cluster/catalog"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A rewind waits this long for a worker to replay the new history. After that, the instance's notes say how it went.
const trialPatience = 3 * time.Second

// Rewind has a failed instance try its failed steps again, or says why it cannot and leaves it as it was.
func (g *Gateway) Rewind(ctx context.Context, hub *catalog.Hub, req *pb.RewindInstanceRequest) (*pb.RewindInstanceResponse, error) {
	id, rewind := req.InstanceId, &storev1.Rewind{Reason: req.Reason}
	err := limit.First(limit.InstanceID(id), limit.Payload("the reason", req.Reason), g.view().Require(actors.LevelRecords, "a rewind"))
	if err != nil {
		return nil, err
	}
	tell := g.telling(hub, id, &storev1.Message{Kind: &storev1.Message_Rewind{Rewind: rewind}})
	tell.By = g.by(caller.WithReason(ctx, req.Reason.GetValue()))
	if err := g.rewind(ctx, hub, tell); err != nil && !errors.Is(err, job.ErrUntried) {
		return nil, err
	}
	return &pb.RewindInstanceResponse{}, nil
}

// rewind takes the request that tells an instance to, and ends as awaitTrial does.
func (g *Gateway) rewind(ctx context.Context, hub *catalog.Hub, req *peerv1.ShardRequest) error {
	if err := g.checkFamily(ctx, hub, req.Id, req.GetTell().GetRewind()); err != nil {
		return err
	}
	if _, err := g.send(ctx, hub, req); err != nil {
		return err
	}
	return g.awaitTrial(ctx, hub, req.Id)
}

// checkFamily refuses a rewind that the instance, an ancestor or one of its failed descendants would not go along with.
func (g *Gateway) checkFamily(ctx context.Context, hub *catalog.Hub, id string, rewind *storev1.Rewind) error {
	children, err := g.checkRewind(ctx, hub, id, rewind)
	if err != nil {
		return err
	}
	if err := g.checkAncestors(ctx, hub, id); err != nil {
		return err
	}
	for len(children) > 0 {
		next, err := each(children, func(child *storev1.Envelope) ([]*storev1.Envelope, error) {
			return g.checkRewind(ctx, hub, child.Target, child.Message.GetRewind())
		})
		if err != nil {
			return fault.From(err).Kind.Errorf("the orchestration '%s' was not rewound, for the sake of a descendant: %v", id, err)
		}
		children = slices.Concat(next...)
	}
	return nil
}

func (g *Gateway) checkRewind(ctx context.Context, hub *catalog.Hub, id string, rewind *storev1.Rewind) ([]*storev1.Envelope, error) {
	req := g.about(hub, id)
	req.Op = &peerv1.ShardRequest_CheckRewind{CheckRewind: rewind}
	resp, err := g.cfg.Shards.Call(ctx, req)
	return resp.GetRewinds(), err
}

func (g *Gateway) checkAncestors(ctx context.Context, hub *catalog.Hub, id string) error {
	found, err := g.inspect(ctx, hub, id)
	if err != nil {
		return err
	}
	for parent := found.GetActor().GetInstance().GetParent(); parent != nil; {
		req := g.about(hub, parent.OrchestrationInstance.InstanceId)
		req.Op = &peerv1.ShardRequest_CheckChildRewind{CheckChildRewind: parent}
		resp, err := g.cfg.Shards.Call(ctx, req)
		if err != nil {
			return fault.From(err).Kind.Errorf("the orchestration '%s' cannot be rewound by itself, since %v", id, err)
		}
		parent = resp.Parent
	}
	return nil
}

// awaitTrial returns why the rewind has been undone, or job.ErrUntried if that is not known in time.
func (g *Gateway) awaitTrial(ctx context.Context, hub *catalog.Hub, id string) error {
	patience := trialPatience
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// The rewind has been committed, so a failure to read how it went is not its failure.
	resp, err := g.get(ctx, hub, id, &peerv1.Get{Until: peerv1.Until_UNTIL_REWOUND})
	if err != nil {
		return job.ErrUntried
	}
	if resp.GetInstance().GetOrchestrationStatus() != orchestration.Failed {
		return nil
	}
	found, _ := g.inspect(ctx, hub, id)
	if rewinds := found.GetActor().GetInstance().GetRewinds(); len(rewinds) > 0 && rewinds[len(rewinds)-1].Refusal != "" {
		return fault.WrongState.Errorf("%s", rewinds[len(rewinds)-1].Refusal)
	}
	return nil
}
