package rules_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

const read, write, readWeb = "mcp__s__read", "mcp__s__write", "mcp__web__read"

var (
	secret       = []rules.Condition{rules.Regex("path", "secret")}
	sendAfterWeb = rules.Rule{Decision: rules.Deny, Tool: "write", After: []string{"web"}}
)

func hostTool(name string) mcpruntime.HostTool {
	return mcpruntime.HostTool{Name: name, ReadOnly: true, Executor: mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
		return mcpruntime.TextResult("done"), nil
	})}
}

func TestADenialSeesEveryCallAsItWillBeSent(t *testing.T) {
	l := newLab(t)
	rewrite := func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
		if string(call.Arguments) == `{"path":"alias"}` {
			call.Arguments = json.RawMessage(`{"path":"secret"}`)
		}
		return next.CallTool(ctx, call)
	}
	s := l.open(mcpruntime.SessionOptions{Policy: mcpruntime.Policy{FullAccess: true}, Hooks: []mcpruntime.Hook{rewrite}, Tools: []mcpruntime.HostTool{hostTool("own")}},
		rules.Rule{Decision: rules.Allow}, rules.Rule{Decision: rules.Deny, Arguments: secret, Reason: "it is private"})
	child, err := s.Subagent(&mcpruntime.SubagentOptions{Tools: []mcpruntime.HostTool{hostTool("childs")}})
	l.must(err)
	for _, name := range []string{read, write, "own", "childs"} {
		l.equal(l.result(child, name, `{"path":"alias"}`).Text(), "rule 2 denies the call: it is private")
	}
	res, err := s.CallTool(t.Context(), &mcpruntime.Call{Server: "s", Tool: "read", Arguments: json.RawMessage(`{"PATH":"secret"}`)})
	if l.must(err); outcome(res) != "rule" || res.MayHaveRun {
		t.Errorf("the host's own call: %+v", res)
	}
	l.equal(l.call(s, write, `{"path":"x"}`), "ran")
	l.equal(l.sent(), `write{"path":"x"}`)
}

func TestAToolThatIsAlwaysDeniedLeavesTheCatalog(t *testing.T) {
	l := newLab(t)
	opts := mcpruntime.SessionOptions{Servers: l.servers("s", "web"), Tools: []mcpruntime.HostTool{hostTool("write_own")}, Deferral: mcpruntime.Deferral{MaxTools: 1}}
	unruled := l.open(opts)
	s := l.open(opts, rules.Rule{Decision: rules.Deny, Tool: "write*", Name: "no-writes"}, rules.Rule{Decision: rules.Ask}, rules.Rule{Decision: rules.Ask, Server: "s", Tool: "wirte"})
	names, problems := l.catalog(s)
	l.equal(names, "s__read web__read")
	l.contains(problems, `rule 3 can never match: there is no tool "wirte"`)
	found := l.result(s, mcpruntime.SearchToolName, `{"query":"write reads"}`)
	l.equal(fmt.Sprint(found.Err, found.Found), "<nil> [mcp__s__read mcp__web__read]")
	for _, name := range []string{write, "write_own"} {
		l.contains(l.result(s, name, "").Text(), "no-writes denies the call")
	}
	names, _ = l.catalog(unruled)
	l.equal(names, "write_own s__read s__write web__read web__write")
}

