package transport

import (
	"bytes"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// What is said of a server that did answer, in a way that cannot be read.
const (
	diagnosisContentLength = "the server frames its messages with Content-Length headers, and MCP wants one JSON message on each line"
	diagnosisManyLines     = "the server spreads a JSON message over several lines, and MCP wants each on one line"
	diagnosisNoNewline     = "the server wrote JSON with no newline after it, and MCP ends each message's line with one"
	diagnosisEventsOnStdio = "the server writes server-sent events, and MCP over stdio wants one JSON message on each line"
	diagnosisUTF16         = "the server writes UTF-16, and MCP wants UTF-8"
	diagnosisBareJSON      = `the server's event stream holds JSON with no "data:" before it`
	diagnosisNoBlankLine   = "the server sent an event and not the blank line that ends one; a proxy may be buffering the stream"

	bufferingAdvice     = "a proxy may be buffering the stream (in nginx, set proxy_buffering off)"
	diagnosisHeldBack   = "the server began its response, and the answer never came through: " + bufferingAdvice
	diagnosisNoEndpoint = "the server was reached, and the first event of its stream never came through: " + bufferingAdvice
	// DiagnosisOnlyProbe is for an initialize that got nothing, not even a header.
	DiagnosisOnlyProbe = "the server answered the probe, and nothing came for initialize: " + bufferingAdvice +
		", or the server needs a longer start-up time (startup_timeout_sec in a config file)"
	// UnansweredStart is for a start over HTTP that gives no sign of which it is. It
	// is no Diagnosis, since waiting longer may help.
	UnansweredStart = "a request was sent, and no answer came: " + bufferingAdvice +
		", or the server needs a longer StartupTimeout (startup_timeout_sec in a config file)"
	// DiagnosisNotStreamed is for a request that an HTTP+SSE server accepted.
	DiagnosisNotStreamed = "the server accepted the request, and the answer never came through its event stream: " + bufferingAdvice
)

// diagnoseStray says what is wrong with output that looks meant as a message. For
// anything else, such as a log line, it returns "".
func diagnoseStray(text []byte) string {
	text = bytes.TrimSpace(text[:min(len(text), excerptBytes+redactMargin)])
	const header = "content-length:"
	switch {
	case len(text) > len(header) && bytes.EqualFold(text[:len(header)], []byte(header)):
		return diagnosisContentLength
	case bytes.Contains(text, []byte("j\x00s\x00o\x00n\x00r\x00p\x00c")):
		return diagnosisUTF16
	case !bytes.Contains(text, []byte("jsonrpc")):
		return ""
	case bytes.HasPrefix(text, []byte("data:")):
		return diagnosisEventsOnStdio
	case bytes.HasPrefix(text, []byte(`"jsonrpc"`)), text[0] == '{' && bytes.HasSuffix(text, []byte{','}):
		return diagnosisManyLines
	case !bytes.Contains(text, []byte("result")) && !bytes.Contains(text, []byte("error")):
		return "" // a log line that quotes a request
	case text[0] == '{' && rawjson.Check(text, 0) == nil:
		return "the server wrote a message that has no id, or is not JSON-RPC"
	}
	return "the server wrote a line that is not one JSON-RPC message"
}

// diagnoseOpenResponse explains a response that was still open when its sender
// gave up. events is nil if it is not an event stream.
func diagnoseOpenResponse(out *Outgoing, events *eventParser) string {
	switch {
	case events != nil && events.bareJSON:
		return diagnosisBareJSON
	case events != nil && events.hasData && bytes.HasSuffix(bytes.TrimSpace(events.data.last), []byte{'}'}):
		return diagnosisNoBlankLine
	case out.Method == "initialize" || out.Method == "server/discover": // Any other may simply take long.
		return diagnosisHeldBack
	}
	return ""
}
