package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"weak"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func whoAreYou(owner string) string {
	return fmt.Sprintf(`{"message":%q,"requestedSchema":{"type":"object","properties":{"who":{"type":"string"}}}}`, owner)
}

// lateAsker is a legacy server whose tool asks {"when":"now"}, or leaves a
// question for {"when":"later"}: until the next call, whoever makes it. It notes
// each question's owner beside the answer.
func lateAsker() *testserver.Server {
	var mu sync.Mutex
	var waiting []string
	ask := func(r *testserver.Request, owner string) {
		answer, _ := r.Ask("elicitation/create", whoAreYou(owner))
		r.Server.Note("answers", owner+" "+answer)
	}
	return &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		var args struct{ Owner, When string }
		if err := json.Unmarshal(r.Arguments, &args); err != nil {
			return "", err
		}
		mu.Lock()
		late := waiting
		if waiting = nil; args.When == "later" {
			waiting = []string{args.Owner}
		}
		mu.Unlock()
		for _, owner := range late {
			ask(r, owner)
		}
		if args.When == "now" {
			ask(r, args.Owner)
		}
		return testserver.Text("done"), nil
	}}
}

func init() { scenarios["pipeline/late"] = lateAsker() }

// sharers opens Sessions on one shared server. Each one's person answers with
// the Session's id, and fails the test on seeing another's question.
func sharers(t *testing.T, server mcpruntime.Server, notes testserver.Notes, count int) (rigs []*rig) {
	t.Helper()
	m := newManager(t, nil)
	server.Sharing = mcpruntime.Global
	for i := range count {
		id := fmt.Sprint("s", i)
		r := rigFor(t, m, server, notes, unapproved, func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
			o.ID, o.Tenant = id, fmt.Sprint("tenant", i%2)
			o.Prompter = elicitation.ReviewerFunc(func(_ context.Context, req *elicitation.Request) (elicitation.Response, error) {
				if req.Message != id {
					t.Errorf("%s was asked the question of %s", id, req.Message)
				}
				return filling(`{"who":"` + id + `"}`), nil
			})
		})
		r.catalog()
		rigs = append(rigs, r)
	}
	return rigs
}

func (r *rig) asks(when string) {
	res, err := r.CallTool(r.t.Context(), &mcpruntime.Call{Server: "srv", Tool: "act", Arguments: fmt.Appendf(nil, `{"owner":%q,"when":%q}`, r.ID(), when)})
	if err != nil || res.Err != nil {
		r.t.Errorf("%s: %+v, %v", r.ID(), res, err)
	}
}

// tallyAnswers fails on an answer from the wrong person.
func tallyAnswers(t *testing.T, lines []string) (delivered, refused int) {
	t.Helper()
	for _, line := range lines {
		switch owner, answer, _ := strings.Cut(line, " "); answer {
		case cancelled:
			refused++
		case `{"action":"accept","content":{"who":"` + owner + `"}}`:
			delivered++
		default:
			t.Errorf("the question of %s was answered with %s", owner, answer)
		}
	}
	return delivered, refused
}

func TestLateQuestionsOnASharedProcess(t *testing.T) {
	server, c := child(t, "pipeline/late")
	rigs := sharers(t, server, c.Notes, 8)
	if pids := c.Noted("pids"); len(pids) != 1 {
		t.Fatalf("%d processes", len(pids))
	}
	// The first Session's question comes when the second's is the only call in flight.
	rigs[0].asks("later")
	rigs[1].asks("never")
	if delivered, refused := tallyAnswers(t, c.Noted("answers")); delivered != 0 || refused != 1 {
		t.Fatalf("%d delivered, %d cancelled", delivered, refused)
	}

	// From then on each has a process of its own, and loses no question.
	var wg sync.WaitGroup
	for _, r := range rigs {
		wg.Go(func() {
			for range 10 {
				r.asks("later")
				r.asks("now")
			}
		})
	}
	wg.Wait()
	if delivered, refused := tallyAnswers(t, c.Noted("answers")); delivered != 160 || refused != 1 {
		t.Errorf("%d delivered, %d cancelled", delivered, refused)
	}
}

