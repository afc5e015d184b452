package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/metakey"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
)

// ToolExecutor runs tool calls. A [Session] is one, and so is the
// implementation of a [HostTool].
type ToolExecutor interface {
	CallTool(context.Context, *Call) (*Result, error)
}

// ToolExecutorFunc adapts a function to a [ToolExecutor].
type ToolExecutorFunc func(context.Context, *Call) (*Result, error)

// CallTool calls f.
func (f ToolExecutorFunc) CallTool(ctx context.Context, call *Call) (*Result, error) {
	return f(ctx, call)
}

// Hook wraps validation, approval and sending. It may change the call's
// Arguments and Meta, answer or refuse without calling next (see [Deny]), and
// change the result. It gets the call with its names resolved and its arguments
// in the server's own schema, and the result whole, before it is shaped for the
// model. It cannot redirect the call to another tool, nor use next once it has
// returned. An error stops the turn.
type Hook func(ctx context.Context, call *Call, next ToolExecutor) (*Result, error)

// Call is a request to run one tool. The Session works on a copy.
type Call struct {
	// ID is the provider's id for the call. Empty means a generated one.
	ID string
	// Name is the tool's catalog name, as the model gave it. Arguments then
	// follow the catalog's schema.
	Name string
	// Server and Tool name the tool when Name is empty, and Arguments then
	// follow the server's own schema. This form is for the host's own calls: it
	// also reaches tools that are hidden from the model.
	Server, Tool string
	// Arguments is a JSON object. Blank and null mean no arguments.
	Arguments json.RawMessage
	// TurnID names the conversation turn. Empty means the latest turn in the
	// Session's history, else its parent's, else "initial".
	TurnID string
	// Meta is added to the request's _meta.
	Meta map[string]json.RawMessage
	// Model describes the model that issued the call, for a [MetaFunc].
	Model Model
	// Incomplete, if set, is why the reply that made the call did not end
	// normally, such as "max_tokens". Its arguments may then be only a part of
	// what the model meant, so the call is refused with [ErrIncomplete].
	Incomplete string
	// Pause makes the call return with [ErrPaused] wherever it would wait: for an
	// approval, for a question of a 2026-07-28 server, or for a task. It needs
	// [SessionOptions.Pauses]. An older server's question is asked in place.
	Pause bool
	// Prompter replaces the Session's for the questions that name this call. With
	// Pause it gives the answers that are at hand, and the call pauses at those on
	// which it abstains. Nil means the Session's, or with Pause that all of them wait.
	Prompter ElicitationReviewer
	// RelayRounds is for a proxy. The call pauses at each round of a 2026-07-28
	// server, which no policy, reviewer or Sampler sees, and the host answers it
	// whole. See [PausedCall.InputRequests]. It needs [SessionOptions.Pauses].
	RelayRounds bool
	// Parent is the Call that a tool with [HostTool.Scripts] was given, if that tool
	// makes this one. It then reaches only what the model can, in either form, and no
	// tool that runs scripts. Its Result is not shaped for the model.
	Parent *Call

	run *run
}

// Session returns the Session that is running the call. It is set for the Call
// that a hook, a host tool or a MetaFunc is given, and is otherwise nil.
func (c *Call) Session() *Session {
	if c.run == nil {
		return nil
	}
	return c.run.s
}

// Target describes the tool that the call resolved to. It is set when
// [Call.Session] is.
func (c *Call) Target() Target {
	if c.run == nil {
		return Target{}
	}
	return c.run.info.Target
}

// Suspend returns the Result with which a host tool pauses, if the Call that it
// was given has Pause set. When the call is resumed, the tool is called again, and
// [Call.Resumed] is not nil.
func (c *Call) Suspend(suspension *Suspension) *Result {
	if suspension == nil || c.run == nil || c.run.pausing == nil || !c.run.call.Pause || !c.run.pausing.inHostTool.Load() {
		return failure(errkind.Errorf(ErrTool, "the tool tried to pause a call that cannot be paused"))
	}
	own := &Suspension{State: slices.Clone(suspension.State), Calls: slices.Clone(suspension.Calls)}
	for _, req := range suspension.Questions {
		req = newQuestion(c.run.s, clonePointer(req)).req
		req.CallID, req.TurnID = c.ID, c.TurnID
		own.Questions = append(own.Questions, req)
	}
	c.run.pausing.suspension.Store(own)
	return failure(errWaiting)
}

// Resumed returns what a host tool had when it paused, or nil if it has not.
func (c *Call) Resumed() *Resumed {
	if c.run == nil || c.run.pausing == nil || !c.run.pausing.was.Suspended {
		return nil
	}
	p := c.run.pausing
	return &Resumed{State: slices.Clone(p.was.ToolState), Answers: maps.Clone(p.questions.given)}
}

// script returns the run of the call's Parent, or nil.
func (c *Call) script() *run {
	if c.Parent == nil {
		return nil
	}
	return c.Parent.run
}

// Model describes the model that issued a call.
type Model struct {
	// Name is the provider's name for it.
	Name string
	// Settings holds whatever the host's [MetaFunc] or [Profile] reads.
	Settings map[string]json.RawMessage
}

