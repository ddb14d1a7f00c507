package manage

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/perdure-dev/perdure/bench/harness"
)

// admits gives, for every procedure, the initials of the roles that may call it: contributor, data-contributor,
// worker, reader and monitor. A plus takes a role from each side, and a star any valid token.
// It is written apart from the server's table, to check that one.
var admits = map[string]string{
	"dwr": "Hello StreamInstanceHistory",
	"dr": "GetInstance WaitForInstanceStart WaitForInstanceCompletion QueryInstances ListInstanceIds GetEntity QueryEntities " +
		"ListInstances GetHistory ExplainInstance ListEntities CountInstances GetJob ListJobs GetCron ListCrons",
	"dw": "GetWorkItems CompleteActivityTask CompleteOrchestratorTask CompleteEntityTask " +
		"AbandonTaskActivityWorkItem AbandonTaskOrchestratorWorkItem AbandonTaskEntityWorkItem",
	"d": "StartInstance RewindInstance RestartInstance RaiseEvent TerminateInstance SuspendInstance ResumeInstance PurgeInstances " +
		"SignalEntity CleanEntityStorage SkipGracefulOrchestrationTerminations SteerInstance CreateJob ConfirmJob CancelJob SetCron RunCron DeleteCron",
	"cdr": "GetStatus GetScheduler GetHub GetBacklog ListWorkers GetTaskUsage GetQueueRates GetLoad " +
		"GetPubSub ListPubSubs GetPubSubUsage GetPrices ListAudit",
	"c": "CreateTaskHub DeleteTaskHub RemoveNode SetScheduler DeleteScheduler CreateHub UpdateHub DeleteHub SetQueue DeleteQueue " +
		"SetAuditRetention SplitShard RevokeToken ListRevocations CreatePubSub UpdatePubSub DeletePubSub GetPubSubKeys RegeneratePubSubKey GetTraceToken RecordPubSubUsage UpdatePrices",
	"c+dr": "Backup ConfirmBackup",
	"*":    "GetCaller GetChange ListSchedulers ListHubs",
}

// The calls name a scheduler that cannot exist, so those that are admitted change nothing.
const noScheduler, noHub = "x", "nowhere/hub"

// procedures lists every method of the services that clients can reach.
func procedures() (methods []protoreflect.MethodDescriptor) {
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			if service := file.Services().Get(i); service.Name() == "TaskHubSidecarService" || file.Package() == "perdure.admin.v1" {
				for j := range service.Methods().Len() {
					methods = append(methods, service.Methods().Get(j))
				}
			}
		}
		return true
	})
	return methods
}

// requestFor returns a request that names only its scope, and whether that scope is a hub.
func requestFor(t *testing.T, method protoreflect.MethodDescriptor) (request *emptypb.Empty, inHub bool) {
	message := dynamicpb.NewMessage(method.Input())
	fields := method.Input().Fields()
	if field := fields.ByName("hub"); field != nil {
		message.Set(field, protoreflect.ValueOfString(noHub))
	} else if field := fields.ByName("scheduler"); field != nil {
		message.Set(field, protoreflect.ValueOfString(noScheduler))
	}
	encoded, err := proto.Marshal(message)
	harness.Check(t, err)
	request = new(emptypb.Empty)
	request.ProtoReflect().SetUnknown(encoded)
	return request, fields.ByName("hub") != nil || method.Parent().Name() == "TaskHubSidecarService"
}

type caller struct {
	// roles has an initial for each role, which holds on the cluster or else on one hub.
	roles, hub string
	*harness.Node
}

func (c caller) overGRPC(t *testing.T, conn *grpc.ClientConn, procedure string, request *emptypb.Empty) connect.Code {
	ctx := metadata.AppendToOutgoingContext(harness.Deadline(t), "taskhub", noHub, "authorization", "Bearer "+c.Access.Token)
	return connect.Code(status.Code(conn.Invoke(ctx, procedure, request, new(emptypb.Empty))))
}

