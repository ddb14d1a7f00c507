package upgrade

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/bench/harness"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func pending() state {
	// A payload of this size is stored under a key of its own.
	input := strings.Repeat("pending ", 20_000)
	return state{
		name:   "pending",
		enter:  func(s *site) { s.start("pending", "Late", input) },
		holds:  func(s *site) error { return s.hasStatus("pending", "PENDING") },
		finish: func(s *site) { s.expectOutput("pending", input) },
	}
}

func activityInHand() state {
	return state{
		name:  "activity in hand",
		enter: func(s *site) { s.start("in-hand", "ChargeThen", "Hang") },
		holds: func(s *site) error {
			return errors.Join(s.hasScheduled("in-hand", "Hang"), s.waitsFor(ordersHub, "in-hand", adminv1.WaitReason_WAIT_REASON_RUNNING))
		},
		finish: func(s *site) {
			s.expectOutput("in-hand", "charged released")
			s.expectOneCharge("in-hand")
		},
	}
}

func activityQueued() state {
	return state{
		name:  "activity queued",
		enter: func(s *site) { s.start("queued", "ChargeThen", "Late") },
		holds: func(s *site) error {
			return errors.Join(s.hasScheduled("queued", "Late"), s.hasStatus("queued", "RUNNING"))
		},
		finish: func(s *site) {
			s.expectOutput("queued", "charged late")
			s.expectOneCharge("queued")
		},
	}
}

func (s *site) hasScheduled(id, activity string) error {
	events, err := s.orders.History(s.t.Context(), id)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(events, func(event *dt.HistoryEvent) bool { return event.GetTaskScheduled().GetName() == activity }) {
		return fmt.Errorf("%s has not scheduled %s", id, activity)
	}
	return nil
}

func waitingForEvent() state {
	return state{
		name: "waiting for an event",
		enter: func(s *site) {
			s.start("listener", "Collect", "")
			s.raise("listener", "note", "before")
		},
		holds: func(s *site) error { return s.waitsFor(ordersHub, "listener", adminv1.WaitReason_WAIT_REASON_EVENT) },
		finish: func(s *site) {
			s.raise("listener", "note", "after", "end")
			s.expectOutput("listener", "before after")
		},
	}
}

func waitingForChild() state {
	return state{
		name:  "waiting for a child",
		enter: func(s *site) { s.start("parent", "Guardian", "child") },
		holds: func(s *site) error {
			return errors.Join(s.waitsFor(ordersHub, "parent", adminv1.WaitReason_WAIT_REASON_CHILD), s.hasStatus("child", "RUNNING"))
		},
		finish: func(s *site) {
			s.raise("child", "note", "grown", "end")
			s.expectOutput("parent", "grown")
		},
	}
}

func familyToTerminate() state {
	return state{
		name:  "family to terminate and purge",
		enter: func(s *site) { s.start("doomed", "Guardian", "doomed-child") },
		holds: func(s *site) error { return s.hasStatus("doomed-child", "RUNNING") },
		finish: func(s *site) {
			s.call("TerminateInstance", &dt.TerminateRequest{InstanceId: "doomed", Recursive: true})
			s.await("the child to end", func() error { return s.hasStatus("doomed-child", "TERMINATED") })
			s.call("PurgeInstances", &dt.PurgeInstancesRequest{Request: &dt.PurgeInstancesRequest_InstanceId{InstanceId: "doomed"}, Recursive: true})
			for _, id := range []string{"doomed", "doomed-child"} {
				if left, err := s.orders.Get(s.t.Context(), id); left != nil || err != nil {
					s.t.Errorf("after the purge, %s is {%v}, %v", id, left, err)
				}
			}
		},
	}
}

// The release kept no record of these children but in themselves.
func childrenOfEarlierRounds() state {
	descendants := []string{"elder", "elder-child", "younger", "younger-child"}
	allAre := func(s *site, status string) (err error) {
		for _, id := range descendants {
			err = errors.Join(err, s.hasStatus(id, status))
		}
		return err
	}
	return state{
		name: "children of earlier rounds",
		enter: func(s *site) {
			s.start("brood", "Brood", "")
			s.raise("brood", "note", "elder", "younger")
		},
		holds: func(s *site) error { return allAre(s, "RUNNING") },
		finish: func(s *site) {
			s.call("TerminateInstance", &dt.TerminateRequest{InstanceId: "brood", Recursive: true})
			s.await("the descendants to end", func() error { return allAre(s, "TERMINATED") })
			purged := new(dt.PurgeInstancesResponse)
			purge := &dt.PurgeInstancesRequest{Request: &dt.PurgeInstancesRequest_InstanceId{InstanceId: "brood"}, Recursive: true}
			if err := s.orders.Call(s.t.Context(), "PurgeInstances", purge, purged); purged.DeletedInstanceCount != 5 {
				s.t.Errorf("the purge gave {%v}, %v", purged, err)
			}
		},
	}
}

