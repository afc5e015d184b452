package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// A Source is a tool that a conversation has called. Its server, tool, connector
// and plugin identify it.
type Source struct {
	// Server and Tool are the host's name for the server and the server's for
	// the tool. Both are required.
	Server string `json:"server_name"`
	Tool   string `json:"tool_name"`
	// TurnID is the turn of the call, and in an [Attribution] the first such
	// turn. It is required.
	TurnID string `json:"first_turn_id"`
	// ConnectorID is the app behind a gateway's tool. Empty means none.
	ConnectorID string `json:"connector_id,omitempty"`
	// PluginID is the plugin that declared the server. Empty means none.
	PluginID string `json:"plugin_id,omitempty"`
	// InternalContent says that the server brings in no outside content. It affects only
	// [Recorder.HasOutsideContent], and is false in an Attribution.
	InternalContent bool `json:"-"`
}

func (s Source) text() (int, bool) {
	return measure(s.Server, s.Tool, s.TurnID, s.ConnectorID, s.PluginID)
}

func (s Source) named() bool { return s.Server != "" && s.Tool != "" && s.TurnID != "" }

// A Status says how far an [Attribution] can be relied on. More may be added;
// treat an unknown one as StatusError.
type Status string

// The statuses of an Attribution.
const (
	StatusNone     Status = "none"              // no tool was called
	StatusComplete Status = "complete"          // the sources are all that were called
	StatusError    Status = "attribution_error" // there may have been others
)

// An ErrorReason says why an [Attribution] has StatusError. More may be added.
type ErrorReason string

const (
	// ReasonMissingCheckpoint means that a conversation was resumed or forked without a checkpoint.
	ReasonMissingCheckpoint ErrorReason = "history_missing_checkpoint"
	// ReasonCheckpointInvalid means that a checkpoint was refused.
	ReasonCheckpointInvalid ErrorReason = "checkpoint_invalid"
	// ReasonSourceConflict means that a checkpoint gave one source a second first turn.
	ReasonSourceConflict ErrorReason = "checkpoint_source_conflict"
	// ReasonSourceInvalid means that a source could not be recorded: it lacked a
	// server, tool or turn, was not UTF-8, or came after 4,096 others or 256 KiB.
	ReasonSourceInvalid ErrorReason = "source_invalid"
	// ReasonRecorderPoisoned is only ever read from data that Codex stored.
	ReasonRecorderPoisoned ErrorReason = "recorder_poisoned"
	// ReasonRestoredUnknown means that a checkpoint had StatusError and no usable reason.
	ReasonRestoredUnknown ErrorReason = "restored_error_unknown"
	// ReasonPayloadTooLarge means that request metadata would exceed 16 KiB.
	ReasonPayloadTooLarge ErrorReason = "payload_too_large"
	// ReasonSerializationFailed means that request metadata could not be encoded faithfully.
	ReasonSerializationFailed ErrorReason = "serialization_failed"
)

// UnmarshalJSON reads anything but a string as no reason, so that a malformed
// reason never costs the status beside it.
func (r *ErrorReason) UnmarshalJSON(data []byte) error {
	*r = ErrorReason(jsonString(data))
	return nil
}

// restored returns the reason to keep for a stored error.
func (r ErrorReason) restored() ErrorReason {
	switch r {
	case ReasonMissingCheckpoint, ReasonCheckpointInvalid, ReasonSourceConflict, ReasonSourceInvalid, ReasonRecorderPoisoned:
		return r
	}
	return ReasonRestoredUnknown
}

// An Attribution lists the sources of a conversation. Its JSON is Codex's.
type Attribution struct {
	// Status says whether Sources is complete.
	Status Status `json:"status"`
	// ErrorReason is the first thing that went wrong. It is empty without StatusError.
	ErrorReason ErrorReason `json:"error_reason,omitempty"`
	// Sources are in the order first seen.
	Sources []Source `json:"sources,omitempty"`
}

// check reports how a stored Attribution contradicts itself, if it does.
func (a Attribution) check() error {
	switch {
	case a.Status != StatusNone && a.Status != StatusComplete && a.Status != StatusError:
		return errors.New("the attribution's status is missing or unknown")
	case a.Status == StatusNone && len(a.Sources) > 0, a.Status == StatusComplete && len(a.Sources) == 0:
		return fmt.Errorf("the attribution is %s, with %d sources", a.Status, len(a.Sources))
	}
	total := 0
	for i, s := range a.Sources {
		if !s.named() {
			return fmt.Errorf("source %d lacks a server, tool or turn", i+1)
		}
		size, _ := s.text()
		total += size
	}
	if len(a.Sources) > maxSources || total > maxSourceBytes {
		return fmt.Errorf("%d sources of %d bytes exceed the limit of %d sources and %d bytes", len(a.Sources), total, maxSources, maxSourceBytes)
	}
	return nil
}

