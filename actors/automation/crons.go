package automation

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/audit"
	"github.com/perdure-dev/perdure/actors/cron"
	"github.com/perdure-dev/perdure/actors/engine"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	mostCronsInHub = 1000
	// At most this many schedules have a step under way, since each start may hold a large input.
	mostBusyCrons = 64
)

// crons holds all schedules.
type crons struct {
	cfg   Config
	store kv.Store
	// all is in the order of their keys.
	all  []*runningCron
	busy int
	// lastServed is the key of the last that began a step. They take turns from there.
	lastServed string
}

type runningCron struct {
	cron.Schedule
	// key is its hub and its name.
	key  string
	pace pace
	// unreadable is why this node cannot work out its times, if it cannot.
	unreadable error
	deleted    bool
}

func cronKey(hub uint64, name string) string { return kv.Key("", hub) + strings.ToLower(name) }

func openCrons(cfg Config, store kv.Store) *crons {
	cs := &crons{cfg: cfg, store: store}
	for key, raw := range kv.ScanPrefix(store, kv.CronPrefix) {
		r := &runningCron{Schedule: cron.Schedule{Cron: new(storev1.Cron)}, key: key[len(kv.CronPrefix):]}
		if kv.Decode(store, raw, r.Cron) {
			r.Times, r.unreadable = cron.TimesOf(r.Cron, cfg.Zones)
			cs.all = append(cs.all, r)
		}
	}
	return cs
}

func (cs *crons) position(key string) (int, bool) {
	return slices.BinarySearchFunc(cs.all, key, func(r *runningCron, key string) int { return strings.Compare(r.key, key) })
}

func (cs *crons) ofHub(hub uint64) []*runningCron {
	from, _ := cs.position(cronKey(hub, ""))
	to, _ := cs.position(cronKey(hub+1, ""))
	return cs.all[from:to]
}

func (cs *crons) find(c *call, name string) (*runningCron, error) {
	i, found := cs.position(cronKey(c.Hub, name))
	if !found {
		return nil, fault.NotFound.Errorf("the hub %s has no schedule %.80q; `perdure cron list` shows those that it has", c.hub.Path(), name)
	}
	return cs.all[i], nil
}

func (cs *crons) save(r *runningCron) { kv.Save(cs.store, kv.CronPrefix+r.key, r.Cron) }

func (cs *crons) startOf(key string) *pb.ExecutionStartedEvent {
	start := new(pb.ExecutionStartedEvent)
	kv.Load(cs.store, kv.CronStartPrefix+key, start)
	return start
}

// show adds a schedule to the response, if there is one of that name.
func (cs *crons) show(c *call, name string) {
	if r, err := cs.find(c, name); err == nil {
		c.resp.Crons = append(c.resp.Crons, proto.CloneOf(r.Cron))
		c.resp.Start = cs.startOf(r.key)
	}
}

func (cs *crons) get(c *call, name string) error {
	_, err := cs.find(c, name)
	cs.show(c, name)
	return err
}

// list leaves out all but the latest run of each.
func (cs *crons) list(c *call) {
	for _, r := range cs.ofHub(c.Hub) {
		shown := proto.CloneOf(r.Cron)
		shown.Runs = shown.Runs[max(0, len(shown.Runs)-1):]
		c.resp.Crons = append(c.resp.Crons, shown)
	}
}

func (cs *crons) set(c *call, change *peerv1.CronChange) error {
	r, missing := cs.find(c, change.Name)
	switch {
	case r == nil && !change.MayCreate:
		return missing
	case r != nil && !change.MayChange:
		return fault.Exists.Errorf("the schedule %s exists already; change it with `perdure cron update`", r.Name)
	case r == nil && len(cs.ofHub(c.Hub)) >= mostCronsInHub:
		return fault.Exhausted.Errorf("the hub has %d schedules, which is the limit; delete one", mostCronsInHub)
	case r == nil:
		r = &runningCron{key: cronKey(c.Hub, change.Name)}
	}
	changed, err := cron.Changed(r.Cron, change, c.now.Wall, cs.cfg.Zones)
	if err != nil {
		return err
	}
	changed.Hub = c.Hub
	oldStart := cs.startOf(r.key)
	start, err := cron.ChangedStart(oldStart, change)
	if err != nil {
		return err
	}
	if action, detail := describeChange(r.Cron, changed.Cron, oldStart, start); action != "" {
		c.record(action, changed.Name, detail)
	}
	if i, found := cs.position(r.key); !found {
		cs.all = slices.Insert(cs.all, i, r)
	}
	r.Schedule = changed
	r.unreadable = nil
	cs.save(r)
	kv.Save(cs.store, kv.CronStartPrefix+r.key, start)
	return nil
}

