package history

import (
	"errors"
	"slices"
)

// The reasons for which [Recorder.AuthorizeRead] refuses.
var (
	ErrUnknownOrigin    = errors.New("history: no widget is known for that call; it may be too old or rolled back, so call the tool again")
	ErrURIMismatch      = errors.New("history: that call produced a different resource")
	ErrAmbiguousAccount = errors.New("history: the account behind that call is ambiguous")
	ErrToolUnavailable  = errors.New("history: the tool or account behind that call is gone or no longer allowed")
)

// An Origin is the call that produced a widget.
type Origin struct {
	// CallID identifies the call. It is required.
	CallID string `json:"call_id"`
	// TurnID is the call's turn. If it is empty, any rollback drops the origin.
	TurnID string `json:"turn_id,omitempty"`
	// Server and Tool are the host's name for the server and the server's for the tool.
	Server string `json:"server"`
	Tool   string `json:"tool"`
	// ConnectorID and Account are the app and account behind a gateway's tool.
	// Empty means none.
	ConnectorID string `json:"connector_id,omitempty"`
	Account     string `json:"link_id,omitempty"`
	// URI is the widget's resource. It is required.
	URI string `json:"uri"`
	// AmbiguousAccount marks a call whose arguments named an account other than
	// Account. It authorizes no read.
	AmbiguousAccount bool `json:"ambiguous_account,omitempty"`
}

func (o Origin) valid() bool {
	return o.CallID != "" && o.URI != "" && storable(measure(o.CallID, o.TurnID, o.Server, o.Tool, o.ConnectorID, o.Account, o.URI))
}

// RecordOrigin remembers the call that produced a widget, and begins its turn if
// that is new. The latest 64 origins are kept. One is not kept if it lacks a call
// id or URI, exceeds 1,024 bytes, is not UTF-8, or belongs to a turn that was
// rolled back while the call ran.
//
// An origin replaces an earlier one with the same call id. If both have the same
// URI, a read cannot say which it means, so unless they also agree on the tool
// and account the origin becomes ambiguous.
func (r *Recorder) RecordOrigin(o Origin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.removed, o.TurnID) {
		return
	}
	if i := indexOrigin(r.origins, o.CallID); i >= 0 {
		old := r.origins[i]
		old.TurnID = o.TurnID
		o.AmbiguousAccount = o.AmbiguousAccount || old.URI == o.URI && old != o
		r.origins = slices.Delete(r.origins, i, i+1)
	}
	if o.valid() {
		r.beginTurn(o.TurnID)
		r.origins = appendBounded(r.origins, o, maxOrigins)
	}
}

// Origin returns the origin that was recorded for a call.
func (r *Recorder) Origin(callID string) (Origin, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := indexOrigin(r.origins, callID); i >= 0 {
		return r.origins[i], true
	}
	return Origin{}, false
}

func indexOrigin(origins []Origin, callID string) int {
	return slices.IndexFunc(origins, func(o Origin) bool { return o.CallID == callID })
}

// AuthorizeRead decides whether the widget of a call may read uri, and if so
// returns the origin that says which server and account to read from. The call
// must have produced exactly that URI, for an unambiguous account, and available
// must report that its tool is still present and allowed, with the same connector
// and account. A nil available refuses.
func (r *Recorder) AuthorizeRead(callID, uri string, available func(Origin) bool) (Origin, error) {
	switch o, ok := r.Origin(callID); {
	case !ok:
		return Origin{}, ErrUnknownOrigin
	case o.URI != uri:
		return Origin{}, ErrURIMismatch
	case o.AmbiguousAccount:
		return Origin{}, ErrAmbiguousAccount
	case available == nil || !available(o):
		return Origin{}, ErrToolUnavailable
	default:
		return o, nil
	}
}
