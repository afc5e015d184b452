package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func toolTaking(schema string) func(*testserver.Request) []string {
	return listing(`{"name":"act","inputSchema":` + schema + `}`)
}

func TestArgumentsArriveAsGiven(t *testing.T) {
	for _, scenario := range []string{"legacy", "modern"} {
		r := childRig(t, scenario, unapproved)
		for args, want := range map[string]string{
			"": `{}`, " \n": `{}`, "null": `{}`, " null ": `{}`,
			`{"z":9007199254740993,"a":1.0}`: `{"z":9007199254740993,"a":1.0}`,
		} {
			if got := r.text("echo", args); got != want {
				t.Errorf("%q arrived as %s", args, got)
			}
		}
		wantJSON(t, r.text("echo", "{\r\n  \"a\": [\n1]\n}\n"), `{"a":[1]}`)
	}
}

func TestBadArgumentsAreNeverSent(t *testing.T) {
	r := newRig(t, &testserver.Server{Tools: toolTaking(`{"type":"object","properties":{"count":{"type":"integer"}},"required":["count"]}`)},
		withPrompter(answering(sayNo, nil)))
	for args, words := range map[string]string{
		``:                              "count",
		`{"count":"three"}`:             "count",
		`{"count":1`:                    "invalid arguments for mcp__srv__act",
		`{"count":1},"name":"other"`:    "invalid arguments",
		`{"count":1} {"count":2}`:       "invalid arguments",
		"{\"count\":1,\"o\":\"\xe9\"}":  "not UTF-8",
		`[1]`:                           "must be a JSON object",
		`"{\"count\":1}"`:               "must be a JSON object",
		`{"count":"x","\u0063ount":1}`:  `"count" is given twice`,
		`{"count":1,"o":{"k":1,"k":2}}`: `"k" is given twice`,
		`{"count":1,"o":` + strings.Repeat("[", 600) + strings.Repeat("]", 600) + `}`: "invalid arguments",
	} {
		res := r.named("mcp__srv__act", args)
		if wantFailure(t, res, mcpruntime.ErrInvalidArguments, words); res.MayHaveRun {
			t.Errorf("%s may have run", args)
		}
	}
	r.wantActs()
}

