package automation

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/page"
	"github.com/perdure-dev/perdure/actors/engine/state"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/job"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	// A page of the listing has about this many rows, from all shards together.
	listedPerStep     = 500
	leastListedByEach = 16
	// A job's rate is spread over this many steps a second, of at most so many targets.
	stepsPerSecond = 20
	targetsPerStep = 256
	problemsKept   = 100_000
)

// A runningJob takes one job through its steps. Its targets are stored in the order of their creation, so parents come
// before their children, and each is deleted when it has been settled.
type runningJob struct {
	*storev1.Job
	store  kv.Store
	pace   pace
	erased bool
}

func (j *runningJob) targetPrefix() string  { return kv.Key(kv.JobTargetPrefix, j.Number) }
func (j *runningJob) problemPrefix() string { return kv.Key(kv.JobProblemPrefix, j.Number) }

func positionOf(target *storev1.JobTarget) string {
	return kv.Key("", uint64(target.Created)) + target.Id
}

func (j *runningJob) save() { kv.Save(j.store, kv.Key(kv.JobPrefix, j.Number), j.Job) }

func (j *runningJob) erase() {
	j.erased = true
	j.store.Delete(kv.Key(kv.JobPrefix, j.Number))
	j.store.DeleteRange(j.targetPrefix(), kv.PrefixEnd(j.targetPrefix()))
	j.store.DeleteRange(j.problemPrefix(), kv.PrefixEnd(j.problemPrefix()))
}

// attribute keeps an earlier reason unless there is a new one.
func (j *runningJob) attribute(by *storev1.Attribution) {
	j.By = &storev1.Attribution{Subject: by.GetSubject(), Address: by.GetAddress(), Reason: cmp.Or(by.GetReason(), j.By.GetReason()), Job: j.Number}
}

func (j *runningJob) advance(t *tick) {
	switch j.State {
	case job.Listing:
		j.list(t)
	case job.Running, job.Canceling:
		j.act(t)
	default:
	}
}

// list goes from the newest instance back, so it ends however busy the hub is.
func (j *runningJob) list(t *tick) {
	scan := state.ScanOf(j.Filter, peerv1.Detail_DETAIL_BRIEF)
	scan.After = j.Cursor
	scan.Limit = uint32(max(listedPerStep/len(t.index.Shards), leastListedByEach))
	step, began := &Step{Hub: j.Hub, List: &List{Scan: scan}}, t.now.Monotonic
	j.pace.begin(t, step, func(now engine.Time) bool {
		if j.erased || j.State != job.Listing {
			return false
		}
		j.Cause = causeOf(step.Err)
		if step.Err == nil {
			// It rests for as long as it has worked, which leaves the shards to their clients.
			j.pace.notBefore = now.Monotonic + min(now.Monotonic-began, longestBackOff)
			j.addTargets(now, step.List.Found)
		}
		j.save()
		return step.Err != nil
	})
}

func causeOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (j *runningJob) addTargets(now engine.Time, found page.Merged) {
	for _, row := range found.Rows {
		target := job.TargetOf(j.Job, row.Instance)
		key := j.targetPrefix() + positionOf(target)
		// One that is rewound and fails again may be listed by its end twice, if a clock is behind.
		if j.store.Get(key) == nil {
			j.Matched++
			if row.Instance.ParentInstanceId != nil {
				j.Children++
			}
			kv.Save(j.store, key, target)
		}
	}
	j.Cursor = found.Through
	switch {
	case j.Matched > job.MostTargets:
		j.end(now, job.Canceled)
		j.Cause = fmt.Sprintf("more than %d instances match, which is the limit of one job; narrow its filter, as by time", job.MostTargets)
	case found.Through != nil:
	case j.Confirmed:
		j.State = job.Running
	default:
		j.State = job.Ready
	}
}

func (j *runningJob) end(now engine.Time, final storev1.JobState) {
	j.State = final
	j.Ended = now.Wall
	j.Cause = ""
	j.Cursor = nil
	j.store.DeleteRange(j.targetPrefix(), kv.PrefixEnd(j.targetPrefix()))
}

// act begins on the next targets. A job that is being canceled takes only those that it may have begun on before.
func (j *runningJob) act(t *tick) {
	isLast := j.State == job.Canceling
	targets := j.nextTargets(isLast)
	if len(targets) == 0 {
		j.finish(t.now)
		return
	}
	j.SentThrough = []byte(max(string(j.SentThrough), positionOf(targets[len(targets)-1])))
	j.save()
	j.pace.notBefore = t.now.Monotonic + time.Duration(len(targets))*time.Second/time.Duration(j.Rate)
	step := &Step{Hub: j.Hub, Act: &Act{Job: proto.CloneOf(j.Job), Targets: targets}}
	j.pace.begin(t, step, func(engine.Time) bool {
		return !j.erased && j.settle(step.Act, isLast)
	})
}

func (j *runningJob) finish(now engine.Time) {
	if j.State == job.Canceling {
		j.end(now, job.Canceled)
	} else {
		j.end(now, job.Done)
	}
	j.save()
}

func (j *runningJob) nextTargets(onlySent bool) (targets []*storev1.JobTarget) {
	prefix := j.targetPrefix()
	end := kv.PrefixEnd(prefix)
	if onlySent {
		end = prefix + string(j.SentThrough) + "\x00"
	}
	most := min(max(int(j.Rate)/stepsPerSecond, 1), targetsPerStep)
	for _, raw := range j.store.Scan(prefix+string(j.Cursor), end) {
		target := new(storev1.JobTarget)
		if !kv.Decode(j.store, raw, target) {
			break
		}
		targets = append(targets, target)
		if len(targets) == most {
			break
		}
	}
	return targets
}

// settle takes the outcomes of a step, and reports whether all of its targets are to be tried again.
func (j *runningJob) settle(act *Act, isLast bool) (stuck bool) {
	var left int
	j.Cause = ""
	j.Cursor = []byte(positionOf(act.Targets[len(act.Targets)-1]))
	for i, target := range act.Targets {
		err := act.Errs[i]
		switch {
		case !job.MayPass(err):
			j.settleOne(target, err)
		case !isLast:
			if left == 0 {
				j.Cause = err.Error()
				j.Cursor = []byte(positionOf(target))
			}
			left++
		case fault.Exhausted.Is(err):
			j.store.Delete(j.targetPrefix() + positionOf(target))
		default:
			j.settleOne(target, fmt.Errorf("the job was canceled, and it is not known whether this was done: %w", err))
		}
	}
	j.save()
	return left == len(act.Targets)
}

func (j *runningJob) settleOne(target *storev1.JobTarget, err error) {
	j.store.Delete(j.targetPrefix() + positionOf(target))
	if problem := job.Settle(j.Job, target, err); problem != nil && j.Skipped+j.Failed <= problemsKept {
		kv.Save(j.store, j.problemPrefix()+positionOf(target), problem)
	}
}

// problemsAfter also returns the position of the last, if more follow.
func (j *runningJob) problemsAfter(after string, most int) (problems []*storev1.JobProblem, moreAfter []byte) {
	prefix := j.problemPrefix()
	for key, raw := range j.store.Scan(prefix+after+"\x00", kv.PrefixEnd(prefix)) {
		problem := new(storev1.JobProblem)
		if len(problems) == most || !kv.Decode(j.store, raw, problem) {
			return problems, []byte(after)
		}
		problems = append(problems, problem)
		after = key[len(prefix):]
	}
	return problems, nil
}
