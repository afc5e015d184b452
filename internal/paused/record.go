// Package paused has the stored form of a paused call, and the claims by which
// one process at a time goes on with it. It knows nothing of Sessions or servers.
package paused

import (
	"encoding/json"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
)

// A Record is one paused call. Its JSON is a stored format.
type Record struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	// Sessions are the ids that the host gave to the root Session and to each
	// subagent down to the caller. One that it did not give is empty.
	Sessions []string `json:"sessions"`
	Call     Call     `json:"call"`
	// Inner are the ids of the paused calls that a host tool is waiting for.
	Inner []string `json:"inner,omitempty"`

	// Progress is dropped once the call may have run, so that nothing can send it again.
	Progress *Progress `json:"progress,omitempty"`
	Lease    *Lease    `json:"lease,omitempty"`
	Outcome  *Outcome  `json:"outcome,omitempty"`
}

// A Call is what the caller asked for, before hooks.
type Call struct {
	ID     string `json:"id"`
	TurnID string `json:"turn_id"`
	Name   string `json:"name"`
	Server string `json:"server,omitempty"`
	Tool   string `json:"tool"`
	// ConnectorID and Widget are the tool's, for a history item.
	ConnectorID string `json:"connector_id,omitempty"`
	Widget      string `json:"widget,omitempty"`
	// ByModel says that it was called by its catalog name.
	ByModel bool `json:"by_model,omitempty"`
	// Arguments are in the server's own schema.
	Arguments json.RawMessage `json:"arguments"`
}

// Progress is how far a call has come, and all else that it needs to go on.
type Progress struct {
	Meta          map[string]json.RawMessage `json:"meta,omitempty"`
	Model         string                     `json:"model,omitempty"`
	ModelSettings map[string]json.RawMessage `json:"model_settings,omitempty"`
	// Sources are what each of the Sessions had taken in.
	Sources []Sources `json:"sources,omitempty"`

	// Address digests the server's address, and Binding that with the tenant, the
	// server's name and the tool's definition.
	Address string `json:"address,omitempty"`
	Binding string `json:"binding"`
	// Arguments are the call's after hooks, if they changed them. Uploaded are
	// those with their files replaced, once that is done.
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Uploaded  json.RawMessage `json:"uploaded,omitempty"`
	// Approved says that somebody has said yes to this very call, and ApprovedFor
	// which rule had asked for it, if one had.
	Approved    bool   `json:"approved,omitempty"`
	ApprovedFor string `json:"approved_for,omitempty"`

	// Questions wait for an answer. Answers, by Key, were given and not needed yet.
	Questions []Question        `json:"questions,omitempty"`
	Answers   map[string]Answer `json:"answers,omitempty"`
	// PollMillis is how long to wait for a task before the next look.
	PollMillis int64 `json:"poll_ms,omitempty"`
	// RelayRounds says that the host answers each round whole.
	RelayRounds bool `json:"relay_rounds,omitempty"`

	// Round and Task are where its exchange with a server stands. In a task, Round
	// is the task's open questions.
	Round *Round `json:"round,omitempty"`
	Task  *Task  `json:"task,omitempty"`
	// Suspended says that a host tool has begun, and ToolState is its own.
	Suspended bool   `json:"suspended,omitempty"`
	ToolState []byte `json:"tool_state,omitempty"`
	// ScriptGrants are the ids of the approvals that were given for the rest of its script.
	ScriptGrants []string `json:"script_grants,omitempty"`
}

// Begun reports whether the tool has already had the call.
func (p *Progress) Begun() bool { return p.Round != nil || p.Task != nil || p.Suspended }

// Sources are one Session's attribution.
type Sources struct {
	history.Attribution
	// InternalOnly says that none of them brought in outside content.
	InternalOnly bool `json:"internal_only,omitempty"`
}

// SourcesOf returns what a conversation has taken in.
func SourcesOf(r *history.Recorder) Sources { return Sources{r.Attribution(), !r.HasOutsideContent()} }

// AddTo makes r count them too. A source that r has already keeps its first turn.
func (s *Sources) AddTo(r *history.Recorder) {
	for _, source := range s.Sources {
		source.InternalContent = s.InternalOnly
		r.RecordSource(source)
	}
	if s.Status == history.StatusError {
		failed, _ := json.Marshal(history.Attribution{Status: s.Status, ErrorReason: s.ErrorReason}) // Strings always encode.
		_ = r.ImportAttribution(failed)                                                              // A refusal is recorded as an error too.
	}
}

// A Round is a server's request for input.
type Round struct {
	// Number counts the rounds before it.
	Number int `json:"number"`
	// Requests and State are the server's inputRequests and requestState.
	Requests json.RawMessage `json:"requests,omitempty"`
	State    json.RawMessage `json:"state,omitempty"`
	// Responses are the inputResponses so far.
	Responses json.RawMessage `json:"responses,omitempty"`
}

// A Task is a call that its server finishes in the background.
type Task struct {
	ID string `json:"id"`
	// Old marks the form of 2025-11-25.
	Old bool `json:"old,omitempty"`
	// Answered are the keys of the questions whose answers the server has had.
	Answered []string `json:"answered,omitempty"`
	// Rounds counts the times that it has been given answers.
	Rounds int `json:"rounds,omitempty"`
}

// A Lease says that a process is going on with the call.
type Lease struct {
	// Holder is a random name for that one resumption.
	Holder string `json:"holder"`
	// Until is moved on for as long as the holder lives.
	Until time.Time `json:"until"`
}

// An Outcome is how a call ended.
type Outcome struct {
	// By is the Holder that ended it.
	By        string `json:"by"`
	Cancelled bool   `json:"cancelled,omitempty"`
	// Stopped says that its caller left after it was sent, so nobody has had its result.
	Stopped bool `json:"stopped,omitempty"`
	// Next is the id under which it paused again.
	Next string `json:"next,omitempty"`
	// Kind, Denial and Error describe a failure.
	Kind       string `json:"kind,omitempty"`
	Denial     string `json:"denial,omitempty"`
	Error      string `json:"error,omitempty"`
	MayHaveRun bool   `json:"may_have_run,omitempty"`
	// Result is a tool's result, in the protocol's form.
	Result json.RawMessage `json:"result,omitempty"`
	// Sources are what each of the Sessions had taken in by its end.
	Sources []Sources `json:"sources,omitempty"`
}

// State is where a Record stands.
type State int

// The states.
const (
	Waiting State = iota // it can be resumed
	Running              // a live process has it
	Unknown              // it may have run, and its process has gone
	Ended
	Expired
)

// StateAt returns the record's state. Clocks that disagree can mistake Running for
// Unknown, or for Waiting before anything is sent. They cannot make a call run twice.
func (r *Record) StateAt(now time.Time) State {
	switch {
	case r.Outcome != nil:
		return Ended
	case r.Lease != nil && now.Before(r.Lease.Until):
		return Running
	case r.Progress == nil:
		return Unknown
	case now.Before(r.Expires):
		return Waiting
	}
	return Expired
}
