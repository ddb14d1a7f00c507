// Package taskhub serves TaskHubSidecarService, the protocol of the Durable Task SDKs.
//
// One table of methods, which take and return plain messages, stands behind every transport.
// A call is admitted, and its hub found, before its message is read.
package taskhub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/dispatch"
	"github.com/perdure-dev/perdure/cluster/dispatch/pool"
	"github.com/perdure-dev/perdure/cluster/gateway"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
	"github.com/perdure-dev/perdure/rpc/admission"
	"github.com/perdure-dev/perdure/rpc/auth"
)

// Name is the service's name, which has no package.
const Name = "TaskHubSidecarService"

const getWorkItems = "GetWorkItems"

var errPanicked = errors.New("the call's handler panicked")

// Config holds what the service needs of its node.
type Config struct {
	Catalog    *catalog.Catalog
	Gateway    *gateway.Gateway
	Dispatcher *dispatch.Dispatcher
	Gate       *auth.Gate
	// Serving closes once the node can take requests.
	Serving <-chan struct{}
	// Closing ends when the node shuts down, and waits and streams end with it.
	Closing context.Context
	// Observe, if set, is told of each call. It returns the call's context and a function to take the call's error.
	Observe func(ctx context.Context, method string, header func(string) string) (context.Context, func(error))
	// JoinTrace, if set, is given the trace of a start, which SDKs send in the request and not in a header.
	JoinTrace func(ctx context.Context, id string, parent *pb.TraceContext)
	// RequestTimeout is how long a call waits for the node to begin serving.
	RequestTimeout time.Duration
	// ReadTimeout is how long a client's request may take to arrive. The HTTP server must have it too.
	ReadTimeout time.Duration
	// AnswerTimeout is the same for a worker's answer. A worker whose one thread runs a long activity stops in the
	// middle of sending a result, and never sends it again.
	AnswerTimeout time.Duration
}

// Service answers the SDKs for every hub.
type Service struct {
	cfg   Config
	pools pools
	// byName holds the methods, for ServeAs.
	byName map[string]method
}

// New returns a service that is yet to be mounted and registered.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg, pools: newPools(), byName: map[string]method{}}
	for _, m := range s.methods() {
		s.byName[m.name] = m
	}
	return s
}

// A call is one admitted request.
type call struct {
	// header returns the value of a header with a lower-case name.
	header func(name string) string
	// path names the hub. Base SDKs send none, which means the default one.
	path string
	// hub is nil for a method that does not need its hub to exist.
	hub *catalog.Hub
	// connection is the IP:PORT of the caller's end, which all calls on one connection share.
	connection string
	// lastHeard is nil on a connection that is not pinged.
	lastHeard func() time.Time
	ticket    *admission.Ticket

	// skimmer is nil unless the call is a worker's answer. The transport shows it the message's bytes as they are read.
	skimmer *skimmer
	// skimRest reads up to so many bytes that are left of a refused answer, for the skimmer alone.
	skimRest func(most int)
	// handled is true once the gateway has had an answer, and has seen to its work whatever it returned.
	handled bool
}

func newCall(m method, connection string, header func(name string) string) *call {
	c := &call{connection: connection, header: header, path: header("taskhub")}
	if m.answer != nil {
		c.skimmer = &skimmer{fields: m.answer.fields}
	}
	return c
}

func (c *call) identity() pool.Identity {
	credentials := sha256.Sum256([]byte(c.header("authorization")))
	return pool.Identity{
		ID: c.header("workerid"), UserAgent: cmp.Or(c.header("x-user-agent"), c.header("user-agent")),
		Connection: c.connection, Credentials: credentials[:], LastHeard: c.lastHeard,
	}
}

