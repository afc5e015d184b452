package otelmcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func withBaggage(ctx context.Context) context.Context {
	return baggage.ContextWithBaggage(ctx, must(baggage.Parse("user=alice")))
}

func TestOneCall(t *testing.T) {
	l := newLab(t, Options{})
	var hostEvents mcptest.Recorder
	var inHostHook trace.SpanContext
	s := l.session(mcpruntime.SessionOptions{
		ID: "chat-1", Tenant: "SECRET tenant", Sink: &hostEvents,
		Prompter: mcptest.NewReviewer(elicitation.Response{Action: elicitation.Accept}),
		Hooks: []mcpruntime.Hook{func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
			inHostHook = trace.SpanContextFromContext(ctx)
			return next.CallTool(ctx, call)
		}},
	})
	version := s.Status()[0].ProtocolVersion
	ctx, turn := l.tracer.Start(withBaggage(t.Context()), "turn")
	res := must(s.CallTool(ctx, &mcpruntime.Call{
		ID: "call-1", TurnID: "turn-1", Name: "mcp__lab__write", Meta: map[string]json.RawMessage{"own": []byte("1")},
		Arguments: []byte(`{"password":"SECRET","meta":{"codex/telemetry":{"span":{"target_id":"doc-9","did_trigger_server_user_flow":false}}}}`),
	}))
	must(l.events.Wait(t.Context(), mcpruntime.EventCacheWrite, nil))
	points := l.finish()
	if n := len(l.spans.Ended()); n != 1 || res.Err != nil {
		t.Fatalf("%d spans; the call: %v", n, res.Err)
	}

	span := l.spans.Ended()[0]
	id := span.SpanContext()
	if span.Name() != "tools/call write" || span.SpanKind() != trace.SpanKindClient || span.Status().Code != codes.Unset ||
		!span.Parent().Equal(turn.SpanContext()) || !inHostHook.Equal(id) || len(span.Events()) != 1 {
		t.Errorf("span %q, kind %v, status %v, parent %v, events %v", span.Name(), span.SpanKind(), span.Status(), span.Parent(), span.Events())
	}
	seen := seenAtServer(res)
	if seen["traceparent"] != fmt.Sprintf("00-%s-%s-%s", id.TraceID(), id.SpanID(), id.TraceFlags()) || seen["baggage"] != nil || seen["own"] != 1.0 {
		t.Errorf("the server saw %v", seen)
	}

	labels := map[string]string{
		"mcp.method.name": "tools/call", "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "write",
		"mcpmoor.server.name": "lab", "mcp.protocol.version": version, "network.transport": "tcp", "network.protocol.name": "http",
		"server.address": "127.0.0.1", "server.port": strings.TrimPrefix(l.url, "http://127.0.0.1:"),
	}
	attrs := map[string]string{
		"gen_ai.conversation.id": "chat-1", "gen_ai.tool.call.id": "call-1", "mcpmoor.turn.id": "turn-1",
		"mcpmoor.tool.catalog_name": "mcp__lab__write", "mcpmoor.call.may_have_run": "true",
		"mcpmoor.hint.target_id": "doc-9", "mcpmoor.hint.did_trigger_server_user_flow": "false",
	}
	maps.Copy(attrs, labels)
	same(t, "span", asMap(span.Attributes()), attrs)

	for _, name := range []string{"mcp.client.operation.duration", "mcpmoor.call.duration", "mcpmoor.question.duration", "mcpmoor.dial.duration", "mcpmoor.cache.write.duration"} {
		if p := points[name]; len(p) != 1 || p[0].Count != 1 {
			t.Fatalf("%s: %+v", name, p)
		}
	}
	sent, whole, asked := points["mcp.client.operation.duration"][0], points["mcpmoor.call.duration"][0], points["mcpmoor.question.duration"][0]
	same(t, "labels", asMap(sent.Attributes.ToSlice()), labels)
	same(t, "labels of the whole call", asMap(whole.Attributes.ToSlice()), labels)
	same(t, "labels of the question", asMap(asked.Attributes.ToSlice()), map[string]string{"mcpmoor.question.kind": "approval", "mcpmoor.question.action": "accept"})
	same(t, "buckets", sent.Bounds, []float64{0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300})
	if sent.Sum+asked.Sum > whole.Sum || len(sent.Exemplars) != 1 {
		t.Errorf("sent %v s with %d exemplars, asked %v s, whole %v s", sent.Sum, len(sent.Exemplars), asked.Sum, whole.Sum)
	}
	if len(hostEvents.Events(mcpruntime.EventCallEnd)) != 1 || len(l.events.Events(mcpruntime.EventDial)) != 1 {
		t.Error("the host's own sinks lost events")
	}
}

