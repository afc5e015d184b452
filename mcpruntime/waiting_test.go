package mcpruntime_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

// simulatedRig serves a scenario on a fake clock. A call may be silent for a
// minute, and last for five.
func simulatedRig(t *testing.T, scenario *testserver.Server, tunings ...tuning) (*rig, *testserver.Network) {
	server, network := simulated(t, scenario)
	server.CallTimeout, server.MaxCallDuration = time.Minute, 5*time.Minute
	return rigFor(t, newManager(t, nil), server, scenario.Notes, append(tunings, unapproved)...), network
}

// quietTask is a task that says nothing new until it is done.
func quietTask(version string, takes time.Duration) *testserver.Server {
	done := time.Now().Add(takes)
	return taskServer(version, testserver.Reply(testserver.Text("finished")), func(*testserver.Request) (string, error) {
		if time.Now().Before(done) {
			return `{"taskId":"t1","status":"working","pollIntervalMs":5000,"pollInterval":5000}`, nil
		}
		return `{"taskId":"t1","status":"completed","result":` + testserver.Text("finished") + `}`, nil
	})
}

// callWithoutDeadline leaves the call to its own clock.
func (r *rig) callWithoutDeadline() *mcpruntime.Result {
	res, err := r.CallTool(r.t.Context(), &mcpruntime.Call{Server: "srv", Tool: "act"})
	noError(r.t, err)
	return res
}

func wantText(t *testing.T, res *mcpruntime.Result, want string) {
	t.Helper()
	if res.Err != nil || res.Text() != want {
		t.Errorf("got %q, %v", res.Text(), res.Err)
	}
}

func TestAnAnsweredPollIsASignOfLife(t *testing.T) {
	for _, version := range []string{testserver.Legacy, testserver.Modern} {
		onFakeClock(t, version, func(t *testing.T) {
			r, _ := simulatedRig(t, quietTask(version, 3*time.Minute))
			wantText(t, r.callWithoutDeadline(), "finished")
			r, _ = simulatedRig(t, quietTask(version, time.Hour))
			wantFailure(t, r.callWithoutDeadline(), mcpruntime.ErrTimeout, "MaxCallDuration")
		})
	}
	onFakeClock(t, "a polled stream", func(t *testing.T) {
		done, id := time.Now().Add(3*time.Minute), new(atomic.Pointer[json.RawMessage])
		r, _ := simulatedRig(t, &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
			switch {
			case x.Message.Name == "act":
				id.Store(&x.Message.ID)
			case x.R.Header.Get("Last-Event-Id") == "":
				return false
			case time.Now().After(done):
				return x.Events(fmt.Sprintf("data: {\"id\":%s,\"result\":%s}\n\n", *id.Load(), testserver.Text("finished")))
			}
			return x.Events("id: 1\nretry: 5000\ndata:\n\n")
		}})
		wantText(t, r.callWithoutDeadline(), "finished")
	})
}

func TestATaskOutlastsAnOutage(t *testing.T) {
	status := func(code int) func(*testserver.Exchange) bool {
		return func(x *testserver.Exchange) bool { return x.Send(code, "text/plain", "no backend") }
	}
	hang := func(x *testserver.Exchange) bool { <-x.R.Context().Done(); return true }
	for name, c := range map[string]struct {
		version string
		fault   func(*testserver.Exchange) bool
	}{
		"503": {testserver.Modern, status(http.StatusServiceUnavailable)}, "old, 502": {testserver.Legacy, status(http.StatusBadGateway)},
		"404": {testserver.Modern, status(http.StatusNotFound)}, "dropped": {testserver.Modern, (*testserver.Exchange).Drop},
		"silence": {testserver.Modern, hang}, "old, silence": {testserver.Legacy, hang},
	} {
		for lasts, survives := range map[time.Duration]bool{25 * time.Second: true, time.Hour: false} {
			onFakeClock(t, fmt.Sprint(name, " for ", lasts), func(t *testing.T) {
				began, scenario := time.Now(), quietTask(c.version, 20*time.Second)
				scenario.HTTP = func(x *testserver.Exchange) bool {
					return time.Since(began) > time.Second && time.Since(began) < lasts && c.fault(x)
				}
				r, _ := simulatedRig(t, scenario)
				if res := r.callWithoutDeadline(); survives {
					wantText(t, res, "finished")
					notedTimes(t, r.notes, "cancels", 0)
				} else if wantFailure(t, res, mcpruntime.ErrTimeout, "CallTimeout"); time.Since(began) < time.Minute {
					t.Errorf("it gave up after %v", time.Since(began))
				}
				r.wantActs("act")
			})
		}
	}
}

