package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

// inTurn gives its replies in order, and the last for ever. It notes each
// request's parameters, less _meta, under the list's name.
func inTurn(list string, replies ...testserver.Handler) testserver.Handler {
	return func(r *testserver.Request) (string, error) {
		r.Server.Note(list, string(rawjson.Set(r.Params, "_meta", nil)))
		return replies[min(len(r.Server.Noted(list)), len(replies))-1](r)
	}
}

func needsInput(members string) testserver.Handler {
	return testserver.Reply(`{"resultType":"input_required",` + members + `}`)
}

func TestMultiRoundTrips(t *testing.T) {
	for method, params := range map[string]string{
		"tools/call": `"name":"act","arguments":{"n":1}`, "resources/read": `"uri":"doc://a"`, "prompts/get": `"name":"greet"`,
	} {
		t.Run(method, func(t *testing.T) {
			r := newRig(t, &testserver.Server{Version: testserver.Modern, Handlers: map[string]testserver.Handler{method: inTurn("rounds",
				needsInput(`"inputRequests":{"a":`+elicit(confirmParams)+`,"b":`+elicit(linkParams)+`},"requestState":"one \"1\""`),
				needsInput(`"requestState":"two"`),
				needsInput(`"inputRequests":{"a":`+elicit(confirmParams)+`}`),
				testserver.Reply(`{"resultType":"complete","ttlMs":5000}`),
			)}}, unapproved, withPrompter(mcptest.NewReviewer(sayYes, sayNo, sayCancel)))

			if method == "tools/call" {
				wantJSON(t, r.call("act", `{"n":1}`).Raw, `{"resultType":"complete","ttlMs":5000}`)
			} else {
				result, err := r.Request(t.Context(), &mcpruntime.Request{Server: "srv", Method: method, Params: json.RawMessage("{" + params + "}")})
				if wantJSON(t, result, `{"resultType":"complete","ttlMs":0}`); err != nil {
					t.Error(err)
				}
			}
			rounds := r.notes.Await(t, "rounds", 4)
			for i, added := range []string{
				``, `,"inputResponses":{"a":` + accepted + `,"b":` + declined + `},"requestState":"one \"1\""`,
				`,"requestState":"two"`, `,"inputResponses":{"a":` + cancelled + `}`,
			} {
				wantJSON(t, rounds[i], "{"+params+added+"}")
			}
		})
	}
}

func TestRoundsAreBounded(t *testing.T) {
	var many []string
	for i := range 33 {
		many = append(many, fmt.Sprintf(`"q%d":%s`, i, elicit(confirmParams)))
	}
	for _, c := range []struct {
		act   testserver.Handler
		words string
		sent  int
	}{
		{needsInput(`"requestState":"again"`), "Limits.Rounds", 3},
		{needsInput(`"inputRequests":{"q":` + elicit(confirmParams) + `}`), "Limits.Rounds", 3},
		{needsInput(`"inputRequests":{` + strings.Join(many, ",") + `}`), "more than 32 questions", 1},
		{testserver.Reply(`{"resultType":"riddle"}`), `"riddle"`, 1},
	} {
		scenario := &testserver.Server{Version: testserver.Modern, Act: c.act}
		server := remote(t, scenario)
		r := rigFor(t, newManager(t, &mcpruntime.ManagerOptions{Limits: mcpruntime.Limits{Rounds: 2}}), server, scenario.Notes, unapproved)
		wantFailure(t, r.call("act", ""), mcpruntime.ErrServer, c.words)
		r.wantActs(slices.Repeat([]string{"act"}, c.sent)...)
	}
}

func TestRequestSendsNothingThatActs(t *testing.T) {
	r := newRig(t, &testserver.Server{})
	for _, req := range []*mcpruntime.Request{
		{Server: "srv", Method: "tools/call", Params: json.RawMessage(`{"name":"act"}`)},
		{Server: "srv", Method: "tasks/cancel"},
		{Server: "srv", Method: "resources/read", Params: json.RawMessage(`{},"method":"tools/call"`)},
	} {
		if _, err := r.Request(t.Context(), req); !errors.Is(err, mcpruntime.ErrInvalidArguments) {
			t.Errorf("%s: %v", req.Method, err)
		}
	}
	r.wantActs()
}

func linkRequired(links ...string) testserver.Handler {
	return testserver.Fail(-32042, "connect your account", `{"elicitations":[`+strings.Join(links, ",")+`]}`)
}

func TestARequiredLinkIsShownOnce(t *testing.T) {
	person := mcptest.NewReviewer(sayYes)
	r := newRig(t, &testserver.Server{Act: inTurn("tries", linkRequired(linkParams), linkRequired(linkParams), echoArguments)}, unapproved, withPrompter(person))
	res := r.do(&mcpruntime.Call{ID: "c1", Server: "srv", Tool: "act", Arguments: json.RawMessage(`{"n":1}`)})
	if asked := person.Asked(); res.Text() != `{"n":1}` || len(asked) != 1 || asked[0].URL != "https://pay.example.com/x" || asked[0].CallID != "c1" {
		t.Errorf("got %q, having asked %+v", res.Text(), asked)
	}
}

