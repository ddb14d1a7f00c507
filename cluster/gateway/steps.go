package gateway

import (
	"context"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/automation"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/job"
	"github.com/perdure-dev/perdure/actors/orchestration"
	"github.com/perdure-dev/perdure/cluster/catalog"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// CarryOut does a step of a bulk job or a schedule, and fills in its outcome. It takes the same paths as a client's request.
func (g *Gateway) CarryOut(ctx context.Context, hub *catalog.Hub, step *automation.Step) {
	switch {
	case step.List != nil:
		step.List.Found, step.Err = g.scan(ctx, hub, step.List.Scan, step.List.Scan.After)
	case step.Act != nil:
		step.Act.Errs, _ = each(step.Act.Targets, func(target *storev1.JobTarget) (outcome, _ error) { // Each error is an outcome.
			return g.act(ctx, hub, step.Act.Job, target), nil
		})
	case step.Check != nil:
		var resp *peerv1.ShardResponse
		resp, step.Err = g.get(ctx, hub, step.Check.ID, &peerv1.Get{})
		step.Check.Unfinished = resp.GetInstance() != nil && !orchestration.Finished(resp.Instance.OrchestrationStatus)
	case step.Terminate != nil:
		step.Err = g.replaceRun(ctx, hub, step.Terminate)
	default:
		step.Err = g.startRun(ctx, hub, step.Start)
	}
}

// startRun asks the audit about a late run, whose instance may have come and gone, and left no receipt.
func (g *Gateway) startRun(ctx context.Context, hub *catalog.Hub, start *automation.Start) error {
	if start.Late {
		records, err := g.Audit(ctx, &peerv1.AuditQuery{Hub: hub.Path(), InstanceId: start.ID}, 1, "")
		if err != nil || len(records.Rows) > 0 {
			return err
		}
	}
	return g.startOnce(ctx, hub, start.ID, start.Event, &peerv1.StartTerms{}, nil)
}

func (g *Gateway) replaceRun(ctx context.Context, hub *catalog.Hub, t *automation.Terminate) error {
	if err := g.awaitLinks(ctx); err != nil {
		return err
	}
	req := g.telling(hub, t.ID, &storev1.Message{Kind: &storev1.Message_Terminate{Terminate: &storev1.Terminate{Recursive: true}}})
	req.By = t.By
	_, err := g.send(ctx, hub, req)
	return err
}

// startOnce makes a start that an earlier leader may have made. Its receipt answers for an instance that has been purged since.
func (g *Gateway) startOnce(ctx context.Context, hub *catalog.Hub, id string, event *pb.ExecutionStartedEvent, terms *peerv1.StartTerms, by *storev1.Attribution) error {
	message := actors.Start(event)
	message.GetStart().Reuse = &pb.OrchestrationIdReusePolicy{} // It replaces nothing.
	terms.Digest = digest(hub, &storev1.JobTarget{Id: id})
	terms.Resent = true
	if _, err := g.start(ctx, hub, id, message, terms, by); !fault.Exists.Is(err) {
		return err
	}
	return nil
}

// act carries a job out on one instance.
func (g *Gateway) act(ctx context.Context, hub *catalog.Hub, j *storev1.Job, target *storev1.JobTarget) error {
	req := job.Request(j, target)
	req.Shard = g.view().ShardOf(hub.Id, target.Id)
	if j.NewId {
		return g.restartAsNew(ctx, hub, req, job.NewID(j, target))
	}
	if j.Recursive {
		if err := g.awaitLinks(ctx); err != nil {
			return err
		}
	}
	req.RequestId = newRequestID()
	if j.Action == job.Rewind {
		return g.rewindForJob(ctx, hub, req)
	}
	if j.Action == job.Purge && j.Recursive {
		p := &purge{g: g, hub: hub, recursive: true, by: j.By}
		if err := p.descendants(ctx, req.GetPurge().Targets); err != nil {
			return err
		}
	}
	_, err := g.send(ctx, hub, req)
	return err
}

func (g *Gateway) restartAsNew(ctx context.Context, hub *catalog.Hub, read *peerv1.ShardRequest, id string) error {
	found, err := g.cfg.Shards.Call(ctx, read)
	if err != nil {
		return err
	}
	return g.startOnce(ctx, hub, id, sameStart(found.Instance), &peerv1.StartTerms{RestartOf: read.Id}, read.By)
}

func (g *Gateway) rewindForJob(ctx context.Context, hub *catalog.Hub, req *peerv1.ShardRequest) error {
	check := &peerv1.ShardRequest{Shard: req.Shard, Hub: req.Hub, Id: req.Id, By: req.By, Guard: req.Guard, Op: &peerv1.ShardRequest_Get{Get: &peerv1.Get{}}}
	found, err := g.cfg.Shards.Call(ctx, check)
	if err != nil {
		return err
	}
	if found.Unchanged {
		return g.awaitTrial(ctx, hub, req.Id)
	}
	return g.rewind(ctx, hub, req)
}
