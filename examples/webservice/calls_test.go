package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func scripted(t *testing.T, s *testserver.Server) mcpruntime.Server {
	return mcpruntime.Server{Name: "srv", HTTP: &mcpruntime.HTTP{URL: s.Listen(t)}}
}

// rewrite changes the record of a replica's only user's call, as a crash would leave it.
func rewrite(t *testing.T, r replica, id string, change func(*callRecord)) {
	r.runner.running.Wait()
	for _, c := range r.conversations {
		must(c.calls.update(t.Context(), id, change))
	}
}

func TestACallGoesOnAtAnyReplicaAndStaysWithItsUser(t *testing.T) {
	a, b, atA, atB := startPair(t)
	bob := newUser(t, b.url)
	booking := atA.start("bistro__book", `{"guests":4}`)
	approval := atB.question(booking)
	if approval.Kind != "approval" || !slices.Equal(approval.Arguments, []namedValue{{"guests", "4"}}) {
		t.Errorf("got %+v", approval)
	}
	if calls := bob.state().Calls; len(calls) > 0 {
		t.Errorf("another user sees %+v", calls)
	}
	bob.expect(http.StatusNotFound, "POST", answerPath(booking, approval), accept)
	bob.expect(http.StatusNotFound, "POST", "/api/calls/"+booking+"/cancel", "")
	atB.answer(booking, accept)

	form := atA.question(booking)
	atA.expect(http.StatusConflict, "POST", answerPath(booking, approval), accept)
	if got := atA.expect(http.StatusBadRequest, "POST", answerPath(booking, form), `{"Action":"accept","Content":{"name":"A"}}`); !strings.Contains(got.body, "name") {
		t.Errorf("a short name is refused with %q", got.body)
	}
	atA.answer(booking, asAlice)
	a.shutdown() // It finishes what it is running.
	if got := atB.outcome(booking); got != (outcome{Text: "Booked for Alice: 4 at 19:30, inside."}) {
		t.Errorf("got %+v", got)
	}
}

func TestLastingApprovals(t *testing.T) {
	for _, c := range []struct{ extent, tool, first, covered, other, label string }{
		{"arguments", "save", `{"path":"/a/b"}`, `{"path":"/a/b"}`, `{"path":"/a/c"}`, "the same path"},
		{"folder", "save", `{"path":"/a/b"}`, `{"path":"/a/c"}`, `{"path":"/d/b"}`, `in "/a"`},
		{"host", "bookmark", `{"url":"https://a.example/1"}`, `{"url":"https://a.example/2"}`, `{"url":"https://b.example/1"}`, "on a.example"},
	} {
		t.Run(c.extent, func(t *testing.T) {
			a, _, atA, atB := startPair(t)
			asks := func(u user, arguments string) bool {
				return u.settled(u.start("notebook__"+c.tool, arguments)).Outcome == nil
			}
			first := atA.start("notebook__"+c.tool, c.first)
			offers := atB.answer(first, fmt.Sprintf(`{"Action":"accept","Always":true,"Extent":%q}`, c.extent)).Always
			atA.outcome(first)
			listed := atA.state().Approvals
			if len(offers) != 3 || len(listed) != 1 || !strings.Contains(listed[0].Label, c.label) {
				t.Fatalf("offered %+v, listed %+v", offers, listed)
			}
			revoke := "/api/approvals/" + listed[0].ID + "/revoke"
			newUser(t, a.url).expect(http.StatusOK, "POST", revoke, "")
			if asks(atA, c.covered) || !asks(atA, c.other) {
				t.Error("it covers the wrong calls")
			}
			if atA.expect(http.StatusOK, "POST", revoke, ""); !asks(atB, c.covered) {
				t.Error("the other replica still honours it")
			}
		})
	}
}

func TestAHungCallIsCancelledFromAnotherReplica(t *testing.T) {
	t.Parallel()
	server := &testserver.Server{Version: testserver.Modern, Act: testserver.Hang}
	_, _, atA, atB := startPair(t, scripted(t, server))
	waiting, resumed := atA.start("srv__act", "{}"), atA.start("srv__act", "{}")
	atA.question(waiting)
	atA.answer(resumed, always)
	server.Await(t, "acts", 1)
	neverPaused := atA.start("srv__act", "{}")
	server.Await(t, "acts", 2)
	for id, mayHaveRun := range map[string]bool{waiting: false, resumed: true, neverPaused: true} {
		if atB.cancel(id); atB.outcome(id) != *cancelled(mayHaveRun) {
			t.Errorf("got %+v, want %+v", atB.outcome(id), cancelled(mayHaveRun))
		}
	}
	server.Await(t, "cancelled", 2)
}

