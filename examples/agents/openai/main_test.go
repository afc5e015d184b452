package main

import (
	"testing"

	"github.com/mcpmoor/mcpmoor/examples/agents/internal/launch"
	"github.com/mcpmoor/mcpmoor/examples/agents/internal/standin"
	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
)

func TestAgentSearchesThenCalls(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "test")
	t.Setenv("OPENAI_BASE_URL", standin.API(t, modelapi.OpenAIResponses,
		standin.Step{
			Want:  []string{"Will it rain?", `"type":"tool_search"`},
			Avoid: []string{"place[name]"},
			Reply: `{"id":"r1","output":[{"type":"tool_search_call","execution":"client","call_id":"c1","arguments":{"query":"forecast"}}]}`,
		},
		standin.Step{
			Want: []string{`"type":"tool_search_call"`, `"type":"tool_search_output"`, `"name":"forecast"`, `"strict":true`, standin.Instructions},
			Reply: `{"id":"r2","output":[{"type":"function_call","call_id":"c2","namespace":"mcp__weather","name":"forecast",
				"arguments":"{\"place[name]\":\"Oslo\",\"days\":null}"}]}`,
		},
		standin.Step{
			Want:  []string{`"call_id":"c2"`, "Sunny for {place[name]:Oslo}", "data:image/png;base64,iVBOR"},
			Reply: `{"id":"r3","output":[{"type":"message","role":"assistant","content":[{"type":"output_text","text":"No."}]}]}`,
		},
	))
	answer, err := launch.Run(t.Context(), []string{"-config", standin.Config(t), "Will it rain?"}, dialect, "m", ask)
	if answer != "No." || err != nil {
		t.Errorf("got %q, %v", answer, err)
	}
}