// describeChange returns no action if nothing has changed.
func describeChange(old, changed *storev1.Cron, oldStart, start *pb.ExecutionStartedEvent) (action, detail string) {
	settings := audit.Changes(old, changed, "hub", "name", "anchor", "next")
	settings = append(settings, audit.ChangedFields(oldStart, start, "name")...)
	switch {
	case old == nil:
		action = "cron.create"
	case len(settings) == 0:
	case len(settings) > 1 || old.Paused == changed.Paused:
		action = "cron.update"
	case changed.Paused:
		return "cron.pause", ""
	default:
		return "cron.resume", ""
	}
	return action, audit.Detail(settings)
}

func (cs *crons) delete(c *call, name string) error {
	r, err := cs.find(c, name)
	if err != nil {
		return err
	}
	c.record("cron.delete", r.Name, "")
	cs.erase(r)
	cs.all = slices.DeleteFunc(cs.all, func(r *runningCron) bool { return r.deleted })
	return nil
}

func (cs *crons) erase(r *runningCron) {
	r.deleted = true
	cs.store.Delete(kv.CronPrefix + r.key)
	cs.store.Delete(kv.CronStartPrefix + r.key)
}

func (cs *crons) runNow(c *call, name string) (string, error) {
	r, err := cs.find(c, name)
	if err != nil {
		return "", err
	}
	if r.unreadable != nil {
		return "", r.unreadable
	}
	id, err := r.RunNow(c.now.Wall)
	if err == nil {
		c.record("cron.run", r.Name, "as "+id)
		cs.save(r)
	}
	return id, err
}

func (cs *crons) tick(t *tick) {
	first, _ := cs.position(cs.lastServed + "\x00")
	for i := range cs.all {
		r := cs.all[(first+i)%len(cs.all)]
		if t.index.Deleted(r.Hub) {
			cs.erase(r)
		} else if r.unreadable == nil && cs.busy < mostBusyCrons && r.pace.allows(t) {
			cs.advance(t, r)
		}
	}
	cs.all = slices.DeleteFunc(cs.all, func(r *runningCron) bool { return r.deleted })
}

func (cs *crons) advance(t *tick, r *runningCron) {
	upSince := t.now.Wall - (t.now.Monotonic - cs.cfg.UpSince).Microseconds()
	if r.Advance(t.now.Wall, upSince) {
		cs.save(r)
	}
	if len(r.Pending) == 0 {
		if !r.Paused && r.Next != 0 {
			t.wakeIn(time.Duration(min(r.Next-t.now.Wall, longestSleep.Microseconds())) * time.Microsecond)
		}
		return
	}
	step := cs.stepOf(r, t.now.Wall)
	cs.busy++
	cs.lastServed = r.key
	r.pace.begin(t, step, func(now engine.Time) bool {
		cs.busy--
		if r.deleted {
			return false
		}
		again := takeOutcome(r.Schedule, now.Wall, step)
		cs.save(r)
		return again
	})
}

func (cs *crons) stepOf(r *runningCron, now int64) *Step {
	step := &Step{Hub: r.Hub}
	switch run := r.Pending[0]; run.State {
	case cron.Checking:
		step.Check = &Check{ID: r.LastStarted.InstanceId}
	case cron.Replacing:
		by := audit.By(audit.System, "", "the schedule "+r.Name+" replaces it with "+run.InstanceId)
		step.Terminate = &Terminate{ID: r.LastStarted.InstanceId, By: by}
	default:
		isLate := now-run.Due > cs.cfg.ReceiptLifetime.Microseconds()/2
		step.Start = &Start{ID: run.InstanceId, Event: cs.startOf(r.key), Late: isLate}
	}
	return step
}

func takeOutcome(s cron.Schedule, now int64, step *Step) (again bool) {
	switch {
	case step.Start != nil:
		return s.StartAnswered(now, step.Err)
	case step.Err != nil && !fault.NotFound.Is(step.Err):
		s.Delayed(step.Err)
		return true
	case step.Check != nil:
		return s.Checked(now, step.Check.Unfinished)
	}
	s.Replaced()
	return false
}