func TestRacingQuestionsOnASharedProcess(t *testing.T) {
	server, c := child(t, "pipeline/late")
	var wg sync.WaitGroup
	for _, r := range sharers(t, server, c.Notes, 8) {
		wg.Go(func() {
			for _, when := range []string{"later", "now", "later", "never", "now"} {
				r.asks(when)
			}
		})
	}
	wg.Wait()
	if delivered, _ := tallyAnswers(t, c.Noted("answers")); delivered < 8 {
		t.Errorf("only %d were delivered", delivered)
	}
}

func TestTheOnlySenderKeepsASharedProcess(t *testing.T) {
	server, c := child(t, "pipeline/late")
	rigs := sharers(t, server, c.Notes, 2)
	rigs[0].asks("now")
	rigs[0].asks("later")
	rigs[1].asks("now")
	rigs[0].asks("never")
	if delivered, refused := tallyAnswers(t, c.Noted("answers")); delivered != 3 || refused != 0 || len(c.Noted("pids")) != 2 {
		t.Errorf("%d delivered, %d cancelled, in processes %v", delivered, refused, c.Noted("pids"))
	}
}

// Nothing else would start it for a Session that only waits for updates.
func TestAReloadThatLeavesASharedProcessStartsAnother(t *testing.T) {
	server, c := child(t, "pipeline/late")
	rigs := sharers(t, server, c.Notes, 2)
	rigs[0].asks("now")
	rigs[1].reload(func(*mcpruntime.Server) {})
	if state := rigs[1].Status()[0].State; state == mcpruntime.StateNotStarted {
		t.Fatalf("after the reload it is %s", state)
	}
	until(t, "it is connected", func() bool { return rigs[1].Status()[0].State == mcpruntime.StateConnected })
	if pids := c.Noted("pids"); len(pids) != 2 {
		t.Errorf("processes %v, want two", pids)
	}
}

func TestQuestionsOnASharedHTTPSession(t *testing.T) {
	scenario := lateAsker()
	// Late questions are pushed on the standing stream, which belongs to no call.
	push, answers := make(chan string), make(chan string, 8)
	scenario.HTTP = func(x *testserver.Exchange) bool {
		if id, _ := rawjson.String(x.Message.ID); strings.HasPrefix(id, "late-") {
			answers <- strings.TrimPrefix(id, "late-") + " " + string(x.Message.Result)
			return x.Send(http.StatusAccepted, "text/plain", "")
		}
		if x.R.Method != http.MethodGet {
			return false
		}
		for x.Events(": open\n\n"); ; {
			select {
			case owner := <-push:
				x.Events(fmt.Sprintf("data: {\"jsonrpc\":\"2.0\",\"id\":\"late-%s\",\"method\":\"elicitation/create\",\"params\":%s}\n\n", owner, whoAreYou(owner)))
			case <-x.R.Context().Done():
				return true
			}
		}
	}
	server := remote(t, scenario)
	rigs := sharers(t, server, scenario.Notes, 8)
	everyoneAsks := func() {
		var wg sync.WaitGroup
		for _, r := range rigs {
			wg.Go(func() {
				for range 10 {
					r.asks("now")
				}
			})
		}
		wg.Wait()
	}

	// A question on a call's own response needs no connection of its own.
	everyoneAsks()
	if handshakes := len(scenario.Noted("handshakes")); handshakes != 1 {
		t.Errorf("%d HTTP sessions", handshakes)
	}
	var late []string
	for _, r := range rigs {
		push <- r.ID()
		late = append(late, arrival(t, answers))
	}
	if delivered, refused := tallyAnswers(t, late); delivered != 0 || refused != 8 {
		t.Errorf("of the late questions %d were delivered and %d cancelled", delivered, refused)
	}
	everyoneAsks()
	if delivered, refused := tallyAnswers(t, scenario.Noted("answers")); delivered != 160 || refused != 0 || len(scenario.Noted("handshakes")) != 9 {
		t.Errorf("%d delivered and %d cancelled, in %d HTTP sessions", delivered, refused, len(scenario.Noted("handshakes")))
	}
}

