package proxy

import (
	"encoding/json"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// downstream is the client of a conversation. It does not change.
type downstream struct {
	caller       caller
	capabilities json.RawMessage
	peer         *peer // nil for a modern client
	stdio        bool
}

// newDownstream describes the client whose request opens a conversation.
func newDownstream(r *request) *downstream {
	d := &downstream{caller: r.caller, stdio: r.header == nil}
	d.capabilities = rawjson.Set(r.capabilities(), "tasks", nil) // The Session follows tasks itself.
	if !r.modern {
		d.peer = r.peer
	}
	return d
}

func (d *downstream) legacy() bool { return d.peer != nil }

// sessionless reports whether the conversation's requests may come from several clients.
func (d *downstream) sessionless() bool { return d.peer == nil && !d.stdio }

// has reports whether the client has declared a capability.
func (d *downstream) has(path ...string) bool { return rawjson.Get(d.capabilities, path...) != nil }

// canBeAsked reports whether it answers any request.
func (d *downstream) canBeAsked() bool {
	return d.has("elicitation") || d.has("sampling") || d.has("roots")
}

// accepts reports whether it answers a question. What only an extension defines is
// left to a legacy client, and fits in no modern round.
func (d *downstream) accepts(q *question) bool {
	switch q.method {
	case methodRoots:
		return d.has("roots")
	case methodSample:
		return d.has("sampling")
	case methodElicit:
		if q.isLink() {
			return d.has("elicitation", "url")
		}
		return d.has("elicitation", "form") || d.has("elicitation") && !d.has("elicitation", "url")
	}
	return d.legacy()
}