func (s *Service) methods() []method {
	const turn, activity, entity = storev1.WorkKind_WORK_KIND_TURN, storev1.WorkKind_WORK_KIND_ACTIVITY, storev1.WorkKind_WORK_KIND_ENTITY
	g := s.cfg.Gateway
	return []method{
		unary("Hello", 0, func(context.Context, *catalog.Hub, *emptypb.Empty) (*emptypb.Empty, error) {
			return &emptypb.Empty{}, nil
		}),

		unaryCall("StartInstance", 0, resendable(s.start)),
		unary("GetInstance", 0, g.Get),
		unary("WaitForInstanceStart", lasting, g.WaitForStart),
		unary("WaitForInstanceCompletion", lasting, g.WaitForCompletion),
		unary("RaiseEvent", 0, g.RaiseEvent),
		unary("TerminateInstance", 0, g.Terminate),
		unary("SkipGracefulOrchestrationTerminations", 0, g.ForceTerminate),
		unary("SuspendInstance", 0, g.Suspend),
		unary("ResumeInstance", 0, g.Resume),
		unary("RewindInstance", 0, g.Rewind),
		unaryCall("RestartInstance", 0, resendable(g.Restart)),
		unary("QueryInstances", 0, g.Query),
		unary("ListInstanceIds", 0, g.ListIDs),
		unary("PurgeInstances", 0, g.Purge),
		stream("StreamInstanceHistory", s.streamHistory),

		unary("SignalEntity", 0, g.Signal),
		unary("GetEntity", 0, g.GetEntity),
		unary("QueryEntities", 0, g.QueryEntities),
		unary("CleanEntityStorage", 0, g.CleanEntities),

		stream(getWorkItems, s.getWorkItems),
		answering("CompleteOrchestratorTask", bulky, turn, g.CompleteTurn),
		answering("CompleteActivityTask", bulky, activity, g.CompleteActivity),
		answering("CompleteEntityTask", bulky, entity, g.CompleteEntity),
		answering("AbandonTaskOrchestratorWorkItem", 0, turn, abandon[*pb.AbandonOrchestrationTaskRequest, pb.AbandonOrchestrationTaskResponse](g, turn)),
		answering("AbandonTaskActivityWorkItem", 0, activity, abandon[*pb.AbandonActivityTaskRequest, pb.AbandonActivityTaskResponse](g, activity)),
		answering("AbandonTaskEntityWorkItem", 0, entity, abandon[*pb.AbandonEntityTaskRequest, pb.AbandonEntityTaskResponse](g, entity)),

		unaryCall("CreateTaskHub", hubless, s.createHub),
		unaryCall("DeleteTaskHub", hubless, s.deleteHub),
	}
}

// serve is the way of every call, on any transport. It returns the call's error as a fault.
func (s *Service) serve(ctx context.Context, m method, c *call, run func(context.Context) error) (err error) {
	if s.cfg.Observe != nil {
		var observed func(error)
		ctx, observed = s.cfg.Observe(ctx, m.name, c.header)
		defer func() { observed(err) }()
	}
	defer func() {
		if err != nil && m.answer != nil && !c.handled {
			s.answerRefused(ctx, m, c, err)
		}
	}()
	err = errPanicked // What the deferred calls see if the next line never returns.
	return s.admit(ctx, m, c, run)
}

// admit runs a call if there is a place for it, its caller is allowed and its hub exists.
func (s *Service) admit(ctx context.Context, m method, c *call, run func(context.Context) error) (err error) {
	c.ticket, err = s.pools.of(m).Admit(s.ownerOf(c))
	if err != nil {
		return err
	}
	defer c.ticket.Release()
	if err := s.awaitServing(ctx); err != nil {
		return err
	}
	caller := auth.Caller{Authorization: c.header("authorization"), RemoteAddr: c.connection}
	switch {
	case m.traits&lasting != 0:
		var stop func()
		if ctx, stop, err = s.watch(ctx, caller, m.procedure, c.path); err == nil {
			defer stop()
		}
	case m.traits&audited != 0:
		ctx, err = s.cfg.Gate.AuthorizeChange(auth.WithOrigin(ctx, c.connection, c.header(auth.ReasonHeader)), caller, m.procedure, c.path)
	default:
		err = s.cfg.Gate.Authorize(ctx, caller, m.procedure, c.path)
	}
	if err == nil && m.traits&hubless == 0 {
		c.hub, err = s.cfg.Catalog.Hub(ctx, c.path)
	}
	if err != nil {
		return err
	}
	if err := run(ctx); err != nil {
		return blame(ctx, err)
	}
	return nil
}

func (s *Service) awaitServing(ctx context.Context) error {
	select {
	case <-s.cfg.Serving:
		return nil
	default:
	}
	select {
	case <-s.cfg.Serving:
		return nil
	case <-ctx.Done():
	case <-s.cfg.Closing.Done():
	case <-time.After(s.cfg.RequestTimeout):
	}
	return fault.Unavailable.Errorf("this node is not ready; /readyz says what it is waiting for")
}