func suspendedWithHeldEvents() state {
	return state{
		name: "suspended with held events",
		enter: func(s *site) {
			s.start("suspended", "Collect", "")
			s.await("the first turn", func() error { return s.hasStatus("suspended", "RUNNING") })
			s.call("SuspendInstance", &dt.SuspendRequest{InstanceId: "suspended", Reason: wrapperspb.String("for the upgrade")})
			s.raise("suspended", "note", "one", "two", "end")
		},
		holds: func(s *site) error { return s.hasStatus("suspended", "SUSPENDED") },
		finish: func(s *site) {
			s.call("ResumeInstance", &dt.ResumeRequest{InstanceId: "suspended"})
			s.expectOutput("suspended", "one two")
		},
	}
}

// A record is all that a client can read of a finished instance.
type record struct {
	state   *dt.OrchestrationState
	history *dt.HistoryChunk
}

func (s *site) awaitRecord(id, status string) record {
	s.await(id+" to end", func() error { return s.hasStatus(id, status) })
	found, err := s.readRecord(id)
	harness.Check(s.t, err)
	return found
}

func (s *site) readRecord(id string) (record, error) {
	state, err := s.orders.Get(s.t.Context(), id)
	if err != nil {
		return record{}, err
	}
	events, err := s.orders.History(s.t.Context(), id)
	return record{state: state, history: &dt.HistoryChunk{Events: events}}, err
}

func (s *site) hasRecord(want record) error {
	found, err := s.readRecord(want.state.GetInstanceId())
	if err != nil {
		return err
	}
	if !proto.Equal(found.state, want.state) || !proto.Equal(found.history, want.history) {
		return fmt.Errorf("the instance was\n%v\nand is now\n%v", want, found)
	}
	return nil
}

func completed() state {
	var before record
	return state{
		name: "completed",
		enter: func(s *site) {
			s.start("completed", "Sequence", "done")
			before = s.awaitRecord("completed", "COMPLETED")
		},
		holds: func(s *site) error { return s.hasRecord(before) },
		finish: func(s *site) {
			s.expectOutput("completed", "done+++")
			query := &dt.InstanceQuery{
				RuntimeStatus:    []dt.OrchestrationStatus{dt.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED},
				InstanceIdPrefix: wrapperspb.String("completed"),
			}
			found, err := s.orders.Query(s.t.Context(), query)
			if len(found) != 1 || err != nil {
				s.t.Errorf("a query found %v, %v", found, err)
			}
		},
	}
}

func tagged() state {
	isFound := func(s *site) error {
		found, err := s.nodes[0].Admin().ListInstances(s.t.Context(), &adminv1.ListInstancesRequest{Hub: ordersHub, Tags: map[string]string{"order": "17"}})
		if len(found.GetInstances()) != 1 {
			return fmt.Errorf("a search by its tag found %v, %w", found, err)
		}
		return nil
	}
	return state{
		name: "tagged",
		enter: func(s *site) {
			harness.Check(s.t, s.orders.StartTagged(s.t.Context(), map[string]string{"order": "17"}, "tagged", "Sequence", ""))
			s.awaitRecord("tagged", "COMPLETED")
		},
		holds: isFound,
		finish: func(s *site) {
			// A recursive operation waits for the pass that also builds the index.
			s.cli("instance terminate tagged --recursive --hub " + ordersHub)
			harness.Check(s.t, isFound(s))
			s.cli("instance purge --all --yes --tag order=17 --hub " + ordersHub)
			if state, err := s.orders.Get(s.t.Context(), "tagged"); state != nil || err != nil {
				s.t.Errorf("a purge by its tag left %v, %v", state, err)
			}
		},
	}
}

func failed() state {
	var before record
	return state{
		name: "failed",
		enter: func(s *site) {
			s.start("failed", "ChargeThen", "Fail")
			before = s.awaitRecord("failed", "FAILED")
		},
		holds: func(s *site) error { return s.hasRecord(before) },
		finish: func(s *site) {
			s.call("RewindInstance", &dt.RewindInstanceRequest{InstanceId: "failed", Reason: wrapperspb.String("repaired")})
			s.expectOutput("failed", "charged repaired")
			s.expectOneCharge("failed")
		},
	}
}

func terminated() state {
	var before record
	return state{
		name: "terminated",
		enter: func(s *site) {
			s.start("terminated", "Collect", "")
			s.call("TerminateInstance", &dt.TerminateRequest{InstanceId: "terminated", Output: wrapperspb.String("not wanted")})
			before = s.awaitRecord("terminated", "TERMINATED")
		},
		holds: func(s *site) error { return s.hasRecord(before) },
		finish: func(s *site) {
			s.call("RestartInstance", &dt.RestartInstanceRequest{InstanceId: "terminated"})
			s.raise("terminated", "note", "again", "end")
			s.expectOutput("terminated", "again")
		},
	}
}

func continuedAsNew() state {
	return state{
		name: "continued as new",
		enter: func(s *site) {
			s.start("rounds", "Rounds", "")
			s.raise("rounds", "note", "a", "b")
		},
		holds: func(s *site) error {
			current, err := s.orders.Get(s.t.Context(), "rounds")
			if err == nil && current.GetInput().GetValue() != "ab" {
				return fmt.Errorf("it is not in its third execution: %v", current)
			}
			return err
		},
		finish: func(s *site) {
			s.raise("rounds", "note", "c", "end")
			s.expectOutput("rounds", "abc")
		},
	}
}