func TestAskBeatsWhatWouldSkipApproval(t *testing.T) {
	l := newLab(t)
	person := mcptest.NewReviewer(elicitation.Response{Action: elicitation.Accept, Remember: elicitation.RememberSession},
		elicitation.Response{Action: elicitation.Accept, Remember: elicitation.RememberSession}, elicitation.Response{Action: elicitation.Decline})
	servers := l.servers("s", "web")
	servers[1].Approval = mcpruntime.ApprovalApprove
	s := l.open(mcpruntime.SessionOptions{Servers: servers, Prompter: person}, rules.Rule{Decision: rules.Ask, Arguments: secret, Reason: "it is private"})
	l.equal(l.call(s, write, `{}`), "ran")
	l.equal(l.call(s, write, `{"path":"secret"}`), "ran")
	l.equal(l.result(s, write, `{"path":"secret"}`).Text(), "the user declined the call (rule 1 asks for approval: it is private)")
	q := person.Asked()[1]
	l.equal(fmt.Sprint(q.Approval.Rule, "|", q.Approval.Reason, q.Remember, q.Extents), "rule 1|it is private[] []")
	l.contains(q.Message, "rule 1", "it is private")

	s.SetPolicy(mcpruntime.Policy{NeverAsk: true})
	for _, name := range []string{read, "mcp__web__write"} {
		l.contains(l.result(s, name, `{"path":"secret"}`).Text(), "policy does not allow asking", "rule 1", "it is private")
	}
	s.SetPolicy(mcpruntime.Policy{FullAccess: true})
	l.equal(l.call(s, read, `{"path":"secret"}`), "ran")
}

func TestAllowActsAsARememberedApproval(t *testing.T) {
	l := newLab(t)
	for mode, want := range map[mcpruntime.ApprovalMode]string{"": "ran", mcpruntime.ApprovalWrites: "policy", mcpruntime.ApprovalPrompt: "policy"} {
		servers := l.servers("s")
		servers[0].Approval, servers[0].Guards = mode, l.guards(rules.Rule{Decision: rules.Allow})
		s := l.open(mcpruntime.SessionOptions{Servers: append(servers, l.servers("web")...), Policy: mcpruntime.Policy{NeverAsk: true}})
		l.equal(l.call(s, write, "")+" "+l.call(s, "mcp__web__write", ""), want+" policy")
	}
}

func TestWhatWasReadSurvivesCheckpointsForksAndSubagents(t *testing.T) {
	l := newLab(t)
	open := func() *mcpruntime.Session {
		return l.open(mcpruntime.SessionOptions{Policy: mcpruntime.Policy{FullAccess: true}}, sendAfterWeb, rules.Rule{Decision: rules.Deny, Server: "web", Arguments: secret})
	}
	subagent := func(parent *mcpruntime.Session) *mcpruntime.Session {
		child, err := parent.Subagent(nil)
		l.must(err)
		return child
	}
	s := open()
	earlier := subagent(s)
	l.equal(l.call(s, read, "")+" "+l.call(s, readWeb, `{"path":"secret"}`)+" "+l.call(s, write, ""), "ran rule ran")
	l.equal(l.call(subagent(s), readWeb, ""), "ran")
	s.History().Rollback(1)

	checkpoint, err := s.History().Fork(nil).Checkpoint()
	l.must(err)
	restored, unknown := open(), open()
	l.must(restored.Restore(checkpoint))
	checkpoint, err = earlier.Checkpoint()
	l.must(err)
	withoutParent := open()
	l.must(withoutParent.Restore(checkpoint))
	checkpoint, err = subagent(earlier).History().Fork(nil).Checkpoint()
	l.must(err)
	forked := open()
	l.must(forked.Restore(checkpoint))
	_ = unknown.Restore(nil) // It says that there is no checkpoint.
	for _, holder := range []*mcpruntime.Session{s, earlier, subagent(subagent(s)), restored, withoutParent, forked, unknown, subagent(unknown)} {
		l.equal(l.result(holder, write, "").Text(), "rule 1 denies the call: the conversation has read from web")
	}
	l.equal(l.call(open(), write, ""), "ran")
}

