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

var errNoDialect = errors.New("provider: the Session of a Loop needs a Dialect of this package, in SessionOptions.Dialect")

// maxIncomplete is how many replies in a row may have their calls refused before
// the turn ends: a model that has too few tokens for a call tries it for ever.
const maxIncomplete = 3

// A Loop runs a conversation between a model and a Session's tools. Only one
// goroutine may use it at a time.
type Loop struct {
	// Session runs the calls. It is required, and its Dialect must be one of this package's.
	Session *mcpruntime.Session
	// Ask sends a request to the model, and returns the body of the reply. It is
	// required. If a stream breaks, it may return what it has accumulated beside the
	// error: the text is then kept, and no call runs.
	Ask func(context.Context, *Request) ([]byte, error)
	// Messages is the transcript, in the provider's JSON. However Run ends, each
	// call in it has its result, unless it has paused. Store it, and set it to resume
	// the conversation. Nil begins a new one.
	Messages []json.RawMessage
	// MaxSteps is the most requests in one Run. Zero means 100.
	MaxSteps int
	// MaxWait is how long a request waits for servers that are still starting.
	// Zero means until they have started or failed.
	MaxWait time.Duration
	// TurnID and Model are given to each [mcpruntime.Call]. An empty TurnID means the
	// Session's latest turn, and a zero Model tells servers nothing.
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
// until it has finished, and returns its last reply. With no messages it goes on
// from the transcript's end, and tells a model that had finished to go on.
//
// An error ends the turn and not the conversation, so Run may be called again. It
// is Ask's, a [*ReplyError], a [*PausedError], [ErrTooManySteps], or that of
// [mcpruntime.Session.CallTools].
func (l *Loop) Run(ctx context.Context, messages ...json.RawMessage) (*Reply, error) {
	d, err := l.dialect()
	if err != nil {
		return nil, err
	}
	if _, err := d.parse(messages); err != nil { // It would stop every later Run too.
		return nil, fmt.Errorf("provider: nothing was added to the conversation: %w", err)
	}
	l.Messages = append(slices.Clip(l.Messages), messages...)
	reply, incomplete := &Reply{}, 0
	for range cmp.Or(l.MaxSteps, 100) {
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

// Resume goes on with a turn that stopped with a [*PausedError], in any process that
// has the Messages of that moment. Give it a Resumption for each of the error's
// Calls, in order, with the answers that there are so far. It ends the calls in that
// order, and then goes on as Run does. A call that has ended already, or was
// cancelled, is not run again: the model gets the result that it had.
//
// It stops at the first call that has to wait, or could not be sent, with a
// PausedError whose Calls take the place of the last one's. For an unknown or expired
// ID it changes nothing and returns [mcpruntime.ErrNotFound]. Leave that ID out, and
// the model is told that the call's result was lost.
func (l *Loop) Resume(ctx context.Context, calls ...*mcpruntime.Resumption) (*Reply, error) {
	d, err := l.dialect()
	if err != nil {
		return nil, err
	}
	if _, err := d.parse(l.Messages); err != nil {
		return nil, fmt.Errorf("provider: %w", err)
	}
	if len(l.Messages) == 0 {
		return nil, errors.New("provider: to resume a turn, set Loop.Messages to the transcript that paused")
	}
	results, err := resumeInOrder(ctx, l.Session, calls, orDefault(l.CallOptions).Pause)
	l.Messages = append(slices.Clip(l.Messages), d.Results(l.Session.PeekCatalog(), results...)...)
	if err != nil {
		return nil, err
	}
	return l.Run(ctx)
}

// dialect checks the fields that are required, and returns the Session's Dialect.
func (l *Loop) dialect() (*Dialect, error) {
	if l.Session == nil || l.Ask == nil {
		return nil, errors.New("provider: a Loop needs a Session and an Ask function")
	}
	d, ok := l.Session.Dialect().(*Dialect)
	if !ok {
		return nil, errNoDialect
	}
	return d, nil
}

// step makes one request, and runs the calls of its reply.
func (l *Loop) step(ctx context.Context, paused bool) (*Reply, error) {
	catalog, err := l.catalog(ctx)
	if err != nil {
		return nil, err
	}
	d, ok := catalog.Dialect().(*Dialect)
	if !ok {
		return nil, errNoDialect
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
