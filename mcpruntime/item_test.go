package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
)

func TestHistoryItem(t *testing.T) {
	redact := func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
		res, err := next.CallTool(ctx, call)
		if err == nil && res.Text() == "secret" {
			res.Content = mcpruntime.TextResult("redacted").Content
		}
		return res, err
	}
	r := newRig(t, &testserver.Server{Act: returnArguments}, unapproved, withHooks(redact))
	for _, c := range []struct{ name, arguments, want string }{
		{"mcp__srv__act", `{"content":[],"structuredContent":{"n":9007199254740993}}`, `"server":"srv","tool":"act","status":"completed","arguments":%s,` +
			`"result":{"content":[{"type":"text","text":"{\"n\":9007199254740993}"}],"structuredContent":{"n":9007199254740993}}`},
		{"mcp__srv__act", `{"content":[{"type":"text","text":"secret"}]}`, `"server":"srv","tool":"act","status":"completed","arguments":%s,` +
			`"result":{"content":[{"type":"text","text":"redacted"}]}`},
		{"mcp__srv__act", `{"content":[{"type":"text","text":"no"}],"isError":true}`, `"server":"srv","tool":"act","status":"failed","arguments":%s,` +
			`"result":{"content":[{"type":"text","text":"no"}],"isError":true},"error":"the tool reported an error: no"`},
		{"nothing", `{"cut`, `"server":"","tool":"nothing","status":"failed","arguments":%q,"error":"there is no tool named \"nothing\""`},
	} {
		item, err := json.Marshal(r.do(&mcpruntime.Call{ID: "c", TurnID: "1", Name: c.name, Arguments: []byte(c.arguments)}).HistoryItem())
		if err != nil {
			t.Fatal(err)
		}
		wantJSON(t, item, fmt.Sprintf(`{"id":"c","turnId":"1",`+c.want+`}`, c.arguments))
	}
}

func TestALargeRichResultStaysInline(t *testing.T) {
	long := `{"type":"text","text":"` + strings.Repeat("line ", 220_000) + `"` // Too large for an event, too.
	for result, deferred := range map[string]bool{
		`{"content":[` + long + `}]}`: true,
		`{"content":[` + long + `},{"type":"image","mimeType":"image/png","data":"AA=="}]}`: false,
		`{"content":[` + long + `,"annotations":{"audience":["user"]}}]}`:                   false,
		`{"content":[` + long + `}],"_meta":{"ui":{"resourceUri":"ui://w"}}}`:               false,
	} {
		r := newRig(t, &testserver.Server{Act: testserver.Reply(result)}, unapproved)
		for _, res := range []*mcpruntime.Result{r.call("act", `{}`), r.finalEvents(mcpruntime.EventCallEnd)[0].Result} {
			item := res.HistoryItem()
			if got := history.DeferOutput([]history.Item{item}, nil)[0].OutputDeferred; got != deferred || len(item.Result) > 64<<10 || item.Tool != "act" {
				t.Errorf("…%s: deferred is %v, with %d bytes", result[len(result)-50:], got, len(item.Result))
			}
		}
	}
}

func TestAHostsEventsArriveInOrder(t *testing.T) {
	emitting := mcpruntime.HostTool{Name: "deploy", Settings: mcpruntime.ToolSettings{Approval: mcpruntime.ApprovalApprove}}
	emitting.Executor = mcpruntime.ToolExecutorFunc(func(ctx context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
		data := []byte("1")
		err := call.Session().Emit(ctx, "acme/step", data)
		data[0] = '2'
		return mcpruntime.TextResult("done"), err
	})
	r := newRig(t, &testserver.Server{}, withOptions(func(o *mcpruntime.SessionOptions) { o.Tools = []mcpruntime.HostTool{emitting} }))
	r.named("deploy", `{}`)
	for kind, data := range map[mcpruntime.EventKind]string{mcpruntime.EventCallEnd: "", "acme/broken": "{", "acme/large": `"` + strings.Repeat("x", 1<<20) + `"`} {
		if r.Emit(t.Context(), kind, []byte(data)) == nil {
			t.Errorf("an event of kind %s was taken", kind)
		}
	}
	kinds := []mcpruntime.EventKind{mcpruntime.EventCallStart, "acme/step", mcpruntime.EventCallEnd}
	events := r.finalEvents(kinds...)
	if !slices.EqualFunc(events, kinds, func(e mcpruntime.Event, kind mcpruntime.EventKind) bool { return e.Kind == kind }) ||
		string(events[1].Data) != "1" || events[1].Call != events[0].Call || events[1].Session != r.Session {
		t.Errorf("got %+v", events)
	}
	if err := r.Emit(t.Context(), "acme/late", nil); !errors.Is(err, mcpruntime.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}
