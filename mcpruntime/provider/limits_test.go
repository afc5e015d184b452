package provider_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

func TestNameThatTheProviderRefusesCostsOnlyItsTool(t *testing.T) {
	const prefix = len("mcp__shop__")
	for _, c := range []struct {
		dialect *provider.Dialect
		longest int
	}{
		{provider.OpenAIResponses(nil), 128},
		{provider.OpenAIResponses(&provider.OpenAIResponsesOptions{NoNativeDeferral: true}), 64 - prefix},
		{provider.OpenAIChat(nil), 64 - prefix},
		{provider.Anthropic(nil), 128 - prefix},
		{provider.Gemini(nil), 128 - prefix},
		{provider.Bedrock(nil), 64 - prefix},
	} {
		m := mcpruntime.NewManager(nil)
		t.Cleanup(func() { m.Close() })
		fits := strings.Repeat("a", c.longest)
		catalog := catalogOf(t, must(m.NewSession(t.Context(), &mcpruntime.SessionOptions{
			Servers: []mcpruntime.Server{shop("", tool(fits, emptySchema), tool(fits+"a", emptySchema))},
			Dialect: c.dialect, Names: toolnames.Normalizer{MaxLength: 200},
		})))
		tools, problems := catalog.Tools(), catalog.Problems()
		if len(tools) != 1 || tools[0].Tool != fits || len(problems) != 1 || !strings.Contains(problems[0].Err.Error(), "MaxLength") {
			t.Errorf("%s: %d tools, and the problems %v", c.dialect.Info().Name, len(tools), problems)
		}
	}
	spaces := provider.OpenAIResponses(nil).Adapt([]mcpruntime.Tool{{Namespace: strings.Repeat("a", 64)}, {Namespace: strings.Repeat("a", 65)}})
	digits := provider.Gemini(nil).Adapt([]mcpruntime.Tool{{Name: "_1"}, {Name: "1password__get"}})
	for _, pair := range [][]mcpruntime.Adaptation{spaces, digits} {
		if pair[0].Err != nil || pair[1].Err == nil {
			t.Errorf("got %v and %v", pair[0].Err, pair[1].Err)
		}
	}
}

func TestMostTools(t *testing.T) {
	for name, want := range map[string]int{"openai-chat": 128, "openai-chat-strict": 128, "gemini": 512, "gemini-json": 512} {
		if got := named(t, name).Info().MaxTools; got != want {
			t.Errorf("%s takes %d tools, want %d", name, got, want)
		}
	}
}

func TestMediaSizes(t *testing.T) {
	data := make([]byte, 30_000_001)
	for name, limits := range map[string][2]int{
		"openai": {15_000_000, 30_000_000}, "openai-chat": {15_000_000, 30_000_000}, "anthropic": {3_750_000, 15_000_000},
		"gemini": {7_000_000, 7_000_000}, "bedrock": {3_750_000, 4_500_000},
	} {
		for i, media := range []mcpruntime.Media{{MIMEType: "image/png", Data: pngOf(8000)}, {MIMEType: "application/pdf", Data: pdf.Resource.Blob}} {
			copy(data, media.Data)
			for size, want := range map[int]bool{limits[i]: true, limits[i] + 1: false} {
				if media.Data = data[:size]; named(t, name).Accepts(media) != want {
					t.Errorf("%s: whether it takes %d bytes of %s is not %v", name, size, media.MIMEType, want)
				}
			}
		}
	}
}

func TestBedrockCountsImagesAcrossAMessage(t *testing.T) {
	d := provider.Bedrock(nil)
	_, catalog := open(t, d)
	seven := &mcpruntime.Result{Content: slices.Repeat([]mcp.Content{&mcp.ImageContent{MIMEType: "image/png", Data: pngOf(1)}}, 7)}
	if got := join(d.Results(catalog, seven, seven, seven)); strings.Count(got, `"image"`) != 20 || strings.Count(got, "Left out") != 1 {
		t.Errorf("got %s", got)
	}
}

func TestInstructionsAreCutPast8KiB(t *testing.T) {
	d, fits := provider.OpenAIResponses(nil), strings.Repeat("x", 8<<10)
	for given, want := range map[string]string{fits: fits, fits + "x": fits + "…"} {
		_, catalog := open(t, d, shop(given, tool("a", emptySchema)))
		if got, _ := rawjson.String(rawjson.Get(d.Tools(catalog)[0], "description")); got != want {
			t.Errorf("%d bytes became %d", len(given), len(got))
		}
	}
}