func TestWhoGetsAQuestionInAFamily(t *testing.T) {
	everyWayOfAsking(t, func(t *testing.T, open func(...tuning) *rig) {
		r := open(withPrompter(answering(sayCancel, nil)))
		sub := r.subagent(&mcpruntime.SubagentOptions{Prompter: answering(sayYes, nil)})
		wantJSON(t, sub.text("act", elicit(confirmParams)), accepted)
		wantJSON(t, r.text("act", elicit(confirmParams)), cancelled)
		want := accepted
		if r.server.Stdio != nil { // Both have called by now, and nothing ties the question to either.
			want = cancelled
		}
		wantJSON(t, sub.text("act", elicit(confirmParams)), want)
	})
}

func TestTheRootsFullAccessConfirmsNothingForANarrowerSubagent(t *testing.T) {
	everyWayOfAsking(t, func(t *testing.T, open func(...tuning) *rig) {
		r := open(withPrompter(answering(sayNo, nil)), func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Policy.FullAccess = true })
		wantJSON(t, r.text("act", elicit(confirmParams)), accepted)
		wantJSON(t, r.subagent(&mcpruntime.SubagentOptions{Policy: &mcpruntime.Policy{}}).text("act", elicit(confirmParams)), declined)
		wantJSON(t, r.subagent(nil).text("act", elicit(confirmParams)), accepted)
	})
}

// TestEveryQuestionEndsOnce races answers, cancellations and Close over
// approvals, servers' forms and the host's own questions, all through one Router.
func TestEveryQuestionEndsOnce(t *testing.T) {
	const sessions, perSession = 60, 50
	var mu sync.Mutex
	routed := map[string][]elicitation.EventKind{}
	opened := make(chan *elicitation.Request, perSession)
	router := elicitation.NewRouter(&elicitation.RouterOptions{Notify: func(e elicitation.Event) {
		mu.Lock()
		routed[e.Request.ID] = append(routed[e.Request.ID], e.Kind)
		mu.Unlock()
		if e.Kind == elicitation.EventOpened {
			opened <- e.Request
		}
	}})
	defer router.Close()
	m := newManager(t, nil)
	server, c := child(t, "pipeline/asks-modern")
	server.Sharing, server.Tools = mcpruntime.PerTenant, map[string]mcpruntime.ToolSettings{"act": {Approval: mcpruntime.ApprovalApprove}}

	for n := range sessions {
		r := rigFor(t, m, server, c.Notes, withPrompter(router))
		owner := elicitation.Owner{SessionID: r.ID()}
		var wg sync.WaitGroup
		cancels := map[string]func(){}
		for i := range perSession {
			id := fmt.Sprint("c", i)
			ctx, cancel := context.WithCancel(t.Context())
			cancels[id] = cancel
			wg.Go(func() {
				var err error
				switch i % 3 {
				case 0:
					_, err = r.CallTool(ctx, &mcpruntime.Call{ID: id, Server: "srv", Tool: "echo"})
				case 1:
					_, err = r.CallTool(ctx, &mcpruntime.Call{ID: id, Server: "srv", Tool: "act", Arguments: json.RawMessage(elicit(confirmParams))})
				default:
					_, err = r.Ask(ctx, &elicitation.Request{CallID: id, Kind: elicitation.KindConfirm})
				}
				if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, mcpruntime.ErrClosed) {
					t.Error(err)
				}
			})
		}
		var questions []*elicitation.Request
		for range perSession {
			questions = append(questions, arrival(t, opened))
		}
		if err := router.Answer(elicitation.Owner{SessionID: "stranger"}, questions[0].ID, sayYes); !errors.Is(err, elicitation.ErrNotOpen) || r.OpenQuestions() != perSession {
			t.Fatalf("with %d open, a stranger's answer gave %v", r.OpenQuestions(), err)
		}
		for i, q := range questions {
			wg.Go(func() { _ = router.Answer(owner, q.ID, sayYes) })
			if i%2 == 0 {
				wg.Go(cancels[q.CallID])
			}
			if i == n%perSession {
				wg.Go(func() { _ = r.Close() })
			}
		}
		wg.Wait()
		wantEachEndedOnce(t, r.events, r.finalEvents(mcpruntime.EventQuestionEnd), perSession)
		if r.OpenQuestions() != 0 || router.Len() != 0 {
			t.Fatalf("%d and %d are still open", r.OpenQuestions(), router.Len())
		}
	}

	mu.Lock()
	defer mu.Unlock()
	fates := map[string]int{}
	for _, events := range routed {
		fates[fmt.Sprint(events)]++
	}
	if fates["[opened answered]"]+fates["[opened abandoned]"] != sessions*perSession || len(routed) != sessions*perSession {
		t.Errorf("the Router's events: %v", fates)
	}
}

