package resources_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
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
	equal(t, len(get(`{"content":{"type":"text","text":"hi"}}`, 10_000)), 10_000)
	many := get(`{"role":"assistant","content":{"type":"text","text":"hi"}}`, 10_001)
	equal(t, len(many), 10_001)
	equal(t, []mcp.Role{many[9_999].Role, many[10_000].Role}, []mcp.Role{"assistant", "user"})
	equal(t, many[10_000].Content.(*mcp.TextContent).Text, "[1 more blocks, since a prompt may have 10000]")

	heavy := get(fmt.Sprintf(`{"content":{"type":"text","text":"hi","_meta":{"k":%q}}}`, strings.Repeat("x", 600<<10)), 2)
	equal(t, []int{len(heavy[0].Content.(*mcp.TextContent).Meta), len(heavy[1].Content.(*mcp.TextContent).Meta)}, []int{1, 0})
}

func TestDefaultBoundsOfAList(t *testing.T) {
	endless := func(pages int, padding string) testserver.Handler {
		return func(r *testserver.Request) (string, error) {
			cursor, _ := rawjson.String(rawjson.Get(r.Params, "cursor"))
			if len(cursor) == pages-1 {
				return `{}`, nil
			}
			return fmt.Sprintf(`{"nextCursor":%q,"padding":%q}`, cursor+"x", padding), nil
		}
	}
	for name, c := range map[string]struct {
		limit  int
		server func(n int) testserver.Handler
	}{
		"pages":           {1000, func(n int) testserver.Handler { return endless(n, "") }},
		"pages of 16 MiB": {4, func(n int) testserver.Handler { return endless(n, strings.Repeat("x", 16<<20)) }},
		"items": {10_000, func(n int) testserver.Handler {
			items := make([]string, n)
			for i := range items {
				items[i] = fmt.Sprintf(`{"uri":"%d"}`, i)
			}
			return answering(`{"resources":[` + strings.Join(items, ",") + `]}`)
		}},
		"nested values": {100_000, func(n int) testserver.Handler {
			return answering(`{"resources":[{"uri":"a","_meta":{"k":` + listOf("0", n-1) + `}}]}`)
		}},
	} {
		for past := range 2 {
			server := script(t, "s", handlers{"resources/list": c.server(c.limit + past)})
			problems := must(client(t, nil, server.declared).Resources(t.Context(), &resources.ListOptions{Server: "s"})).Problems
			if len(problems) != past || past == 1 && !errors.Is(problems[0].Err, mcpruntime.ErrTooLarge) {
				t.Errorf("%d %s: %v", c.limit+past, name, problems)
			}
		}
	}
}

func TestCompletionIsCutPast100(t *testing.T) {
	for n, more := range map[int]bool{100: false, 101: true} {
		c := client(t, nil, script(t, "s", handlers{"completion/complete": answering(`{"completion":{"values":` + listOf(`"v"`, n) + `}}`)}).declared)
		got := must(c.Complete(t.Context(), &resources.CompleteRequest{Server: "s", Prompt: "p", Argument: "a"}))
		equal(t, []any{len(got.Values), got.HasMore}, []any{100, more})
	}
}
