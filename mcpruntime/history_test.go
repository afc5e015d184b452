package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
)

func (r *rig) inTurn(turn, id, tool, args string) *mcpruntime.Result {
	r.t.Helper()
	return r.do(&mcpruntime.Call{ID: id, TurnID: turn, Server: "srv", Tool: tool, Arguments: json.RawMessage(args)})
}

// wantSources takes each source as tool@turn, after the status.
func (r *rig) wantSources(want string) {
	r.t.Helper()
	a := r.History().Attribution()
	got := string(a.Status)
	for _, s := range a.Sources {
		got += " " + s.Tool + "@" + s.TurnID
	}
	if got != want {
		r.t.Errorf("attribution %q, want %q", got, want)
	}
}

// wantWidget reads the widget of a call. Nil means that it must be readable.
func (r *rig) wantWidget(callID string, want error) {
	r.t.Helper()
	result, err := r.ReadWidget(r.t.Context(), callID, "ui://inbox")
	if !errors.Is(err, want) || want == nil && !strings.Contains(string(result), "<html>") {
		r.t.Errorf("the widget of %s: %s, %v; want error %v", callID, result, err, want)
	}
}

func widgetServer() *testserver.Server {
	s := gatewayServer()
	s.Handlers = map[string]testserver.Handler{
		"resources/read": testserver.Reply(`{"contents":[{"uri":"ui://inbox","text":"<html>"}]}`),
		"resources/list": testserver.Reply(`{"resources":[]}`),
	}
	return s
}

func TestEverySentCallIsAttributed(t *testing.T) {
	scenario := widgetServer()
	scenario.Act = func(r *testserver.Request) (string, error) {
		switch r.Name {
		case "mail_send":
			return testserver.Fail(-32000, "refused", "")(r)
		case "mail_purge":
			return testserver.Hang(r)
		}
		return returnArguments(r)
	}
	r := newRig(t, scenario, asGateway(&mcpruntime.Gateway{}), unapproved,
		withHostTool("browse", true, func(ctx context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
			_, err := call.Session().Request(ctx, &mcpruntime.Request{Server: "srv", Method: "resources/list"})
			return mcpruntime.TextResult("listed"), err
		}), func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) {
			s.Source.PluginID, s.Tools = "apps", map[string]mcpruntime.ToolSettings{"status": {Approval: mcpruntime.ApprovalPrompt}}
		})
	r.inTurn("t1", "", "status", "")
	r.inTurn("t1", "", "list", "{")
	r.inTurn("t1", "", "gone", "")
	if _, err := r.Request(t.Context(), &mcpruntime.Request{Server: "srv", Method: "resources/list"}); err != nil || r.History().HasOutsideContent() {
		t.Errorf("nothing was taken in yet (%v)", err)
	}
	r.wantSources("none")

	r.inTurn("t2", "", "mail_read", `{"isError":true}`)
	r.inTurn("t3", "", "mail_read", "")
	r.inTurn("", "", "mail_send", "")
	r.History().BeginTurn("t4")
	ctx, cancel := context.WithCancel(t.Context())
	ended := r.start(ctx, "mail_purge", "")
	r.notes.Await(t, "acts", 4)
	cancel()
	arrival(t, ended)
	r.named("browse", "")
	if _, err := r.Request(t.Context(), &mcpruntime.Request{Server: "srv", Method: "resources/read", Params: json.RawMessage(`{"uri":"ui://inbox"}`)}); err != nil {
		t.Error(err)
	}
	sub := r.subagent(nil)
	sub.inTurn("s1", "", "list", "")

	sub.wantSources("complete list@s1")
	r.wantSources("complete mail_read@t2 mail_send@t3 mail_purge@t4 browse@t4 resources/read@t4 list@t4")
	if first := r.History().Attribution().Sources[0]; first.Server != "srv" || first.ConnectorID != "m1" || first.PluginID != "apps" || !r.History().HasOutsideContent() {
		t.Errorf("the first source is %+v", first)
	}
}

func TestInternalContentIsAttributedButNotOutside(t *testing.T) {
	r := newRig(t, &testserver.Server{}, unapproved, func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) { s.InternalContent = true })
	r.text("act", "")
	if r.wantSources("complete act@initial"); r.History().HasOutsideContent() {
		t.Error("it counts as outside content")
	}
}

func TestOnlyItsOwnCallAuthorizesAWidget(t *testing.T) {
	r := newRig(t, widgetServer(), asGateway(&mcpruntime.Gateway{}), unapproved)
	for id, args := range map[string]string{"good": `{"account":"ann"}`, "other account": `{"account":"bob"}`, "failed": `{"isError":true}`} {
		r.inTurn("t1", id, "mail_read", args)
	}
	r.inTurn("t1", "plain", "list", "")
	r.wantWidget("other account", history.ErrAmbiguousAccount)
	for _, id := range []string{"failed", "plain", "invented", ""} {
		r.wantWidget(id, history.ErrUnknownOrigin)
	}
	if _, err := r.ReadWidget(t.Context(), "good", "file:///etc/hosts"); !errors.Is(err, history.ErrURIMismatch) {
		t.Errorf("another URI: %v", err)
	}

	original := r.server
	for _, change := range []func(*mcpruntime.Server){
		func(s *mcpruntime.Server) { s.BlockTools = []string{"mail_read"} },
		func(s *mcpruntime.Server) { s.Gateway = &mcpruntime.Gateway{Allow: []string{"d1"}} },
		func(s *mcpruntime.Server) { s.Gateway = nil },
		func(s *mcpruntime.Server) { s.Disabled = true },
		func(s *mcpruntime.Server) { s.Name = "renamed" },
	} {
		r.reload(func(s *mcpruntime.Server) { *s = original; change(s) })
		r.wantWidget("good", history.ErrToolUnavailable)
	}
	if methods := r.notes.Noted("methods"); strings.Contains(fmt.Sprint(methods), "resources/read") {
		t.Errorf("a refused read was sent: %v", methods)
	}
	r.reload(func(s *mcpruntime.Server) { *s = original })
	r.wantWidget("good", nil)
}

