package codemode_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/otelmcp"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

func hostReply(text string) func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
	return func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
		return mcpruntime.TextResult(text), nil
	}
}

func TestAnInnerCallIsAnOrdinaryCall(t *testing.T) {
	denied, err := rules.New(rules.Rule{Decision: mcpruntime.DecisionDeny, Tool: "wipe", Arguments: []rules.Condition{rules.Equals("all", []byte("true"))}})
	must(t, err)
	events, person := &mcptest.Recorder{}, mcptest.NewReviewer(accept, decline)
	r := setup{
		asks: true,
		store: newStore(t, readOnly("wipe"), readOnly("blocked"),
			string(rawjson.Set([]byte(readOnly("hidden")), "_meta", []byte(`{"ui":{"visibility":["app"]}}`)))),
		server:  mcpruntime.Server{BlockTools: []string{"blocked"}},
		session: mcpruntime.SessionOptions{Sink: events, Prompter: person, Guards: []mcpruntime.Guard{denied}},
	}.start(t)
	r.want(`const kinds = [];
		for (const tool of ['save', 'save', 'wipe', 'blocked', 'hidden']) kinds.push(await tools.s[tool]({all: true}).catch(e => e.kind));
		kinds`, `["save","denied","denied","not_found","not_found"]`)
	r.wantBegan(t, "save")
	if asked := person.Asked(); len(asked) != 2 || asked[1].CallID != "script.2" || asked[1].ParentCallID != "script" {
		t.Errorf("the person was asked %+v", asked)
	}
	if sources := r.History().Attribution().Sources; len(sources) != 1 || sources[0].Tool != "save" {
		t.Errorf("the attribution is %+v", sources)
	}
	must(t, r.Close())
	var ended []string
	for _, e := range events.Events(mcpruntime.EventCallEnd) {
		ended = append(ended, e.Call.ParentID+">"+e.Call.ID)
	}
	if got := strings.Join(ended, " "); got != "script>script.1 script>script.2 script>script.3 script>script.4 script>script.5 >script" {
		t.Errorf("the calls that ended are %s", got)
	}
}

