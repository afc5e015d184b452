// Package testserver is a scriptable MCP server for tests. It writes raw JSON,
// so it can misbehave in ways that an SDK would not allow.
//
// The zero [Server] is well behaved. It offers the tools echo (its arguments, as
// text), info (its process id, arguments, directory and environment) and act (a
// write, which each scenario gives its fault). It runs as a child process (see
// [Main] and [NewChild]) or on loopback HTTP (see [Server.Listen]).
package testserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The newest protocol version of each era.
const (
	Legacy = "2025-11-25"
	Modern = "2026-07-28"
)

// ErrSilent makes a Handler send no response.
var ErrSilent = errors.New("no response")

// A Handler returns a request's result as JSON text, which is sent unchecked. A
// *jsonrpc.Error is sent as it is. Each request runs on its own goroutine.
type Handler func(*Request) (string, error)

// A Server is one scenario. Its fields are set before it starts.
type Server struct {
	// Version is the only one that the server speaks. Empty means Legacy.
	Version string
	// Capabilities is a JSON object. Empty means tools, with listChanged.
	Capabilities string
	Instructions string
	// Tools returns the tool definitions. Nil means echo, info and act.
	Tools func(*Request) []string
	// Act runs every tool but echo and info. Nil answers "done".
	Act Handler
	// Handlers replace or add methods. [Server.Default] is what they replace.
	Handlers map[string]Handler

	// Frame rewrites each message that is sent. On stdio it adds the line ending
	// too. Nil sends the message as it is.
	Frame func(message string) string
	// OnStart runs in a child process before it reads anything, and OnEOF after its
	// input has ended.
	OnStart, OnEOF func(*Server)
	// OnMessage runs on a child's reading goroutine after each message is
	// dispatched. If it blocks, the server stops reading.
	OnMessage func(*Request)

	// Stream answers streamable HTTP requests with events, rather than with JSON.
	Stream bool
	// OldSSE speaks the HTTP+SSE transport of 2024-11-05.
	OldSSE bool
	// HTTP sees each HTTP request first, and reports whether it has dealt with it.
	HTTP func(*Exchange) bool

	// Notes holds what the server has seen. Listen and Main set it.
	Notes

	mu       sync.Mutex
	stdout   *outlet
	streams  map[*outlet]string // where unprompted messages go, with a subscription's id
	sessions map[string]*outlet
	asked    map[string]chan *Request
	running  map[string]context.CancelFunc
	lastID   int
}

// A Request is a message from the client: a request, notification or response.
type Request struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *jsonrpc.Error  `json:"error"`

	// Name, Arguments and Meta are taken from Params.
	Name      string                     `json:"-"`
	Arguments json.RawMessage            `json:"-"`
	Meta      map[string]json.RawMessage `json:"-"`

	Server *Server `json:"-"`
	// Context ends when the client cancels the request or hangs up.
	Context context.Context `json:"-"`

	out     *outlet
	session string
}

// An outlet is a stream of messages to the client.
type outlet struct {
	mu    sync.Mutex
	write func(message string) // nil once the stream has ended
}

func (o *outlet) send(message string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.write != nil {
		o.write(message)
	}
}

func (o *outlet) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.write = nil
}

func (s *Server) init(notes Notes) {
	s.Notes, s.Version = notes, cmp.Or(s.Version, Legacy)
	s.streams, s.sessions = map[*outlet]string{}, map[string]*outlet{}
	s.asked, s.running = map[string]chan *Request{}, map[string]context.CancelFunc{}
}

func (s *Server) parse(ctx context.Context, data []byte) (*Request, error) {
	r := &Request{Server: s, Context: ctx}
	if err := json.Unmarshal(data, r); err != nil {
		return r, err
	}
	var params struct {
		Name      string
		Arguments json.RawMessage
		Meta      map[string]json.RawMessage `json:"_meta"`
	}
	_ = json.Unmarshal(r.Params, &params) // any of them may be absent
	r.Name, r.Arguments, r.Meta = params.Name, params.Arguments, params.Meta
	return r, nil
}

// accept takes a message in, in order of arrival. For a request it returns a
// function that computes the response, which is "" for silence.
func (s *Server) accept(r *Request) func() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case r.Method == "":
		if reply := s.asked[string(r.ID)]; reply != nil {
			delete(s.asked, string(r.ID))
			reply <- r
		}
		return nil
	case r.ID == nil:
		s.Note("notifications", r.Method)
		var cancelled struct{ RequestID json.RawMessage }
		if json.Unmarshal(r.Params, &cancelled) == nil && r.Method == "notifications/cancelled" {
			if cancel := s.running[r.session+string(cancelled.RequestID)]; cancel != nil {
				cancel()
			}
		}
		return nil
	}
	s.Note("methods", r.Method)
	var cancel context.CancelFunc
	r.Context, cancel = context.WithCancel(r.Context)
	s.running[r.session+string(r.ID)] = cancel
	return func() string {
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.running, r.session+string(r.ID))
			cancel()
		}()
		return s.respond(r)
	}
}