func TestAPersonHasMinutesForALink(t *testing.T) {
	link := func(n int64) string {
		return fmt.Sprintf(`{"mode":"url","message":"Enter the code AB%04d","elicitationId":"e%d","url":"https://pay.example.com/%d"}`, n, n, n)
	}
	asking := func(params string, state int64) testserver.Handler {
		return needsInput(fmt.Sprintf(`"inputRequests":{"pay":%s},"requestState":"%d"`, elicit(params), state))
	}
	for name, c := range map[string]struct {
		version string
		notYet  func(try int64) testserver.Handler
		state   string // in the last try, if it matters
	}{
		"old, one link":  {testserver.Legacy, func(int64) testserver.Handler { return linkRequired(link(1)) }, ""},
		"old, new links": {testserver.Legacy, func(try int64) testserver.Handler { return linkRequired(link(try)) }, ""},
		"one link":       {testserver.Modern, func(try int64) testserver.Handler { return asking(link(1), min(try, 2)) }, "2"},
		"new links":      {testserver.Modern, func(try int64) testserver.Handler { return asking(link(try), try) }, "1"},
		"empty rounds": {testserver.Modern, func(try int64) testserver.Handler {
			if try == 1 {
				return asking(link(1), 1)
			}
			return needsInput(`"requestState":"waiting"`)
		}, "waiting"},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			var tries atomic.Int64
			paid, person := time.Now().Add(8*time.Minute), mcptest.NewReviewer(sayYes)
			r, _ := simulatedRig(t, &testserver.Server{Version: c.version, Act: func(r *testserver.Request) (string, error) {
				if time.Now().Before(paid) {
					return c.notYet(tries.Add(1))(r)
				}
				return testserver.Text("paid " + rawjson.StringAt(r.Params, "requestState")), nil
			}}, withPrompter(person))
			wantText(t, r.callWithoutDeadline(), "paid "+c.state)
			if late := time.Since(paid); len(person.Asked()) != 1 || late > 3*time.Second {
				t.Errorf("asked %d times, and done %v after the person", len(person.Asked()), late)
			}
		})
	}
}

func TestALinkForAnotherStepIsShown(t *testing.T) {
	second := strings.NewReplacer("Pay", "Confirm", "/x", "/y").Replace(linkParams)
	for version, demand := range map[string]func(link string) testserver.Handler{
		testserver.Legacy: func(link string) testserver.Handler { return linkRequired(link) },
		testserver.Modern: func(link string) testserver.Handler { return needsInput(`"inputRequests":{"q":` + elicit(link) + `}`) },
	} {
		onFakeClock(t, version, func(t *testing.T) {
			person := mcptest.NewReviewer(sayYes, sayYes)
			r, _ := simulatedRig(t, &testserver.Server{Version: version, Act: inTurn("tries", demand(linkParams), demand(second), echoArguments)}, withPrompter(person))
			if wantText(t, r.callWithoutDeadline(), "{}"); len(person.Asked()) != 2 {
				t.Errorf("asked %d times", len(person.Asked()))
			}
		})
	}
}

func TestTheWaitForALinkEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := simulatedRig(t, &testserver.Server{Version: testserver.Modern,
			Act: inTurn("tries", needsInput(`"inputRequests":{"q":`+elicit(linkParams)+`}`), needsInput(`"requestState":"s"`)),
		}, withPrompter(answering(sayYes, nil)))
		wantFailure(t, r.callWithoutDeadline(), mcpruntime.ErrServer, "its link after 10m")
	})
}

// lateDeadline ends as a context does whose timer fired while the process was stopped.
type lateDeadline struct {
	context.Context
	due time.Time
}

func (c lateDeadline) Deadline() (time.Time, bool) { return c.due, true }

func TestAnAnswerBeatsTheCallersLateDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := simulatedRig(t, &testserver.Server{Act: func(r *testserver.Request) (string, error) {
			return testserver.Text("in time"), spend(r.Context, 1100*time.Millisecond)
		}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		res, err := r.CallTool(lateDeadline{ctx, time.Now()}, &mcpruntime.Call{Server: "srv", Tool: "act"})
		noError(t, err)
		wantText(t, res, "in time")
	})
}

func TestWhatWasNotDeclaredGetsInvalidParams(t *testing.T) {
	sampling := func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Policy.FullAccess = true // That declares forms, and no links.
		o.Profile = &mcpruntime.Profile{ReadQuestion: func(q *mcpruntime.ServerQuestion) (*elicitation.Request, error) {
			if strings.Contains(string(q.Params), "voice") { // A profile's failure to read it counts too.
				return elicitation.Parse(q.Params)
			}
			return nil, nil
		}}
		o.Sampler = func(context.Context, *mcpruntime.ServerQuestion) (json.RawMessage, error) { return []byte(`{}`), nil }
	}
	r := newRig(t, &testserver.Server{Act: askArguments}, sampling)
	sample := func(members string) string { return `{"method":"sampling/createMessage","params":{` + members + `}}` }
	for _, request := range []string{
		elicit(`{"mode":"voice","message":"Say it"}`), elicit(`{"mode":7}`), elicit(linkParams),
		sample(`"tools":[{"name":"t"}]`), sample(`"toolChoice":{"mode":"auto"}`),
	} {
		wantFailure(t, r.call("act", request), mcpruntime.ErrServer, "has not declared", "code -32602")
	}
	wantJSON(t, r.text("act", sample(`"tools":[]`)), `{}`)
}

func TestStructuredContentThatBreaksItsSchemaGetsANote(t *testing.T) {
	r := newRig(t, &testserver.Server{Act: returnArguments,
		Tools: listing(toolWith("act", `"outputSchema":{"type":"object","properties":{"cents":{"type":"integer"}}}`))}, unapproved)
	res := r.call("act", `{"structuredContent":{"cents":"lots"}}`)
	wantJSON(t, res.Structured, `{"cents":"lots"}`)
	if data, note, _ := strings.Cut(res.Text(), "\n"); res.Err != nil || data != `{"cents":"lots"}` || !strings.Contains(note, "output schema") || !strings.Contains(note, "cents") {
		t.Errorf("got %q, %v", res.Text(), res.Err)
	}
	for _, result := range []string{`{"structuredContent":{"cents":1}}`, `{"structuredContent":[]}`, `{"content":[]}`, `{"isError":true,"structuredContent":{"cents":""}}`} {
		if text := r.call("act", result).Text(); strings.Contains(text, "schema") {
			t.Errorf("%s gave %q", result, text)
		}
	}
}

func TestAnUnknownResultTypeIsInvalidAtAnySize(t *testing.T) {
	r := newRig(t, &testserver.Server{Version: testserver.Modern, Act: returnArguments}, unapproved)
	for _, kind := range []string{`"com.example/partial"`, `7`} {
		for _, size := range []int{1, 100_000} {
			result := `{"content":[{"type":"text","text":"` + strings.Repeat("x", size) + `"}],"resultType":` + kind + `}`
			wantFailure(t, r.call("act", result), mcpruntime.ErrServer, "unknown type")
		}
	}
	task := taskServer(testserver.Modern, nil, taskState("completed", `,"result":{"resultType":"partial"}`))
	wantFailure(t, newRig(t, task, unapproved).call("act", ""), mcpruntime.ErrServer, "unknown type")
}

func TestAnErrorsCodeAndDataReachTheModel(t *testing.T) {
	const want = `Invalid params (code -32602, data: {"hint":"use YYYY-MM-DD"})`
	for _, scenario := range []*testserver.Server{
		{Act: testserver.Fail(-32602, "Invalid params", `{"hint":"use YYYY-MM-DD"}`)},
		taskServer(testserver.Modern, nil, taskState("failed", `,"error":{"code":-32602,"message":"Invalid params","data":{"hint":"use YYYY-MM-DD"}}`)),
	} {
		if text := newRig(t, scenario, unapproved).call("act", "").Text(); !strings.Contains(text, want) {
			t.Errorf("the model gets %q", text)
		}
	}
}