func TestARolledBackTurnIsNotBegunAgainByDefault(t *testing.T) {
	r := newRig(t, widgetServer(), unapproved)
	r.inTurn("t1", "c1", "mail_read", "")
	r.inTurn("t2", "c2", "mail_read", "")
	r.History().Rollback(1)
	r.call("list", "")
	r.History().Rollback(1)
	r.wantWidget("c1", history.ErrUnknownOrigin)
}

// conversationRig is a conversation of a tenant, with its tools deferred.
func conversationRig(t *testing.T, tenant string) *rig {
	t.Helper()
	return newRig(t, widgetServer(), asGateway(&mcpruntime.Gateway{}), unapproved, deferring(mcpruntime.Deferral{MaxTools: 1}),
		func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Tenant = tenant })
}

func resumedRig(t *testing.T, checkpoint []byte, err error) *rig {
	t.Helper()
	r := conversationRig(t, "acme")
	r.wantShown("search_tools")
	if err := errors.Join(err, r.Restore(checkpoint)); err != nil {
		t.Fatal(err)
	}
	return r
}

// TestHistoryAcrossARestart runs its second half in a new process.
func TestHistoryAcrossARestart(t *testing.T) {
	const variable = "MCPMOOR_TEST_CHECKPOINT"
	if path := os.Getenv(variable); path != "" {
		afterTheRestart(t, path)
		return
	}
	r, path := conversationRig(t, "acme"), filepath.Join(t.TempDir(), "checkpoint")
	r.catalog()
	r.do(&mcpruntime.Call{TurnID: "t1", Name: mcpruntime.SearchToolName, Arguments: json.RawMessage(`{"query":"drive"}`)})
	for i, tool := range []string{"mail_read", "mail_send", "mail_purge"} {
		r.inTurn(fmt.Sprint("t", i+1), fmt.Sprint("c", i+1), tool, "")
		// Compaction keeps nothing but the latest checkpoint.
		checkpoint, err := r.Checkpoint()
		if err := errors.Join(err, os.WriteFile(path, checkpoint, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	self, err := os.Executable()
	if err := errors.Join(err, r.Close()); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+path)
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("the new process: %v\n%s", err, out)
	}
}

func afterTheRestart(t *testing.T, path string) {
	const sources = "complete mail_read@t1 mail_send@t2 mail_purge@t3"
	checkpoint, err := os.ReadFile(path)
	r := resumedRig(t, checkpoint, err)
	r.wantSources(sources)
	r.wantShown("search_tools drive__list")
	r.wantWidget("c1", nil)

	branch, err := r.History().Fork(&history.ForkOptions{KeepTurns: 1}).Checkpoint()
	fork := resumedRig(t, branch, err)
	fork.wantWidget("c2", history.ErrUnknownOrigin)
	fork.wantWidget("c3", nil)
	fork.inTurn("f1", "c4", "status", "")
	fork.wantSources(sources + " status@f1")

	r.call("mail_read", "") // With no turn of its own it joins the last, and so shifts no rollback.
	r.History().Rollback(1)
	r.wantWidget("c3", history.ErrUnknownOrigin)
	r.wantWidget("c2", nil)
	fork.wantWidget("c3", nil)
	r.History().Rollback(3)
	r.wantWidget("c1", history.ErrUnknownOrigin)
	r.wantSources(sources)

	rival := conversationRig(t, "rival")
	if err := rival.Restore(checkpoint); !errors.Is(err, history.ErrCheckpointTenant) {
		t.Errorf("another tenant's checkpoint: %v", err)
	}
	rival.wantWidget("c1", history.ErrUnknownOrigin)
	rival.inTurn("t1", "", "status", "")
	rival.wantSources("attribution_error status@t1")
}

func TestACheckpointRestoredIntoASubagentCountsInItsAncestors(t *testing.T) {
	for _, internal := range []bool{false, true} {
		past := history.NewRecorder("")
		past.RecordSource(history.Source{Server: "web", Tool: "get", TurnID: "old", InternalContent: internal})
		checkpoint, err := past.Checkpoint()
		noError(t, err)

		root := newRig(t, &testserver.Server{})
		root.History().BeginTurn("now")
		parent := root.subagent(&mcpruntime.SubagentOptions{})
		noError(t, parent.subagent(&mcpruntime.SubagentOptions{}).Restore(checkpoint))
		for _, ancestor := range []*rig{root, parent} {
			ancestor.wantSources("complete get@now")
			if got := ancestor.History().HasOutsideContent(); got == internal {
				t.Errorf("outside content = %v, from a source with InternalContent = %v", got, internal)
			}
		}

		if err := parent.subagent(&mcpruntime.SubagentOptions{}).Restore(nil); !errors.Is(err, history.ErrCheckpointMissing) {
			t.Fatalf("error = %v", err)
		}
		if got := root.History().Attribution().ErrorReason; got != history.ReasonMissingCheckpoint {
			t.Errorf("with a subagent whose past is unknown, the root's error is %q", got)
		}
	}
}
