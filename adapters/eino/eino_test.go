package einomcp_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"

	einomcp "github.com/mcpmoor/mcpmoor/adapters/eino"
	"github.com/mcpmoor/mcpmoor/adapters/internal/adaptertest"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// scripted is a model that takes only text in a result, as Chat Completions does.
type scripted struct{ play adaptertest.Model }

func (m scripted) Generate(_ context.Context, messages []*schema.Message, opts ...model.Option) (*schema.Message, error) {
	var request adaptertest.Request
	for _, message := range messages {
		switch message.Role {
		case schema.Assistant:
			request = adaptertest.Request{}
		case schema.Tool:
			failed := strings.HasPrefix(message.Content, "The call failed.")
			request.Results = append(request.Results, adaptertest.Result{ID: message.ToolCallID, Text: message.Content, Failed: failed})
		case schema.User:
			for _, part := range message.UserInputMultiContent {
				if part.Image != nil {
					request.Images++
				}
			}
		}
	}
	for _, info := range model.GetCommonOptions(nil, opts...).Tools {
		typed, err := info.ToJSONSchema()
		if err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(typed)
		if err != nil {
			return nil, err
		}
		request.Tools = append(request.Tools, adaptertest.Tool{Name: info.Name, Description: info.Desc, Schema: string(encoded)})
	}
	reply, message := m.play(request), schema.AssistantMessage("Well.", nil)
	for _, c := range reply.Calls {
		message.ToolCalls = append(message.ToolCalls, schema.ToolCall{ID: c.ID, Function: schema.FunctionCall{Name: c.Name, Arguments: c.Arguments}})
	}
	if reply.CutOff {
		message.ResponseMeta = &schema.ResponseMeta{FinishReason: "length"}
	}
	return message, nil
}

func (m scripted) Stream(ctx context.Context, messages []*schema.Message, opts ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	message, err := m.Generate(ctx, messages, opts...)
	return schema.StreamReaderFromArray([]*schema.Message{message}), err
}

func newRunner(t *testing.T, session *mcpruntime.Session, opts *einomcp.Options, play adaptertest.Model, tools compose.ToolsNodeConfig, runner adk.RunnerConfig) *adk.Runner {
	config := &adk.ChatModelAgentConfig{Name: "a", Description: "An agent.", Model: scripted{play}, ToolsConfig: adk.ToolsConfig{ToolsNodeConfig: tools}}
	var err error
	if runner.Agent, err = adk.NewChatModelAgent(t.Context(), einomcp.Configure(config, session, opts)); err != nil {
		t.Fatal(err)
	}
	return adk.NewRunner(t.Context(), runner)
}

// drain reads a run's events. Unless the run is interrupted, they must answer every call.
func drain(t *testing.T, events *adk.AsyncIterator[*adk.AgentEvent]) (interrupted bool, err error) {
	var open []string
	for event, ok := events.Next(); ok; event, ok = events.Next() {
		if event.Err != nil {
			err = event.Err
		} else if event.Action != nil && event.Action.Interrupted != nil {
			interrupted = true
		} else if message, _, _ := adk.GetMessage(event); message != nil {
			open = slices.DeleteFunc(open, func(id string) bool { return id == message.ToolCallID })
			for _, call := range message.ToolCalls {
				open = append(open, call.ID)
			}
		}
	}
	if len(open) > 0 && !interrupted {
		t.Errorf("no event answers %v", open)
	}
	return interrupted, err
}

func agent(streaming bool, tools compose.ToolsNodeConfig) adaptertest.Agent {
	return func(ctx context.Context, t *testing.T, session *mcpruntime.Session, play adaptertest.Model) error {
		_, err := drain(t, newRunner(t, session, nil, play, tools, adk.RunnerConfig{EnableStreaming: streaming}).Query(ctx, "Go."))
		return err
	}
}

func TestInvoke(t *testing.T) {
	adaptertest.Run(t, agent(false, compose.ToolsNodeConfig{}))
	adaptertest.Parallel(t, agent(false, compose.ToolsNodeConfig{}))
}

func TestStream(t *testing.T) {
	adaptertest.Run(t, agent(true, compose.ToolsNodeConfig{}))
	adaptertest.Parallel(t, agent(true, compose.ToolsNodeConfig{}))
}

type clock string

func (c clock) Info(context.Context) (*schema.ToolInfo, error) {
	return &schema.ToolInfo{Name: string(c)}, nil
}

func (clock) InvokableRun(context.Context, string, ...tool.Option) (string, error) {
	return "noon", nil
}

func TestTheAgentKeepsItsOwnTools(t *testing.T) {
	adaptertest.OwnTools(t, func(name string) adaptertest.Agent {
		return agent(false, compose.ToolsNodeConfig{Tools: []tool.BaseTool{clock(name)}})
	})
}

type checkpoints struct{ saved sync.Map }

func (c *checkpoints) Set(_ context.Context, id string, data []byte) error {
	c.saved.Store(id, data)
	return nil
}

func (c *checkpoints) Get(_ context.Context, id string) ([]byte, bool, error) {
	data, ok := c.saved.Load(id)
	checkpoint, _ := data.([]byte)
	return checkpoint, ok, nil
}

// A middleware interrupts the first of two calls, and another agent resumes the run.
func TestInterruptAndResume(t *testing.T) {
	interruptOnce := func(next compose.EnhancedInvokableToolEndpoint) compose.EnhancedInvokableToolEndpoint {
		return func(ctx context.Context, input *compose.ToolInput) (*compose.EnhancedInvokableToolOutput, error) {
			if resumed, _, _ := compose.GetInterruptState[string](ctx); !resumed && input.CallID == "c1" {
				return nil, compose.Interrupt(ctx, "wait")
			}
			return next(ctx, input)
		}
	}
	tools := compose.ToolsNodeConfig{ToolCallMiddlewares: []compose.ToolMiddleware{{EnhancedInvokable: interruptOnce}}}
	for cutOff, want := range map[bool]int{false: 2, true: 0} {
		shop, config := adaptertest.NewShop(t, adaptertest.FullAccess), adk.RunnerConfig{CheckPointStore: &checkpoints{}}
		calls := []adaptertest.Call{{ID: "c1", Name: "mcp__shop__add", Arguments: `{}`}, {ID: "c2", Name: "mcp__shop__add", Arguments: `{}`}}
		play := adaptertest.Script(t, adaptertest.Say(adaptertest.Reply{Calls: calls, CutOff: cutOff}), func(r adaptertest.Request) adaptertest.Reply {
			if len(r.Tools) != 5 {
				t.Errorf("after resuming the model has %v", r.Tools)
			}
			return adaptertest.Reply{}
		})
		interrupted, err := drain(t, newRunner(t, shop.Session, nil, play, tools, config).Query(t.Context(), "Go.", adk.WithCheckPointID("1")))
		if !interrupted || err != nil {
			t.Fatalf("interrupted: %v, %v", interrupted, err)
		}
		events, err := newRunner(t, shop.Session, nil, play, tools, config).Resume(t.Context(), "1")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := drain(t, events); err != nil || shop.Added() != want {
			t.Errorf("cut off: %v; got %v after %d calls, want %d", cutOff, err, shop.Added(), want)
		}
	}
}