// respond puts the id last, as the TypeScript SDK does.
func (s *Server) respond(r *Request) string {
	handler := s.Handlers[r.Method]
	if handler == nil {
		handler = s.Default
	}
	if s.Version == Modern && string(r.Meta[mcp.MetaKeyProtocolVersion]) != Quote(Modern) && s.Handlers["initialize"] == nil {
		handler = Fail(mcp.CodeUnsupportedProtocolVersion, "Unsupported protocol version", `{"supported":["`+Modern+`"]}`)
	}
	result, err := handler(r)
	if errors.Is(err, ErrSilent) {
		return ""
	}
	if err != nil {
		rpc, ok := errors.AsType[*jsonrpc.Error](err)
		if !ok {
			rpc = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
		}
		return fmt.Sprintf(`{"error":%s,"jsonrpc":"2.0","id":%s}`, marshal(rpc), r.ID)
	}
	return `{"result":` + result + `,"jsonrpc":"2.0","id":` + string(r.ID) + `}`
}

// Default is how a well-behaved server answers r.
func (s *Server) Default(r *Request) (string, error) {
	const identity = `{"name":"testserver","version":"1"}`
	about := fmt.Sprintf(`"capabilities":%s,"instructions":%s`,
		cmp.Or(s.Capabilities, `{"tools":{"listChanged":true}}`), Quote(s.Instructions))
	switch modern := s.Version == Modern; {
	case r.Method == "server/discover" && modern:
		return fmt.Sprintf(`{"resultType":"complete","supportedVersions":[%q],%s,"_meta":{%q:%s}}`,
			Modern, about, mcp.MetaKeyServerInfo, identity), nil
	case r.Method == "initialize" && !modern:
		s.Note("handshakes", string(r.Params))
		return fmt.Sprintf(`{"protocolVersion":%q,%s,"serverInfo":%s}`, s.Version, about, identity), nil
	case r.Method == "subscriptions/listen" && modern:
		return s.subscribe(r)
	case (r.Method == "ping" || r.Method == "logging/setLevel") && !modern:
		return "{}", nil
	case r.Method == "tools/list":
		tools := []string{Tool("echo"), Tool("info"), Tool("act")}
		if s.Tools != nil {
			tools = s.Tools(r)
		}
		return `{"tools":[` + strings.Join(tools, ",") + `]}`, nil
	case r.Method == "tools/call":
		return s.callTool(r)
	}
	return "", &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "Method not found"}
}

// Info is the JSON in the text that the info tool returns.
type Info struct {
	PID  int
	Args []string
	Dir  string
	Env  []string
}

func (s *Server) callTool(r *Request) (string, error) {
	switch r.Name {
	case "echo":
		return Text(cmp.Or(string(r.Arguments), "{}")), nil
	case "info":
		dir, err := os.Getwd()
		return Text(marshal(Info{os.Getpid(), os.Args[1:], dir, os.Environ()})), err
	}
	s.Note("acts", r.Name)
	if s.Act != nil {
		return s.Act(r)
	}
	return Text("done"), nil
}

// Tool returns the definition of a tool that takes any object.
func Tool(name string) string {
	return fmt.Sprintf(`{"name":%[1]s,"description":%[1]s,"inputSchema":{"type":"object"}}`, Quote(name))
}

// Text returns a tool result with one block of text.
func Text(text string) string { return `{"content":[{"type":"text","text":` + Quote(text) + `}]}` }

// Quote returns s as a JSON string.
func Quote(s string) string { return marshal(s) }

func marshal[T any](v T) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// Reply returns a Handler that always gives result.
func Reply(result string) Handler { return func(*Request) (string, error) { return result, nil } }

// Fail returns a Handler that always gives an error. data is JSON, or empty.
func Fail(code int64, message, data string) Handler {
	return func(*Request) (string, error) {
		return "", &jsonrpc.Error{Code: code, Message: message, Data: json.RawMessage(data)}
	}
}

// Hang is a Handler that waits until the request is cancelled, notes its method
// under "cancelled", and never answers.
func Hang(r *Request) (string, error) {
	<-r.Context.Done()
	r.Server.Note("cancelled", r.Method)
	return "", ErrSilent
}

// Exit returns a Handler that ends a child process.
func Exit(code int) Handler {
	return func(*Request) (string, error) {
		os.Exit(code)
		return "", ErrSilent
	}
}
