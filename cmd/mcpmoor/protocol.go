package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	// maxViolations bounds what is kept of a server that never stops.
	maxViolations = 100
	// mask stands in the traffic where a secret was.
	mask = "[redacted]"
)

// protocolChecker reads one server's traffic for what the protocol forbids. The
// traffic is masked, so it gives the benefit of the doubt to what a mask hides.
type protocolChecker struct {
	mu      sync.Mutex
	pending map[string]sentRequest // by id, as it was spelt
	// probeOpen says that server/discover has had neither an answer nor an HTTP status.
	probeOpen    bool
	version      string // from initialize
	capabilities members
	found        map[string]bool
}

type sentRequest struct {
	method string
	modern bool // it is of 2026-07-28 or later
}

func newProtocolChecker() *protocolChecker {
	return &protocolChecker{pending: map[string]sentRequest{}, found: map[string]bool{}}
}

func (c *protocolChecker) violations() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.probeOpen && c.version != "" {
		c.addf("server/discover got no answer; a method that the server does not know needs the error -32601")
	}
	return slices.Sorted(maps.Keys(c.found))
}

func (c *protocolChecker) addf(format string, args ...any) {
	if len(c.found) < maxViolations {
		c.found[fmt.Sprintf(format, args...)] = true
	}
}

func isMasked(text string) bool { return strings.Contains(text, mask) }

func (c *protocolChecker) observe(t mcpruntime.Traffic) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch t.Kind {
	case mcpruntime.TrafficSent:
		c.sent(decoded[members]([]byte(t.Text)))
	case mcpruntime.TrafficReceived:
		c.received(t.Text)
	case mcpruntime.TrafficHTTP:
		c.probeOpen = false
	}
}

func (c *protocolChecker) sent(m members) {
	if method := decoded[string](m["method"]); method != "" && m["id"] != nil {
		meta := decoded[members](decoded[members](m["params"])["_meta"])
		c.pending[string(m["id"])] = sentRequest{method, meta[mcp.MetaKeyProtocolVersion] != nil}
		c.probeOpen = c.probeOpen || method == "server/discover"
	}
}

func (c *protocolChecker) received(text string) {
	if !utf8.ValidString(text) {
		c.addf("a message is not UTF-8")
	}
	text, marked := strings.CutPrefix(text, byteOrderMark)
	if marked {
		c.addf("a message starts with a byte order mark")
	}
	batch := decoded[[]members]([]byte(text))
	switch m := decoded[members]([]byte(text)); {
	case isMessage(m):
		c.message(m)
	case slices.ContainsFunc(batch, isMessage):
		if c.version != "2025-03-26" {
			c.addf("messages are sent as a batch, which only 2025-03-26 allows")
		}
		for _, m := range batch {
			c.message(m)
		}
	default:
		c.addf("output that is not one JSON-RPC message (logs belong on standard error): %s", summarize(text, descriptionChars))
	}
}

func isMessage(m members) bool { return m["jsonrpc"] != nil || m["id"] != nil }

func (c *protocolChecker) message(m members) {
	if decoded[string](m["jsonrpc"]) != "2.0" {
		c.addf(`a message lacks "jsonrpc": "2.0"`)
	}
	if m.typeOf("method") != "string" {
		c.response(m)
	} else if m["params"] != nil && m.typeOf("params") != "object" {
		c.addf("the params of %.80s are not an object", m["method"])
	}
}

func (c *protocolChecker) response(m members) {
	id := string(m["id"])
	request, asked := c.pending[id]
	delete(c.pending, id)
	if !asked || request.method == "server/discover" {
		c.probeOpen = false
	}
	switch failure := decoded[members](m["error"]); {
	case !asked:
		if m["error"] == nil || id != "" && id != "null" { // An error may have no id.
			c.addf("a response's id is not exactly that of an open request: it is repeated, missing or of another type")
		}
	case (m["result"] == nil) == (m["error"] == nil):
		c.addf("the response to %s must have a result or an error, and not both", request.method)
	case m["error"] != nil:
		c.expect("the error for "+request.method, failure, shape{"code": "number", "message": "string"})
		// Servers with resources and no templates commonly leave that method out.
		if capability, ok := strings.CutSuffix(request.method, "/list"); ok && c.capabilities[capability] != nil &&
			decoded[int64](failure["code"]) == jsonrpc.CodeMethodNotFound {
			c.addf("the capability %q is declared, and %s is not implemented", capability, request.method)
		}
	case m.typeOf("result") != "object":
		c.addf("the result of %s is not an object", request.method)
	default:
		c.result(request, decoded[members](m["result"]))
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

// cacheable is what 2026-07-28 demands of discovery and of every listing.
var cacheable = shape{"resultType": "string", "ttlMs": "number", "cacheScope": "string"}

func (c *protocolChecker) result(request sentRequest, result members) {
	subject := "the result of " + request.method
	switch listing, isListing := listings[request.method]; {
	case request.method == "initialize":
		c.version, c.capabilities = decoded[string](result["protocolVersion"]), decoded[members](result["capabilities"])
		c.expect(subject, result, shape{"protocolVersion": "string", "capabilities": "object", "serverInfo": "object", "instructions": "string?"})
		if result.typeOf("serverInfo") == "object" {
			c.expect("serverInfo", decoded[members](result["serverInfo"]), shape{"name": "string", "version": "string"})
		}
	case request.method == "server/discover":
		c.capabilities = decoded[members](result["capabilities"])
		c.expect(subject, result, shape{"supportedVersions": "array", "capabilities": "object", "instructions": "string?"})
		c.expect(subject, result, cacheable)
	case isListing:
		c.expect(subject, result, shape{listing.member: "array", "nextCursor": "string?"})
		if request.modern {
			c.expect(subject, result, cacheable)
		}
		items := decoded[[]members](result[listing.member]) // An item that is no object lacks every member.
		for _, item := range items {
			c.expect(itemName(request.method, item), item, listing.item)
		}
		if request.method == "tools/list" {
			c.tools(items)
		}
	}
}

func itemName(method string, item members) string {
	if item["name"] == nil {
		return method + ": an item"
	}
	return fmt.Sprintf("%s: item %.80s", method, item["name"])
}

func (c *protocolChecker) tools(tools []members) {
	if len(tools) > 0 && c.capabilities["tools"] == nil {
		c.addf(`tools are listed, and the capability "tools" is not declared`)
	}
	seen := map[string]bool{}
	for _, tool := range tools {
		subject, name := itemName("tools/list", tool), string(tool["name"])
		if seen[name] && !isMasked(name) {
			c.addf("%s is listed twice", subject)
		}
		seen[name] = name != ""
		c.expect(subject, decoded[members](tool["annotations"]),
			shape{"readOnlyHint": "boolean?", "destructiveHint": "boolean?", "idempotentHint": "boolean?", "openWorldHint": "boolean?"})
	}
}

func (c *protocolChecker) expect(subject string, m members, want shape) {
	hidesName := slices.ContainsFunc(slices.Collect(maps.Keys(m)), isMasked)
	for name, kind := range want {
		kind, optional := strings.CutSuffix(kind, "?")
		switch value := m[name]; {
		case value == nil && !optional && !hidesName:
			c.addf("%s lacks %q", subject, name)
		case value != nil && m.typeOf(name) != kind && decoded[string](value) != mask:
			c.addf("%s: %q must be of type %s", subject, name, kind)
		}
	}
}
