package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// maxSlips bounds what is kept of a server that never stops slipping.
const maxSlips = 100

// members is a JSON object, whose names are matched exactly.
type members map[string]json.RawMessage

func membersOf(raw []byte) (m members) {
	_ = json.Unmarshal(raw, &m) // anything else has no members
	return m
}

func (m members) typeOf(name string) string { return typeOf(string(m[name])) }

// slipFinder reads one server's traffic for what the protocol forbids.
type slipFinder struct {
	mu      sync.Mutex
	pending map[string]string // the methods of our requests, by id as it was spelt
	slips   []string
}

func (f *slipFinder) found() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.slips)
}

func (f *slipFinder) addf(format string, args ...any) {
	if slip := fmt.Sprintf(format, args...); len(f.slips) < maxSlips && !slices.Contains(f.slips, slip) {
		f.slips = append(f.slips, slip)
	}
}

func (f *slipFinder) observe(t mcpruntime.Traffic) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch t.Kind {
	case mcpruntime.TrafficReceived:
		f.received(t.Text)
	case mcpruntime.TrafficSent:
		if m := membersOf([]byte(t.Text)); m["id"] != nil && m["method"] != nil {
			f.pending[string(m["id"])] = strings.Trim(string(m["method"]), `"`)
		}
	}
}

func (f *slipFinder) received(text string) {
	if !utf8.ValidString(text) {
		f.addf("a message is not UTF-8")
	}
	text, marked := strings.CutPrefix(text, byteOrderMark)
	if marked {
		f.addf("a message starts with a byte order mark")
	}
	m := membersOf([]byte(text))
	switch {
	case typeOf(text) == "array":
		f.addf("messages are sent as a batch, which only 2025-03-26 allows")
		return
	case m["jsonrpc"] == nil && m["id"] == nil:
		f.addf("output that is not one JSON-RPC message (logs belong on standard error): %s", summarize(text, descriptionChars))
		return
	case string(m["jsonrpc"]) != `"2.0"`:
		f.addf(`a message lacks "jsonrpc": "2.0"`)
	}
	if m.typeOf("method") != "string" {
		f.response(m)
	} else if m["params"] != nil && m.typeOf("params") != "object" {
		f.addf("the params of %.80s are not an object", m["method"])
	}
}

func (f *slipFinder) response(m members) {
	id := string(m["id"])
	method, asked := f.pending[id]
	delete(f.pending, id)
	if !asked {
		if m["error"] == nil || id != "" && id != "null" { // An error may have no id.
			f.addf("a response's id is not exactly that of an open request: it is repeated, missing or of another type")
		}
		return
	}
	switch failure := membersOf(m["error"]); {
	case (m["result"] == nil) == (m["error"] == nil):
		f.addf("the response to %s must have a result or an error, and not both", method)
	case m["error"] != nil:
		if failure.typeOf("code") != "number" || failure.typeOf("message") != "string" {
			f.addf("the error for %s needs a number as its code and a string as its message", method)
		}
	case m.typeOf("result") != "object":
		f.addf("the result of %s is not an object", method)
	default:
		f.result(method, membersOf(m["result"]))
	}
}

// shape gives the types of an object's members. One that ends in "?" is optional.
type shape map[string]string

// listings holds the member that each listing fills, and the shape of its items.
var listings = map[string]struct {
	member string
	item   shape
}{
	"tools/list":               {"tools", shape{"name": "string", "inputSchema": "object", "description": "string?", "outputSchema": "object?", "annotations": "object?"}},
	"prompts/list":             {"prompts", shape{"name": "string", "description": "string?", "arguments": "array?"}},
	"resources/list":           {"resources", shape{"name": "string", "uri": "string", "mimeType": "string?"}},
	"resources/templates/list": {"resourceTemplates", shape{"name": "string", "uriTemplate": "string"}},
}

func (f *slipFinder) result(method string, result members) {
	if method == "initialize" {
		f.expect("the result of initialize", result, shape{"protocolVersion": "string", "capabilities": "object", "serverInfo": "object", "instructions": "string?"})
		f.expect("serverInfo", membersOf(result["serverInfo"]), shape{"name": "string", "version": "string"})
	}
	listing, ok := listings[method]
	if !ok {
		return
	}
	f.expect("the result of "+method, result, shape{listing.member: "array", "nextCursor": "string?"})
	var items []members
	_ = json.Unmarshal(result[listing.member], &items) // an item that is no object lacks every member
	seen := map[string]bool{}
	for _, item := range items {
		name := string(item["name"])
		subject := fmt.Sprintf("%s: item %.80s", method, name)
		f.expect(subject, item, listing.item)
		if method != "tools/list" {
			continue
		}
		if seen[name] {
			f.addf("%s is listed twice", subject)
		}
		seen[name] = true
		f.expect(subject, membersOf(item["annotations"]), shape{"readOnlyHint": "boolean?", "destructiveHint": "boolean?", "idempotentHint": "boolean?", "openWorldHint": "boolean?"})
	}
}

func (f *slipFinder) expect(subject string, m members, want shape) {
	for name, kind := range want {
		if kind, optional := strings.CutSuffix(kind, "?"); m.typeOf(name) != kind && (!optional || m[name] != nil) {
			f.addf("%s: %q must be of type %s", subject, name, kind)
		}
	}
}
