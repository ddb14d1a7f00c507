package telemetry

import (
	"context"
	"os"
	"strings"
	"testing"
)

func TestTheEnvironmentChoosesTheExporter(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 "
	for _, c := range []struct{ environment, traces, metrics, complaint string }{
		{"", "", "", ""},
		{endpoint, overHTTP, overHTTP, ""},
		{endpoint + "OTEL_SDK_DISABLED=TRUE", "", "", ""},
		{endpoint + "OTEL_TRACES_EXPORTER=none", "", overHTTP, ""},
		{endpoint + "OTEL_METRICS_EXPORTER=prometheus", overHTTP, "", ""},
		{endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=gRPC OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=http/protobuf", overGRPC, overHTTP, ""},
		{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:4318/v1/traces", overHTTP, "", ""},
		{"OTEL_METRICS_EXPORTER=prometheus,otlp", "", overHTTP, ""},
		{"OTEL_TRACES_EXPORTER=zipkin", "", "", "OTEL_TRACES_EXPORTER must be otlp or none"},
		{"OTEL_EXPORTER_OTLP_ENDPOINT=localhost:4318", "", "", "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL"},
		{endpoint + "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=thrift", "", overHTTP, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL must be"},
	} {
		t.Run(c.environment, func(t *testing.T) {
			for _, inherited := range os.Environ() {
				if name, _, _ := strings.Cut(inherited, "="); strings.HasPrefix(name, "OTEL_") {
					t.Setenv(name, "")
				}
			}
			for setting := range strings.FieldsSeq(c.environment) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			traces, err := protocolOf("TRACES")
			metrics, _ := protocolOf("METRICS")
			if traces != c.traces || metrics != c.metrics || (err == nil) != (c.complaint == "") || err != nil && !strings.Contains(err.Error(), c.complaint) {
				t.Errorf("got traces over %q, metrics over %q and the error %v", traces, metrics, err)
			}
		})
	}
}

// BenchmarkObserve measures what a task call pays for its metrics.
func BenchmarkObserve(b *testing.B) {
	measured := new(Telemetry)
	if err := measured.startMetrics(b.Context(), nil); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		_, done := measured.Observe(context.Background(), "StartInstance", nil)
		done(nil)
	}
}