// watch gives a lasting call a context that ends, with a cause, if its token is revoked or the node closes.
func (s *Service) watch(ctx context.Context, caller auth.Caller, procedure, path string) (context.Context, func(), error) {
	ctx, stopTimer := endBeforeDeadline(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(s.cfg.Closing, func() { cancel(fault.Unavailable.Errorf("this node is shutting down")) })
	release := func() {
		forget()
		cancel(nil)
		stopTimer()
	}
	watched, stop, err := s.cfg.Gate.Watch(ctx, caller, procedure, path)
	if err != nil {
		release()
		return nil, nil, err
	}
	return watched, func() { stop(); release() }, nil
}

// blame prefers the reason for which a call was ended to the error that the ending caused.
func blame(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil && !fault.Internal.Is(cause) {
		return cause
	}
	return err
}

func (s *Service) start(ctx context.Context, hub *catalog.Hub, req *pb.CreateInstanceRequest, resent bool) (*pb.CreateInstanceResponse, error) {
	resp, err := s.cfg.Gateway.Start(ctx, hub, req, resent)
	if resp != nil && s.cfg.JoinTrace != nil {
		s.cfg.JoinTrace(ctx, resp.InstanceId, req.ParentTraceContext)
	}
	return resp, err
}

func (s *Service) getWorkItems(ctx context.Context, c *call, req *pb.GetWorkItemsRequest, send func(*pb.WorkItem) error) error {
	who := c.identity()
	omitPings := predatesHealthPings(who, req)
	return s.cfg.Dispatcher.Serve(ctx, c.hub, who, req, func(encoded []byte) error {
		if omitPings && isHealthPing(encoded) {
			return nil
		}
		// Unknown fields are written as they are, so a history goes out without having been decoded.
		item := new(pb.WorkItem)
		item.ProtoReflect().SetUnknown(encoded)
		return send(item)
	})
}

func (s *Service) streamHistory(ctx context.Context, c *call, req *pb.StreamInstanceHistoryRequest, send func(*pb.HistoryChunk) error) error {
	return s.cfg.Gateway.History(ctx, c.hub, req, send)
}

// resendable tells a handler whether the caller's gRPC library has sent the request before.
func resendable[Req, Resp any](handle func(context.Context, *catalog.Hub, *Req, bool) (*Resp, error)) func(context.Context, *call, *Req) (*Resp, error) {
	return func(ctx context.Context, c *call, req *Req) (*Resp, error) {
		attempts := c.header("grpc-previous-rpc-attempts")
		return handle(ctx, c.hub, req, attempts != "" && attempts != "0")
	}
}

func abandon[Req interface{ GetCompletionToken() string }, Resp any](
	g *gateway.Gateway, kind storev1.WorkKind,
) func(context.Context, *catalog.Hub, Req) (*Resp, error) {
	return func(ctx context.Context, hub *catalog.Hub, req Req) (*Resp, error) {
		return new(Resp), g.Abandon(ctx, hub, kind, req.GetCompletionToken())
	}
}

func (s *Service) createHub(ctx context.Context, c *call, req *pb.CreateTaskHubRequest) (*pb.CreateTaskHubResponse, error) {
	return &pb.CreateTaskHubResponse{}, s.changeHubs(ctx, func(record *storev1.Catalog) error {
		if req.RecreateIfExists {
			catalog.EmptyHub(record, c.path)
		}
		_, err := catalog.EnsureHub(record, c.path)
		return err
	})
}

func (s *Service) deleteHub(ctx context.Context, c *call, _ *pb.DeleteTaskHubRequest) (*pb.DeleteTaskHubResponse, error) {
	return &pb.DeleteTaskHubResponse{}, s.changeHubs(ctx, func(record *storev1.Catalog) error {
		catalog.DeleteHub(record, c.path)
		return nil
	})
}

// changeHubs returns once no shard serves a hub that the change removed.
func (s *Service) changeHubs(ctx context.Context, change func(*storev1.Catalog) error) error {
	view, err := s.cfg.Catalog.Update(ctx, change)
	if err != nil {
		return err
	}
	if err := s.cfg.Gateway.InForce(ctx, view.Revision); err != nil {
		return fault.Uncertain.Errorf("the change was made, but not every shard has confirmed it: %v", err)
	}
	return nil
}
