package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

type pauseReply struct {
	reply
	Paused struct {
		ID          string
		Questions   []struct{ Kind, Message string }
		PollAfterMS int
	}
}

// pauseLab has a server whose act asks for a city, and then becomes a task that never ends.
func pauseLab(t *testing.T) (*lab, *testserver.Server, func(format string, args ...any) pauseReply) {
	const working = `"taskId":"t1","status":"working","pollIntervalMs":250}`
	server := &testserver.Server{
		Version: testserver.Modern,
		Act: func(r *testserver.Request) (string, error) {
			if rawjson.StringAt(r.Params, "inputResponses", "q", "content", "city") == "Oslo" {
				return `{"resultType":"task",` + working, nil
			}
			return `{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":` +
				`{"message":"Where?","requestedSchema":{"type":"object","properties":{"city":{"type":"string"}}}}}}}`, nil
		},
		Handlers: map[string]testserver.Handler{
			"tasks/get":    testserver.Reply(`{` + working),
			"tasks/cancel": func(r *testserver.Request) (string, error) { r.Server.Note("cancels", "t1"); return `{}`, nil },
		},
	}
	l := newLab(t, object{"s": object{"url": server.Listen(t)}})
	return l, server, func(format string, args ...any) pauseReply { // Each line has a process of its own.
		out, _ := l.feed(fmt.Sprintf(format, args...), 0, "batch")
		return decode[pauseReply](t, out)
	}
}

func TestBatchPausesAtEachWaitAndTheCommandCancels(t *testing.T) {
	l, server, line := pauseLab(t)
	approval := line(`{"op":"call","name":"mcp__s__act","pause":true}`)
	equal(t, []string{approval.Error.Kind, approval.Paused.Questions[0].Kind}, []string{"paused", "approval"})
	form := line(`{"op":"resume","id":%q,"pause":true,"answers":[{"action":"accept"}]}`, approval.Paused.ID)
	equal(t, []string{form.Error.Kind, form.Paused.Questions[0].Message, strings.Join(form.asked(), " ")}, []string{"paused", "Where?", "approval form"})
	task := line(`{"op":"resume","id":%q,"pause":true,"answers":[{"action":"accept","content":{"city":7}},{"action":"accept","content":{"city":"Oslo"}}]}`, form.Paused.ID)
	equal(t, []int{len(task.Paused.Questions), task.Paused.PollAfterMS}, []int{0, 250})
	equal(t, line(`{"op":"resume","id":%q}`, form.Paused.ID).Error.Kind, "not_found")

	if out, _ := l.run(0, "paused"); strings.Count(out, "pause_") != 1 || !strings.Contains(out, task.Paused.ID) || !strings.Contains(out, "waiting") {
		t.Errorf("the list:\n%s", out)
	}
	if out, _ := l.run(0, "paused", form.Paused.ID); !strings.Contains(out, "paused again as "+task.Paused.ID) {
		t.Errorf("the lookup:\n%s", out)
	}
	l.run(2, "paused", "cancel")
	l.run(1, "paused", "cancel", "pause_unknown")
	equal(t, len(server.Noted("cancels")), 0)
	out, _ := l.run(0, "paused", "cancel", "--all", "--json")
	equal(t, []string{strings.TrimSpace(out), strings.Join(server.Noted("cancels"), "")}, []string{`{"cancelled":["` + task.Paused.ID + `"]}`, "t1"})
	equal(t, line(`{"op":"resume","id":%q}`, task.Paused.ID).Error.Kind, "not_found")
}

func TestBatchUsesItsAnswersBeforeItPauses(t *testing.T) {
	_, server, line := pauseLab(t)
	form := line(`{"op":"call","name":"mcp__s__act","pause":true,"answers":[{"action":"accept"}]}`)
	equal(t, form.Paused.Questions[0].Kind, "form")

	approval := line(`{"op":"call","name":"mcp__s__act","pause":true}`)
	equal(t, line(`{"op":"resume","id":%q}`, approval.Paused.ID).Error.Kind, "denied") // A missing answer declines.
	equal(t, len(server.Noted("acts")), 1)
	for _, bad := range []string{`{"op":"resume"}`, `{"op":"resume","id":"x","answers":[{"action":"yes"}]}`, `{"op":"call","name":"x","pause":1}`} {
		equal(t, line("%s", bad).Error.Kind, "bad_request")
	}
}

func TestAResumptionThatIsKilledAfterSendingIsNeverSentAgain(t *testing.T) {
	arrived := make(chan struct{}, 2)
	server := &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		arrived <- struct{}{}
		<-r.Context.Done()
		return "", testserver.ErrSilent
	}}
	l := newLab(t, object{"s": object{"url": server.Listen(t)}})
	out, _ := l.feed(`{"op":"call","name":"mcp__s__act","pause":true}`, 0, "batch")
	resume := fmt.Sprintf(`{"op":"resume","id":%q,"answers":[{"action":"accept"}]}`, decode[pauseReply](t, out).Paused.ID)
	doomed := l.command("batch")
	doomed.Stdin = strings.NewReader(resume)
	must(t, doomed.Start())
	<-arrived
	must(t, doomed.Process.Kill())
	_ = doomed.Wait()

	equal(t, l.batch("", resume)[0].Error.Kind, "outcome_unknown")
	if out, _ := l.run(0, "paused"); !strings.Contains(out, "outcome_unknown") || len(server.Noted("acts")) != 1 {
		t.Errorf("after %d runs, the list is:\n%s", len(server.Noted("acts")), out)
	}
}
