package actors_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
)

// This is the worker of the property test. An orchestration's input is its program, a word for each step.

const mostSteps = 6

func (r *run) program(root bool) string {
	steps := []string{"activity", "timer", "signal", "lock", "lock", "lock-and-renew", "renew", "child", "child", "event"}
	if !root {
		steps = steps[:7]
	}
	program := make([]string, 1+r.choose(mostSteps))
	for i := range program {
		program[i] = fmt.Sprint(steps[r.choose(len(steps))], ":@counter@", r.choose(3), ":@counter@", r.choose(3))
		if strings.HasPrefix(program[i], "child") {
			program[i] = "child:" + strings.ReplaceAll(r.program(false), " ", "/")
		}
	}
	return strings.Join(program, " ")
}

// A replay runs a program over a history. It fails the test on any event that a real worker would choke on.
type replay struct {
	*run
	id, execution string
	asked         map[string]bool
	answers       map[string]string
	events        []*pb.HistoryEvent
	next          int32
	actions       []*pb.OrchestratorAction
}

func (r *run) replay(h *handout) *pb.OrchestratorResponse {
	p := &replay{run: r, id: h.id, asked: map[string]bool{}, answers: map[string]string{}}
	var program string
	var clock int64
	suspended := false
	for i, event := range slices.Concat(h.history, h.Events()) {
		switch e := event.EventType.(type) {
		case *pb.HistoryEvent_OrchestratorStarted:
			p.require(actors.Micros(event.Timestamp) >= clock, "a clock that fell", event)
			clock = actors.Micros(event.Timestamp)
		case *pb.HistoryEvent_ExecutionStarted:
			p.require(i == 1, "a start in the wrong place", event)
			program, p.execution = e.ExecutionStarted.Input.GetValue(), e.ExecutionStarted.OrchestrationInstance.ExecutionId.Value
		case *pb.HistoryEvent_ExecutionSuspended, *pb.HistoryEvent_ExecutionResumed:
			suspended = !suspended
			p.require(suspended == (event.GetExecutionSuspended() != nil), "a transition that is none", event)
		case *pb.HistoryEvent_EventRaised:
			p.events = append(p.events, event)
		case *pb.HistoryEvent_TimerFired:
			p.require(actors.Micros(e.TimerFired.FireAt) <= min(clock, r.now), "an early timer", event)
			p.hear(event, p.request(e.TimerFired.TimerId), "")
		case *pb.HistoryEvent_TaskCompleted:
			p.hear(event, p.request(e.TaskCompleted.TaskScheduledId), e.TaskCompleted.Result.GetValue())
		case *pb.HistoryEvent_SubOrchestrationInstanceCompleted:
			p.hear(event, p.request(e.SubOrchestrationInstanceCompleted.TaskScheduledId), e.SubOrchestrationInstanceCompleted.Result.GetValue())
		case *pb.HistoryEvent_SubOrchestrationInstanceFailed:
			p.require(r.terminated, "a child that failed for no cause", event)
			request := p.request(e.SubOrchestrationInstanceFailed.TaskScheduledId)
			p.hear(event, request, request)
		case *pb.HistoryEvent_EntityLockGranted:
			p.hear(event, e.EntityLockGranted.CriticalSectionId, "")
		case *pb.HistoryEvent_EntityOperationCompleted:
			p.hear(event, e.EntityOperationCompleted.RequestId[:len(p.request(0))], e.EntityOperationCompleted.Output.GetValue())
		default:
			p.require(event.EventId >= 0 && !p.asked[p.request(event.EventId)], "a stray event", event)
			p.asked[p.request(event.EventId)] = true
		}
	}
	p.execute(strings.Fields(program), clock)
	return &pb.OrchestratorResponse{Actions: p.actions}
}

func (p *replay) require(ok bool, fault string, event any) {
	if !ok {
		p.failf("%s was shown %s: %v", p.id, fault, event)
	}
}

func (p *replay) request(id int32) string { return fmt.Sprintf("%s-%03d", p.execution, id) }

func (p *replay) hear(event *pb.HistoryEvent, request, answer string) {
	_, again := p.answers[request]
	p.require(p.asked[request] && !again, "an answer to no open question", event)
	p.answers[request] = answer
}