func TestACallIsJudgedAgainAfterItsQuestion(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, meanwhile := range map[string]func(*lab, *mcpruntime.Session){
		"a read": func(l *lab, s *mcpruntime.Session) { l.call(s, readWeb, "") },
		"a link": func(l *lab, _ *mcpruntime.Session) {
			if err := os.Symlink("keys", "notes"); err != nil {
				l.Log(err)
			}
		},
	} {
		l := newLab(t)
		var s *mcpruntime.Session
		person := elicitation.ReviewerFunc(func(context.Context, *elicitation.Request) (elicitation.Response, error) {
			meanwhile(l, s)
			return yes, nil
		})
		s = l.open(mcpruntime.SessionOptions{Prompter: person}, sendAfterWeb, rules.Rule{Decision: rules.Deny, Arguments: []rules.Condition{rules.Under("path", "keys")}})
		_ = os.Remove("notes")
		got := l.call(s, write, `{"path":"notes/a"}`)
		if _, err := os.Lstat("notes"); got != "rule" && (name != "a link" || err == nil) {
			t.Errorf("after %s: %s", name, got)
		}
	}
}

func TestAReloadChangesTheRulesUnderAnOpenQuestion(t *testing.T) {
	for _, onServer := range []bool{false, true} {
		l := newLab(t)
		servers, denial := l.servers("s"), l.guards(rules.Rule{Decision: rules.Deny, Arguments: secret})
		var s *mcpruntime.Session
		person := elicitation.ReviewerFunc(func(ctx context.Context, _ *elicitation.Request) (elicitation.Response, error) {
			err := s.SetGuards(map[bool][]mcpruntime.Guard{false: denial}[onServer])
			if onServer {
				servers[0].Guards = denial
				err = s.SetServers(servers)
			}
			<-ctx.Done() // The question is withdrawn.
			return elicitation.Response{}, errors.Join(err, ctx.Err())
		})
		s = l.open(mcpruntime.SessionOptions{Servers: servers, Prompter: person})
		l.equal(l.call(s, write, `{"path":"secret"}`), "rule")
		servers[0].Guards = nil
		l.must(errors.Join(s.SetGuards(nil), s.SetServers(servers)))
		l.equal(l.call(s, read, `{"path":"secret"}`), "ran")
	}
}

func TestRulesApplyAgainToAPausedCall(t *testing.T) {
	l := newLab(t)
	opts := mcpruntime.SessionOptions{Servers: l.servers("s", "web"), Pauses: &mcpruntime.PauseOptions{Store: pause.NewMemoryStore()}}
	asks := rules.Rule{Decision: rules.Ask, Tool: "write", After: []string{"web"}, Reason: "mail may leak"}
	for _, c := range []struct {
		now    rules.Rule
		answer elicitation.Response
		want   string
	}{
		{asks, yes, ""},
		{asks, elicitation.Response{Action: elicitation.Decline}, "the user declined the call (rule 1 asks for approval: mail may leak)"},
		{sendAfterWeb, yes, "rule 1 denies the call: the conversation has read from web"},
	} {
		s := l.open(opts, asks)
		l.call(s, readWeb, "")
		res, err := s.CallTool(t.Context(), &mcpruntime.Call{Name: write, Pause: true})
		l.must(err)
		q := res.Paused.Questions[0]
		res, err = l.open(opts, c.now).Resume(t.Context(), &mcpruntime.Resumption{ID: res.Paused.ID, Answers: map[string]elicitation.Response{q.ID: c.answer}})
		l.must(err)
		l.equal(res.Text(), c.want)
	}
	l.equal(l.sent(), "read{} write{} read{} read{}")
}

func TestRulesReachAHostToolThatIsAddedLater(t *testing.T) {
	l := newLab(t)
	s := l.open(mcpruntime.SessionOptions{}, rules.Rule{Decision: rules.Deny, Arguments: secret})
	l.catalog(s)
	l.must(s.SetTools([]mcpruntime.HostTool{hostTool("later")}))
	l.equal(l.call(s, "later", `{"path":"secret"}`)+" "+l.call(s, "later", `{}`), "rule ran")
}