func wantEachEndedOnce(t *testing.T, events *mcptest.Recorder, ends []mcpruntime.Event, count int) {
	t.Helper()
	open := map[string]int{}
	for _, e := range events.Events(mcpruntime.EventQuestionStart) {
		open[e.Question.ID]++
	}
	for _, e := range ends {
		if open[e.Question.ID]--; open[e.Question.ID] != 0 || (e.Action == elicitation.Accept) == errors.Is(e.Err, elicitation.ErrAbandoned) {
			t.Errorf("question %s ended with %q and %v", e.Question.ID, e.Action, e.Err)
		}
	}
	if len(open) != count || len(ends) != count {
		t.Errorf("%d questions started and %d ended, want %d", len(open), len(ends), count)
	}
}

func TestOneTenantsOpenQuestionsBlockNoOthers(t *testing.T) {
	const limit = 256
	process, c := child(t, "pipeline/late")
	scenario := lateAsker()
	for _, shared := range []struct {
		mcpruntime.Server
		testserver.Notes
	}{{process, c.Notes}, {remote(t, scenario), scenario.Notes}} {
		m, ignored := newManager(t, nil), make(manualReviewer)
		shared.Sharing = mcpruntime.Global
		open := func(tenant string, prompter mcpruntime.ElicitationReviewer) *rig {
			return rigFor(t, m, shared.Server, shared.Notes, unapproved, withPrompter(prompter), func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
				o.ID, o.Tenant = tenant, tenant
			})
		}
		busy, other := open("busy", ignored), open("other", answering(filling(`{"who":"other"}`), nil))
		for range limit {
			busy.start(t.Context(), "act", `{"owner":"busy","when":"now"}`)
			ignored.next(t)
		}
		busy.asks("now") // Its next is refused.
		other.asks("now")
		if got, want := shared.Noted("answers"), []string{"busy ", `other {"action":"accept","content":{"who":"other"}}`}; !slices.Equal(got, want) {
			t.Errorf("answers = %q", got)
		}
	}
}

func TestASharedConnectionKeepsNoClosedSession(t *testing.T) {
	scenario, m := lateAsker(), newManager(t, nil)
	server := remote(t, scenario)
	server.Sharing, server.Approval = mcpruntime.Global, mcpruntime.ApprovalApprove
	s, err := m.NewSession(t.Context(), &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{server}})
	if err != nil {
		t.Fatal(err)
	}
	if res, err := s.CallTool(t.Context(), &mcpruntime.Call{Server: server.Name, Tool: "echo"}); err != nil || res.Err != nil || s.Close() != nil {
		t.Fatalf("%+v, %v", res, err)
	}
	closed := weak.Make(s)
	until(t, "the Session to be collected", func() bool {
		runtime.GC()
		return closed.Value() == nil
	})
	if open := m.Stats().Connections; open != 1 {
		t.Errorf("%d connections are open", open)
	}
}
