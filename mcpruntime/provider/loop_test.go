package provider_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

func TestLoop(t *testing.T) {
	eachAPI(t, func(t *testing.T, api modelapi.API, d *provider.Dialect) {
		s, _ := open(t, d, shop("", tool("a", sizeSchema)))
		steps, broken := 0, error(nil)
		loop := provider.Loop{Session: s, MaxSteps: 2, Ask: func(_ context.Context, req *provider.Request) ([]byte, error) {
			if err := modelapi.Check(api, modelapi.Body(api, req.Tools, req.Messages)); err != nil {
				t.Error(err)
			}
			if steps++; steps > 3 {
				return modelapi.Reply{Text: "Done."}.Body(api), nil
			}
			call := modelapi.Call{ID: fmt.Sprint("c", steps), Name: "mcp__shop__a", Arguments: `{"size":7}`}
			return modelapi.Reply{Text: "Step.", Calls: []modelapi.Call{call}}.Body(api), broken
		}}
		if _, err := loop.Run(t.Context(), d.User("Hi")...); !errors.Is(err, provider.ErrTooManySteps) || steps != 2 {
			t.Errorf("got %v after %d steps", err, steps)
		}
		broken = errStream
		if _, err := loop.Run(t.Context()); !errors.Is(err, errStream) || strings.Count(join(loop.Messages), "not run") != 1 {
			t.Errorf("a broken stream gave %v, and %s", err, loop.Messages)
		}
		if _, err := loop.Run(t.Context(), []byte("Hi")); err == nil {
			t.Error("text passed for a message")
		}
		for range 2 { // The second time, the model's answer is the last message.
			if reply, err := loop.Run(t.Context()); err != nil || reply.Text != "Done." {
				t.Errorf("got %+v, %v", reply, err)
			}
		}
	})
}

func TestLoopGoesOnWithAPausedTurn(t *testing.T) {
	d := provider.Anthropic(nil)
	s, _ := open(t, d)
	loop := provider.Loop{Session: s, Ask: func(_ context.Context, req *provider.Request) ([]byte, error) {
		if len(req.Messages) == 1 {
			return []byte(`{"stop_reason":"pause_turn","content":[{"type":"server_tool_use","id":"s","name":"web_search","input":{}}]}`), nil
		}
		return modelapi.Reply{Text: fmt.Sprint(len(req.Messages), " messages")}.Body(modelapi.Anthropic), nil
	}}
	if reply := must(loop.Run(t.Context(), d.User("Hi")...)); reply.Text != "2 messages" {
		t.Errorf("got %q", reply.Text)
	}
}