func TestEveryFailureHasOneSpanAndNoContent(t *testing.T) {
	for _, c := range []struct {
		name, tool, arguments, span, errorType string
		sent                                   bool
	}{
		{"tool error", "read", `{"fail":true}`, "tools/call read", "tool_error", true},
		{"JSON-RPC error", "read", `{"code":-32050}`, "tools/call read", "-32050", true},
		{"nobody to approve", "write", `{"a":"SECRET"}`, "tools/call write", "denied", false},
		{"bad JSON", "read", `{"SECRET`, "tools/call read", "invalid_arguments", false},
		{"unknown tool", "made\xffup", `{"a":"SECRET"}`, "tools/call", "not_found", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLab(t, Options{})
			ctx, turn := l.tracer.Start(t.Context(), "turn")
			must(l.session(mcpruntime.SessionOptions{}).CallTool(ctx, &mcpruntime.Call{Name: "mcp__lab__" + c.tool, Arguments: []byte(c.arguments)}))
			points := l.finish()
			if n := len(l.spans.Ended()); n != 1 {
				t.Fatalf("%d spans", n)
			}
			span := l.spans.Ended()[0]
			attrs := asMap(span.Attributes())
			all := fmt.Sprint(attrs, span.Status(), span.Events(), points)
			if span.Name() != c.span || attrs["error.type"] != c.errorType || span.Status().Code != codes.Error || strings.Contains(all, "SECRET") || !utf8.ValidString(fmt.Sprint(attrs)) {
				t.Errorf("span %q: %v, %v", span.Name(), attrs, span.Status())
			}
			same(t, "parent", span.Parent().SpanID(), turn.SpanContext().SpanID())
			same(t, "calls", countBy(points["mcpmoor.call.duration"], "error.type"), map[string]uint64{c.errorType: 1})
			same(t, "sent", len(points["mcp.client.operation.duration"]) == 1, c.sent)
		})
	}
}

func TestStoppedTurnsAndRepeatedIDs(t *testing.T) {
	l := newLab(t, Options{})
	broken := errors.New("SECRET")
	s := l.session(mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{{
		Name: "own", ReadOnly: true,
		Executor: mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) { return nil, broken }),
	}}})
	for _, name := range []string{"own", "own", "missing"} {
		if _, err := s.CallTool(t.Context(), &mcpruntime.Call{ID: "same", Name: name}); errors.Is(err, broken) != (name == "own") {
			t.Errorf("%s: %v", name, err)
		}
	}
	l.finish()
	var got []string
	for _, span := range l.spans.Ended() {
		attrs := asMap(span.Attributes())
		got = append(got, fmt.Sprint(span.Name(), "|", span.SpanKind(), "|", attrs["error.type"], "|", attrs["mcp.method.name"]))
	}
	same(t, "spans", got, []string{"execute_tool own|internal|_OTHER|", "execute_tool own|internal|_OTHER|", "tools/call|client|not_found|tools/call"})
}

