package otelmcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const scope = "github.com/mcpmoor/mcpmoor/mcpruntime/otelmcp"

// Options configures a Telemetry. Nil means the defaults.
type Options struct {
	// TracerProvider and MeterProvider take the spans and the metrics. Nil means
	// OpenTelemetry's global one.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Propagator writes a call's context into its _meta. Nil means W3C Trace
	// Context without baggage, which servers of other parties should not see. An
	// empty composite propagator sends nothing.
	Propagator propagation.TextMapPropagator

	// RecordArguments puts arguments on spans, cut to 16 KiB. False leaves them out.
	RecordArguments bool
	// RecordResults puts results and the text of errors on spans, cut to 16 KiB.
	// Both may repeat the arguments. False leaves them out.
	RecordResults bool
	// RecordTenant puts the tenant on spans. False leaves it out. It is never a label.
	RecordTenant bool

	// MaxTargets bounds the distinct servers and tools that label metrics. Later
	// ones are counted together as "_OTHER". Zero or less means 250.
	MaxTargets int
	// HintKey is the key of a result's _meta that holds a server's hints for the
	// span. Empty means "codex/telemetry".
	HintKey string

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Telemetry instruments any number of Managers and Sessions. A process needs one.
// It is safe for concurrent use, starts no goroutine and needs no closing.
type Telemetry struct {
	opts    Options
	tracer  trace.Tracer
	metrics *metrics
	traced  tracedCalls
}

// New returns a Telemetry. It fails only if the MeterProvider refuses an instrument.
func New(opts *Options) (*Telemetry, error) {
	o := *copyOf(opts)
	if o.TracerProvider == nil {
		o.TracerProvider = otel.GetTracerProvider()
	}
	if o.MeterProvider == nil {
		o.MeterProvider = otel.GetMeterProvider()
	}
	if o.Propagator == nil {
		o.Propagator = propagation.TraceContext{}
	}
	o.HintKey = cmp.Or(o.HintKey, "codex/telemetry")
	m, err := newMetrics(o.MeterProvider.Meter(scope), cmp.Or(max(o.MaxTargets, 0), 250))
	if err != nil {
		return nil, fmt.Errorf("otelmcp: %w", err)
	}
	return &Telemetry{opts: o, tracer: o.TracerProvider.Tracer(scope), metrics: m}, nil
}

// Manager returns a copy of opts, which may be nil, that also measures start-ups
// and cache writes. The host's Sink still gets every event.
func (t *Telemetry) Manager(opts *mcpruntime.ManagerOptions) *mcpruntime.ManagerOptions {
	o := copyOf(opts)
	o.Sink = t.sink(o.Sink)
	return o
}

// Session returns a copy of opts, which may be nil, that also traces and measures
// calls, those of subagents too. The host's Hooks run inside the span, its Meta
// functions can replace the trace context, and its Sink still gets every event.
func (t *Telemetry) Session(opts *mcpruntime.SessionOptions) *mcpruntime.SessionOptions {
	o := copyOf(opts)
	o.Hooks = slices.Concat([]mcpruntime.Hook{t.hook}, o.Hooks)
	o.Meta = slices.Concat([]mcpruntime.MetaFunc{t.sending}, o.Meta)
	o.Sink = t.sink(o.Sink)
	return o
}

// Subagent returns a copy of opts, which may be nil, for a subagent of an
// instrumented Session. Only one with a Sink of its own needs it, since that
// replaces the parent's.
func (t *Telemetry) Subagent(opts *mcpruntime.SubagentOptions) *mcpruntime.SubagentOptions {
	o := copyOf(opts)
	if o.Sink != nil {
		o.Sink = t.sink(o.Sink)
	}
	return o
}

func (t *Telemetry) sink(host mcpruntime.ExtensionSink) mcpruntime.ExtensionSink {
	return mcpruntime.SinkFunc(func(e mcpruntime.Event) {
		if e.Kind == mcpruntime.EventCallEnd && !t.traced.take(e.Session, e.Call.ID) {
			t.traceRefused(&e)
		}
		t.metrics.record(context.Background(), &e)
		if host != nil {
			host.Emit(e)
		}
	})
}

func copyOf[T any](opts *T) *T {
	if opts == nil {
		return new(T)
	}
	return new(*opts)
}
