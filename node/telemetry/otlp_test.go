package telemetry_test

import (
	"context"
	"encoding/hex"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	metrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traces "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/bench/harness"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
)

// receiver notes each metric as its name, and each span as "name trace parent".
type receiver struct {
	mu   sync.Mutex
	seen []string
	text string
}

type spanReceiver struct {
	traces.UnimplementedTraceServiceServer
	*receiver
}

func (r spanReceiver) Export(_ context.Context, req *traces.ExportTraceServiceRequest) (*traces.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text += prototext.Format(req)
	for _, span := range req.ResourceSpans[0].ScopeSpans[0].Spans {
		r.seen = append(r.seen, span.Name+" "+hex.EncodeToString(span.TraceId)+" "+hex.EncodeToString(span.ParentSpanId))
	}
	return &traces.ExportTraceServiceResponse{}, nil
}

type metricReceiver struct {
	metrics.UnimplementedMetricsServiceServer
	*receiver
}

func (r metricReceiver) Export(_ context.Context, req *metrics.ExportMetricsServiceRequest) (*metrics.ExportMetricsServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, metric := range req.ResourceMetrics[0].ScopeMetrics[0].Metrics {
		r.seen = append(r.seen, metric.Name)
	}
	return &metrics.ExportMetricsServiceResponse{}, nil
}

// bench/interop/telemetry follows a trace through the official SDK, over HTTP.
func TestANodeExportsOverGRPCAndFlushesWhenItStops(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	harness.Check(t, err)
	got, server := new(receiver), grpc.NewServer()
	traces.RegisterTraceServiceServer(server, spanReceiver{receiver: got})
	metrics.RegisterMetricsServiceServer(server, metricReceiver{receiver: got})
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // It ends with Stop.
	defer serving.Wait()
	defer server.Stop()

	n := harness.NewNode(t, "n1")
	n.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_SERVICE_NAME=tasks-eu"}
	n.Start()
	client, span := harness.Dial(t, "default", n), "00f067aa0ba902b7"
	inBody, inHeader, unsampled := strings.Repeat("1", 32), strings.Repeat("2", 32), strings.Repeat("3", 32)
	for id, parent := range map[string]string{"a": "00-" + inBody + "-" + span + "-01", "b": "00-" + unsampled + "-" + span + "-00", "c": "nonsense"} {
		harness.Check(t, client.Call(t.Context(), "StartInstance", &dt.CreateInstanceRequest{
			InstanceId: id, Name: "echo", Input: wrapperspb.String("a secret"), ParentTraceContext: &dt.TraceContext{TraceParent: parent},
		}, nil))
	}
	_, err = client.With("traceparent", "00-"+inHeader+"-"+span+"-01").Get(t.Context(), "a")
	harness.Check(t, err)
	n.Stop()

	got.mu.Lock()
	defer got.mu.Unlock()
	for _, want := range []string{
		"TaskHubSidecarService/StartInstance " + inBody + " " + span, "TaskHubSidecarService/GetInstance " + inHeader + " " + span,
		"perdure_requests_total", "perdure_request_duration_seconds", "perdure_starts_total",
	} {
		if !slices.Contains(got.seen, want) {
			t.Errorf("%q is not among %q", want, got.seen)
		}
	}
	if strings.Contains(strings.Join(got.seen, " "), unsampled) || strings.Contains(got.text, "a secret") || !strings.Contains(got.text, "tasks-eu") {
		t.Errorf("the spans must have the service's name, no payload and no trace that was not sampled:\n%s", got.text)
	}
}