func TestOptIns(t *testing.T) {
	l := newLab(t, Options{RecordArguments: true, RecordResults: true, RecordTenant: true, Propagator: propagation.Baggage{}})
	s := l.session(mcpruntime.SessionOptions{Tenant: "alice"})
	res := must(s.CallTool(withBaggage(t.Context()), &mcpruntime.Call{Server: "lab", Tool: "read", Arguments: []byte(`{"a":1}`)}))
	l.call(s, "read", `{"code":7,"pad":"`+strings.Repeat("é", maxContent)+`"}`)
	first, second := asMap(l.spans.Ended()[0].Attributes()), l.spans.Ended()[1]
	if first["gen_ai.tool.call.arguments"] != `{"a":1}` || first["gen_ai.tool.call.result"] != string(res.Structured) || first["mcpmoor.tenant"] != "alice" {
		t.Errorf("got %v", first)
	}
	if seen := seenAtServer(res); seen["baggage"] != "user=alice" || seen["traceparent"] != nil {
		t.Errorf("the server saw %v", seen)
	}
	attrs := asMap(second.Attributes())
	if long := attrs["gen_ai.tool.call.arguments"]; len(long) != maxContent-1 || attrs["rpc.status_code"] != "7" || second.Status().Description != "SECRET message" {
		t.Errorf("%d bytes of arguments, code %q, status %v", len(long), attrs["rpc.status_code"], second.Status())
	}
}

func TestLabelsAreBounded(t *testing.T) {
	l := newLab(t, Options{MaxTargets: 3})
	s := l.session(mcpruntime.SessionOptions{})
	must(l.events.Wait(t.Context(), mcpruntime.EventDial, nil)) // The server is the first target.
	for i := range 40 {
		l.call(s, fmt.Sprint("t", i%4), fmt.Sprintf(`{"code":%d}`, i+1))
		l.call(s, fmt.Sprint("invented", i), "")
	}
	calls := l.finish()["mcpmoor.call.duration"]
	same(t, "tools", countBy(calls, "gen_ai.tool.name"), map[string]uint64{"t0": 10, "t1": 10, other: 20, "": 40})
	if types := countBy(calls, "error.type"); len(types) != maxCodes+2 || types["server_error"] != 40-maxCodes {
		t.Errorf("error types: %v", types)
	}
}

func TestDefaultBoundOnTargets(t *testing.T) {
	m := must(New(nil)).metrics
	for i := range 251 {
		want := fmt.Sprint(i)
		got := asMap(m.labels(endpoint{server: want}))["mcpmoor.server.name"]
		if i == 250 {
			want = other
		}
		same(t, "label", got, want)
	}
}

func TestContentIsCutAt16KiB(t *testing.T) {
	l := newLab(t, Options{RecordArguments: true, RecordResults: true})
	s := l.session(mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{{
		Name: "echo", ReadOnly: true,
		Executor: mcpruntime.ToolExecutorFunc(func(_ context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
			return &mcpruntime.Result{Structured: call.Arguments}, nil
		}),
	}}})
	for over := range 2 {
		arguments := `{"a":"` + strings.Repeat("x", 16<<10-8+over) + `"}`
		must(s.CallTool(t.Context(), &mcpruntime.Call{Name: "echo", Arguments: []byte(arguments)}))
		attrs := asMap(l.spans.Ended()[over].Attributes())
		for _, key := range []string{"gen_ai.tool.call.arguments", "gen_ai.tool.call.result"} {
			if attrs[key] != arguments[:16<<10] {
				t.Errorf("%s has %d of %d bytes", key, len(attrs[key]), len(arguments))
			}
		}
	}
}

func TestSubagents(t *testing.T) {
	l := newLab(t, Options{})
	s := l.session(mcpruntime.SessionOptions{ID: "root"})
	var own mcptest.Recorder
	for _, opts := range []*mcpruntime.SubagentOptions{nil, l.Subagent(nil), l.Subagent(&mcpruntime.SubagentOptions{Sink: &own})} {
		sub := must(s.Subagent(opts))
		if seenAtServer(l.call(sub, "read", ""))["traceparent"] == nil {
			t.Error("no trace context")
		}
		l.call(sub, "missing", "")
	}
	same(t, "calls", countBy(l.finish()["mcpmoor.call.duration"], "error.type"), map[string]uint64{"": 3, "not_found": 3})
	same(t, "spans and the subagent's own events", []int{len(l.spans.Ended()), len(own.Events(mcpruntime.EventCallEnd))}, []int{6, 2})
	same(t, "parent", asMap(l.spans.Ended()[0].Attributes())["mcpmoor.parent_conversation.id"], "root")
}

