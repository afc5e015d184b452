package transport

import "github.com/mcpmoor/mcpmoor/internal/rawjson"

const (
	maxSkimToken = 256
	maxSkimHeads = 1024
)

// A head is what can be learnt of a message without keeping it.
type head struct {
	id                           []byte
	versioned, request, response bool
}

func (h *head) complete() bool { return h.versioned && h.id != nil && (h.request || h.response) }

// A skimmer finds the ids in a message or batch that is too large, too deep or
// too broken to parse. It takes the bytes in pieces and keeps almost none.
type skimmer struct {
	heads []head // of the complete messages so far

	current           head
	depth             int
	top               int // the depth of a message's members: 1, or 2 in a batch
	inString, escaped bool
	inValue           bool // past the colon of a member at the top
	isID              bool
	reported          bool // current is already in heads
	notJSONRPC        bool // the text does not start as JSON-RPC does
	token             []byte
}

// settled reports that more input cannot add to heads.
func (s *skimmer) settled() bool { return s.notJSONRPC || s.top == 1 && len(s.heads) > 0 }

func (s *skimmer) write(p []byte) {
	for i := 0; i < len(p) && !s.settled(); i++ {
		if s.inString && !s.escaped && !s.keeping() {
			if i = rawjson.PlainEnd(p, i); i == len(p) {
				return
			}
		}
		s.step(p[i])
	}
}

// keeping reports whether the next byte belongs to a key or an id at the top.
func (s *skimmer) keeping() bool {
	return s.depth == s.top && (!s.inValue || s.isID) && len(s.token) <= maxSkimToken
}

func (s *skimmer) step(c byte) {
	if s.inString {
		s.keep(c)
		s.inString = s.escaped || c != '"'
		s.escaped = !s.escaped && c == '\\'
		return
	}
	if c <= ' ' || c >= 0x80 { // space, or a byte order mark
		return
	}
	if s.top == 0 {
		s.top, s.notJSONRPC = 1, c != '{' && c != '['
		if c == '[' {
			s.top = 2
		}
	}
	switch {
	case c == '{' || c == '[':
		if s.depth++; s.depth == s.top {
			s.current, s.reported, s.inValue, s.isID, s.token = head{}, false, false, false, s.token[:0]
		}
	case c == '}' || c == ']':
		if s.depth == s.top {
			s.endMember()
		}
		s.depth--
	case c == ',' && s.depth == s.top:
		s.endMember()
	case c == ':' && s.depth == s.top && !s.inValue:
		s.endKey()
	default:
		s.keep(c)
		s.inString = c == '"'
	}
}

func (s *skimmer) keep(c byte) {
	if s.keeping() {
		s.token = append(s.token, c)
	}
}

func (s *skimmer) endKey() {
	switch string(s.token) {
	case `"id"`:
		s.isID = true
	case `"jsonrpc"`:
		s.current.versioned = true
	case `"method"`:
		s.current.request = true
	case `"result"`, `"error"`:
		s.current.response = true
	}
	s.inValue, s.token = true, s.token[:0]
	s.report()
}

func (s *skimmer) endMember() {
	if s.isID && len(s.token) <= maxSkimToken && rawjson.Check(s.token, 1) == nil {
		s.current.id = nonNull(append([]byte(nil), s.token...))
	}
	s.inValue, s.isID, s.token = false, false, s.token[:0]
	s.report()
}

func (s *skimmer) report() {
	if !s.reported && s.current.complete() && len(s.heads) < maxSkimHeads {
		s.heads, s.reported = append(s.heads, s.current), true
	}
}