// Target describes the tool that a call resolved to.
type Target struct {
	// Name, Server, Tool, Title, Source, Connector and Widget are the [Tool]'s.
	// For a call that named no known tool, only the names it gave are set.
	Name, Server, Tool, Title string
	Source                    Source
	Connector                 Connector
	Widget                    string
	// Origin, Transport and ProtocolVersion are the [ServerStatus]'s.
	Origin          string
	Transport       TransportKind
	ProtocolVersion string
}

// Result is the outcome of a call, good or bad.
type Result struct {
	// CallID and Name are the call's.
	CallID, Name string
	// Content is what the model should get: text within the budget, and the
	// media that it can take. A failed call has Content too.
	Content []mcp.Content
	// Err is nil on success. Otherwise it matches one of this package's
	// sentinel errors, and [ErrorKind] names it.
	Err error
	// MayHaveRun is false only when the tool certainly did not run.
	MayHaveRun bool

	// Full is Content before it was shaped for the model.
	Full []mcp.Content
	// Structured is the result's structuredContent. Content holds it too, as
	// text, unless the tool's own text already does.
	Structured json.RawMessage
	// Meta is the result's _meta object, which the model never sees.
	Meta json.RawMessage
	// Raw is the server's result, byte for byte. It is nil if none arrived.
	Raw json.RawMessage
	// Found lists the catalog names that a call of the search tool found.
	Found []string
	// Paused is set when Err matches [ErrPaused], in the Result that the Session returns.
	Paused *PausedCall
	// Call describes the call, in the Result that the Session returns. Its events point
	// to the same value, so it must not be changed.
	Call *CallInfo
}

// Text returns the text blocks of Content, joined by newlines.
func (r *Result) Text() string {
	var texts []string
	for _, block := range r.Content {
		if t, ok := block.(*mcp.TextContent); ok {
			texts = append(texts, t.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// HistoryItem returns the record of a call for a stored conversation, given the
// Result that the Session returned or put in an event. It holds a
// [history.Preview] of the whole result, as hooks left it. A paused call is in
// progress. Arguments that are not JSON are kept as a string.
func (r *Result) HistoryItem() history.Item {
	item := history.Item{ID: r.CallID, Status: history.ItemCompleted}
	if c := r.Call; c != nil {
		t := &c.Target
		item.TurnID, item.Server, item.Tool, item.ConnectorID, item.WidgetURI = c.TurnID, t.Server, t.Tool, t.Connector.ID, t.Widget
		if item.Tool == "" { // The model named no known tool.
			item.Tool = t.Name
		}
		if json.Valid(c.Arguments) {
			item.Arguments = slices.Clone(c.Arguments)
		} else if len(c.Arguments) > 0 {
			item.Arguments = rawjson.Quote(string(c.Arguments))
		}
	}
	if errors.Is(r.Err, ErrPaused) {
		item.Status = history.ItemInProgress
		return item
	}
	if r.Err != nil {
		item.Status, item.Error = history.ItemFailed, r.Err.Error()
	}
	blocks := r.Full
	if blocks == nil {
		blocks = r.Content
	}
	if r.Err == nil || errors.Is(r.Err, ErrTool) {
		item.Result, _ = history.Preview(resultJSON(r, blocks), nil)
	}
	return item
}

// resultJSON writes a result in the protocol's form. It leaves out what is not JSON.
func resultJSON(r *Result, blocks []mcp.Content) json.RawMessage {
	out := []byte(`{"content":[`)
	for _, block := range blocks {
		if encoded, err := json.Marshal(block); err == nil {
			if out[len(out)-1] != '[' {
				out = append(out, ',')
			}
			out = append(out, encoded...)
		}
	}
	out = append(out, ']')
	if json.Valid(r.Structured) {
		out = append(append(out, `,"structuredContent":`...), r.Structured...)
	}
	if json.Valid(r.Meta) {
		out = append(append(out, `,"_meta":`...), r.Meta...)
	}
	if r.Err != nil {
		out = append(out, `,"isError":true`...)
	}
	return append(out, '}')
}

// inlineMark returns the Meta for a copy of a result that keeps only its text.
// Any _meta counts, since it may name a widget.
func inlineMark(r *Result) json.RawMessage {
	rich := r.Structured != nil || r.Meta != nil || slices.ContainsFunc(r.Full, func(block mcp.Content) bool {
		text, ok := block.(*mcp.TextContent)
		return !ok || text.Annotations != nil
	})
	if !rich {
		return nil
	}
	return rawjson.Set(nil, metakey.Inline, []byte("true"))
}

// TextResult returns a successful Result with one text block, for a host tool
// or a hook.
func TextResult(text string) *Result {
	return &Result{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// Deny returns the Result with which a hook refuses a call. The model is told
// the reason.
func Deny(reason string) *Result {
	return failure(&DeniedError{Denial: DeniedByHook, Reason: reason})
}

// failure is a Result that tells the model of err.
func failure(err error) *Result {
	res := TextResult(err.Error())
	res.Err = err
	return res
}

// Progress is a server's report on a running call.
type Progress struct {
	// Done is the work done so far, out of Total. Total is zero when unknown.
	Done, Total float64
	// Message is the server's words. It may be empty.
	Message string
}
