package main

import (
	"testing"

	"github.com/mcpmoor/mcpmoor/examples/agents/internal/launch"
	"github.com/mcpmoor/mcpmoor/examples/agents/internal/standin"
	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
)

func TestAgentSearchesThenCalls(t *testing.T) {
	t.Setenv("GEMINI_API_KEY", "test")
	t.Setenv("GOOGLE_API_KEY", "")
	t.Setenv("GOOGLE_GENAI_USE_VERTEXAI", "false")
	t.Setenv("GOOGLE_GENAI_USE_ENTERPRISE", "false")
	t.Setenv("GOOGLE_GEMINI_BASE_URL", standin.API(t, modelapi.Gemini,
		standin.Step{
			Want:  []string{"Will it rain?", `"name":"search_tools"`},
			Avoid: []string{"place_name"},
			Reply: `{"candidates":[{"content":{"role":"model","parts":[{"thoughtSignature":"c2ln",
				"functionCall":{"name":"search_tools","args":{"query":"forecast"}}}]}}]}`,
		},
		standin.Step{
			Want:  []string{`"parametersJsonSchema"`, `"place_name"`, `"thoughtSignature":"c2ln"`, standin.Instructions},
			Avoid: []string{`"id"`},
			Reply: `{"candidates":[{"content":{"role":"model","parts":[
				{"functionCall":{"id":"c2","name":"mcp__weather__forecast","args":{"place_name":"Oslo"}}}]}}]}`,
		},
		standin.Step{
			Want:  []string{`"functionResponse":{"id":"c2"`, "Sunny for {place[name]:Oslo}", `"mimeType":"image/png"`},
			Reply: `{"candidates":[{"content":{"role":"model","parts":[{"text":"No."}]}}]}`,
		},
	))
	answer, err := launch.Run(t.Context(), []string{"-config", standin.Config(t), "Will it rain?"}, dialect, "m", ask)
	if answer != "No." || err != nil {
		t.Errorf("got %q, %v", answer, err)
	}
}
