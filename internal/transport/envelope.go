package transport

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// A Message is a request, notification or response from a server. Its raw
// fields are valid JSON, and share the bytes that were read.
type Message struct {
	// ID is nil if the message has none, or a null one.
	ID json.RawMessage
	// Method is empty for a response.
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *jsonrpc.Error
	// Fault is set in place of Params, Result and Error when the message could not
	// be read, beyond its id.
	Fault *Error
}

// unreadableMethod is the Method of a request that has a Fault.
const unreadableMethod = "(unreadable)"

// Answers reports whether m is the response to out, given that it arrived on
// out's own HTTP response. There, an error without an id can mean nothing else.
func (m *Message) Answers(out *Outgoing) bool {
	if m.Method != "" || out == nil || out.ID == 0 {
		return false
	}
	return ParseID(m.ID) == out.ID || m.ID == nil && m.Error != nil
}

// ParseID reads one of our request ids, which are positive integers, as a
// server may echo it: 3, "3" or 3.0. It returns 0 for anything else.
func ParseID(raw []byte) int64 {
	if len(raw) >= 2 && raw[0] == '"' {
		raw = raw[1 : len(raw)-1]
	}
	if len(raw) == 0 || len(raw) > 32 {
		return 0
	}
	if n, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return max(n, 0)
	}
	if f, err := strconv.ParseFloat(string(raw), 64); err == nil && f > 0 && f < 1<<53 && f == math.Trunc(f) {
		return int64(f)
	}
	return 0
}

// envelope holds the top-level members of an object.
type envelope struct {
	id, method, params, result, failure []byte
	versioned, foreign                  bool
}

func (e *envelope) set(key, value []byte) {
	switch string(key) {
	case `"jsonrpc"`:
		e.versioned = true
	case `"id"`:
		e.id = value
	case `"method"`:
		e.method = value
	case `"params"`:
		e.params = value
	case `"result"`:
		e.result = value
	case `"error"`:
		e.failure = value
	default:
		e.foreign = true
	}
}

// message returns false if the object is not JSON-RPC. One that forgets "jsonrpc"
// passes only with an id and no other members, which sets it apart from a log
// record that happens to have an "id" and an "error".
func (e *envelope) message() (msg Message, ok bool) {
	if !e.versioned && (e.foreign || e.id == nil) {
		return msg, false
	}
	msg.ID = nonNull(e.id)
	switch {
	case nonNull(e.failure) != nil:
		msg.Error = parseRPCError(e.failure)
	case e.result != nil && (nonNull(e.method) == nil || nonNull(e.result) != nil):
		msg.Result = e.result
	case nonNull(e.method) != nil:
		if msg.Method = unquote(e.method); msg.Method == "" {
			return msg, false
		}
		msg.Params = nonNull(e.params)
	case e.versioned && msg.ID != nil:
		msg.Fault = malformed("it has neither a result nor an error")
	default:
		return msg, false
	}
	return msg, true
}

func nonNull(raw []byte) []byte {
	if string(raw) == "null" {
		return nil
	}
	return raw
}

// unquote returns the text of a valid JSON value that is a string, or "".
func unquote(raw []byte) string {
	text, _ := rawjson.String(raw)
	return text
}

// parseRPCError keeps what a server said, whatever shape it gave the error.
func parseRPCError(raw []byte) *jsonrpc.Error {
	e := &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: unquote(raw)}
	for key, value := range rawjson.Members(raw) {
		switch key {
		case "code":
			if code, err := strconv.ParseInt(string(bytes.Trim(value, `"`)), 10, 64); err == nil {
				e.Code = code
			}
		case "message":
			e.Message = unquote(value)
		case "data":
			e.Data = nonNull(value)
		}
	}
	if e.Message == "" {
		e.Message = string(raw)
	}
	return e
}

// parseMessages appends to msgs what b holds: a message, a batch, or several of
// either in a row. It stops at the first mistake.
func parseMessages(msgs []Message, b []byte, maxDepth int) ([]Message, rawjson.Mistake) {
	for {
		at, mistake := 0, rawjson.TrailingText
		switch {
		case rawjson.IsObject(b):
			var e envelope
			if at, mistake = rawjson.Scan(b, maxDepth, e.set); mistake == rawjson.NoMistake || mistake == rawjson.TrailingText {
				if msg, ok := e.message(); ok {
					msgs = append(msgs, msg)
				}
			}
		case rawjson.IsArray(b):
			at, mistake = rawjson.Scan(b, maxDepth+1, func(_, element []byte) {
				if element[0] == '{' {
					msgs, _ = parseMessages(msgs, element, maxDepth)
				}
			})
		}
		if mistake != rawjson.TrailingText || at == 0 {
			return msgs, mistake
		}
		b = b[at:]
	}
}
