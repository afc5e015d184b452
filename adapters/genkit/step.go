package genkitmcp

import (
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
	pause    bool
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
func (s *step) run(ctx *ai.ToolContext, name string, input any) (*ai.MultipartToolResponse, error) {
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
		return r.response, nil
	}
	sent := *call
	sent.Pause = s.pause
	out := s.reply.Run(ctx, &sent)
	if out.Paused != nil {
		return nil, ctx.Interrupt(&ai.InterruptOptions{Metadata: map[string]any{pausedKey: out.Paused.ID}})
	}
	r.response = toolResponse(out)
	return r.response, nil
}

// lastResults returns the results that end the conversation so far, if any do.
func lastResults(messages []*ai.Message) []*ai.Part {
	if len(messages) < 2 || messages[len(messages)-1].Role != ai.RoleTool {
		return nil
	}
	return messages[len(messages)-1].Content
}

// sortResults puts the last results in the order of their calls, by which Gemini
// matches them. Genkit lists them as they end.
func sortResults(messages []*ai.Message) {
	position := func(result *ai.Part) int {
		return slices.IndexFunc(messages[len(messages)-2].Content, func(p *ai.Part) bool { return answers(result, p.ToolRequest) })
	}
	slices.SortStableFunc(lastResults(messages), func(a, b *ai.Part) int { return position(a) - position(b) })
}

// finish gives each call its own result, and returns what stopped the turn. Two calls
// with the same input may have got each other's.
func (s *step) finish(messages []*ai.Message) error {
	results := lastResults(messages)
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