func TestARequiredLinkThatIsRefused(t *testing.T) {
	reviewedBy := func(who elicitation.Reviewer, timeout time.Duration) tuning {
		return func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Reviewer, o.ReviewTimeout = who, timeout }
	}
	for denial, tune := range map[mcpruntime.Denial]tuning{
		mcpruntime.DeniedDeclined:      withPrompter(answering(sayNo, nil)),
		mcpruntime.DeniedCancelled:     withPrompter(answering(sayYes, elicitation.ErrAbandoned)),
		mcpruntime.DeniedNobodyToAsk:   func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Policy.FullAccess = true },
		mcpruntime.DeniedByPolicy:      func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Policy.NeverAsk = true },
		mcpruntime.DeniedByReviewer:    reviewedBy(answering(sayNo, nil), 0),
		mcpruntime.DeniedReviewTimeout: reviewedBy(make(manualReviewer), time.Millisecond),
		mcpruntime.DeniedReviewFailed:  reviewedBy(answering(sayYes, errors.New("down")), 0),
	} {
		r := newRig(t, &testserver.Server{Act: linkRequired(linkParams)}, unapproved, tune)
		res := r.call("act", "")
		wantDenial(t, res, denial)
		wantFailure(t, res, mcpruntime.ErrDenied, "connect your account")
		r.wantActs("act")
	}
}

func TestOnlyLinksCanBeRequired(t *testing.T) {
	for _, links := range [][]string{nil, {formParams}, {linkParams, `{"mode":"url","url":"file:///etc/passwd"}`}} {
		person := mcptest.NewReviewer(sayYes)
		r := newRig(t, &testserver.Server{Act: linkRequired(links...)}, unapproved, withPrompter(person))
		if wantFailure(t, r.call("act", ""), mcpruntime.ErrServer, "connect your account"); len(person.Asked()) > 0 {
			t.Errorf("asked %+v", person.Asked())
		}
		r.wantActs("act")
	}
}

func taskState(status, members string) testserver.Handler {
	return testserver.Reply(`{"taskId":"t1","status":"` + status + `","pollIntervalMs":1,"pollInterval":1` + members + `}`)
}

// taskServer starts a task in the way of its era. Its polls get the states in turn.
func taskServer(version string, result testserver.Handler, states ...testserver.Handler) *testserver.Server {
	s := &testserver.Server{Version: version, Act: taskState("working", `,"resultType":"task"`), Handlers: map[string]testserver.Handler{
		"tasks/get": inTurn("polls", states...), "tasks/result": result,
		"tasks/update": inTurn("updates", testserver.Reply(`{}`)), "tasks/cancel": inTurn("cancels", testserver.Reply(`{}`)),
	}}
	if version == testserver.Legacy {
		s.Capabilities = `{"tools":{},"tasks":{"cancel":{},"requests":{"tools":{"call":{}}}}}`
		s.Tools = listing(toolWith("act", `"execution":{"taskSupport":"required"}`))
		s.Act = func(r *testserver.Request) (string, error) {
			if rawjson.Get(r.Params, "task") == nil {
				return testserver.Text("not as a task"), nil
			}
			return `{"task":{"taskId":"t1","status":"working","pollInterval":1}}`, nil
		}
	}
	return s
}

func TestATaskWithInput(t *testing.T) {
	first := `"a":` + elicit(confirmParams)
	person := mcptest.NewReviewer(sayYes, sayNo)
	r := newRig(t, taskServer(testserver.Modern, nil,
		taskState("working", `,"statusMessage":"compiling"`),
		testserver.Fail(-32603, "a passing fault", ""),
		taskState("input_required", `,"inputRequests":{`+first+`}`),
		taskState("input_required", `,"inputRequests":{`+first+`}`), // The answer has not taken effect yet.
		taskState("input_required", `,"inputRequests":{`+first+`,"b":`+elicit(formParams)+`}`),
		taskState("completed", `,"result":`+testserver.Text("built")),
	), unapproved, withPrompter(person))
	if got := r.text("act", ""); got != "built" || len(person.Asked()) != 2 {
		t.Errorf("got %q after %d questions", got, len(person.Asked()))
	}
	wantJSON(t, "["+strings.Join(r.notes.Noted("updates"), ",")+"]",
		`[{"taskId":"t1","inputResponses":{"a":`+accepted+`}},{"taskId":"t1","inputResponses":{"b":`+declined+`}}]`)
	if progress := r.finalEvents(mcpruntime.EventCallProgress); len(progress) != 1 || progress[0].Progress.Message != "compiling" || len(r.notes.Noted("cancels")) > 0 {
		t.Errorf("progress %+v, cancels %q", progress, r.notes.Noted("cancels"))
	}
	r.wantActs("act")
}

