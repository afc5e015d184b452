package provider_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// oneCall holds, for each dialect, a reply with one call, and $END where its ending goes.
var oneCall = map[string]string{
	"anthropic":   `{"content":[{"type":"tool_use","id":"c","name":"mcp__shop__a","input":{}}],$END}`,
	"bedrock":     `{"output":{"message":{"content":[{"toolUse":{"toolUseId":"c","name":"mcp__shop__a","input":{}}}]}},$END}`,
	"gemini":      `{"candidates":[{"content":{"parts":[{"functionCall":{"id":"c","name":"mcp__shop__a"}}]},$END}]}`,
	"openai-chat": `{"choices":[{"message":{"tool_calls":[{"id":"c","function":{"name":"mcp__shop__a","arguments":""}}]},$END}]}`,
	"openai":      `{"output":[{"type":"function_call","call_id":"c","name":"mcp__shop__a","arguments":"{}"}],$END}`,
}

func TestOnlyAFinishedReplysCallsRun(t *testing.T) {
	for name, c := range map[string]struct{ key, run, refused string }{
		"anthropic":   {"stop_reason", `"tool_use" "end_turn"`, `"max_tokens" "refusal" "stop_sequence" "model_context_window_exceeded"`},
		"bedrock":     {"stopReason", `"tool_use" "end_turn"`, `"max_tokens" "guardrail_intervened" "content_filtered" "malformed_tool_use"`},
		"gemini":      {"finishReason", `"STOP"`, `"MAX_TOKENS" "SAFETY" "MALFORMED_FUNCTION_CALL" "TOO_MANY_TOOL_CALLS"`},
		"openai-chat": {"finish_reason", `"tool_calls" "stop"`, `"length" "content_filter"`},
		"openai":      {"status", `"completed"`, `"incomplete" "failed" "cancelled" "in_progress"`},
	} {
		d := named(t, name)
		s, catalog := open(t, d, shop("", tool("a", sizeSchema)))
		for _, reason := range strings.Fields(c.run + " " + c.refused + ` null "" "of_next_year"`) {
			calls := must(d.Calls(catalog, []byte(strings.Replace(oneCall[name], "$END", `"`+c.key+`":`+reason, 1))))
			res := must(s.CallTool(t.Context(), calls[0]))
			runs := strings.Contains(c.run, reason)
			if res.MayHaveRun != runs || errors.Is(res.Err, mcpruntime.ErrIncomplete) == runs || !runs && !strings.Contains(res.Text(), calls[0].Incomplete) {
				t.Errorf("%s, %s: the call gave %q, and MayHaveRun is %v", name, reason, res.Text(), res.MayHaveRun)
			}
		}
	}
}

func TestACallThatSaysItIsUnfinishedIsMarked(t *testing.T) {
	for name, reply := range map[string]string{
		"openai": `{"status":"completed","output":[{"type":"function_call","call_id":"1","name":"a","arguments":"{}","status":"completed"},
			{"type":"function_call","call_id":"2","name":"a","arguments":"{}","status":"incomplete"}]}`,
		"gemini": `{"candidates":[{"content":{"parts":[{"functionCall":{"name":"a"}},{"functionCall":{"name":"a","willContinue":true}}]}}]}`,
	} {
		d := named(t, name)
		_, catalog := open(t, d)
		if calls := must(d.Calls(catalog, []byte(reply))); calls[0].Incomplete != "" || calls[1].Incomplete == "" {
			t.Errorf("%s: the marks are %q and %q", name, calls[0].Incomplete, calls[1].Incomplete)
		}
	}
}

