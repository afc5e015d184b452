package fantasymcp_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"charm.land/fantasy"

	fantasymcp "github.com/mcpmoor/mcpmoor/adapters/fantasy"
	"github.com/mcpmoor/mcpmoor/adapters/internal/adaptertest"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// scripted is a model that takes media as fantasy's providers do.
type scripted struct {
	fantasy.LanguageModel
	provider string
	play     adaptertest.Model
}

func (m scripted) Provider() string { return m.provider }

func (m scripted) Generate(_ context.Context, call fantasy.Call) (*fantasy.Response, error) {
	var request adaptertest.Request
	for _, message := range call.Prompt {
		if message.Role == fantasy.MessageRoleAssistant {
			request = adaptertest.Request{}
		}
		for _, part := range message.Content {
			m.read(part, &request)
		}
	}
	for _, tool := range call.Tools {
		function := tool.(fantasy.FunctionTool)
		schema, err := json.Marshal(function.InputSchema)
		if err != nil {
			return nil, err
		}
		request.Tools = append(request.Tools, adaptertest.Tool{Name: function.Name, Description: function.Description, Schema: string(schema)})
	}
	reply, response := m.play(request), &fantasy.Response{FinishReason: fantasy.FinishReasonStop}
	for _, c := range reply.Calls {
		response.Content = append(response.Content, fantasy.ToolCallContent{ToolCallID: c.ID, ToolName: c.Name, Input: c.Arguments})
		response.FinishReason = fantasy.FinishReasonToolCalls
	}
	if reply.CutOff {
		response.FinishReason = fantasy.FinishReasonLength
	}
	return response, nil
}

func (m scripted) read(part fantasy.MessagePart, request *adaptertest.Request) {
	switch part := part.(type) {
	case fantasy.FilePart:
		request.Images++
	case fantasy.ToolResultPart:
		result := adaptertest.Result{ID: part.ToolCallID}
		switch output := part.Output.(type) {
		case fantasy.ToolResultOutputContentText:
			result.Text = output.Text
		case fantasy.ToolResultOutputContentError:
			result.Text, result.Failed = output.Error.Error(), true
		case fantasy.ToolResultOutputContentMedia:
			if m.provider == "google" {
				return
			}
			result.Text = output.Text
			request.Images++
		}
		request.Results = append(request.Results, result)
	}
}

func (m scripted) Stream(ctx context.Context, call fantasy.Call) (fantasy.StreamResponse, error) {
	response, err := m.Generate(ctx, call)
	if err != nil {
		return nil, err
	}
	var parts []fantasy.StreamPart
	for _, c := range response.Content.ToolCalls() {
		parts = append(parts, fantasy.StreamPart{Type: fantasy.StreamPartTypeToolCall, ID: c.ToolCallID, ToolCallName: c.ToolName, ToolCallInput: c.Input})
	}
	return slices.Values(append(parts, fantasy.StreamPart{Type: fantasy.StreamPartTypeFinish, FinishReason: response.FinishReason})), nil
}

func generate(call fantasy.AgentCall, own ...fantasy.AgentTool) adaptertest.Agent {
	return func(ctx context.Context, _ *testing.T, session *mcpruntime.Session, model adaptertest.Model) error {
		agent := fantasy.NewAgent(scripted{provider: "google", play: model}, fantasy.WithPrepareStep(fantasymcp.PrepareStep(session, own...)))
		call.Prompt = "Go."
		_, err := agent.Generate(ctx, call)
		return err
	}
}

func stream(ctx context.Context, _ *testing.T, session *mcpruntime.Session, model adaptertest.Model) error {
	agent := fantasy.NewAgent(scripted{provider: "anthropic", play: model}, fantasy.WithPrepareStep(fantasymcp.PrepareStep(session)))
	_, err := agent.Stream(ctx, fantasy.AgentStreamCall{Prompt: "Go."})
	return err
}

func TestGenerate(t *testing.T) { adaptertest.Run(t, generate(fantasy.AgentCall{})) }

func TestStream(t *testing.T) {
	adaptertest.Run(t, stream)
	adaptertest.Parallel(t, stream)
}

var add = adaptertest.Call{ID: "c1", Name: "mcp__shop__add", Arguments: `{}`}

// The OpenAI providers report tool calls whenever a reply has one, and fantasy then
// closes the JSON.
func TestArgumentsThatFantasyCompletesDoNotRun(t *testing.T) {
	for _, agent := range []adaptertest.Agent{generate(fantasy.AgentCall{}), stream} {
		shop := adaptertest.NewShop(t, adaptertest.FullAccess)
		cut := adaptertest.Call{ID: "c1", Name: "mcp__shop__add", Arguments: `{"filter":"older th`}
		adaptertest.Play(t, agent, shop, adaptertest.Say(adaptertest.Calls(cut)), func(r adaptertest.Request) adaptertest.Reply {
			adaptertest.Holds(t, r.Result("c1").Text, "the arguments end early")
			return adaptertest.Reply{}
		})
		if shop.Added() != 0 {
			t.Error("the call ran")
		}
	}
}

func TestAnotherModelMustBeWrapped(t *testing.T) {
	shop := adaptertest.NewShop(t, adaptertest.FullAccess)
	with := func(model fantasy.LanguageModel) error {
		return generate(fantasy.AgentCall{ModelProvider: func() fantasy.LanguageModel { return model }})(t.Context(), t, shop.Session, nil)
	}
	adding := func() scripted { return scripted{play: adaptertest.Script(t, adaptertest.Say(adaptertest.Calls(add)))} }
	if err := with(adding()); err == nil || !strings.Contains(err.Error(), "fantasymcp.Model") || shop.Added() != 0 {
		t.Errorf("unwrapped: got %v after %d calls", err, shop.Added())
	}
	if err := with(fantasymcp.Model(adding())); err != nil || shop.Added() != 1 {
		t.Errorf("wrapped: got %v after %d calls", err, shop.Added())
	}
}

func TestTheAgentKeepsItsOwnTools(t *testing.T) {
	named := func(name string) adaptertest.Agent {
		return generate(fantasy.AgentCall{}, fantasy.NewAgentTool(name, "", func(context.Context, struct{}, fantasy.ToolCall) (fantasy.ToolResponse, error) {
			return fantasy.NewTextResponse("noon"), nil
		}))
	}
	adaptertest.OwnTools(t, named)
}
