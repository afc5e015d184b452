package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// ErrTooManySteps means that the model was still calling tools after
// [Loop.MaxSteps] requests. Another Run goes on from there.
var ErrTooManySteps = errors.New("the model was still calling tools at the last step")

// PausedError means that calls of a reply have paused: see [mcpruntime.CallOptions.Pause].
// The transcript has the results of the others. Resume these in order, each to its
// end, and give [Dialect.Results] of them all, in that order, to the next Run. It
// matches [mcpruntime.ErrPaused].
type PausedError struct {
	Calls []*mcpruntime.PausedCall
}

func (e *PausedError) Error() string {
	return fmt.Sprintf("%d of the model's calls are paused", len(e.Calls))
}

// Is matches mcpruntime.ErrPaused.
func (e *PausedError) Is(target error) bool { return target == mcpruntime.ErrPaused }

// maxIncomplete is how many replies in a row may have their calls refused before
// the turn ends: a model that has too few tokens for a call tries it for ever.
const maxIncomplete = 3

// A Loop runs a conversation between a model and a Session's tools. Only one
// goroutine may use it at a time.
type Loop struct {
	// Session runs the calls. Its Dialect must be one of this package's.
	Session *mcpruntime.Session
	// Ask sends a request to the model, and returns the body of the reply. If a
	// stream breaks, it may return what it has accumulated beside the error: the
	// text is then kept, and no call runs.
	Ask func(context.Context, *Request) ([]byte, error)
	// Messages is the transcript, in the provider's JSON. However Run ends, each
	// call in it has its result, unless it has paused. Store it, and set it to resume the conversation.
	Messages []json.RawMessage
	// MaxSteps is the most requests in one Run. Zero means 100.
	MaxSteps int
	// MaxWait is how long a request waits for servers that are still starting.
	// Zero means until they have started or failed.
	MaxWait time.Duration
	// TurnID and Model are given to each [mcpruntime.Call]. Both may be zero.
	TurnID string
	Model  mcpruntime.Model
	// CallOptions is for the calls of each reply. Nil means the defaults.
	CallOptions *mcpruntime.CallOptions
}

// Request holds the parts of a request to the model that a [Loop] provides.
type Request struct {
	// Tools is as [Dialect.Tools] returns it. If it is empty, leave the field out.
	Tools []json.RawMessage `json:"tools,omitempty"`
	// Messages is the whole transcript: "messages", or "input" for the Responses
	// API and "contents" for Gemini.
	Messages []json.RawMessage `json:"messages"`
}

// Run appends messages to the transcript, then asks the model and runs its calls
// until it has finished, and returns its last reply.
//
// An error ends the turn and not the conversation, so Run may be called again. It
// is Ask's, a [*ReplyError], a [*PausedError], [ErrTooManySteps], or that of
// [mcpruntime.Session.CallTools].
func (l *Loop) Run(ctx context.Context, messages ...json.RawMessage) (*Reply, error) {
	if l.Session == nil || l.Ask == nil {
		return nil, errors.New("provider: a Loop needs a Session and an Ask function")
	}
	if d, ok := l.Session.Dialect().(*Dialect); ok {
		if _, err := d.parse(messages); err != nil { // It would stop every later Run too.
			return nil, fmt.Errorf("provider: nothing was added to the conversation: %w", err)
		}
	}
	l.Messages = append(slices.Clip(l.Messages), messages...)
	reply, incomplete := &Reply{}, 0
	for range cmp.Or(l.MaxSteps, 100) {
		var err error
		if reply, err = l.step(ctx, reply.paused); err != nil {
			return nil, err
		}
		if reply.Calls == nil && !reply.paused {
			return reply, nil
		}
		if incomplete++; reply.Incomplete == "" {
			incomplete = 0
		} else if incomplete == maxIncomplete {
			return nil, &ReplyError{Reason: reply.Incomplete, Message: "several replies in a row ended before their calls could run"}
		}
	}
	return nil, ErrTooManySteps
}

// step makes one request, and runs the calls of its reply.
func (l *Loop) step(ctx context.Context, paused bool) (*Reply, error) {
	catalog, err := l.catalog(ctx)
	if err != nil {
		return nil, err
	}
	d, ok := catalog.Dialect().(*Dialect)
	if !ok {
		return nil, errors.New("provider: the Session of a Loop needs a Dialect of this package")
	}
	tools := d.Tools(catalog)
	repaired, err := d.repair(catalog, tools, l.Messages)
	switch {
	case err != nil:
		return nil, fmt.Errorf("provider: %w", err)
	case repaired == nil:
		return nil, errors.New("provider: the conversation has no message to send")
	case !paused && d.wire.parse(repaired[len(repaired)-1]).byModel():
		repaired = append(repaired, d.User(goOn)...)
	}
	l.Messages = repaired

	body, askErr := l.Ask(ctx, &Request{Tools: tools, Messages: slices.Clone(repaired)})
	reply, err := d.Read(catalog, body)
	if err != nil {
		return nil, cmp.Or(askErr, err)
	}
	l.Messages = append(l.Messages, reply.Messages...)
	for _, call := range reply.Calls {
		call.TurnID, call.Model = l.TurnID, l.Model
		call.Incomplete = cmp.Or(call.Incomplete, when(askErr != nil, endedEarly))
	}
	results, err := l.Session.CallTools(ctx, reply.Calls, l.CallOptions)
	var waiting PausedError
	for i, res := range results {
		if res.Paused != nil {
			waiting.Calls, results[i] = append(waiting.Calls, res.Paused), pendingResult(res)
		}
	}
	l.Messages = append(l.Messages, d.Results(catalog, results...)...)
	if waiting.Calls != nil {
		return reply, errors.Join(&waiting, err)
	}
	return reply, cmp.Or(askErr, err)
}

func (l *Loop) catalog(ctx context.Context) (*mcpruntime.Catalog, error) {
	waiting := ctx
	if l.MaxWait > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, l.MaxWait)
		defer cancel()
	}
	catalog, err := l.Session.Catalog(waiting)
	return catalog, cmp.Or(err, ctx.Err()) // To Catalog, the caller's own deadline is no error.
}
