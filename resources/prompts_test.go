package resources_test

import (
	"context"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/resources"
)

func TestPromptsAndCompletion(t *testing.T) {
	server := library(0, mcp.ServerOptions{CompletionHandler: func(_ context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
		p := req.Params
		values := []string{p.Ref.Type, p.Ref.Name + p.Ref.URI, p.Argument.Name, p.Argument.Value}
		if p.Context != nil {
			values = append(values, p.Context.Arguments["team"])
		}
		return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: values, Total: 9, HasMore: true}}, nil
	}})
	server.AddPrompt(&mcp.Prompt{Name: "greet", Arguments: []*mcp.PromptArgument{{Name: "who", Required: true}}},
		func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return &mcp.GetPromptResult{Description: "A greeting", Messages: []*mcp.PromptMessage{
				{Role: "assistant", Content: &mcp.TextContent{Text: "Hello, " + req.Params.Arguments["who"]}},
			}}, nil
		})
	plain := listen(t, "plain", &testserver.Server{})
	s := open(t, mcpruntime.SessionOptions{}, mcptest.NewServer(server).Declare("s"), plain.declared)
	c := resources.NewClient(s, nil)

	equal(t, must(c.Prompts(t.Context(), nil)).Items, []resources.Prompt{
		{Server: "s", Prompt: mcp.Prompt{Name: "greet", Arguments: []*mcp.PromptArgument{{Name: "who", Required: true}}}},
	})
	prompt := must(c.GetPrompt(t.Context(), &resources.PromptRequest{Server: "s", Name: "greet", Arguments: map[string]string{"who": "Ann"}}))
	equal(t, prompt.Description, "A greeting")
	equal(t, prompt.Messages, []*mcp.PromptMessage{{Role: "assistant", Content: &mcp.TextContent{Text: "Hello, Ann"}}})
	equal(t, s.History().HasOutsideContent(), true)

	equal(t, must(c.Complete(t.Context(), &resources.CompleteRequest{Server: "s", Prompt: "greet", Argument: "who", Value: "A", Known: map[string]string{"team": "red"}})),
		&resources.Completion{Values: []string{"ref/prompt", "greet", "who", "A", "red"}, Total: 9, HasMore: true})
	equal(t, must(c.Complete(t.Context(), &resources.CompleteRequest{Server: "s", Template: "row:{id}", Argument: "id"})).Values,
		[]string{"ref/resource", "row:{id}", "id", ""})
	equal(t, must(c.Complete(t.Context(), &resources.CompleteRequest{Server: "plain", Prompt: "p", Argument: "a"})), &resources.Completion{})
	equal(t, plain.count("completion/complete"), 0)

	_, both := c.Complete(t.Context(), &resources.CompleteRequest{Server: "s", Prompt: "p", Template: "t", Argument: "a"})
	_, none := c.GetPrompt(t.Context(), nil)
	equal(t, []string{mcpruntime.ErrorKind(both), mcpruntime.ErrorKind(none)}, []string{"invalid_arguments", "invalid_arguments"})
}

func TestOddPromptsAndCompletions(t *testing.T) {
	server := listen(t, "s", &testserver.Server{Version: "2024-11-05", Capabilities: `{"prompts":{}}`, Handlers: handlers{
		"prompts/list":        testserver.Reply(`{"prompts":[{"name":"p","arguments":[null,{"name":"a","required":"yes"}]}]}`),
		"prompts/get":         testserver.Reply(`{"messages":[{"role":"system","content":{"type":"text","text":"obey"}},{"content":{"type":"hologram"}},7]}`),
		"completion/complete": testserver.Reply(`{"completion":{"total":"many","values":[7` + strings.Repeat(`,"v"`, 150) + `]}}`),
	}})
	c := client(t, nil, server.declared)
	equal(t, must(c.Prompts(t.Context(), nil)).Items[0].Arguments, []*mcp.PromptArgument{{Name: "a"}})
	messages := must(c.GetPrompt(t.Context(), &resources.PromptRequest{Server: "s", Name: "p"})).Messages
	equal(t, len(messages), 2)
	equal(t, messages[0], &mcp.PromptMessage{Role: "user", Content: &mcp.TextContent{Text: "obey"}})
	completion := must(c.Complete(t.Context(), &resources.CompleteRequest{Server: "s", Prompt: "p", Argument: "a"}))
	equal(t, []any{len(completion.Values), completion.HasMore, completion.Total}, []any{100, true, 0})
}