type sourceKey struct{ server, tool, connector, plugin string }

func (s Source) key() sourceKey { return sourceKey{s.Server, s.Tool, s.ConnectorID, s.PluginID} }

// A sourceLog is a Recorder's attribution. Nothing is ever taken out of it.
type sourceLog struct {
	sources []Source
	index   map[sourceKey]int // into sources
	servers *[]string         // of sources, each once; forks and callers share it, so it is replaced whole
	reason  ErrorReason       // the first error
	bytes   int32
	outside bool // a server without InternalContent was called
}

func (l *sourceLog) fail(reason ErrorReason) {
	if l.reason == "" {
		l.reason = reason
	}
}

func (l *sourceLog) serverNames() []string {
	if l.servers == nil {
		return nil
	}
	return slices.Clip(*l.servers)
}

// add records s unless it is known, and returns its first turn.
func (l *sourceLog) add(s Source) string {
	if i, known := l.index[s.key()]; known && s.named() {
		return l.sources[i].TurnID
	}
	size, valid := s.text()
	if !valid || !s.named() || len(l.sources) >= maxSources || int(l.bytes)+size > maxSourceBytes {
		l.fail(ReasonSourceInvalid)
		return s.TurnID
	}
	if l.index == nil {
		l.index = map[sourceKey]int{}
	}
	s.InternalContent = false
	l.index[s.key()] = len(l.sources)
	l.sources = append(l.sources, s)
	if names := l.serverNames(); !slices.Contains(names, s.Server) {
		l.servers = new(append(names, s.Server))
	}
	l.bytes += int32(size)
	return s.TurnID
}

// merge adds a stored Attribution that has passed check.
func (l *sourceLog) merge(a Attribution, outside bool) {
	l.outside = l.outside || outside
	if a.Status == StatusError {
		l.fail(a.ErrorReason.restored())
	}
	for _, s := range a.Sources {
		if l.add(s) != s.TurnID {
			l.fail(ReasonSourceConflict)
		}
	}
}

// include adds all that other holds. A source that l has already keeps its first turn.
func (l *sourceLog) include(other *sourceLog) {
	l.outside = l.outside || other.outside
	l.fail(other.reason)
	for _, s := range other.sources {
		l.add(s)
	}
}

func (l *sourceLog) snapshot() Attribution {
	a := Attribution{Status: StatusComplete, ErrorReason: l.reason, Sources: slices.Clone(l.sources)}
	if l.reason != "" {
		a.Status = StatusError
	} else if len(l.sources) == 0 {
		a.Status = StatusNone
	}
	return a
}

// RecordSource notes a call that was sent, whatever came of it. A repeat keeps
// the first turn and allocates nothing.
func (r *Recorder) RecordSource(s Source) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attribution.outside = r.attribution.outside || !s.InternalContent
	r.attribution.add(s)
}

// Attribution returns a snapshot of the conversation's sources.
func (r *Recorder) Attribution() Attribution {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.attribution.snapshot()
}

// Servers returns the servers of the conversation's sources, in the order first
// seen. They are complete unless the attribution is in error. Do not change the slice.
func (r *Recorder) Servers() (names []string, complete bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.attribution.serverNames(), r.attribution.reason == ""
}

// HasOutsideContent reports whether the conversation may have taken in outside
// content, and so should stay out of long-term memory. That is so once it has
// called a server without [Source.InternalContent], and whenever its
// attribution is in error.
func (r *Recorder) HasOutsideContent() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.attribution.outside || r.attribution.reason != ""
}

// ImportAttribution adds the JSON of an [Attribution] that was kept without a
// checkpoint, such as one in a Codex transcript. Its sources all count as outside
// content. Data that cannot be used is refused as [Recorder.Restore] refuses it.
func (r *Recorder) ImportAttribution(data []byte) error {
	var a Attribution
	err := checkSize(data)
	if err == nil {
		if err = json.Unmarshal(data, &a); err == nil {
			err = a.check()
		}
		err = invalid(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		return r.refuse(err)
	}
	r.attribution.merge(a, len(a.Sources) > 0)
	return nil
}
