package genkitmcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/firebase/genkit/go/ai"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// step holds the calls of one reply. Genkit gives a tool neither the id of its call
// nor exact numbers, so each call is taken from the reply itself.
type step struct {
	reply    *bridge.Reply
	order    *bridge.Order
	requests map[*mcpruntime.Call]*request
}

// request is one call. Only the goroutine that runs it changes it.
type request struct {
	*ai.ToolRequest
	// seen is the input as Genkit hands it to a tool.
	seen any
	// refusal says why the arguments cannot be sent.
	refusal  error
	response *ai.MultipartToolResponse
}

func newStep(session *mcpruntime.Session, catalog *mcpruntime.Catalog, tools []bridge.Tool, reason ai.FinishReason, requests []*ai.ToolRequest) *step {
	s := &step{reply: bridge.NewReply(session), requests: map[*mcpruntime.Call]*request{}}
	var calls []*mcpruntime.Call
	refs := map[string]bool{}
	for _, r := range requests {
		if r.Ref == "" || refs[r.Ref] { // Results are matched to calls by it.
			r.Ref = "call_" + rand.Text()
		}
		refs[r.Ref] = true
		var schema json.RawMessage
		if i := slices.IndexFunc(tools, func(t bridge.Tool) bool { return t.Name == r.Name }); i >= 0 {
			schema = tools[i].Schema
		}
		call, pending := &mcpruntime.Call{ID: r.Ref, Name: r.Name}, &request{ToolRequest: r, seen: rounded(r.Input)}
		call.Arguments, pending.refusal = arguments(r.Input, schema)
		call.Incomplete = bridge.Incomplete(string(reason), call.Arguments)
		calls, s.requests[call] = append(calls, call), pending
	}
	s.order = bridge.NewOrder(catalog, calls)
	return s
}

// rounded returns a value as it is after a passage through JSON.
func rounded(v any) (out any) {
	encoded, _ := json.Marshal(v) // The model's action has checked that it encodes.
	_ = json.Unmarshal(encoded, &out)
	return out
}

// run runs the first call of a tool with this input that has not been started.
func (s *step) run(ctx context.Context, name string, input any) (*ai.MultipartToolResponse, error) {
	seen := rounded(input)
	call, leave := s.order.Enter(ctx, func(call *mcpruntime.Call) bool {
		return call.Name == name && reflect.DeepEqual(s.requests[call].seen, seen)
	})
	defer leave()
	if call == nil {
		return nil, fmt.Errorf("genkitmcp: the reply has no such call of %q", name)
	}
	r := s.requests[call]
	if r.refusal != nil {
		r.response = toolResponse(bridge.Output{Failed: true, Text: "The call did not run: " + r.refusal.Error()})
	} else {
		r.response = toolResponse(s.reply.Run(ctx, call))
	}
	return r.response, nil
}

// finish mends the message of results that ends the conversation so far, and returns
// what stopped the turn. Genkit lists results as they end, and may have given those
// of two calls with the same input to each other.
func (s *step) finish(messages []*ai.Message) error {
	if len(messages) < 2 || messages[len(messages)-1].Role != ai.RoleTool {
		return s.reply.Err()
	}
	asked, results := messages[len(messages)-2].Content, messages[len(messages)-1].Content
	position := func(result *ai.Part) int {
		return slices.IndexFunc(asked, func(p *ai.Part) bool { return answers(result, p.ToolRequest) })
	}
	slices.SortStableFunc(results, func(a, b *ai.Part) int { return position(a) - position(b) })
	for _, r := range s.requests {
		i := slices.IndexFunc(results, func(p *ai.Part) bool { return answers(p, r.ToolRequest) })
		if i >= 0 && r.response != nil {
			results[i].ToolResponse.Output, results[i].ToolResponse.Content = r.response.Output, r.response.Content
		}
	}
	return s.reply.Err()
}

func answers(p *ai.Part, r *ai.ToolRequest) bool {
	return r != nil && p.ToolResponse != nil && p.ToolResponse.Ref == r.Ref && p.ToolResponse.Name == r.Name
}
