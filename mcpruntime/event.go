package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// ExtensionSink receives events. Emit is called for one event at a time, in
// order, on a goroutine of the Session's own and with no lock held, so it may
// call any method of the Session. It must not change what an event points to.
// A sink that serves several Sessions, subagents included, is called by each
// independently.
type ExtensionSink interface {
	Emit(Event)
}

// SinkFunc adapts a function to an [ExtensionSink].
type SinkFunc func(Event)

// Emit calls f.
func (f SinkFunc) Emit(e Event) { f(e) }

// EventKind says what happened, and so which fields of an [Event] are set.
type EventKind string

// A Session's events. Every start has exactly one end.
const (
	EventServerState     EventKind = "server_state"     // Status
	EventStartupDone     EventKind = "startup_done"     // Startup; once after NewSession, and after each SetServers that starts a server
	EventCatalogChanged  EventKind = "catalog_changed"  // CatalogVersion
	EventLog             EventKind = "log"              // Log
	EventResourceUpdated EventKind = "resource_updated" // URI, of a subscribed resource
	EventCallStart       EventKind = "call_start"       // Call
	EventCallProgress    EventKind = "call_progress"    // Call, Progress
	EventCallEnd         EventKind = "call_end"         // Call, Duration, Err; Result unless the turn was stopped
	EventQuestionStart   EventKind = "question_start"   // Question, now with a reviewer or the person
	EventQuestionEnd     EventKind = "question_end"     // Question, Duration; Action, and Err if it was abandoned or paused, or asking failed
	EventLoginEnd        EventKind = "login_end"        // Err
)

// EventConnectionRefused is a Session's event: a server's sandbox has refused it
// an address for the first time. Refusal is set.
const EventConnectionRefused EventKind = "connection_refused"

// A Manager's events.
const (
	EventDial       EventKind = "dial"        // Status, Duration, Err: one attempt to connect and list
	EventCacheWrite EventKind = "cache_write" // Duration, Err
)

// Event is one thing that happened. Kind says which fields are set.
type Event struct {
	Kind EventKind
	// Time is when it happened, which may be before it is delivered.
	Time time.Time
	// Session is nil in a Manager's event.
	Session *Session
	// Tenant is the Session's, or the connection's.
	Tenant string
	// Server is the server concerned, if there is one.
	Server string

	// Status, Startup, CatalogVersion, Log and URI are set for the kinds that
	// name them: see [EventKind].
	Status         *ServerStatus
	Startup        *StartupSummary
	CatalogVersion uint64
	Log            *LogMessage
	URI            string
	// Refusal is set in EventConnectionRefused.
	Refusal *Refusal

	// Context has the values of a call's context, such as its trace, and never
	// ends. It is set at the start and the end of a call.
	Context context.Context
	// Call is set in all of a call's events, and Progress in EventCallProgress.
	Call     *CallInfo
	Progress Progress
	// Result holds at most 1 MiB. Of a larger result it keeps only Err, Call and the
	// text that the model got, and Truncated is set.
	Result    *Result
	Truncated bool

	// Data is the payload of a host's own event. See [Session.Emit].
	Data json.RawMessage

	// Question is set in both of a question's events.
	Question *elicitation.Request
	// Action is the answer; empty means that the one asked abstained.
	Action elicitation.Action

	// Duration and Err say how long what has ended took, and why it failed.
	Duration time.Duration
	Err      error

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// CallInfo describes a call in its events.
type CallInfo struct {
	// ID, TurnID and Target are the call's, with defaults filled in.
	ID, TurnID string
	Target     Target
	// Arguments are as the caller gave them, so they may not be valid JSON.
	Arguments json.RawMessage
	// ParentID is the ID of the script's call that made this one, or is empty.
	ParentID string
}

// StartupSummary names the servers by how their start-up ended. Lazy and
// disabled servers that were never started are not listed.
type StartupSummary struct {
	Ready, Failed, Cancelled []string
}

// LogMessage is a server's log message. Its text is the server's own.
type LogMessage struct {
	// Level is a syslog level name, such as "warning".
	Level string
	// Logger names the part of the server that spoke. It may be empty.
	Logger string
	// Data is any JSON value.
	Data json.RawMessage
}

// maxEventResultBytes bounds the result that an event carries.
const maxEventResultBytes = 1 << 20

// resultForEvent copies a result, since its caller may change it while the sink reads.
func resultForEvent(res *Result) (_ *Result, size int, truncated bool) {
	if size = max(len(res.Raw), contentSize(res.Full), len(res.Structured)+len(res.Meta)); size > maxEventResultBytes {
		mark := inlineMark(res)
		text := termtext.Clip(res.Text(), maxEventResultBytes-len("…")-len(mark))
		small := TextResult(text)
		small.CallID, small.Name, small.Err, small.MayHaveRun = res.CallID, res.Name, res.Err, res.MayHaveRun
		small.Call, small.Meta = res.Call, mark
		return small, len(text), true
	}
	c := *res
	c.Content = cloneText(res.Content)
	if c.Full = c.Content; !slices.Equal(res.Full, res.Content) {
		c.Full = cloneText(res.Full)
	}
	return &c, size, false
}

func cloneText(blocks []mcp.Content) []mcp.Content {
	blocks = slices.Clone(blocks)
	for i, block := range blocks {
		if t, ok := block.(*mcp.TextContent); ok {
			blocks[i] = clonePointer(t)
		}
	}
	return blocks
}

func contentSize(blocks []mcp.Content) (size int) {
	for _, block := range blocks {
		switch b := block.(type) {
		case *mcp.TextContent:
			size += len(b.Text)
		case *mcp.ImageContent:
			size += len(b.Data)
		case *mcp.AudioContent:
			size += len(b.Data)
		case *mcp.EmbeddedResource:
			if b.Resource != nil {
				size += len(b.Resource.Text) + len(b.Resource.Blob)
			}
		}
	}
	return size
}

// emit is Session.Emit.
func emit(ctx context.Context, s *Session, kind EventKind, data json.RawMessage) error {
	switch {
	case !strings.Contains(string(kind), "/"):
		return fmt.Errorf("mcpruntime: the kind of a host's event needs a slash, as in %q", "myhost/"+termtext.Clip(string(kind), 64))
	case len(data) > maxEventResultBytes || len(data) > 0 && !json.Valid(data):
		return errors.New("mcpruntime: the data of an event must be JSON of at most 1 MiB")
	}
	var a activity
	ctx, err := s.life.begin(ctx, &a, ongoingWork)
	if err != nil {
		return err
	}
	defer a.end()
	if s.events.waitForRoom(ctx) != nil {
		return stopReason(ctx)
	}
	e := Event{Kind: kind, Data: slices.Clone(data), Context: context.WithoutCancel(ctx)}
	if r := runFrom(ctx); r != nil && r.s == s {
		e.Call = r.info
	}
	s.events.push(e, len(data))
	return nil
}
