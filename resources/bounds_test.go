package resources_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/resources"
)

func answering(result string) testserver.Handler {
	return func(*testserver.Request) (string, error) { return result, nil }
}

func listOf(element string, n int) string {
	return "[" + strings.Repeat(element+",", n-1) + element + "]"
}

func TestNestedValuesOfAListAreBounded(t *testing.T) {
	half := listOf("0", 60_000)
	c := client(t, nil, script(t, "s", handlers{
		"resources/list": paged(map[string]string{
			"start": fmt.Sprintf(`{"resources":[{"uri":"a","_meta":{"k":%s}}],"nextCursor":"2"}`, half),
			"2": fmt.Sprintf(`{"resources":[{"uri":"b","title":"B","_META":{"k":%s},"icons":%s},{"uri":"c","_meta":{"k":1}}]}`,
				half, listOf("{}", 60_000)),
		}),
		"prompts/list": answering(fmt.Sprintf(`{"prompts":[{"name":"p","_meta":{"k":%s},"arguments":[{"name":"x"}]}]}`, listOf("{}", 60_000))),
	}).declared)

	listing := must(c.Resources(t.Context(), nil))
	equal(t, summary(listing), []string{"s a", "s b", "s c", "s !too_large"})
	a, b, last := listing.Items[0], listing.Items[1], listing.Items[2]
	equal(t, []any{len(a.Meta), len(b.Meta), len(b.Icons), b.Title, len(last.Meta)}, []any{1, 0, 0, "B", 1})

	prompts := must(c.Prompts(t.Context(), nil))
	equal(t, []int{len(prompts.Items[0].Meta), len(prompts.Items[0].Arguments), len(prompts.Problems)}, []int{0, 1, 1})
	if len(prompts.Problems) == 1 && !errors.Is(prompts.Problems[0].Err, mcpruntime.ErrTooLarge) {
		t.Errorf("the problem is %v", prompts.Problems[0].Err)
	}
}

func TestAPromptsMessagesShareOneBound(t *testing.T) {
	get := func(message string, n int) []*mcp.PromptMessage {
		c := client(t, nil, script(t, "s", handlers{"prompts/get": answering(`{"messages":` + listOf(message, n) + `}`)}).declared)
		return must(c.GetPrompt(t.Context(), &resources.PromptRequest{Server: "s", Name: "p"})).Messages
	}
	many := get(`{"role":"assistant","content":{"type":"text","text":"hi"}}`, 10_002)
	equal(t, len(many), 10_001)
	equal(t, []mcp.Role{many[9_999].Role, many[10_000].Role}, []mcp.Role{"assistant", "user"})
	equal(t, many[10_000].Content.(*mcp.TextContent).Text, "[2 more blocks, since a prompt may have 10000]")

	heavy := get(fmt.Sprintf(`{"content":{"type":"text","text":"hi","_meta":{"k":%q}}}`, strings.Repeat("x", 600<<10)), 2)
	equal(t, []int{len(heavy[0].Content.(*mcp.TextContent).Meta), len(heavy[1].Content.(*mcp.TextContent).Meta)}, []int{1, 0})
}