func TestAFailedReplyWithNoCallsIsAnError(t *testing.T) {
	for _, c := range []struct{ name, reply, reason, message string }{
		{"openai", `{"status":"failed","error":{"message":"Oops."},"output":[]}`, "failed", "Oops."},
		{"openai", `{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"},"output":[{"type":"reasoning"}]}`, "max_output_tokens", ""},
		{"openai", `{"status":"completed","output":[{"type":"message","role":"assistant","content":[{"type":"refusal","refusal":"No."}]}]}`, "refusal", "No."},
		{"openai-chat", `{"choices":[{"finish_reason":"content_filter","message":{"content":"Well"}}]}`, "content_filter", ""},
		{"openai-chat", `{"choices":[{"finish_reason":"stop","message":{"refusal":"No."}}]}`, "refusal", "No."},
		{"anthropic", `{"stop_reason":"refusal","content":[{"type":"text","text":"Well"}]}`, "refusal", ""},
		{"bedrock", `{"stopReason":"malformed_tool_use","output":{"message":{"content":[]}}}`, "malformed_tool_use", ""},
		{"gemini", `{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL","finishMessage":"a(\u001b"}]}`, "MALFORMED_FUNCTION_CALL", "a(\x1b"},
		{"gemini", `{"promptFeedback":{"blockReason":"SAFETY"}}`, "SAFETY", ""},
		{"anthropic", `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`, "overloaded_error", "Overloaded"},
		{"openai", `{"error":{"message":"No key.","type":"invalid_request_error","code":null}}`, "invalid_request_error", "No key."},
		{"openai-chat", `{"error":{"message":"Slow down.","type":"tokens","code":"rate_limit_exceeded"}}`, "rate_limit_exceeded", "Slow down."},
		{"gemini", `{"error":{"code":429,"message":"No quota.","status":"RESOURCE_EXHAUSTED"}}`, "RESOURCE_EXHAUSTED", "No quota."},
		{"bedrock", `{"message":"Too many requests."}`, "error", "Too many requests."},
	} {
		d := named(t, c.name)
		_, catalog := open(t, d)
		_, err := d.Calls(catalog, []byte(c.reply))
		if got, ok := errors.AsType[*provider.ReplyError](err); !ok || got.Reason != c.reason || got.Message != c.message || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%s gave %#v", c.reply, err)
		}
	}
}

func TestReadMendsTheModelsMessage(t *testing.T) {
	for _, c := range []struct{ name, reply, want, text, incomplete string }{
		{"anthropic", `{"stop_reason":"max_tokens","content":[{"type":"text","text":"So"},{"type":"text","text":""},
			{"type":"server_tool_use","id":"s"},{"type":"thinking","thinking":"hm"}]}`,
			`[{"role":"assistant","content":[{"type":"text","text":"So"}]}]`, "So", "max_tokens"},
		{"anthropic", `{"stop_reason":"end_turn","content":[]}`, `null`, "", ""},
		{"bedrock", `{"stopReason":"max_tokens","output":{"message":{"content":[{"toolUse":{"toolUseId":"c","name":"a.b","input":"{\"x"}}]}}}`,
			`[{"role":"assistant","content":[{"toolUse":{"toolUseId":"c","name":"a_b","input":{}}}]}]`, "", "max_tokens"},
		{"gemini", `{"candidates":[{"content":{"parts":[{"text":"hm","thought":true},{"text":"So"},{},{"text":"","thoughtSignature":"s"}]}}]}`,
			`[{"role":"model","parts":[{"text":"hm","thought":true},{"text":"So"},{"text":"","thoughtSignature":"s"}]}]`, "So", ""},
		{"openai-chat", `{"choices":[{"finish_reason":"stop","message":{"content":"So","tool_calls":[],"audio":{"id":""},"function_call":{"name":""}}}]}`,
			`[{"role":"assistant","content":"So"}]`, "So", ""},
	} {
		d := named(t, c.name)
		_, catalog := open(t, d)
		reply := must(d.Read(catalog, []byte(c.reply)))
		if wantJSON(t, c.name, reply.Messages, c.want); reply.Text != c.text || reply.Incomplete != c.incomplete {
			t.Errorf("%s: the text is %q, and Incomplete %q", c.name, reply.Text, reply.Incomplete)
		}
	}
}
