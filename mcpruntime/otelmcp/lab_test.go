package otelmcp

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A lab is an instrumented Manager, the OpenTelemetry SDK and a go-sdk server on HTTP.
type lab struct {
	*Telemetry
	t       *testing.T
	spans   *tracetest.SpanRecorder
	reader  *sdkmetric.ManualReader
	manager *mcpruntime.Manager
	events  mcptest.Recorder // the host's own Manager sink
	url     string
}

func newLab(t *testing.T, opts Options) *lab {
	l := &lab{t: t, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	opts.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(l.spans))
	opts.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(l.reader))
	l.Telemetry = must(New(&opts))

	server := mcp.NewServer(&mcp.Implementation{Name: "lab"}, nil)
	for _, name := range []string{"read", "write", "t0", "t1", "t2", "t3"} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name != "write"}}, obey)
	}
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(web.Close)
	l.url = web.URL
	l.manager = mcpruntime.NewManager(l.Manager(&mcpruntime.ManagerOptions{Cache: cache.NewMemory(nil), Sink: &l.events}))
	t.Cleanup(func() { l.manager.Close() })
	return l
}

// obey fails as its arguments say, and otherwise returns the request's _meta.
func obey(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var args struct {
		Code int64
		Fail bool
		Meta mcp.Meta
	}
	if err := json.Unmarshal(req.Params.Arguments, &args); err != nil {
		return nil, err
	}
	if args.Code != 0 {
		return nil, &jsonrpc.Error{Code: args.Code, Message: "SECRET message"}
	}
	return &mcp.CallToolResult{
		IsError: args.Fail, Meta: args.Meta, Content: []mcp.Content{&mcp.TextContent{Text: "SECRET result"}},
		StructuredContent: map[string]any{"seen": req.Params.Meta, "note": "SECRET"},
	}, nil
}

func (l *lab) session(opts mcpruntime.SessionOptions) *mcpruntime.Session {
	opts.Servers = append(opts.Servers, mcpruntime.Server{Name: "lab", HTTP: &mcpruntime.HTTP{URL: l.url + "/mcp?key=SECRET-in-the-URL"}})
	s := must(l.manager.NewSession(l.t.Context(), l.Session(&opts)))
	if err := s.WaitForServer(l.t.Context(), "lab"); err != nil {
		l.t.Fatal(err)
	}
	return s
}

func (l *lab) call(s *mcpruntime.Session, tool, arguments string) *mcpruntime.Result {
	return must(s.CallTool(l.t.Context(), &mcpruntime.Call{Name: "mcp__lab__" + tool, Arguments: json.RawMessage(arguments)}))
}

// finish closes the Manager, so that every event is in, and returns the metrics by name.
func (l *lab) finish() map[string][]metricdata.HistogramDataPoint[float64] {
	l.t.Helper()
	var data metricdata.ResourceMetrics
	if err := l.manager.Close(); err != nil {
		l.t.Fatal(err)
	}
	if err := l.reader.Collect(l.t.Context(), &data); err != nil {
		l.t.Fatal(err)
	}
	points := map[string][]metricdata.HistogramDataPoint[float64]{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		if m.Unit != "s" {
			l.t.Errorf("%s has the unit %q", m.Name, m.Unit)
		}
		points[m.Name] = m.Data.(metricdata.Histogram[float64]).DataPoints
	}
	return points
}

func asMap(attrs []attribute.KeyValue) map[string]string {
	m := map[string]string{}
	for _, kv := range attrs {
		m[string(kv.Key)] = fmt.Sprint(kv.Value.AsInterface())
	}
	return m
}

// countBy sums a histogram's counts by one label.
func countBy(points []metricdata.HistogramDataPoint[float64], label string) map[string]uint64 {
	counts := map[string]uint64{}
	for _, p := range points {
		counts[asMap(p.Attributes.ToSlice())[label]] += p.Count
	}
	return counts
}

func seenAtServer(res *mcpruntime.Result) map[string]any {
	var out struct{ Seen map[string]any }
	_ = json.Unmarshal(res.Structured, &out)
	return out.Seen
}
