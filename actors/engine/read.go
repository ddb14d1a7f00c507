package engine

import (
	"github.com/perdure-dev/perdure/actors/audit"
	"time"

	"github.com/perdure-dev/perdure/actors/activity"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/shardmap"
	"github.com/perdure-dev/perdure/actors/engine/state"
	"github.com/perdure-dev/perdure/actors/engine/timer"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// These functions may take long, so they read a snapshot and need no engine.

// NeedsRead reports whether a call that has been answered without an error must still be given to Read.
func NeedsRead(call *Call) bool {
	if call.Response.GetRedirect() != nil {
		return false
	}
	switch call.Request.Op.(type) {
	case *peerv1.ShardRequest_Scan, *peerv1.ShardRequest_ReadHistory, *peerv1.ShardRequest_ReadChildren, *peerv1.ShardRequest_ReadAudit:
		return true
	}
	return call.Response.GetInspection().GetActor().GetInstance() != nil
}

// Read completes a call's response from a snapshot that was taken after its answer. It asks timedOut whether to give up.
func Read(snapshot kv.Snapshot, call *Call, timedOut func() bool) (err error) {
	req, resp := call.Request, call.Response
	view, shardMap := state.NewView(snapshot, req.Hub), shardmap.Read(snapshot, req.Shard)
	// A split may have taken the id since the answer.
	if owner := shardMap.Owner(req.Hub, req.Id); req.Id != "" && owner != req.Shard {
		resp.Redirect = &peerv1.Redirect{Shard: owner}
		return nil
	}
	switch op := req.Op.(type) {
	case *peerv1.ShardRequest_Scan:
		resp.SendingTo = shardMap.Departure().GetTo()
		resp.SentThrough = shardMap.Departure().GetSent()
		resp.ShardCount = uint32(len(shardMap.Switched().GetRanges()))
		resp.Rows, err = view.Query(op.Scan, timedOut)
	case *peerv1.ShardRequest_ReadHistory:
		resp.History, err = view.History(req.Id, op.ReadHistory)
	case *peerv1.ShardRequest_ReadChildren:
		view.Children(req.Id, op.ReadChildren, resp)
	case *peerv1.ShardRequest_ReadAudit:
		resp.Rows = audit.Read(snapshot, op.ReadAudit)
	case *peerv1.ShardRequest_Inspect:
		view.CompleteInspection(resp.Inspection)
	}
	return err
}

// No back-off ends later than this from now. The minute allows for an earlier leader whose clock was ahead.
const backOffHorizon = activity.LongestBackOff + time.Minute

// ReadBackOffs finds the work that earlier leaders left in back-off, for Engine.CountBackOffs.
func ReadBackOffs(now Time, snapshot kv.Snapshot) (retries []timer.Retry) {
	for _, hub := range kv.NumbersAfter(snapshot, kv.HubsPrefix) {
		retries = append(retries, timer.ReadRetries(snapshot, hub, now.Wall+backOffHorizon.Microseconds())...)
	}
	return retries
}
