package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	overGRPC = "grpc"
	overHTTP = "http/protobuf"
)

// protocolOf returns how a signal, "TRACES" or "METRICS", is to be sent, or "" if it is not.
// The exporters read their other variables themselves.
func protocolOf(signal string) (string, error) {
	word := func(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }
	variable := func(setting string) string {
		if own := "OTEL_EXPORTER_OTLP_" + signal + "_" + setting; word(own) != "" {
			return own
		}
		return "OTEL_EXPORTER_OTLP_" + setting
	}
	if word("OTEL_SDK_DISABLED") == "true" {
		return "", nil
	}
	endpoint, choice := word(variable("ENDPOINT")), "OTEL_"+signal+"_EXPORTER"
	chosen := strings.Fields(strings.ReplaceAll(word(choice), ",", " "))
	for _, name := range chosen {
		// /metrics is always served, so "prometheus" asks for nothing more.
		if name != "otlp" && name != "none" && (name != "prometheus" || signal != "METRICS") {
			return "", fmt.Errorf("%s must be otlp or none, not %q", choice, name)
		}
	}
	if !slices.Contains(chosen, "otlp") && (len(chosen) > 0 || endpoint == "") {
		return "", nil
	}
	// The exporters would fall back to another address in silence. The value may hold a password, so it is not shown.
	if parsed, err := url.Parse(endpoint); endpoint != "" && (err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
		return "", fmt.Errorf("%s must be a URL that starts with http:// or https://", variable("ENDPOINT"))
	}
	protocol := cmp.Or(word(variable("PROTOCOL")), overHTTP)
	if protocol != overHTTP && protocol != overGRPC {
		return "", fmt.Errorf("%s must be %s or %s, not %q", variable("PROTOCOL"), overHTTP, overGRPC, protocol)
	}
	return protocol, nil
}

func spanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	switch protocol, err := protocolOf("TRACES"); protocol {
	case overGRPC:
		return otlptracegrpc.New(ctx)
	case overHTTP:
		return otlptracehttp.New(ctx)
	default:
		return nil, err
	}
}

func metricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	switch protocol, err := protocolOf("METRICS"); protocol {
	case overGRPC:
		return otlpmetricgrpc.New(ctx)
	case overHTTP:
		return otlpmetrichttp.New(ctx)
	default:
		return nil, err
	}
}
