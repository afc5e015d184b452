package genkitmcp

import (
	"context"
	"errors"

	"github.com/firebase/genkit/go/ai"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// pausedKey holds a paused call's id in the metadata of its interrupt. Hosts store
// that with their messages, so it must not change.
const pausedKey = "mcpmoor_paused_v1"

// Answers holds the answers to a paused call's questions, by their ID.
type Answers = map[string]elicitation.Response

// PausedID returns the id of the paused call behind one of a reply's Interrupts, or ""
// for any other part. [mcpruntime.Session.LookupPaused] gives its questions.
func PausedID(interrupt *ai.Part) string {
	metadata, _ := interrupt.Metadata["interrupt"].(map[string]any)
	id, _ := metadata[pausedKey].(string)
	return id
}

// Resumed is what has become of a reply's paused calls.
type Resumed struct {
	// Paused lists those that still wait, or wait again, under their current IDs.
	// While there are any, ask their questions and call Resume again.
	Paused []*mcpruntime.PausedCall
	// Responses holds the results of the rest. Give them to [ai.WithToolResponses] in
	// the Toolset's next Generate, with the same history.
	Responses []*ai.Part
}

// Resume goes on, in order, with the paused calls of the interrupted reply that ends a
// history. Answers is by [mcpruntime.PausedCall.ID]; a call with no entry stays paused,
// and one that waits for a task needs an empty one. No call runs twice.
//
// Genkit's own restart would not do: it drops a result's media, and fails if the call
// pauses again.
func (t *Toolset) Resume(ctx context.Context, history []*ai.Message, answers map[string]Answers) (*Resumed, error) {
	if len(history) == 0 || history[len(history)-1].Role != ai.RoleModel {
		return nil, errors.New("genkitmcp: the history does not end with an interrupted reply")
	}
	reply, resumed := bridge.NewReply(t.session), &Resumed{}
	for _, part := range history[len(history)-1].Content {
		id := PausedID(part)
		if id == "" || part.ToolRequest == nil {
			continue
		}
		out := reply.Resume(ctx, id, func(id string) (Answers, bool) {
			given, ok := answers[id]
			return given, ok
		})
		if err := reply.Err(); err != nil {
			return nil, err
		}
		if out.Paused != nil {
			resumed.Paused = append(resumed.Paused, out.Paused)
			continue
		}
		request, response := part.ToolRequest, toolResponse(out)
		t.resumed = append(t.resumed, request.Name)
		resumed.Responses = append(resumed.Responses, ai.NewToolResponsePart(&ai.ToolResponse{
			Name: request.Name, Ref: request.Ref, Output: response.Output, Content: response.Content,
		}))
	}
	return resumed, nil
}