func TestAnOldTaskWithInput(t *testing.T) {
	const related = `"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"t1"}}`
	r := newRig(t, taskServer(testserver.Legacy, func(r *testserver.Request) (string, error) {
		answer, err := r.Ask("elicitation/create", `{"message":"Sure?",`+related+`}`)
		return testserver.Text(answer), err
	}, taskState("working", ""), taskState("input_required", "")), unapproved, withPrompter(answering(sayYes, nil)))
	wantJSON(t, r.text("act", ""), `{"action":"accept","content":{},`+related+`}`)
}

func TestAnOldTaskNeedsTheServersCapability(t *testing.T) {
	scenario := taskServer(testserver.Legacy, nil)
	scenario.Capabilities = ""
	if got := newRig(t, scenario, unapproved).text("act", ""); got != "not as a task" {
		t.Errorf("got %q", got)
	}
}

func TestTasksThatEndBadly(t *testing.T) {
	const modern, legacy = testserver.Modern, testserver.Legacy
	toolError := `{"isError":true,"content":[{"type":"text","text":"no disk"}]}`
	for name, c := range map[string]struct {
		scenario *testserver.Server
		kind     error
	}{
		"failed":             {taskServer(modern, nil, taskState("failed", `,"error":{"code":-32001,"message":"no disk"}`)), mcpruntime.ErrServer},
		"tool error":         {taskServer(modern, nil, taskState("completed", `,"result":`+toolError)), mcpruntime.ErrTool},
		"cancelled":          {taskServer(modern, nil, taskState("cancelled", `,"statusMessage":"no disk"`)), mcpruntime.ErrServer},
		"no result":          {taskServer(modern, nil, taskState("completed", `,"statusMessage":"no disk"`)), mcpruntime.ErrServer},
		"forgotten":          {taskServer(modern, nil, testserver.Fail(-32602, "no disk", "")), mcpruntime.ErrServer},
		"header mismatch":    {taskServer(modern, nil, testserver.Fail(-32020, "no disk", "")), mcpruntime.ErrServer},
		"old, failed":        {taskServer(legacy, testserver.Fail(-32001, "no disk", ""), taskState("failed", "")), mcpruntime.ErrServer},
		"old, tool error":    {taskServer(legacy, testserver.Reply(toolError), taskState("failed", "")), mcpruntime.ErrTool},
		"old, failed calmly": {taskServer(legacy, testserver.Reply(`{}`), taskState("failed", `,"statusMessage":"no disk"`)), mcpruntime.ErrServer},
		"old, cancelled":     {taskServer(legacy, nil, taskState("cancelled", `,"statusMessage":"no disk"`)), mcpruntime.ErrServer},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.scenario, unapproved)
			res := r.call("act", "")
			if wantFailure(t, res, c.kind, "no disk"); !res.MayHaveRun {
				t.Error("it is said not to have run")
			}
			r.wantActs("act")
		})
	}
}

func TestTasksThatCannotBeFollowed(t *testing.T) {
	nameless := taskServer(testserver.Modern, nil)
	nameless.Act = testserver.Reply(`{"resultType":"task","status":"working"}`)
	wantFailure(t, newRig(t, nameless, unapproved).call("act", ""), mcpruntime.ErrServer, "no id")

	r := newRig(t, taskServer(testserver.Modern, nil, func(r *testserver.Request) (string, error) {
		return taskState("input_required", fmt.Sprintf(`,"inputRequests":{"q%d":%s}`, len(r.Server.Noted("polls")), elicit(confirmParams)))(r)
	}), unapproved)
	wantFailure(t, r.call("act", ""), mcpruntime.ErrServer, "Limits.Rounds")
	r.notes.Await(t, "cancels", 1)
}

func TestALostTaskIsNotStartedAgain(t *testing.T) {
	r := newRig(t, taskServer(testserver.Legacy, nil, func(r *testserver.Request) (string, error) {
		r.Server.ForgetSessions()
		return taskState("working", "")(r)
	}), unapproved)
	wantFailure(t, r.call("act", ""), mcpruntime.ErrOutcomeUnknown)
	r.wantActs("act")
}

func TestAnAbandonedTaskIsCancelled(t *testing.T) {
	for _, version := range []string{testserver.Modern, testserver.Legacy} {
		for name, abandon := range map[string]func(r *rig, cancel func()){
			"cancel":            func(_ *rig, cancel func()) { cancel() },
			"cancel and remove": func(r *rig, cancel func()) { _ = r.SetServers(nil); cancel() },
			"close":             func(r *rig, _ func()) { _ = r.Close() },
		} {
			t.Run(version+" "+name, func(t *testing.T) {
				r := newRig(t, taskServer(version, nil, taskState("working", "")), unapproved)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				ended := r.start(ctx, "act", "")
				r.notes.Await(t, "polls", 1)
				abandon(r, cancel)
				if end := arrival(t, ended); end.err == nil {
					t.Errorf("got %+v", end.res)
				}
				wantJSON(t, r.notes.Await(t, "cancels", 1)[0], `{"taskId":"t1"}`)
			})
		}
	}
}
