package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/worker"
	"github.com/perdure-dev/perdure/bench/workload"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
)

// The ceiling is the server's RPC stack with the least logic behind it that can run W: no disk, no checks, no tokens.
// It runs in a process of its own, which is this program with a variable set.
const ceilingVariable = "LOAD_SERVE_CEILING"

func ceilingRig(t harness.T) *rig {
	self, err := os.Executable()
	harness.Check(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), ceilingVariable+"=1"), os.Stderr
	output, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // Its context has killed it.
	address, err := bufio.NewReader(output).ReadString('\n')
	harness.Check(t, err)
	dial := func() *worker.Client { return harness.DialAddrs(t, "default", []string{strings.TrimSpace(address)}) }
	r := &rig{t: t, clients: []*worker.Client{dial()}, cpu: func() time.Duration { return harness.CPUOf(cmd.Process.Pid) }}
	harness.Work(t, dial(), r.paced(workload.NewWorker()))
	return r
}

type ceiling struct {
	items     chan *dt.WorkItem
	instances sync.Map
}

type ceilingInstance struct {
	history []*dt.HistoryEvent
	output  chan *wrapperspb.StringValue
}

func serveCeiling() error {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	c := &ceiling{items: make(chan *dt.WorkItem, 1<<16)}
	server := grpc.NewServer(grpc.StaticStreamWindowSize(64<<10), grpc.StaticConnWindowSize(16<<20), grpc.NumStreamWorkers(512))
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "TaskHubSidecarService", Streams: []grpc.StreamDesc{
		unary("StartInstance", c.start), unary("WaitForInstanceCompletion", c.wait),
		unary("CompleteOrchestratorTask", c.completeTurn), unary("CompleteActivityTask", c.completeActivity),
		{StreamName: "GetWorkItems", ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) (err error) {
			for err == nil {
				err = stream.SendMsg(<-c.items)
			}
			return err
		}},
	}}, nil)
	fmt.Println(listener.Addr())
	return server.Serve(listener)
}

func unary[Req any](name string, handle func(*Req) any) grpc.StreamDesc {
	return grpc.StreamDesc{StreamName: name, ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
		req := new(Req)
		if err := stream.RecvMsg(req); err != nil {
			return err
		}
		return stream.SendMsg(handle(req))
	}}
}

func (c *ceiling) instance(id string) *ceilingInstance {
	found, _ := c.instances.Load(id)
	instance, _ := found.(*ceilingInstance)
	return instance
}

func (c *ceiling) turn(id string, event *dt.HistoryEvent) {
	instance, now := c.instance(id), timestamppb.Now()
	event.Timestamp = now
	past := instance.history
	instance.history = append(past, &dt.HistoryEvent{Timestamp: now, EventType: &dt.HistoryEvent_OrchestratorStarted{}}, event)
	c.items <- &dt.WorkItem{Request: &dt.WorkItem_OrchestratorRequest{
		OrchestratorRequest: &dt.OrchestratorRequest{InstanceId: id, PastEvents: past, NewEvents: instance.history[len(past):]},
	}}
}

func (c *ceiling) start(req *dt.CreateInstanceRequest) any {
	c.instances.Store(req.InstanceId, &ceilingInstance{output: make(chan *wrapperspb.StringValue, 1)})
	c.turn(req.InstanceId, &dt.HistoryEvent{EventType: &dt.HistoryEvent_ExecutionStarted{ExecutionStarted: &dt.ExecutionStartedEvent{Name: req.Name, Input: req.Input}}})
	return &dt.CreateInstanceResponse{InstanceId: req.InstanceId}
}

func (c *ceiling) wait(req *dt.GetInstanceRequest) any {
	defer c.instances.Delete(req.InstanceId)
	return &dt.GetInstanceResponse{Exists: true, OrchestrationState: &dt.OrchestrationState{
		OrchestrationStatus: dt.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED, Output: <-c.instance(req.InstanceId).output,
	}}
}

func (c *ceiling) completeTurn(req *dt.OrchestratorResponse) any {
	instance, action := c.instance(req.InstanceId), req.Actions[0]
	if task := action.GetScheduleTask(); task == nil {
		instance.output <- action.GetCompleteOrchestration().GetResult()
	} else {
		instance.history = append(instance.history, &dt.HistoryEvent{
			EventId: action.Id, EventType: &dt.HistoryEvent_TaskScheduled{TaskScheduled: &dt.TaskScheduledEvent{Name: task.Name, Input: task.Input}},
		})
		c.items <- &dt.WorkItem{Request: &dt.WorkItem_ActivityRequest{ActivityRequest: &dt.ActivityRequest{
			Name: task.Name, Input: task.Input, TaskId: action.Id, OrchestrationInstance: &dt.OrchestrationInstance{InstanceId: req.InstanceId},
		}}}
	}
	return &dt.CompleteTaskResponse{}
}

func (c *ceiling) completeActivity(req *dt.ActivityResponse) any {
	c.turn(req.InstanceId, &dt.HistoryEvent{EventType: &dt.HistoryEvent_TaskCompleted{TaskCompleted: &dt.TaskCompletedEvent{TaskScheduledId: req.TaskId, Result: req.Result}}})
	return &dt.CompleteTaskResponse{}
}
