package bridge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Reply runs the calls of one reply, as a framework hands them over one by one.
// It is safe for concurrent use.
//
// A framework that gets a Go error from a tool leaves the reply's calls
// unanswered, and some lose the error too. So every call gets an Output, and the
// adapter asks Err whether to stop before the next request to the model.
type Reply struct {
	session *mcpruntime.Session

	mu  sync.Mutex
	err error
}

// NewReply returns a Reply whose calls go to a Session.
func NewReply(session *mcpruntime.Session) *Reply { return &Reply{session: session} }

// Run runs one call. If an earlier one has stopped the turn, the Output says that
// it did not run.
func (r *Reply) Run(ctx context.Context, call *mcpruntime.Call) Output {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.Err() != nil {
		cancel()
	}
	// Unlike CallTool, this has calls that run together ask one question at a time.
	results, err := r.session.CallTools(ctx, []*mcpruntime.Call{call}, nil)
	if err != nil {
		r.stop(err)
	}
	return outputOf(results[0])
}

// Resume goes on with a paused call, which may pause again. Answers is asked about the
// id under which the call now waits; after false the call is left as it is.
//
// A framework's checkpoint can be resumed twice, and a host can resume the call by
// itself. Then the model gets the result that the call had, and nothing runs again.
func (r *Reply) Resume(ctx context.Context, id string, answers func(id string) (map[string]elicitation.Response, bool)) Output {
	paused, err := r.session.LookupPaused(ctx, id)
	for err == nil && paused.Next != "" {
		paused, err = r.session.LookupPaused(ctx, paused.Next)
	}
	switch {
	case errors.Is(err, mcpruntime.ErrNotFound):
		return Output{Failed: true, Text: "The call was paused, and is no longer known. Check whether it ran before trying again."}
	case err != nil: // The store has failed, and the call can be resumed later.
		r.stop(err)
		return Output{Paused: &mcpruntime.PausedCall{ID: id}}
	case paused.Result != nil:
		return outputOf(paused.Result)
	}
	given, ok := answers(paused.ID)
	if paused.State == mcpruntime.PauseRunning || paused.State == mcpruntime.PauseWaiting && !ok || r.Err() != nil {
		return Output{Paused: paused}
	}
	result, err := r.session.Resume(ctx, &mcpruntime.Resumption{ID: paused.ID, Answers: given, Pause: true})
	if err != nil {
		r.stop(err)
		return Output{Paused: paused}
	}
	return outputOf(result)
}

func (r *Reply) stop(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	}
}

// Err returns what stopped the turn: its context ended, the Session closed, or a
// hook or a host tool failed. It is nil for a nil Reply.
func (r *Reply) Err() error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Incomplete returns a call's [mcpruntime.Call.Incomplete]. A finish reason that it
// does not know counts as a reply that was cut off. Some providers give no reason, or
// report tool calls whenever there is one, so the arguments are looked at too.
func Incomplete(finishReason string, arguments []byte) string {
	switch strings.ToLower(finishReason) {
	case "", "null", "stop", "end_turn", "completed", "tool_calls", "tool-calls", "tool_use", "function_call":
	default:
		return finishReason
	}
	if errors.Is(json.NewDecoder(bytes.NewReader(arguments)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF) {
		return "the arguments end early"
	}
	return ""
}
