package otelmcp

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// An activeCall is a call inside the hook.
type activeCall struct {
	id   string
	span trace.Span
	sent atomic.Pointer[time.Time] // nil until the request is about to leave
}

type activeCallKey struct{}

func (t *Telemetry) hook(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
	info := &mcpruntime.CallInfo{ID: call.ID, TurnID: call.TurnID, Target: call.Target(), Arguments: call.Arguments}
	t.traced.add(call.Session(), info.ID)
	ctx, span := t.start(ctx, call.Session(), info, time.Now())
	defer span.End()
	active := &activeCall{id: info.ID, span: span}

	res, err := next.CallTool(context.WithValue(ctx, activeCallKey{}, active), call)
	failure := err
	if err == nil {
		failure = res.Err
	}
	if sent := active.sent.Load(); sent != nil {
		t.metrics.recordOperation(ctx, &info.Target, time.Since(*sent), failure)
	}
	t.describeEnd(span, res, failure)
	return res, err
}

// sending is the MetaFunc. It runs after approval, so it also marks where the
// person's time ends and the server's begins.
func (t *Telemetry) sending(ctx context.Context, req *mcpruntime.MetaRequest) (map[string]json.RawMessage, error) {
	if active, ok := ctx.Value(activeCallKey{}).(*activeCall); ok && active.id == req.Call.ID {
		active.sent.Store(new(time.Now()))
		active.span.AddEvent("mcpmoor.send")
	}
	carrier := propagation.MapCarrier{}
	t.opts.Propagator.Inject(ctx, carrier)
	meta := make(map[string]json.RawMessage, len(carrier))
	for key, value := range carrier {
		meta[key], _ = json.Marshal(value) // A string always encodes.
	}
	return meta, nil
}

// traceRefused makes the span of a call that never reached the hook.
func (t *Telemetry) traceRefused(e *mcpruntime.Event) {
	_, span := t.start(e.Context, e.Session, e.Call, e.Time.Add(-e.Duration))
	t.describeEnd(span, e.Result, e.Err)
	span.End(trace.WithTimestamp(e.Time))
}

func (t *Telemetry) start(ctx context.Context, s *mcpruntime.Session, call *mcpruntime.CallInfo, began time.Time) (context.Context, trace.Span) {
	target := &call.Target
	name, kind := methodCall, trace.SpanKindClient
	if isHostTool(target) {
		name, kind = operationTool, trace.SpanKindInternal
	}
	if resolved(target) {
		name += " " + clip(target.Tool, maxName)
	}
	attrs := append(endpointOf(target).attributes(), operationAttributes(target)...)
	attrs = appendText(attrs, "gen_ai.conversation.id", s.ID())
	attrs = appendText(attrs, "gen_ai.tool.call.id", call.ID)
	attrs = appendText(attrs, "mcpmoor.turn.id", call.TurnID)
	attrs = appendText(attrs, "mcpmoor.tool.catalog_name", target.Name)
	attrs = appendText(attrs, "mcpmoor.connector.name", target.Connector.Name)
	attrs = appendText(attrs, "mcpmoor.plugin.id", target.Source.PluginID)
	if parent := s.Parent(); parent != nil {
		attrs = appendText(attrs, "mcpmoor.parent_conversation.id", parent.ID())
	}
	if t.opts.RecordTenant {
		attrs = appendText(attrs, "mcpmoor.tenant", s.Tenant())
	}
	if t.opts.RecordArguments {
		attrs = append(attrs, attribute.String("gen_ai.tool.call.arguments", clip(call.Arguments, maxContent)))
	}
	return t.tracer.Start(ctx, name, trace.WithSpanKind(kind), trace.WithTimestamp(began), trace.WithAttributes(attrs...))
}

// describeEnd records how a call ended. Res is nil if the turn was stopped.
func (t *Telemetry) describeEnd(span trace.Span, res *mcpruntime.Result, err error) {
	if !span.IsRecording() {
		return
	}
	if res != nil {
		span.SetAttributes(attribute.Bool("mcpmoor.call.may_have_run", res.MayHaveRun))
		span.SetAttributes(hints(res.Meta, t.opts.HintKey)...)
	}
	if errors.Is(err, mcpruntime.ErrPaused) {
		span.SetAttributes(failureOf(err).attributes()...)
		return
	}
	if err == nil {
		if t.opts.RecordResults {
			span.SetAttributes(attribute.String("gen_ai.tool.call.result", resultText(res)))
		}
		return
	}
	span.SetAttributes(failureOf(err).attributes()...)
	description := errorKind(err)
	if t.opts.RecordResults {
		description = err.Error()
		if wire, ok := errors.AsType[*jsonrpc.Error](err); ok {
			description = wire.Message
		}
	}
	span.SetStatus(codes.Error, clip(description, maxContent))
}

// resultText leaves out the result's _meta, which is not even for the model.
func resultText(res *mcpruntime.Result) string {
	if len(res.Structured) > 0 {
		return clip(res.Structured, maxContent)
	}
	data, _ := json.Marshal(struct {
		Text string `json:"text"`
	}{clip(res.Text(), maxContent)})
	return clip(data, maxContent)
}
