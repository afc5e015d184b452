package main

import (
	"testing"

	"github.com/mcpmoor/mcpmoor/examples/agents/internal/launch"
	"github.com/mcpmoor/mcpmoor/examples/agents/internal/standin"
	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
)

func TestAgentSearchesThenCalls(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "test")
	t.Setenv("ANTHROPIC_BASE_URL", standin.API(t, modelapi.Anthropic,
		standin.Step{
			Want:  []string{"Will it rain?", `"name":"search_tools"`, `"defer_loading":true`, `"place_name"`},
			Reply: `{"role":"assistant","stop_reason":"tool_use","content":[{"type":"tool_use","id":"c1","name":"search_tools","input":{"query":"forecast"}}]}`,
		},
		standin.Step{
			Want: []string{`{"tool_name":"mcp__weather__forecast","type":"tool_reference"}`, standin.Instructions},
			Reply: `{"role":"assistant","stop_reason":"tool_use","content":[{"type":"tool_use","id":"c2","name":"mcp__weather__forecast",
				"input":{"place_name":"Oslo"}}]}`,
		},
		standin.Step{
			Want:  []string{`"id":"c2"`, `"tool_use_id":"c2"`, "Sunny for {place[name]:Oslo}", `"media_type":"image/png"`},
			Reply: `{"role":"assistant","stop_reason":"end_turn","content":[{"type":"text","text":"No."}]}`,
		},
	))
	answer, err := launch.Run(t.Context(), []string{"-config", standin.Config(t), "Will it rain?"}, dialect, "m", ask)
	if answer != "No." || err != nil {
		t.Errorf("got %q, %v", answer, err)
	}
}