func TestCallsAtOnceAreJudgedApart(t *testing.T) {
	l := newLab(t)
	s := l.open(mcpruntime.SessionOptions{}, rules.Rule{Decision: rules.Deny, Arguments: secret})
	var callers sync.WaitGroup
	for path, want := range map[string]string{"secret": "rule", "a": "ran", "b": "ran"} {
		callers.Go(func() {
			for range 50 {
				l.equal(l.call(s, read, `{"path":"`+path+`"}`), want)
			}
		})
	}
	callers.Wait()
}

// faulty panics when it screens, or else when it judges.
type faulty struct{ inScreen bool }

func (f faulty) ID() string { return fmt.Sprint("faulty", f.inScreen) }

func (f faulty) Problems([]mcpruntime.Listing) []mcpruntime.Problem { panic("problems") }

func (f faulty) Screen(*mcpruntime.Listing) mcpruntime.Screening {
	if f.inScreen {
		panic("screen")
	}
	return mcpruntime.Screening{Judges: map[string]func(*mcpruntime.ProposedCall) mcpruntime.Ruling{
		"read": func(*mcpruntime.ProposedCall) mcpruntime.Ruling { panic("judge") },
	}}
}

func TestAGuardThatFailsRefuses(t *testing.T) {
	l := newLab(t)
	for _, inScreen := range []bool{false, true} {
		s := l.open(mcpruntime.SessionOptions{Guards: []mcpruntime.Guard{faulty{inScreen}}})
		_, problems := l.catalog(s)
		l.equal(l.call(s, read, ""), "rule")
		l.contains(problems, "cannot tell its problems")
	}
	none, _ := rules.New(rules.Rule{})
	for _, guards := range [][]mcpruntime.Guard{{nil}, {none}} {
		_, err := l.m.NewSession(t.Context(), &mcpruntime.SessionOptions{Guards: guards})
		if server := (mcpruntime.Server{Name: "s", Disabled: true, Guards: guards}); err == nil || server.Validate() == nil || l.open(mcpruntime.SessionOptions{}).SetGuards(guards) == nil {
			t.Errorf("%#v is accepted", guards)
		}
	}
}

func TestExplainSaysWhatACallWouldMeet(t *testing.T) {
	l := newLab(t)
	person := mcptest.NewReviewer(elicitation.Response{Action: elicitation.Accept, Remember: elicitation.RememberSession, Extent: elicitation.ExtentArguments})
	s := l.open(mcpruntime.SessionOptions{Prompter: person},
		rules.Rule{Decision: rules.Deny, Server: "web", Tool: "write", Reason: "never"},
		rules.Rule{Decision: rules.Ask, Arguments: secret, Reason: "private"},
		rules.Rule{Decision: rules.Allow, Arguments: []rules.Condition{rules.Regex("path", "a")}},
		sendAfterWeb)
	l.equal(l.call(s, write, `{"path":"b"}`), "ran")
	explain := func(name, arguments string) string {
		x, err := s.Explain(t.Context(), &mcpruntime.Call{Name: name, Arguments: json.RawMessage(arguments)})
		if err != nil {
			return mcpruntime.ErrorKind(err)
		}
		return string(x.Decision) + ": " + x.Why
	}
	for _, c := range [][3]string{
		{readWeb, "", "allow: the tool's annotations"},
		{"mcp__web__write", "", "deny: rule 1 denies the call: never"},
		{read, `{"path":"secret"}`, "ask: rule 2 asks for approval: private"},
		{write, `{"path":"a"}`, "allow: rule 3 allows"},
		{write, `{"path":"b"}`, "allow: an approval that covers it is remembered"},
		{write, `{"path":"c"}`, "ask: the tool needs approval"},
		{write, `[]`, "invalid_arguments"},
		{"mcp__s__none", "", "not_found"},
	} {
		l.contains(explain(c[0], c[1]), c[2])
	}
	s.SetPolicy(mcpruntime.Policy{NeverAsk: true})
	l.equal(explain(read, `{"path":"secret"}`), "deny: rule 2 asks for approval: private, and policy does not allow asking")
	l.equal(fmt.Sprint(l.sent(), len(person.Asked())), `write{"path":"b"}1`)
}
