package automation

import (
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/job"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// These bounds are for each hub.
const (
	mostOpenJobs  = 16
	endedJobsKept = 100
)

const (
	// A job that has not been confirmed by then is deleted.
	confirmWithin   = time.Hour
	problemsPerPage = 1000
)

// jobs holds all jobs, and answers users about them.
type jobs struct {
	store kv.Store
	// all is in the order of their numbers.
	all []*runningJob
}

func openJobs(store kv.Store) *jobs {
	js := &jobs{store: store}
	for _, raw := range kv.ScanPrefix(store, kv.JobPrefix) {
		stored := new(storev1.Job)
		if kv.Decode(store, raw, stored) {
			js.all = append(js.all, &runningJob{Job: stored, store: store})
		}
	}
	return js
}

func (js *jobs) find(c *call, number uint64) (*runningJob, error) {
	i := slices.IndexFunc(js.all, func(j *runningJob) bool { return j.Number == number && j.Hub == c.Hub })
	if i < 0 {
		return nil, fault.NotFound.Errorf("the hub %s has no job %d; `perdure job list` shows those that it has", c.hub.Path(), number)
	}
	return js.all[i], nil
}

func (js *jobs) ofHub(hub uint64, hasEnded bool) (found []*runningJob) {
	for _, j := range js.all {
		if j.Hub == hub && job.HasEnded(j.Job) == hasEnded {
			found = append(found, j)
		}
	}
	return found
}

// show adds a job to the response, if there is one with that number.
func (js *jobs) show(c *call, number uint64) {
	if j, err := js.find(c, number); err == nil {
		c.resp.Jobs = append(c.resp.Jobs, proto.CloneOf(j.Job))
	}
}

func (js *jobs) list(c *call) {
	for _, j := range slices.Backward(js.all) {
		if j.Hub == c.Hub {
			c.resp.Jobs = append(c.resp.Jobs, proto.CloneOf(j.Job))
		}
	}
}

func (js *jobs) get(c *call, get *peerv1.AutomationRequest_GetJob) error {
	j, err := js.find(c, get.Number)
	if err != nil {
		return err
	}
	js.show(c, j.Number)
	if get.Problems > 0 {
		c.resp.Problems, c.resp.MoreAfter = j.problemsAfter(string(get.After), min(int(get.Problems), problemsPerPage))
	}
	return nil
}

func (js *jobs) create(c *call, asked *storev1.Job) (uint64, error) {
	stored, err := job.New(asked, c.now.Wall)
	if err != nil {
		return 0, err
	}
	if len(js.ofHub(c.Hub, false)) >= mostOpenJobs {
		return 0, fault.Exhausted.Errorf("the hub has %d jobs that have not ended, which is the limit; wait for one, or see `perdure job list` and cancel one", mostOpenJobs)
	}
	ended := js.ofHub(c.Hub, true)
	for _, old := range ended[:max(0, len(ended)+1-endedJobsKept)] {
		js.remove(old)
	}
	stored.Hub = c.Hub
	stored.Number = kv.LoadNumber(js.store, kv.LastJobKey) + 1
	kv.SaveNumber(js.store, kv.LastJobKey, stored.Number)
	j := &runningJob{Job: stored, store: js.store}
	js.all = append(js.all, j)
	j.attribute(c.By)
	if j.Confirmed {
		recordJob(c, j, "job.start")
	}
	j.save()
	return j.Number, nil
}

func recordJob(c *call, j *runningJob, action string) {
	c.record(action, strconv.FormatUint(j.Number, 10), job.Verb(j.Action))
}

// confirm makes the job that of whoever confirms it.
func (js *jobs) confirm(c *call, number uint64) error {
	j, err := js.find(c, number)
	switch {
	case err != nil, j.Confirmed && j.State != job.Canceled:
		return err
	case j.State == job.Canceled:
		return fault.WrongState.Errorf("job %d has been canceled", number)
	}
	j.Confirmed = true
	if j.State == job.Ready {
		j.State = job.Running
	}
	j.attribute(c.By)
	c.By = j.By
	recordJob(c, j, "job.start")
	j.save()
	return nil
}

func (js *jobs) cancel(c *call, number uint64) error {
	j, err := js.find(c, number)
	switch {
	case err != nil:
		return err
	case !j.Confirmed:
		j.State = job.Canceled
		js.show(c, number)
		js.remove(j)
		return nil
	case j.State == job.Done:
		return fault.WrongState.Errorf("job %d is done already", number)
	case j.State == job.Canceling, j.State == job.Canceled:
		return nil
	}
	j.State = job.Canceling
	recordJob(c, j, "job.cancel")
	j.save()
	return nil
}

func (js *jobs) remove(j *runningJob) {
	j.erase()
	js.all = slices.DeleteFunc(js.all, func(other *runningJob) bool { return other == j })
}

func (js *jobs) tick(t *tick) {
	for _, j := range slices.Clone(js.all) {
		isAbandoned := !j.Confirmed && t.now.Wall-j.Created > confirmWithin.Microseconds()
		if isAbandoned || t.index.Deleted(j.Hub) {
			js.remove(j)
		} else if j.pace.allows(t) {
			j.advance(t)
		}
	}
}