func TestAnUnusableSchemaBlocksNothingAndFetchesNothing(t *testing.T) {
	schemas := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a reference was fetched") }))
	defer schemas.Close()
	file := filepath.Join(t.TempDir(), "never.json")
	if err := os.WriteFile(file, []byte(`false`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, schema := range []string{
		`{"type":"object","properties":{"a":{"type":"whole number"}}}`,
		`{"type":"object","properties":{"a":{"$ref":"#/$defs/Gone"}}}`,
		`{"type":"object","properties":{"a":{"pattern":"(?<=x"}}}`,
		`{"$ref":"#"}`,
		fmt.Sprintf(`{"$schema":%q,"properties":{"a":{"$ref":%[1]q}}}`, schemas.URL),
		fmt.Sprintf(`{"properties":{"a":{"$ref":%q}}}`, "file://"+filepath.ToSlash(file)),
	} {
		if res := newRig(t, &testserver.Server{Tools: toolTaking(schema)}, unapproved).call("act", `{"a":"x"}`); res.Err != nil {
			t.Errorf("%s: %v", schema, res.Err)
		}
	}
}

func TestUnknownTools(t *testing.T) {
	r := newRig(t, &testserver.Server{}, unapproved)
	for _, call := range []mcpruntime.Call{{}, {Name: "act"}, {Name: "mcp__srv__gone"}, {Tool: "act"}, {Server: "srv"}, {Server: "gone", Tool: "act"}} {
		wantFailure(t, r.do(&call), mcpruntime.ErrNotFound)
	}
	if _, err := r.CallTool(t.Context(), nil); err == nil {
		t.Error("a nil Call was taken")
	}
	r.wantActs()
}

func TestAnErrorAfterRunningIsNeverReplayed(t *testing.T) {
	// Only for a modern HTTP server does -32020 mean that the headers were refused.
	for _, code := range []int64{-32020, -32603, -32000, -32042} {
		r := newRig(t, &testserver.Server{Act: testserver.Fail(code, "backend refused", "")}, unapproved)
		res := r.call("act", "")
		wantFailure(t, res, mcpruntime.ErrServer, "backend refused")
		if rpc, ok := errors.AsType[*jsonrpc.Error](res.Err); !ok || rpc.Code != code || !res.MayHaveRun {
			t.Errorf("code %d: %+v", code, res)
		}
		r.wantActs("act")
	}
}

func TestRefusedHeadersAreSentAgainFromTheNewDefinition(t *testing.T) {
	scenario := &testserver.Server{Version: testserver.Modern}
	scenario.Tools = func(r *testserver.Request) []string {
		if len(r.Server.Noted("refused")) == 0 {
			return []string{testserver.Tool("act")}
		}
		return toolTaking(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)(r)
	}
	scenario.HTTP = func(x *testserver.Exchange) bool {
		if x.Message.Method != "tools/call" || x.R.Header.Get("Mcp-Param-Region") == "eu" {
			return false
		}
		scenario.Note("refused", "")
		return x.Send(http.StatusBadRequest, "application/json",
			fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32020,"message":"header mismatch"}}`, x.Message.ID))
	}
	r := newRig(t, scenario, unapproved)
	r.text("act", `{"region":"eu"}`)
	r.wantActs("act")
}

func TestRequestMetadata(t *testing.T) {
	adding := func(pairs ...string) map[string]json.RawMessage {
		meta := map[string]json.RawMessage{}
		for pair := range slices.Chunk(pairs, 2) {
			meta[pair[0]] = json.RawMessage(pair[1])
		}
		return meta
	}
	person := make(manualReviewer)
	r := newRig(t, &testserver.Server{
		Capabilities: `{"tools":{},"experimental":{"acme/sandbox":{}}}`, Tools: listing(toolWith("act", `"_meta":{"k":1}`)),
		Act: func(r *testserver.Request) (string, error) {
			return testserver.Text(string(rawjson.Set(rawjson.Get(r.Params, "_meta"), "progressToken", nil))), nil
		},
	}, withPrompter(person), func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Profile = &mcpruntime.Profile{Meta: func(_ context.Context, req *mcpruntime.MetaRequest) (map[string]json.RawMessage, error) {
			return adding("a", `"profile"`, "b", `"profile"`, "tool", string(req.ToolMeta), "model", string(req.Call.Model.Settings["policy"])), nil
		}}
		o.Meta = []mcpruntime.MetaFunc{func(_ context.Context, req *mcpruntime.MetaRequest) (map[string]json.RawMessage, error) {
			return adding("b", `"session"`, "c", `"session"`, "advertised", fmt.Sprintf("[%v,\n%v]", req.Advertises("acme/sandbox"), req.Advertises("other"))), nil
		}}
	})

	call := &mcpruntime.Call{Server: "srv", Tool: "act", Meta: adding("c", `"call"`), Model: mcpruntime.Model{Settings: adding("policy", "1")}}
	ended := make(chan callEnd, 1)
	go func() {
		res, err := r.CallTool(t.Context(), call)
		ended <- callEnd{res, err}
	}()
	q := person.next(t)
	call.Model.Settings["policy"][0], call.Meta["c"] = '2', nil // The host moves on while the call waits.
	q.reply <- sayYes
	wantJSON(t, r.result(ended).Text(), `{"a":"profile","b":"session","c":"call","tool":{"k":1},"model":1,"advertised":[true,false]}`)
}

func TestBadMetadataStopsTheTurn(t *testing.T) {
	broken := errors.New("no sandbox")
	r := newRig(t, &testserver.Server{}, unapproved, func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Meta = []mcpruntime.MetaFunc{func(_ context.Context, req *mcpruntime.MetaRequest) (map[string]json.RawMessage, error) {
			if req.Call.ID == "fails" {
				return nil, broken
			}
			return map[string]json.RawMessage{"k": json.RawMessage(`1,"x":2`)}, nil
		}}
	})
	if _, err := r.CallTool(t.Context(), &mcpruntime.Call{ID: "fails", Server: "srv", Tool: "act"}); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	if _, err := r.CallTool(t.Context(), &mcpruntime.Call{Server: "srv", Tool: "act"}); err == nil || !strings.Contains(err.Error(), `"k"`) {
		t.Errorf("got %v", err)
	}
	r.wantActs()
}

func TestEveryCallHasAStartAndAnEnd(t *testing.T) {
	person := make(manualReviewer)
	r := newRig(t, &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		r.Progress(1, 2, "half")
		return testserver.Text("done"), nil
	}}, withPrompter(person))
	r.named("gone", "")
	r.call("act", "{")
	for _, answer := range []func(*heldQuestion, func()){
		func(q *heldQuestion, _ func()) { q.reply <- sayNo },
		func(q *heldQuestion, _ func()) { q.reply <- sayYes },
		func(_ *heldQuestion, cancel func()) { cancel() },
		func(*heldQuestion, func()) { _ = r.Close() },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		ended := r.start(ctx, "act", "")
		answer(person.next(t), cancel)
		arrival(t, ended)
		cancel()
	}

	var got []string
	for _, e := range r.finalEvents("call_start", "call_progress", "call_end", "question_start", "question_end") {
		kind := mcpruntime.ErrorKind(e.Err)
		if kind == "other" {
			kind = e.Err.Error()
		}
		got = append(got, strings.Join(strings.Fields(fmt.Sprint(e.Kind, " ", e.Action, " ", e.Progress.Message, " ", kind)), " "))
	}
	want := []string{
		"call_start", "call_end not_found",
		"call_start", "call_end invalid_arguments",
		"call_start", "question_start", "question_end decline", "call_end denied",
		"call_start", "question_start", "question_end accept", "call_progress half", "call_end",
		"call_start", "question_start", "question_end cancel the question was abandoned", "call_end context canceled",
		"call_start", "question_start", "question_end cancel the question was abandoned", "call_end mcpruntime: closed",
	}
	if !slices.Equal(got, want) {
		t.Errorf("events:\n%s", strings.Join(got, "\n"))
	}
}

func TestACallCancelledBeforehandIsReportedAndNotSent(t *testing.T) {
	r := newRig(t, &testserver.Server{}, unapproved)
	r.catalog()
	type traceKey struct{}
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), traceKey{}, "trace"))
	cancel()
	if end := arrival(t, r.start(ctx, "act", "")); !errors.Is(end.err, context.Canceled) {
		t.Errorf("got %+v", end)
	}
	if events := r.finalEvents("call_start", "call_end"); len(events) != 2 || events[0].Call != events[1].Call ||
		events[1].Context.Value(traceKey{}) != "trace" || events[1].Context.Err() != nil {
		t.Errorf("events: %+v", events)
	}
	r.wantActs()
}

func TestAnEventHoldsAtMostAMebibyte(t *testing.T) {
	big := strings.Repeat("A", 3<<19)
	for name, result := range map[string]string{
		"text":       testserver.Text(big),
		"error":      `{"isError":true,"content":[{"type":"text","text":"` + big + `"}]}`,
		"image":      `{"content":[{"type":"image","mimeType":"image/png","data":"` + big + `"}]}`,
		"structured": `{"content":[],"structuredContent":{"a":"` + big + `"}}`,
		"meta":       `{"content":[],"_meta":{"a":"` + big + `"}}`,
	} {
		r := newRig(t, &testserver.Server{Act: testserver.Reply(result)}, unapproved,
			func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.MaxResultBytes = 4 << 20 })
		res := r.call("act", "")
		r.text("echo", "")
		ends := r.finalEvents(mcpruntime.EventCallEnd)
		kept := ends[0].Result
		size := len(kept.Text()) + len(kept.Raw) + len(kept.Structured) + len(kept.Meta)
		if len(res.Raw) < len(big) || !ends[0].Truncated || size > 1<<20 || len(kept.Content) > 1 || kept.Full != nil || (kept.Err != nil) != (name == "error") {
			t.Errorf("%s: the event has %d bytes, and the caller %d", name, size, len(res.Raw))
		}
		if ends[1].Truncated || ends[1].Result.Raw == nil {
			t.Errorf("a small result became %+v", ends[1].Result)
		}
	}
}