// ask takes an action, written as in scripts with ID for its request id, unless the history shows it.
func (p *replay) ask(format string, args ...any) (answer string, answered bool) {
	request := p.request(p.next)
	if !p.asked[request] {
		action, err := parse(strings.ReplaceAll(fmt.Sprintf(format, args...), "ID", request), &pb.OrchestratorAction{})
		p.require(err == nil, "a bad program", err)
		action.Id, p.actions = p.next, append(p.actions, action)
	}
	p.next++
	answer, answered = p.answers[request]
	return answer, answered
}

func (p *replay) execute(steps []string, clock int64) {
	// The first step may say how many events earlier executions took.
	taken := 0
	for i, step := range steps {
		kind, argument, _ := strings.Cut(step, ":")
		own, answer, done := p.request(p.next), "", true
		switch kind {
		case "taken":
			taken, _ = strconv.Atoi(argument)
		case "activity":
			answer, done = p.ask("scheduleTask: {name: Echo, input: ID}")
		case "child":
			answer, done = p.ask("createSubOrchestration: {instanceId: ID, name: Run, input: %q}", strings.ReplaceAll(argument, "/", " "))
		case "timer":
			_, done = p.ask("createTimer: {fireAt: %s}", show(actors.Timestamp(clock+1e6)))
		case "signal":
			p.ask("sendEntityMessage: {entityOperationSignaled: {requestId: IDadd, operation: add, targetInstanceId: %s}}", strings.Split(argument, ":")[0])
		case "lock", "lock-and-renew":
			done = p.countUnderLock(slices.Compact(strings.Split(argument, ":")), kind == "lock")
		case "event":
			if done = len(p.events) > 0; done {
				taken++
				p.require(p.events[0].GetEventRaised().Name == strconv.Itoa(taken), "an event out of turn", p.events[0])
				p.events = p.events[1:]
			}
		}
		if !done {
			return
		}
		p.require(answer == own || kind != "activity" && kind != "child", "another's result", answer)
		if strings.HasSuffix(kind, "renew") {
			p.ask("completeOrchestration: {orchestrationStatus: CONTINUED_AS_NEW, result: \"taken:%d %s\"}", taken, strings.Join(steps[i+1:], " "))
			p.actions[len(p.actions)-1].GetCompleteOrchestration().CarryoverEvents = p.events
			return
		}
	}
	p.ask("completeOrchestration: {orchestrationStatus: COMPLETED, result: %s}", p.id)
}

func (p *replay) countUnderLock(entities []string, unlock bool) bool {
	const call = "sendEntityMessage: {entityOperationCalled: {requestId: ID%s, operation: %[1]s, input: \"%d\", targetInstanceId: %s}}"
	section := p.request(p.next)
	if _, granted := p.ask("sendEntityMessage: {entityLockRequested: {criticalSectionId: ID, lockSet: [%s]}}", strings.Join(entities, ",")); !granted {
		return false
	}
	for _, id := range entities {
		read, answered := p.ask(call, "get", 0, id)
		if !answered {
			return false
		}
		// It does not wait for the write, which must still come before anyone else's read.
		count, _ := strconv.Atoi(read)
		p.ask(call, "set", count+1, id)
	}
	for _, id := range entities {
		if unlock {
			p.ask("sendEntityMessage: {entityUnlockSent: {criticalSectionId: %s, targetInstanceId: %s}}", section, id)
		}
	}
	return true
}

func operationOf(event *pb.HistoryEvent) (id, name, input string) {
	signal, call := event.GetEntityOperationSignaled(), event.GetEntityOperationCalled()
	return cmp.Or(signal.GetRequestId(), call.GetRequestId()), cmp.Or(signal.GetOperation(), call.GetOperation()), call.GetInput().GetValue()
}

// operate runs some of a batch's operations on a counter.
func (r *run) operate(h *handout) *pb.EntityBatchResult {
	count, _ := strconv.Atoi(h.entity.State.State.GetValue())
	result := new(pb.EntityBatchResult)
	for _, mail := range h.Mail[:1+r.choose(len(h.Mail))] {
		id, name, input := operationOf(mail.Event)
		switch r.ran[h.id] = append(r.ran[h.id], id); name {
		case "add":
			count++
		case "set":
			count, _ = strconv.Atoi(input)
		}
		result.EntityState = wrapperspb.String(strconv.Itoa(count))
		result.Results = append(result.Results, &pb.OperationResult{
			ResultType: &pb.OperationResult_Success{Success: &pb.OperationResultSuccess{Result: result.EntityState}},
		})
	}
	return result
}
