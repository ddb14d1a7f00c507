package engine

import (
	"time"

	"github.com/perdure-dev/perdure/actors/defect"
	"github.com/perdure-dev/perdure/actors/engine/host"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/mail"
	"github.com/perdure-dev/perdure/actors/engine/queue"
	"github.com/perdure-dev/perdure/actors/engine/session"
	"github.com/perdure-dev/perdure/actors/engine/shardmap"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/ratelimit"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// requests carries out calls, each at most once.
type requests struct {
	cfg       Config
	store     kv.Store
	runtime   *host.Runtime
	upgrade   *host.Upgrade
	sessions  *session.Table
	receipts  *mail.Receipts
	outboxes  *mail.Outboxes
	shardMap  *shardmap.Map
	results   *results
	outbound  *outbound
	revisions revisions
	fullDisk  string
}

func (r *requests) take(now Time, call *Call) {
	call.Response = new(peerv1.ShardResponse)
	switch op := call.Request.Op.(type) {
	case *peerv1.ShardRequest_Survey:
		call.Response.Hubs = r.runtime.Survey(func(lane *queue.Lane) peerv1.Limit { return r.sessions.LaneHeldBy(now.Monotonic, lane) })
		call.Response.CatalogRevision = r.revisions.inForce(now.Monotonic)
		call.Response.ChildrenLinked = r.upgrade.ChildrenLinked()
		call.Response.MovedTo = r.runtime.Departure().MovedTo()
		if !r.outboxes.IsHoldingBack() {
			call.Response.SwitchedTo = r.shardMap.Switched().GetTo()
		}
	case *peerv1.ShardRequest_Delivery:
		for _, envelope := range mail.Accept(r.store, op.Delivery, r.cfg.Defect) {
			r.runtime.Deliver(envelope)
		}
		call.Response.Pending = r.outboxes.PutsOff(op.Delivery)
	case *peerv1.ShardRequest_ReadAudit:
		// The gate makes sure of the leadership, and Read then does the work.
	default:
		if !r.takeForHub(now, call) {
			return
		}
	}
	r.results.pace.noteRequest(now.Monotonic)
	r.outbound.answer(call)
}

// takeForHub reports whether the call now has its answer, and that is still to be passed through the gate.
func (r *requests) takeForHub(now Time, call *Call) (answered bool) {
	req := call.Request
	h := r.runtime.Hub(req.Hub)
	switch {
	case h == nil:
		call.Err = errHubDeleted
		return true
	case r.answerFromReceipt(call), r.redirect(call):
		return true
	case r.isEarly(req):
		call.Err = fault.Unavailable.Errorf("a split is moving the instance to shard-%d", r.cfg.Shard)
		r.outbound.answerAtOnce(call)
		return false
	case req.By != nil && !r.runtime.CanRecord(h):
		call.Err = fault.Unavailable.Errorf("the catalog of shard-%d's leader has not caught up", r.cfg.Shard)
		r.outbound.answerAtOnce(call)
		return false
	case r.answerFromGuard(h, call):
	case req.GetGet().GetUntil() != peerv1.Until_UNTIL_UNSPECIFIED:
		r.outbound.wait(call, h.Load(req.Id).Record.Instance)
		return false
	case req.StartTerms.GetProbe() && r.wouldStart(h, req):
		// That a start would create something is only a hint.
		call.Response.WouldStart = true
		r.outbound.answerAtOnce(call)
		return false
	case req.GetResult() != nil && !r.results.take(now, h, call):
		return false
	case req.GetResult() == nil:
		call.Err = r.carryOut(now, h, req, call.Response)
	}
	r.saveReceipt(call)
	return true
}

func (r *requests) carryOut(now Time, h *host.Hub, req *peerv1.ShardRequest, resp *peerv1.ShardResponse) (err error) {
	switch op := req.Op.(type) {
	case *peerv1.ShardRequest_Tell:
		err = r.tell(h, req, resp)
	case *peerv1.ShardRequest_Get:
		resp.Instance, resp.Entity = r.runtime.Actor(h, req.Id).Describe(op.Get.Payloads)
		if op.Get.Steered {
			resp.Steered = r.runtime.Actor(h, req.Id).Steered()
		}
	case *peerv1.ShardRequest_Purge:
		resp.Count, err = r.runtime.Purge(h, op.Purge, req.By)
	case *peerv1.ShardRequest_CheckRewind:
		resp.Rewinds, err = r.runtime.Actor(h, req.Id).Orchestration().CheckRewind(op.CheckRewind)
	case *peerv1.ShardRequest_CheckChildRewind:
		resp.Parent, err = r.runtime.Actor(h, req.Id).Orchestration().CheckChildRewind(op.CheckChildRewind)
	case *peerv1.ShardRequest_Inspect:
		heldBy := func(lane *queue.Lane, key string) peerv1.Limit {
			return r.sessions.HeldBy(now.Monotonic, lane, key)
		}
		resp.Inspection = r.runtime.Actor(h, req.Id).Inspect(heldBy)
	case *peerv1.ShardRequest_Scan, *peerv1.ShardRequest_ReadHistory, *peerv1.ShardRequest_ReadChildren:
		// The gate makes sure of the leadership, and Read then does the work.
	default:
		err = fault.Unavailable.Errorf("the leader of shard-%d runs a release that does not know this request", r.cfg.Shard)
	}
	return err
}

// tell passes a client's message to its actor.
func (r *requests) tell(h *host.Hub, req *peerv1.ShardRequest, resp *peerv1.ShardResponse) error {
	if earlier := r.earlierStart(req.StartTerms); earlier != nil {
		resp.InstanceId = earlier.InstanceId
		resp.Unchanged = true
		return nil
	}
	actor, message := r.runtime.Actor(h, req.Id), req.GetTell()
	if err := actor.Admit(message, r.fullDisk); err != nil {
		return err
	}
	starts := actor.Orchestration().WouldStart(message)
	cause := host.Cause{By: req.By, RestartOf: req.StartTerms.GetRestartOf()}
	if err := actor.ReceiveFrom(cause, message); err != nil || req.StartTerms == nil {
		return err
	}
	resp.Unchanged = !starts
	if digest := req.StartTerms.Digest; starts && len(digest) > 0 {
		r.receipts.Save(digest, &storev1.Receipt{InstanceId: req.Id})
	}
	return nil
}

// earlierStart returns the receipt of the start that a client has sent again, or nil.
func (r *requests) earlierStart(terms *peerv1.StartTerms) *storev1.Receipt {
	if !terms.GetResent() || len(terms.Digest) == 0 {
		return nil
	}
	if receipt := r.receipts.Find(terms.Digest); receipt.GetCall() == 0 {
		return receipt
	}
	return nil
}

func (r *requests) wouldStart(h *host.Hub, req *peerv1.ShardRequest) bool {
	return r.earlierStart(req.StartTerms) == nil && r.runtime.Actor(h, req.Id).Orchestration().WouldStart(req.GetTell())
}

// answerFromGuard reports whether a job's request is not to be carried out.
func (r *requests) answerFromGuard(h *host.Hub, call *Call) bool {
	if call.Request.Guard == nil {
		return false
	}
	call.Response.Unchanged, call.Err = r.runtime.Actor(h, call.Request.Id).CheckGuard(call.Request)
	return call.Response.Unchanged || call.Err != nil
}

// answerFromReceipt reports whether the request has been carried out before.
func (r *requests) answerFromReceipt(call *Call) bool {
	if len(call.Request.RequestId) == 0 || r.cfg.Defect == defect.RequestDeduplication {
		return false
	}
	receipt := r.receipts.Find(call.Request.RequestId)
	if receipt == nil || receipt.Call != 0 && receipt.Call != call.Request.Call {
		return false
	}
	call.Response = &peerv1.ShardResponse{Count: receipt.Count, InstanceId: receipt.InstanceId, Unchanged: receipt.Unchanged}
	if receipt.Refusal != "" {
		call.Err = &fault.Error{Kind: fault.Kind(receipt.RefusalKind), Message: receipt.Refusal}
	}
	return true
}

func (r *requests) saveReceipt(call *Call) {
	if len(call.Request.RequestId) == 0 {
		return
	}
	resp := call.Response
	receipt := &storev1.Receipt{Count: resp.Count, InstanceId: resp.InstanceId, Unchanged: resp.Unchanged}
	if call.Err != nil {
		receipt.RefusalKind = int32(fault.From(call.Err).Kind)
		receipt.Refusal = call.Err.Error()
	}
	// The client has been told to send it again, and that must get a fresh answer.
	if fault.Exhausted.Is(call.Err) {
		receipt.Call = call.Request.Call
	}
	r.receipts.Save(call.Request.RequestId, receipt)
}

// revisions knows which revision of the catalog is in force: the latest that no token from before it can have outlived.
type revisions struct {
	current uint64
	later   []adoption
}

type adoption struct {
	revision uint64
	at       time.Duration
}

func (r *revisions) adopt(now time.Duration, revision uint64) {
	r.later = append(r.later, adoption{revision, now})
	r.inForce(now)
}

func (r *revisions) inForce(now time.Duration) uint64 {
	for len(r.later) > 0 && now-r.later[0].at > ratelimit.GrantLifetime {
		r.current = r.later[0].revision
		r.later = r.later[1:]
	}
	return r.current
}