func TestLoopSaysWhatItLacks(t *testing.T) {
	s, _ := open(t, provider.Gemini(nil))
	ask := func(context.Context, *provider.Request) ([]byte, error) { return nil, errors.New("asked") }
	says := func(loop provider.Loop, want string) {
		t.Helper()
		if _, err := loop.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	says(provider.Loop{Session: s}, "an Ask function")
	says(provider.Loop{Session: s, Ask: ask}, "no message")
	says(provider.Loop{Session: s, Ask: ask, Messages: provider.Bedrock(nil).User("Hi")}, "cannot move between APIs")
	must(0, s.SetDialect(nil))
	says(provider.Loop{Session: s, Ask: ask}, "needs a Dialect")
}

func TestPromptKeepsItsRoles(t *testing.T) {
	prompt := []*mcp.PromptMessage{
		{Role: "assistant", Content: &mcp.TextContent{Text: "a1"}}, nil, {Role: "user"},
		{Role: "assistant", Content: wide}, {Role: "user", Content: &mcp.TextContent{Text: "u1"}},
		{Role: "assistant", Content: &mcp.TextContent{Text: "a2"}}, {Role: "assistant", Content: &mcp.AudioContent{MIMEType: "audio/wav", Data: []byte("x")}},
	}
	eachAPI(t, func(t *testing.T, api modelapi.API, d *provider.Dialect) {
		s, catalog := open(t, d)
		messages := d.Prompt(s, prompt)
		if err := refusal(api, d, catalog, messages); err != nil || len(messages) != 5 {
			t.Fatalf("%v in %s", err, messages)
		}
		for i, want := range []string{"begins", "a1", "iVBOR.*u1", "a2.*audio/wav", "Go on"} {
			if !regexp.MustCompile(want).Match(messages[i]) {
				t.Errorf("message %d is %s, want %q", i, messages[i], want)
			}
		}
		if got := slices.Concat(d.Prompt(s, nil), d.User(" \n"), d.Resource(s, []*mcp.ResourceContents{nil})); got != nil {
			t.Errorf("nothing became %s", got)
		}
	})
}

func TestPromptsAndResourcesHaveAResultsBudget(t *testing.T) {
	d, long := provider.OpenAIChat(nil), strings.Repeat("x", 100_000)
	s, _ := open(t, d)
	prompt := join(d.Prompt(s, []*mcp.PromptMessage{
		{Role: "user", Content: &mcp.TextContent{Text: long}}, {Role: "assistant", Content: &mcp.TextContent{Text: "a short answer"}},
		{Role: "user", Content: &mcp.TextContent{Text: long}},
	}))
	if len(prompt) < 64_000 || len(prompt) > 64<<10+200 || !strings.Contains(prompt, "a short answer") {
		t.Errorf("the prompt has %d bytes", len(prompt))
	}

	mention := join(d.Resource(s, []*mcp.ResourceContents{{URI: "file:///a.txt", Text: long + "the middle" + long}}))
	id := regexp.MustCompile(`with id \\"(.*?)\\"`).FindStringSubmatch(mention)
	if len(mention) > 64<<10+200 || !strings.Contains(mention, "file:///a.txt") || id == nil {
		t.Fatalf("the mention has %d bytes, and the id %q", len(mention), id)
	}
	page := must(s.CallTool(t.Context(), &mcpruntime.Call{Name: mcpruntime.PageToolName, Arguments: fmt.Appendf(nil, `{"id":%q,"offset":99000}`, id[1])}))
	if !strings.Contains(page.Text(), "the middle") {
		t.Errorf("the rest is %.200q", page.Text())
	}
}

func TestLoopGivesUpOnRepliesThatAreAlwaysCutOff(t *testing.T) {
	d := provider.Bedrock(nil)
	s, _ := open(t, d, shop("", tool("a", sizeSchema)))
	steps := 0
	loop := provider.Loop{Session: s, Ask: func(context.Context, *provider.Request) ([]byte, error) {
		steps++
		return modelapi.Reply{Calls: []modelapi.Call{{ID: fmt.Sprint(steps), Name: "mcp__shop__a"}}, Ending: modelapi.OutOfRoom}.Body(modelapi.Bedrock), nil
	}}
	_, err := loop.Run(t.Context(), d.User("Hi")...)
	if got, ok := errors.AsType[*provider.ReplyError](err); !ok || got.Reason != "max_tokens" || steps != 3 {
		t.Errorf("got %v after %d steps", err, steps)
	}
}

func TestLoopsSettingsReachTheSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, d := mcpruntime.NewManager(nil), provider.Anthropic(nil)
		defer m.Close()
		slow := mcpruntime.Server{Name: "slow", Transport: func(ctx context.Context) (mcp.Transport, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}}
		whoAsks := mcpruntime.HostTool{Name: "who", ReadOnly: true, Executor: mcpruntime.ToolExecutorFunc(func(_ context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
			return mcpruntime.TextResult(call.Model.Name + " in " + call.TurnID), nil
		})}
		loop := provider.Loop{
			Session: must(m.NewSession(t.Context(), &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{slow}, Tools: []mcpruntime.HostTool{whoAsks}, Dialect: d})),
			MaxWait: time.Second, MaxSteps: 1, TurnID: "t7", Model: mcpruntime.Model{Name: "m"},
			Ask: func(context.Context, *provider.Request) ([]byte, error) {
				return modelapi.Reply{Calls: []modelapi.Call{{ID: "c", Name: "who"}}}.Body(modelapi.Anthropic), nil
			},
		}
		began := time.Now()
		if _, err := loop.Run(t.Context(), d.User("Hi")...); time.Since(began) != time.Second || !strings.Contains(join(loop.Messages), "m in t7") {
			t.Errorf("got %v after %v, and %s", err, time.Since(began), loop.Messages)
		}
	})
}