func TestAnInnerCallsSpanIsTheScriptsChild(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	telemetry, err := otelmcp.New(&otelmcp.Options{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
	must(t, err)
	setup{session: *telemetry.Session(nil)}.start(t).want("await Promise.all([tools.s.read(), tools.s.read()]); await tools.s.save()", "save")
	ended := spans.Ended()
	if len(ended) != 4 {
		t.Fatalf("%d spans ended", len(ended))
	}
	for _, span := range ended[:3] {
		if span.Parent().SpanID() != ended[3].SpanContext().SpanID() {
			t.Errorf("%s is not a child of %s", span.Name(), ended[3].Name())
		}
	}
}

func TestASubagentsScriptHasItsView(t *testing.T) {
	r := setup{}.start(t)
	var err error
	r.Session, err = r.Subagent(&mcpruntime.SubagentOptions{BlockTools: []string{"save"}})
	must(t, err)
	r.want("[await tools.s.read(), await tools.s.save().catch(e => e.kind)]", `["read","not_found"]`)
}

func TestAServersQuestionReachesThePerson(t *testing.T) {
	s := newStore(t)
	s.server.Act = func(r *testserver.Request) (string, error) {
		if answer := rawjson.Get(r.Params, "inputResponses", "q", "action"); answer != nil {
			return testserver.Text(string(answer)), nil
		}
		return `{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":{"message":"Sure?","requestedSchema":{"type":"object","properties":{}}}}}}`, nil
	}
	person := mcptest.NewReviewer(decline)
	setup{store: s, asks: true, session: mcpruntime.SessionOptions{Prompter: person}}.start(t).want("await tools.s.read()", "decline")
	if asked := person.Asked(); len(asked) != 1 || asked[0].ParentCallID != "script" {
		t.Errorf("the person was asked %+v", asked)
	}
}

func TestArgumentsFollowTheServersSchemaUnderADialect(t *testing.T) {
	dialect, err := provider.Named("openai-strict")
	must(t, err)
	r := setup{
		store:   newStore(t, `{"name":"tag","inputSchema":{"type":"object","properties":{"tags":{"type":"object"},"n":{"type":"number"}}}}`),
		session: mcpruntime.SessionOptions{Dialect: dialect},
	}.start(t)
	wantParts(t, r.run("await tools.s.tag({tags: {a: 1}}); await describeTool('s.tag')").Text(), "tag(args?: {tags?: {[key: string]: unknown}; n?: number})")
}

func TestAToolIsAllowedForOneScript(t *testing.T) {
	forScript := elicitation.Response{Action: elicitation.Accept, Remember: elicitation.RememberScript}
	person := mcptest.NewReviewer(forScript, decline, decline, forScript)
	r := setup{
		asks: true, store: newStore(t, testserver.Tool("wipe")),
		server: mcpruntime.Server{ParallelCalls: true}, session: mcpruntime.SessionOptions{Prompter: person},
	}.start(t)
	r.want("await Promise.all([1, 2, 3].map(() => tools.s.save())); await tools.s.save(); await tools.s.wipe().catch(e => e.kind)", "denied")
	r.want("await tools.s.save().catch(e => e.kind)", "denied")
	// Outside a script it is not offered, and counts once.
	for _, want := range []error{nil, mcpruntime.ErrDenied} {
		if res, err := r.CallTool(t.Context(), &mcpruntime.Call{Name: "mcp__s__save"}); err != nil || !errors.Is(res.Err, want) {
			t.Errorf("a direct call gave %v, %v", res.Err, err)
		}
	}
	if asked := person.Asked(); len(asked) != 5 || slices.Contains(asked[3].Remember, elicitation.RememberScript) {
		t.Errorf("the person was asked %+v", asked)
	}
}

func TestWhatStopsTheTurnCannotBeCaught(t *testing.T) {
	broken := errors.New("the audit log is down")
	r := setup{session: mcpruntime.SessionOptions{Hooks: []mcpruntime.Hook{
		func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
			if call.Tool == "read" {
				return nil, broken
			}
			return next.CallTool(ctx, call)
		},
	}}}.start(t)
	if _, err := r.CallTool(t.Context(), callOf("try { await tools.s.read() } finally { await tools.s.save() }")); !errors.Is(err, broken) {
		t.Errorf("the error is %v", err)
	}
	r.wantBegan(t)
}

func TestCallsOverlapOnlyWhereAllowed(t *testing.T) {
	var mu sync.Mutex
	var running []string
	mostReads, three := 0, make(chan struct{})
	open := sync.OnceFunc(func() { close(three) })
	watch := func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
		if call.Parent == nil {
			return next.CallTool(ctx, call)
		}
		mu.Lock()
		running = append(running, call.Tool)
		if mostReads = max(mostReads, len(running)); len(running) > 1 && slices.Contains(running, "save") {
			t.Errorf("these ran together: %v", running)
		}
		if len(running) == 3 {
			open()
		}
		mu.Unlock()
		<-three
		defer func() {
			mu.Lock()
			defer mu.Unlock()
			running = running[1:]
		}()
		return next.CallTool(ctx, call)
	}
	r := setup{tool: codemode.ToolOptions{Limits: codemode.Limits{ParallelCalls: 3}}, session: mcpruntime.SessionOptions{Hooks: []mcpruntime.Hook{watch}}}.start(t)
	r.want(`const {read, save} = tools.s;
		(await Promise.all([read(), read(), read(), read(), read(), save({n: 1}), save({n: 2}), read({n: 3})])).length`, "8")
	r.wantBegan(t, "read", "read", "read", "read", "read", "save1", "save2", "read3")
	if mostReads != 3 {
		t.Errorf("%d ran at once", mostReads)
	}
}

func TestCancellingAScriptCancelsItsCalls(t *testing.T) {
	r := setup{}.start(t)
	ctx, cancel := context.WithCancel(t.Context())
	wait := r.begin(ctx, "await Promise.allSettled([tools.s.read({gate: 'never'}), tools.s.read({gate: 'never'}), tools.s.save()])")
	r.server.Await(t, "began", 2)
	cancel()
	if _, err := wait(); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
	r.server.Await(t, "cancelled", 2)
	r.wantBegan(t, "read", "read")
}