func (c caller) overConnect(t *testing.T, web *http.Client, procedure string, request *emptypb.Empty, streams bool) connect.Code {
	client := connect.NewClient[emptypb.Empty, emptypb.Empty](web, c.URL()+procedure)
	call := connect.NewRequest(request)
	call.Header().Set("taskhub", noHub)
	call.Header().Set("Authorization", "Bearer "+c.Access.Token)
	var err error
	if streams {
		stream, failed := client.CallServerStream(harness.Deadline(t), call)
		harness.Check(t, failed)
		stream.Receive()
		err = errors.Join(stream.Err(), stream.Close())
	} else {
		_, err = client.CallUnary(harness.Deadline(t), call)
	}
	if err == nil {
		return 0
	}
	return connect.CodeOf(err)
}

func TestEveryProcedureAdmitsExactlyItsRoles(t *testing.T) {
	t.Parallel()
	f := secured(t)
	const all = "contributor:%,data-contributor:%,worker:%,reader:%"
	callers := []caller{
		{Node: f.as("")},
		{roles: "cr", Node: f.as(f.token(t, "app", "contributor,reader"))},
		{roles: "cdwr", hub: noHub, Node: f.as(f.token(t, "app", strings.ReplaceAll(all, "%", noHub)))},
		{roles: "cdwr", hub: "nowhere/other", Node: f.as(f.token(t, "app", strings.ReplaceAll(all, "%", "nowhere/other")))},
	}
	for _, role := range []string{"contributor", "data-contributor", "worker", "reader", "monitor"} {
		callers = append(callers, caller{roles: role[:1], Node: f.as(f.token(t, "app", role))})
	}
	conn := harness.Dial(t, "", f.as("")).Conn()
	web := &http.Client{Transport: &http.Transport{TLSClientConfig: f.Access.TLS}}
	defer web.CloseIdleConnections()

	for _, method := range procedures() {
		procedure := "/" + string(method.Parent().FullName()) + "/" + string(method.Name())
		rule := ""
		for roles, names := range admits {
			if slices.Contains(strings.Fields(names), string(method.Name())) {
				rule = roles
			}
		}
		if rule == "" {
			t.Errorf("%s has no rule", procedure)
			continue
		}
		request, inHub := requestFor(t, method)
		for _, c := range callers {
			var want connect.Code
			switch inScope := c.hub == "" || (inHub && c.hub == noHub); {
			case c.roles == "":
				want = connect.CodeUnauthenticated
			case rule != "*" && (!inScope || slices.ContainsFunc(strings.Split(rule, "+"), func(some string) bool { return !strings.ContainsAny(some, c.roles) })):
				want = connect.CodePermissionDenied
			}
			answers := []connect.Code{c.overConnect(t, web, procedure, request, method.IsStreamingServer())}
			if method.Parent().Name() == "TaskHubSidecarService" {
				answers = append(answers, c.overGRPC(t, conn, procedure, request))
			}
			for _, got := range answers {
				refused := got == connect.CodeUnauthenticated || got == connect.CodePermissionDenied
				if (refused || want != 0) && got != want || got == connect.CodeUnimplemented || got == connect.CodeInternal {
					t.Errorf("%s, for the roles %q on %q: got %v, want %v", procedure, c.roles, c.hub, answers, want)
				}
			}
		}
	}
}

// A node refuses to start with a plain route that has no rule, so this need only try each that has one.
func TestEveryPlainRouteAdmitsExactlyItsRoles(t *testing.T) {
	t.Parallel()
	f := secured(t)
	const anyone, scheduler = "-cdwrm", "/subscriptions/s/resourceGroups/g/providers/Microsoft.DurableTask/schedulers/default?api-version=2025-11-01"
	tokens := map[string]string{"-": ""}
	for _, role := range []string{"contributor", "data-contributor", "worker", "reader", "monitor"} {
		tokens[role[:1]] = f.token(t, "app", role)
	}
	for path, admitted := range map[string]string{
		"/": anyone, "/dashboard/main.js": anyone, "/healthz": anyone, "/readyz": anyone, "/readyz/node": anyone,
		"/metrics": "cdrm", scheduler: "c",
		// It takes its token in a header of its own.
		"/identity/token?api-version=2019-08-01&resource=https://durabletask.io": "",
	} {
		for role, token := range tokens {
			code, _, err := f.as(token).Get(t.Context(), path)
			refused := code == http.StatusUnauthorized || code == http.StatusForbidden
			if want := strings.Contains(admitted, role); err != nil || want && code != http.StatusOK || !want && !refused {
				t.Errorf("%s, for the role %q: got %d, %v", path, role, code, err)
			}
		}
	}
}
