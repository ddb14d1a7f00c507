package job

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/limit"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const causeBytes = 400

// ErrUntried is the outcome of a rewind that has been made, and is still on trial.
var ErrUntried = errors.New("no worker has tried the rewind yet")

// TargetOf returns a listed instance as a target. One that has not finished stays the same target when it continues as new.
func TargetOf(j *storev1.Job, s *pb.OrchestrationState) *storev1.JobTarget {
	target := &storev1.JobTarget{Id: s.InstanceId, Created: actors.Micros(s.CreatedTimestamp)}
	if !actsOnLive(j) {
		target.ExecutionId = s.ExecutionId.GetValue()
	}
	return target
}

// Request returns the one that carries a job out on a target, with no shard and no request id.
// For a restart under a new id, it reads what is to be started.
func Request(j *storev1.Job, target *storev1.JobTarget) *peerv1.ShardRequest {
	req := &peerv1.ShardRequest{
		Hub: j.Hub, Id: target.Id, By: j.By,
		Guard: &peerv1.Guard{Created: target.Created, ExecutionId: target.ExecutionId, Filter: j.Filter},
	}
	switch {
	case j.Action == Purge:
		targets := []*peerv1.Purge_Target{{Id: target.Id, ExecutionId: target.ExecutionId}}
		req.Op = &peerv1.ShardRequest_Purge{Purge: &peerv1.Purge{Targets: targets, Strict: true}}
	case j.NewId:
		req.Op = &peerv1.ShardRequest_Get{Get: &peerv1.Get{Payloads: true}}
	default:
		req.Op = &peerv1.ShardRequest_Tell{Tell: message(j)}
	}
	if j.Action == Restart && !j.NewId {
		req.StartTerms = &peerv1.StartTerms{}
	}
	return req
}

func message(j *storev1.Job) *storev1.Message {
	var reason, output *wrapperspb.StringValue
	if text := j.By.GetReason(); text != "" {
		reason = wrapperspb.String(text)
		quoted, _ := json.Marshal(text) // A string cannot fail. SDKs read an output as JSON.
		output = wrapperspb.String(string(quoted))
	}
	switch j.Action {
	case Terminate:
		return &storev1.Message{Kind: &storev1.Message_Terminate{Terminate: &storev1.Terminate{Output: output, Recursive: j.Recursive}}}
	case Suspend:
		return &storev1.Message{Kind: &storev1.Message_Suspend{Suspend: &storev1.Suspend{Reason: reason}}}
	case Resume:
		return &storev1.Message{Kind: &storev1.Message_Resume{Resume: &storev1.Resume{Reason: reason}}}
	case Rewind:
		return &storev1.Message{Kind: &storev1.Message_Rewind{Rewind: &storev1.Rewind{Reason: reason}}}
	default:
		return &storev1.Message{Kind: &storev1.Message_Restart{Restart: &storev1.Restart{}}}
	}
}

// NewID returns the id under which a job restarts a target. It is the same each time, so a repeat starts nothing.
func NewID(j *storev1.Job, target *storev1.JobTarget) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", j.Number, j.Created, target.Id))
	return hex.EncodeToString(sum[:16])
}

// MayPass reports whether the cause of an error may go away, so that the target is to be tried again.
func MayPass(err error) bool {
	return fault.Unavailable.Is(err) || fault.Uncertain.Is(err) || fault.Exhausted.Is(err)
}

// Settle counts a target's outcome. It returns what to list, unless the job has done what it was to.
func Settle(j *storev1.Job, target *storev1.JobTarget, err error) *storev1.JobProblem {
	if errors.Is(err, ErrUntried) {
		j.Untried++
		err = nil
	}
	if err == nil {
		j.Done++
		return nil
	}
	problem := &storev1.JobProblem{Id: target.Id, Skipped: fault.NotFound.Is(err), Cause: limit.Clip(err.Error(), causeBytes)}
	if problem.Skipped {
		j.Skipped++
	} else {
		j.Failed++
	}
	return problem
}