func TestClosedSessionsAreForgotten(t *testing.T) {
	l := newLab(t, Options{})
	root := l.session(mcpruntime.SessionOptions{})
	l.call(root, "read", "") // A connection remembers its first caller.
	sub := must(root.Subagent(&mcpruntime.SubagentOptions{Sink: &mcptest.Recorder{}}))
	l.call(sub, "read", "")
	sub.Close()
	l.spans.Reset() // A recorded span may hold its context.
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); runtime.GC() {
		l.traced.mu.Lock()
		left := len(l.traced.sessions)
		l.traced.mu.Unlock()
		if left == 1 {
			root.Close()
			return
		}
	}
	t.Error("a closed subagent's calls are still held")
}

func TestFailedDial(t *testing.T) {
	l := newLab(t, Options{})
	s := l.session(mcpruntime.SessionOptions{Servers: []mcpruntime.Server{{Name: "gone", Stdio: &mcpruntime.Stdio{Command: t.TempDir() + "/missing"}}}})
	if s.WaitForServer(t.Context(), "gone") == nil {
		t.Fatal("it started")
	}
	dials := l.finish()["mcpmoor.dial.duration"]
	failed, pipes := countBy(dials, "error.type")["unavailable"], countBy(dials, "network.transport")["pipe"]
	if failed == 0 || failed != pipes {
		t.Errorf("dials: %v", countBy(dials, "error.type"))
	}
}

func TestEndpointAttributes(t *testing.T) {
	for origin, want := range map[string]string{
		"https://mcp.example.com": "mcp.example.com 443", "http://example.com": "example.com 80", "http://[::1]:8": "::1 8", "custom": " ",
	} {
		got := asMap(endpointOf(&mcpruntime.Target{Origin: origin, Connector: mcpruntime.Connector{ID: "mail"}}).attributes())
		same(t, origin, got["server.address"]+" "+got["server.port"]+got["mcpmoor.connector.id"], want+"mail")
	}
	same(t, "an HTTP status", failureOf(errors.Join(mcpruntime.ErrServer, &mcpruntime.HTTPError{StatusCode: 502})).errorType, "502")
}

func TestHints(t *testing.T) {
	for meta, want := range map[string]map[string]string{
		``: {}, `{"k":[]}`: {}, `{"k":{"span":7}}`: {}, `{"other":{"span":{"target_id":"x"}}}`: {},
		`{"k":{"span":{"target_id":7,"did_trigger_server_user_flow":"true","error.type":"x"}}}`: {},
		`{"k":{"span":{"target_id":"","did_trigger_server_user_flow": true }}}`:                 {"mcpmoor.hint.did_trigger_server_user_flow": "true"},
		`{"k":{"span":{"target_id":"` + strings.Repeat("😀", 257) + `"}}}`:                       {"mcpmoor.hint.target_id": strings.Repeat("😀", 256)},
	} {
		same(t, meta, asMap(hints([]byte(meta), "k")), want)
	}
}

func FuzzHints(f *testing.F) {
	f.Add([]byte(`{"k":{"span":{"target_id":"a\ud800","did_trigger_server_user_flow":true}}}`))
	f.Fuzz(func(t *testing.T, meta []byte) {
		for key, value := range asMap(hints(meta, "k")) {
			if !strings.HasPrefix(key, "mcpmoor.hint.") || !utf8.ValidString(value) || utf8.RuneCountInString(value) > maxHintRunes {
				t.Errorf("%s = %q", key, value)
			}
		}
	})
}
