package codemode

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/wire"
)

const stateVersion = 1

// state is all that is known of a script outside its engine, and what a paused one
// stores. The engine is brought back by giving it the Events again.
type state struct {
	Version int          `json:"version"`
	Program wire.Program `json:"program"`
	// Events is nil once they have outgrown their limit.
	Events []event `json:"events,omitempty"`
	// Calls are the script's requests. That with the id n is at n-1.
	Calls  []*request `json:"calls,omitempty"`
	Output output     `json:"output"`
	// NextTimer is when the script's first timer is due, in milliseconds since 1970, or zero.
	NextTimer int64 `json:"next_timer,omitempty"`
	// Slept is how long it has waited for timers alone.
	Slept time.Duration `json:"slept_ns,omitempty"`
	// Returned says that only its calls are left to finish.
	Returned bool `json:"returned,omitempty"`
}

// An event is something that the script was told.
type event struct {
	Kind wire.Kind       `json:"kind"`
	ID   int             `json:"id,omitempty"`
	Time int64           `json:"time"`
	Body json.RawMessage `json:"body,omitempty"`
	// Reply digests what the script did in answer.
	Reply []byte `json:"reply"`
}

// eventOverhead is about what an event takes beside its body, in memory and in JSON.
const eventOverhead = 96

// A request is a tool call, a search, or a request for a declaration.
type request struct {
	ID   int       `json:"id"`
	Kind wire.Kind `json:"kind"`
	// Path names the tool as the script did. For the other kinds it holds the one argument.
	Path []string `json:"path,omitempty"`
	Full bool     `json:"full,omitempty"`
	// Arguments are dropped when the call ends. Summary is for the report.
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Summary   string          `json:"summary,omitempty"`
	// ReadOnly is set once its tool is known to be.
	ReadOnly bool `json:"read_only,omitempty"`
	// Unawaited says that the script ended without its result.
	Unawaited bool `json:"unawaited,omitempty"`
	// PausedID is set while it is paused.
	PausedID string `json:"paused_id,omitempty"`
	// Outcome is empty until it has ended.
	Outcome    string `json:"outcome,omitempty"`
	MayHaveRun bool   `json:"may_have_run,omitempty"`

	size int // what it counts against Limits.ArgumentBytes
}

// called is how the script wrote the function that it called.
func (r *request) called() string {
	switch r.Kind {
	case wire.Search:
		return "searchTools"
	case wire.Describe:
		return "describeTool"
	default:
		return "tools." + strings.Join(r.Path, ".")
	}
}

func (s *state) encode() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(s)
	return out.Bytes(), err
}

func (s *state) decode(data []byte) error {
	if rawjson.IntAt(data, "version") > stateVersion {
		return errors.New("it was paused by a newer version of mcpmoor")
	}
	var stored state
	damaged := json.Unmarshal(data, &stored) != nil || stored.Version < 1 || len(stored.Events) == 0 && !stored.Returned
	for i, r := range stored.Calls {
		damaged = damaged || r == nil || r.ID != i+1 || r.Outcome == "" && len(r.Path) == 0
	}
	if damaged {
		return errors.New("its stored state is damaged")
	}
	*s = stored
	return nil
}
