package genkitmcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/genkit"

	genkitmcp "github.com/mcpmoor/mcpmoor/adapters/genkit"
	"github.com/mcpmoor/mcpmoor/adapters/internal/adaptertest"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// scripted returns a model that drops the media of a result, as most plugins do.
func scripted(t *testing.T, g *genkit.Genkit, play adaptertest.Model, exact bool) ai.Model {
	options := &ai.ModelOptions{Supports: &ai.ModelSupports{Tools: true, Multiturn: true, Media: true}}
	return genkit.DefineModel(g, "test/scripted", options, func(_ context.Context, request *ai.ModelRequest, _ ai.ModelStreamCallback) (*ai.ModelResponse, error) {
		reply := play(read(t, request))
		response := &ai.ModelResponse{Request: request, FinishReason: ai.FinishReasonStop, Message: ai.NewModelTextMessage("Well.")}
		for _, c := range reply.Calls {
			call, decoder := &ai.ToolRequest{Ref: c.ID, Name: c.Name}, json.NewDecoder(strings.NewReader(c.Arguments))
			if exact {
				decoder.UseNumber()
			}
			if err := decoder.Decode(&call.Input); err != nil {
				return nil, err
			}
			response.Message.Content = append(response.Message.Content, ai.NewToolRequestPart(call))
		}
		if reply.CutOff {
			response.FinishReason = ai.FinishReasonLength
		}
		return response, nil
	})
}

// read also checks that results are in their calls' order, by which Gemini matches them.
func read(t *testing.T, request *ai.ModelRequest) (got adaptertest.Request) {
	var asked, answered []string
	for _, message := range request.Messages {
		if message.Role == ai.RoleModel {
			got = adaptertest.Request{}
		}
		for _, part := range message.Content {
			switch {
			case part.IsImage():
				got.Images++
			case part.IsToolRequest():
				asked = append(asked, part.ToolRequest.Ref)
			case part.IsToolResponse():
				id, text := part.ToolResponse.Ref, fmt.Sprint(part.ToolResponse.Output.(map[string]any)["output"])
				got.Results = append(got.Results, adaptertest.Result{ID: id, Text: text, Failed: strings.HasPrefix(text, "The call failed.")})
				answered = append(answered, id)
			}
		}
	}
	if fmt.Sprint(asked) != fmt.Sprint(answered) {
		t.Errorf("the calls %v are answered as %v", asked, answered)
	}
	for _, tool := range request.Tools {
		schema, err := json.Marshal(tool.InputSchema)
		if err != nil {
			t.Error(err)
		}
		got.Tools = append(got.Tools, adaptertest.Tool{Name: tool.Name, Description: tool.Description, Schema: string(schema)})
	}
	return got
}

func agent(exact bool, own ...ai.ToolRef) adaptertest.Agent {
	return func(ctx context.Context, t *testing.T, session *mcpruntime.Session, play adaptertest.Model) error {
		g, tools := genkit.Init(t.Context()), genkitmcp.Tools(session, nil)
		_, err := genkit.Generate(ctx, g, ai.WithModel(scripted(t, g, play, exact)), ai.WithPrompt("Go."),
			ai.WithTools(append(own, tools)...), ai.WithMiddleware(tools.Middleware))
		return err
	}
}

func TestGenerate(t *testing.T) {
	adaptertest.Run(t, agent(true))
	adaptertest.Parallel(t, agent(true))
}

func TestTheAgentKeepsItsOwnTools(t *testing.T) {
	adaptertest.OwnTools(t, func(name string) adaptertest.Agent {
		return agent(true, ai.NewTool(name, "", func(*ai.ToolContext, struct{}) (map[string]any, error) { return map[string]any{"output": "noon"}, nil }))
	})
}

func order(id, arguments string) adaptertest.Reply {
	return adaptertest.Calls(adaptertest.Call{ID: id, Name: "mcp__shop__order", Arguments: arguments})
}

func TestAnIntegerThatAPluginRoundedIsAskedForAgain(t *testing.T) {
	adaptertest.Play(t, agent(false), adaptertest.NewShop(t, adaptertest.FullAccess), adaptertest.Say(order("c1", `{"id":9007199254740993}`)),
		func(r adaptertest.Request) adaptertest.Reply {
			adaptertest.Holds(t, r.Result("c1").Text, "did not run", "string of digits")
			return order("c2", `{"id":"9007199254740993","note":"9007199254740993"}`)
		}, func(r adaptertest.Request) adaptertest.Reply {
			adaptertest.Holds(t, r.Result("c2").Text, `{"id":9007199254740993,"note":"9007199254740993"}`)
			return adaptertest.Reply{}
		})
}

func TestHistoryCarriesOverToTheNextGenerate(t *testing.T) {
	g, tools := genkit.Init(t.Context()), genkitmcp.Tools(adaptertest.NewShop(t, adaptertest.FullAccess).Session, nil)
	images := 0
	counting := func(next ai.ModelFunc) ai.ModelFunc {
		return func(ctx context.Context, request *ai.ModelRequest, stream ai.ModelStreamCallback) (*ai.ModelResponse, error) {
			encoded, err := json.Marshal(request.Messages)
			if err != nil {
				return nil, err
			}
			images = strings.Count(string(encoded), "data:image/png")
			return next(ctx, request, stream)
		}
	}
	finish := adaptertest.Say(adaptertest.Reply{})
	model := scripted(t, g, adaptertest.Script(t, adaptertest.Say(order("c1", `{"id":1}`)), finish, adaptertest.Say(order("c2", `{"id":2}`)), finish), true)
	var history []*ai.Message
	for _, want := range []int{2, 4} {
		reply, err := genkit.Generate(t.Context(), g, ai.WithModel(model), ai.WithMessages(history...), ai.WithPrompt("Go."),
			ai.WithTools(tools), ai.WithMiddleware(tools.Middleware, counting))
		if err != nil || images != want {
			t.Fatalf("got %v with %d images, want %d", err, images, want)
		}
		history = reply.History()
	}
}

func TestTheMiddlewareAloneIsAnError(t *testing.T) {
	g, tools := genkit.Init(t.Context()), genkitmcp.Tools(adaptertest.NewShop(t, adaptertest.FullAccess).Session, nil)
	_, err := genkit.Generate(t.Context(), g, ai.WithModel(scripted(t, g, nil, true)), ai.WithPrompt("Go."), ai.WithMiddleware(tools.Middleware))
	adaptertest.Holds(t, fmt.Sprint(err), "give Generate both")
}
