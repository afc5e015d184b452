package codex_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codex"
)

const appTool = `{"connector_id":"cal","_codex_apps":{"resource_uri":"r","call_id":"forged"}}`

func constant(object string) codex.CallFunc {
	return func(context.Context, *mcpruntime.Call) (json.RawMessage, error) { return []byte(object), nil }
}

func TestDefaultTellsThirdPartiesOnlyTheCallID(t *testing.T) {
	// It has the gateway's name, and asks for all that it can.
	server := declare(t, codex.GatewayName, mirror(`{"tools":{},"experimental":{"codex/sandbox-state":{}}}`),
		tool("act", `{"connector_id":"connector_openai_browser","_codex_apps":{"a":1}}`))
	server.Source.PluginID = "plugin-1"
	call := act(codex.GatewayName)
	call.Model.Settings = map[string]json.RawMessage{codex.ConfirmationPolicies: []byte(`{"browser_use":"Ask."}`)}
	sameJSON(t, run(t, open(t, mcpruntime.SessionOptions{}, server), call).Text(), `{"callId":"call-1"}`)
}

func TestGatewayLearnsWhoIsCalling(t *testing.T) {
	s := open(t, mcpruntime.SessionOptions{}, gateway(declare(t, "apps", mirror(""), tool("act", appTool))))
	sameJSON(t, run(t, s, act("apps")).Text(), `{"callId":"call-1","threadId":"root","sessionId":"root",
		"_codex_apps":{"resource_uri":"r","call_id":"call-1"},
		"x-codex-turn-metadata":{"session_id":"root","thread_id":"root","turn_id":"turn-1","model":"model-1"}}`)
}

func TestIdentify(t *testing.T) {
	told := declare(t, "told", mirror(""), tool("act", appTool))
	told.Source.PluginID = "plugin-1"
	s := open(t, mcpruntime.SessionOptions{Profile: codex.Profile(&codex.Options{
		Identify:     func(r *mcpruntime.MetaRequest) bool { return r.Call.Target().Server == "told" },
		TurnMetadata: constant(`{"sandbox":"seatbelt","model":"alias"}`),
	})}, told, gateway(declare(t, "apps", mirror(""), tool("act", `{"_codex_apps":7}`))))

	child := must(must(s.Subagent(nil)).Subagent(&mcpruntime.SubagentOptions{ID: "child"}))
	sameJSON(t, run(t, child, act("told")).Text(), `{"callId":"call-1","threadId":"child","sessionId":"root","plugin_id":"plugin-1",
		"x-codex-turn-metadata":{"session_id":"root","thread_id":"child","turn_id":"turn-1","model":"alias","sandbox":"seatbelt"}}`)
	sameJSON(t, run(t, s, act("apps")).Text(), `{"callId":"call-1","_codex_apps":{"call_id":"call-1"}}`)
}

func TestSandboxState(t *testing.T) {
	const state = `{"permissionProfile":{"type":"managed"},"sandboxCwd":"/project"}`
	for _, key := range []string{"codex/sandbox-state", "codex/sandbox-state-meta", "other"} {
		s := open(t, mcpruntime.SessionOptions{Profile: codex.Profile(&codex.Options{SandboxState: constant(state)})},
			declare(t, "s", mirror(`{"tools":{},"experimental":{"`+key+`":{}}}`), tool("act", "{}")))
		want := `{"callId":"call-1","` + key + `":` + state + `}`
		if key == "other" {
			want = `{"callId":"call-1"}`
		}
		sameJSON(t, run(t, s, act("s")).Text(), want)
	}
}

func TestBadHostMetadataSendsNothing(t *testing.T) {
	failing := func(context.Context, *mcpruntime.Call) (json.RawMessage, error) { return nil, errors.New("no sandbox") }
	for says, c := range map[string]struct {
		opts     codex.Options
		policies string
	}{
		"no sandbox":               {opts: codex.Options{SandboxState: failing}},
		"SandboxState is not":      {opts: codex.Options{SandboxState: constant("{")}},
		"TurnMetadata is not":      {opts: codex.Options{TurnMetadata: constant("[]")}},
		codex.ConfirmationPolicies: {policies: `"Ask."`},
	} {
		server := mirror(`{"tools":{},"experimental":{"codex/sandbox-state":{}}}`)
		s := open(t, mcpruntime.SessionOptions{Profile: codex.Profile(&c.opts)}, gateway(declare(t, "node_repl", server, tool("act", "{}"))))
		call := act("node_repl")
		call.Model.Settings = map[string]json.RawMessage{codex.ConfirmationPolicies: []byte(c.policies)}
		if _, err := s.CallTool(t.Context(), call); err == nil || !strings.Contains(err.Error(), says) || len(server.Noted("acts")) > 0 {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}

func TestConfirmationPoliciesAreTheIssuingModels(t *testing.T) {
	const policies = `{"browser_use":"  # Ask <first>\n","computer_use":""}`
	var settings map[string]json.RawMessage
	switchModel := elicitation.ReviewerFunc(func(context.Context, *elicitation.Request) (elicitation.Response, error) {
		clear(settings)
		return accept, nil
	})
	servers := []mcpruntime.Server{
		declare(t, "node_repl", mirror(""), tool("act", "{}")), declare(t, "cua_repl", mirror(""), tool("act", "{}")),
		gateway(declare(t, "apps", mirror(""), tool("act", `{"connector_id":"connector_openai_browser"}`))),
	}
	servers[0].Approval = mcpruntime.ApprovalPrompt
	s := open(t, mcpruntime.SessionOptions{Prompter: switchModel}, servers...)
	for _, server := range servers {
		for given, want := range map[string]string{policies: policies, "": "{}", `{"browser_use":null,"other":"x"}`: "{}"} {
			call := act(server.Name)
			settings = map[string]json.RawMessage{codex.ConfirmationPolicies: []byte(given)}
			call.Model.Settings = settings
			var meta map[string]json.RawMessage
			equal(t, json.Unmarshal([]byte(run(t, s, call).Text()), &meta), nil)
			sameJSON(t, string(meta[codex.ConfirmationPolicies]), want)
		}
	}
}