func TestAnOlderServersQuestionIsAnsweredAtAnotherReplica(t *testing.T) {
	t.Parallel()
	_, _, atA, atB := startPair(t, scripted(t, &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		answer, err := r.Ask("elicitation/create", `{"message":"Who?","requestedSchema":{"type":"object","required":["name"],"properties":{"name":{"type":"string"}}}}`)
		return testserver.Text(answer), err
	}}))
	call := atA.start("srv__act", "{}")
	atA.answer(call, accept)
	atB.answer(call, accept)
	if again := atB.answer(call, asAlice); !strings.Contains(again.Problem, "name") {
		t.Errorf("after an empty answer: %+v", again)
	}
	if got := atB.outcome(call); !strings.Contains(got.Text, `"Alice"`) {
		t.Errorf("got %+v", got)
	}
}

func TestATaskIsFollowedByAnyReplica(t *testing.T) {
	var looks atomic.Int32
	server := &testserver.Server{
		Version: testserver.Modern, Act: testserver.Reply(`{"resultType":"task","taskId":"t","status":"working","pollIntervalMs":10}`),
		Handlers: map[string]testserver.Handler{"tasks/get": func(*testserver.Request) (string, error) {
			if looks.Add(1) < 3 {
				return `{"taskId":"t","status":"working","pollIntervalMs":10}`, nil
			}
			return `{"taskId":"t","status":"completed","result":` + testserver.Text("built") + `}`, nil
		}},
	}
	a, _, atA, atB := startPair(t, scripted(t, server))
	call := atA.start("srv__act", "{}")
	atA.answer(call, accept)
	a.shutdown()
	if got := atB.outcome(call); got.Text != "built" || len(server.Noted("acts")) != 1 {
		t.Errorf("got %+v after %v", got, server.Noted("acts"))
	}
}

func TestAnAnswerThatCouldNotBeSentLeavesItsQuestion(t *testing.T) {
	server := &testserver.Server{Version: testserver.Modern}
	var signedOut atomic.Bool
	server.HTTP = func(x *testserver.Exchange) bool {
		return signedOut.Load() && x.Send(http.StatusUnauthorized, "text/plain", "who?")
	}
	_, _, atA, atB := startPair(t, scripted(t, server))
	call := atA.start("srv__act", "{}")
	approval := atA.question(call)
	signedOut.Store(true)
	atB.answer(call, accept)
	if got := atA.settled(call); len(got.Questions) != 1 || got.Questions[0].ID != approval.ID || got.Problem != "Sign in to this server, and try again." {
		t.Fatalf("got %+v", got)
	}
	signedOut.Store(false)
	if atA.answer(call, accept); atA.outcome(call).Text != "done" {
		t.Errorf("got %+v", atA.outcome(call))
	}
}

func TestARecordThatACrashLeftBehind(t *testing.T) {
	a, _, atA, atB := startPair(t)
	booking, menu := atA.start("bistro__book", `{"guests":2}`), atA.start("bistro__menu", "{}")
	rewrite(t, a, booking, func(r *callRecord) { r.Pause = "" })
	atB.answer(booking, decline)
	if got := atB.outcome(booking); got.Failure != "denied" {
		t.Errorf("a pause that was not recorded: %+v", got)
	}
	rewrite(t, a, menu, func(r *callRecord) { r.Outcome, r.BusyUntil = nil, time.Now() })
	if got := atB.outcome(menu); got != *interrupted {
		t.Errorf("a result that was not recorded: %+v", got)
	}
	rewrite(t, a, menu, func(r *callRecord) { r.Pause = "gone" })
	if got := atB.outcome(menu); got != *expired {
		t.Errorf("a pause that has expired: %+v", got)
	}
}

func TestOnlyAnEndedCallMakesRoom(t *testing.T) {
	_, _, alice, _ := startPair(t)
	var ids []string
	for range maxCalls {
		ids = append(ids, alice.start("bistro__book", `{"guests":2}`))
	}
	alice.expect(http.StatusTooManyRequests, "POST", "/api/calls", `{"Name":"mcp__bistro__menu"}`)
	alice.cancel(ids[1])
	alice.start("bistro__menu", "{}")
	calls := alice.state().Calls
	if len(calls) != maxCalls || calls[0].Number != maxCalls+1 || calls[maxCalls-2].ID != ids[2] || calls[maxCalls-1].ID != ids[0] {
		t.Errorf("got %+v", calls)
	}
}

func TestStoredRecord(t *testing.T) {
	golden := bytes.TrimSpace(must(os.ReadFile("testdata/call-v1.json")))
	if again := must(callLog{}.entry(must(decodeRecord(golden)), 1)).Data; !bytes.Equal(again, golden) {
		t.Errorf("it is written back as %s", again)
	}
	if _, err := decodeRecord([]byte(`{"Version":2}`)); err == nil {
		t.Error("a newer record was read")
	}
}
