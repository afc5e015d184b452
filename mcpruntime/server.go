package mcpruntime

import (
	"context"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/oauth"
)

// Server declares one MCP server for a Session. It needs a Name and exactly one
// of Stdio, HTTP and Transport. The Session keeps its own copy.
type Server struct {
	// Name is unique in a Session, and is part of each tool's catalog name.
	Name string

	// Stdio runs the server as a child process.
	Stdio *Stdio
	// HTTP reaches the server at a URL.
	HTTP *HTTP
	// Transport supplies any other transport. It is called for each dial.
	Transport func(context.Context) (mcp.Transport, error)
	// Identity names what the server's functions stand for (Transport, and
	// HTTP's RoundTripper, Token and HeaderFunc), since functions cannot be
	// compared. Equal identities are interchangeable: an account id is a good
	// one. A server that has such a function and no Identity cannot be shared,
	// and its tools are not cached.
	Identity string

	// Disabled lists the server in the status but never starts it.
	Disabled bool
	// Required makes NewSession wait for the server, and fail without it.
	Required bool
	// Lazy starts the server on its first call. Listing starts it only when
	// the cache has no tool list for it.
	Lazy bool
	// Err, when set, says why this declaration cannot be used, for example an
	// unset variable. The server is reported as failed and never started.
	Err error
	// Sharing says who may use the same connection. Empty means PerSession.
	Sharing Sharing
	// ProtocolVersion pins an MCP version such as "2025-11-25". Empty detects it.
	ProtocolVersion string
	// LogLevel asks the server for log messages of this level and above, such
	// as "info". Empty leaves the choice to the server.
	LogLevel string

	// StartupTimeout bounds connecting and listing tools. Zero means 30 s.
	StartupTimeout time.Duration
	// CallTimeout bounds a call's silence: it runs from sending, restarts on
	// progress, and stops while a question is open. Zero means 300 s.
	CallTimeout time.Duration
	// MaxCallDuration bounds a call that keeps reporting progress, less the time
	// that its questions were open. Zero means an hour, or CallTimeout if longer.
	MaxCallDuration time.Duration

	// AllowTools lists the usable tools, by the server's own names. Nil allows
	// all; an empty list allows none.
	AllowTools []string
	// BlockTools lists tools that are never usable, by the server's own names or
	// by catalog name. It beats AllowTools.
	BlockTools []string
	// ParallelCalls marks every tool as safe to run beside other calls. Without
	// it only read-only tools are.
	ParallelCalls bool
	// Tools holds settings for single tools, by the server's own names.
	Tools map[string]ToolSettings

	// Approval is the mode of tools that have none of their own. Empty means
	// ApprovalAuto.
	Approval ApprovalMode
	// AutoReview sends this server's approvals to the Session's Reviewer before
	// the person.
	AutoReview bool
	// Policy overrides parts of the Session's policy for this server.
	Policy PolicyOverride
	// Evidence shows this server's recent results to the Session's Reviewer.
	Evidence bool
	// InternalContent says that this server's results are not outside content,
	// for hosts that keep such content out of long-term memory.
	InternalContent bool
	// FileArguments trusts the server to declare parameters that take local
	// files. See [FileOptions].
	FileArguments bool
	// Gateway trusts the server to front many apps. Nil ignores all connector
	// metadata from it.
	Gateway *Gateway

	// Source says where the declaration came from. Zero means host code.
	Source Source
}

// Stdio describes a server that runs as a child process.
type Stdio struct {
	// Command is the program: a path, or a name looked up on the child's PATH.
	// No shell is involved.
	Command string
	// Args are its arguments.
	Args []string
	// Dir is its working directory. Empty means the host's.
	Dir string
	// Env is added to a small base environment (PATH, HOME and the like). The
	// child inherits nothing else.
	Env map[string]string
	// Unset names variables of the base environment to leave out. Env beats it.
	Unset []string
	// Environment names where the process runs, for the host's [Launcher].
	// Empty and "local" mean this machine.
	Environment string
}

// HTTP describes a server that is reached at a URL. Its headers and credentials
// go to that URL's origin only.
type HTTP struct {
	// URL is the MCP endpoint, http or https.
	URL string
	// Kind picks the transport. Empty tries streamable HTTP, then HTTP+SSE.
	Kind TransportKind
	// Header is sent with every request.
	Header http.Header
	// HeaderFunc is called for every request; its headers replace those of the
	// same name in Header. Nil adds none.
	HeaderFunc func(context.Context) (http.Header, error)
	// Token is called for every request to get a bearer token, so a rotated
	// token needs no new connection. Nil sends none.
	Token func(context.Context) (string, error)
	// OnUnauthorized is told of each 401, so that HeaderFunc or Token can drop
	// what it has cached. If they then give other headers, the request is sent
	// once more. It must not read the body. Nil sends nothing again.
	OnUnauthorized func(*http.Response)
	// RoundTripper sends the requests, for mTLS or a proxy. Nil means the Manager's.
	RoundTripper http.RoundTripper
	// OAuth adjusts the login. Nil means defaults. OAuth is off when Token is
	// set or Header has Authorization.
	OAuth *oauth.Config
}

// TransportKind names a way to reach a server.
type TransportKind string

// The transports.
const (
	TransportStdio  TransportKind = "stdio"
	TransportHTTP   TransportKind = "http" // streamable HTTP
	TransportSSE    TransportKind = "sse"  // the HTTP+SSE transport of 2024-11-05
	TransportCustom TransportKind = "custom"
)

// Sharing says which Sessions may use one connection. Nothing in a handshake
// tells whether a server keeps state between calls, so only host code can widen it.
type Sharing string

// The sharing scopes.
const (
	// PerSession gives a Session and its subagents a connection of their own.
	PerSession Sharing = "session"
	// PerTenant shares a connection among the Sessions of one tenant.
	PerTenant Sharing = "tenant"
	// Global shares a connection among all tenants. It logs in as the tenant
	// "", and only that tenant sees its log messages and its stderr.
	Global Sharing = "global"
)

// ToolSettings adjusts one tool.
type ToolSettings struct {
	// Approval is the tool's mode. Empty means its server's.
	Approval ApprovalMode
	// MaxResultBytes is the text budget of its results. Zero means the Session's.
	MaxResultBytes int

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Source says where a server's declaration came from.
type Source struct {
	// File is the config file's path.
	File string
	// PluginID and PluginName identify the plugin that declared it.
	PluginID, PluginName string
	// Contributor is the id of the contributor that set it.
	Contributor string
}