func TestCallsThatWereNotAwaited(t *testing.T) {
	const heading = "\n\nThe script ended without the results of these calls:\n"
	r := setup{}.start(t)
	r.want("[1, 2].forEach(async n => { await tools.s.save({n}) }); tools.s.read(); 'done'",
		"done"+heading+`- tools.s.save({"n":1}): succeeded`+"\n"+`- tools.s.save({"n":2}): succeeded`+"\n- tools.s.read(): not sent")
	r.wantBegan(t, "save1", "save2")
	r.want("await Promise.race([tools.s.read({gate: 'never'}), tools.s.read()])", "read"+heading+`- tools.s.read({"gate":"never"}): cancelled`)
	r.want("tools.s.save([]); await tools.s.read()", "read"+heading+"- tools.s.save([]): failed (invalid_arguments)")
}

func TestAFailureTellsWhatHadRun(t *testing.T) {
	r := setup{}.start(t)
	res := r.run(`await tools.s.read(); const failing = {isError: true, content: []};
		await Promise.all(Array.from({length: 20}, (_, n) => tools.s.save(n === 14 ? {result: failing} : {n})))`)
	wantFailure(t, res, "- tools.s.save, 5 times: succeeded\n"+`- tools.s.save({"n":5}): succeeded`, `{"n":13}`, "): failed (tool_error)")
	if strings.Contains(res.Text(), "read") || len(r.server.Noted("began")) != 16 {
		t.Errorf("after %v it said:\n%s", r.server.Noted("began"), res.Text())
	}
}

func TestTheDescription(t *testing.T) {
	var many []string
	for i := range 150 {
		many = append(many, readOnly(fmt.Sprintf("tool%03d", i)))
	}
	big, small := newStore(t, many...), newStore(t)
	start := func(tool codemode.ToolOptions) *rig {
		return setup{store: big, tool: tool, session: mcpruntime.SessionOptions{
			Servers: []mcpruntime.Server{{Name: "z", HTTP: &mcpruntime.HTTP{URL: small.url}}},
		}}.start(t)
	}
	shown := func(r *rig) (names []string, description string) {
		catalog, err := r.Catalog(t.Context())
		must(t, err)
		for _, tool := range catalog.Tools() {
			names = append(names, tool.Name)
		}
		return names, catalog.Tools()[0].Description
	}

	exclusive := start(codemode.ToolOptions{Exclusive: true, DeclarationBytes: 2000})
	names, description := shown(exclusive)
	_, bare := shown(start(codemode.ToolOptions{DeclarationBytes: -1}))
	if added := len(description) - len(bare); len(names) != 1 || added > 2002 || added < 1500 {
		t.Errorf("%v are shown, with %d bytes of declarations", names, added)
	}
	wantParts(t, description, " more: tool0", "z: {\n", "save(args?: ")
	exclusive.want("await tools[(await searchTools('tool149'))[0].name]()", "tool149")
	catalog, err := exclusive.Catalog(t.Context())
	must(t, err)
	if sent := provider.Anthropic(nil).Tools(catalog); len(sent) != 1 {
		t.Errorf("a provider that defers tools itself is sent %d", len(sent))
	}

	// It is the same in another Session, and after a search.
	beside := start(codemode.ToolOptions{DeclarationBytes: 2000})
	_, err = beside.CallTool(t.Context(), &mcpruntime.Call{Name: mcpruntime.SearchToolName, Arguments: []byte(`{"query":"tool149"}`)})
	must(t, err)
	if names, again := shown(beside); again != description || !slices.Contains(names, "mcp__s__tool149") {
		t.Errorf("beside %v, the description is\n%s", names, again)
	}

	must(t, exclusive.SetServers([]mcpruntime.Server{{Name: "renamed", HTTP: &mcpruntime.HTTP{URL: small.url}}}))
	if _, now := shown(exclusive); !strings.Contains(now, "renamed: {") || strings.Contains(now, "tool0") {
		t.Errorf("after a reload, the description is\n%s", now)
	}
}
