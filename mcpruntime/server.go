package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/redact"
	"github.com/mcpmoor/mcpmoor/internal/transport"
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
	// by catalog name, with "*", "?" and "[a-z]" as in a shell. It beats AllowTools.
	BlockTools []string
	// ParallelCalls marks every tool as safe to run beside other calls. Without
	// it only read-only tools are.
	ParallelCalls bool
	// Tools holds settings for single tools, by the server's own names.
	Tools map[string]ToolSettings

	// Guards withhold this server's tools and judge its calls, beside the Session's
	// own. Package config puts the rules of files here.
	Guards []Guard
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

// Validate reports what is wrong with the declaration, if anything, without
// starting it. NewSession and SetServers refuse a list with an invalid server.
// A server that is Disabled or has Err set needs only a Name.
func (s *Server) Validate() error {
	if s.Name == "" {
		return errors.New("a server has no Name")
	}
	if err := checkGuards(s.Guards); err != nil {
		return fmt.Errorf("server %q: %w", s.Name, err)
	}
	if !s.usable() {
		return nil
	}
	if err := cmp.Or(s.checkTransport(), s.checkSettings()); err != nil {
		return fmt.Errorf("server %q: %w", s.Name, err)
	}
	return nil
}

func (s *Server) checkTransport() error {
	switch {
	case s.Stdio != nil && s.HTTP == nil && s.Transport == nil:
		if s.Stdio.Command == "" {
			return errors.New("its Stdio has no Command")
		}
		return s.Stdio.Sandbox.check()
	case s.HTTP != nil && s.Stdio == nil && s.Transport == nil:
		// The URL may hold a secret, so no message quotes it.
		if u, err := url.Parse(s.HTTP.URL); err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return errors.New("its URL is not an http or https URL")
		}
		if k := s.HTTP.Kind; k != "" && k != TransportHTTP && k != TransportSSE {
			return fmt.Errorf("HTTP.Kind is %q; use %q, %q or leave it empty", k, TransportHTTP, TransportSSE)
		}
	case s.Transport == nil || s.Stdio != nil || s.HTTP != nil:
		return errors.New("set exactly one of Stdio, HTTP and Transport")
	}
	return nil
}

func (s *Server) checkSettings() error {
	switch {
	case s.Sharing != "" && s.Sharing != PerSession && !s.shared():
		return fmt.Errorf("unknown Sharing %q", s.Sharing)
	case s.shared() && s.opaque():
		return errors.New("a shared server with a Transport, RoundTripper, Token or HeaderFunc needs an Identity that says whose they are")
	case s.StartupTimeout < 0 || s.CallTimeout < 0 || s.MaxCallDuration < 0:
		return errors.New("a timeout is negative")
	case s.ProtocolVersion != "" && !slices.Contains(mcp.SupportedProtocolVersions(), s.ProtocolVersion):
		return fmt.Errorf("unknown ProtocolVersion %q; use one of %s", s.ProtocolVersion, strings.Join(mcp.SupportedProtocolVersions(), ", "))
	}
	modes := []ApprovalMode{s.Approval}
	for _, t := range s.Tools {
		modes = append(modes, t.Approval)
	}
	if g := s.Gateway; g != nil {
		modes = append(modes, g.Default.Approval)
		for _, c := range g.Connectors {
			modes = append(modes, c.Approval)
			for _, t := range c.Tools {
				modes = append(modes, t.Approval)
			}
		}
	}
	for _, mode := range modes {
		if !mode.valid() {
			return fmt.Errorf("unknown approval mode %q; use auto, writes, prompt or approve", mode)
		}
	}
	return nil
}

func validateServers(servers []Server) error {
	var errs []error
	seen := make(map[string]bool, len(servers))
	for i := range servers {
		s := &servers[i]
		if seen[s.Name] {
			errs = append(errs, fmt.Errorf("server %q is declared twice", s.Name))
		}
		seen[s.Name] = true
		errs = append(errs, s.Validate())
	}
	return errors.Join(errs...)
}

func (s *Server) usable() bool { return !s.Disabled && s.Err == nil }

func (s *Server) scope() pool.Scope {
	switch s.Sharing {
	case PerTenant:
		return pool.PerTenant
	case Global:
		return pool.Global
	}
	return pool.PerRoot
}

func (s *Server) confined() bool { return s.Stdio != nil && s.Stdio.Sandbox != nil }
func (s *Server) shared() bool   { return s.scope() != pool.PerRoot }

// opaque reports whether we cannot tell this server from another with the same
// settings, because reaching it takes functions and no Identity names them.
func (s *Server) opaque() bool {
	h := s.HTTP
	return s.Identity == "" && (s.Transport != nil || h != nil && (h.RoundTripper != nil || h.Token != nil || h.HeaderFunc != nil))
}

func (s *Server) allows(tool string) bool {
	return (s.AllowTools == nil || slices.Contains(s.AllowTools, tool)) && !blocks(s.BlockTools, tool)
}

func (s *Server) transportKind() TransportKind {
	switch {
	case s.Stdio != nil:
		return TransportStdio
	case s.HTTP != nil:
		return cmp.Or(s.HTTP.Kind, TransportHTTP)
	case s.Transport != nil:
		return TransportCustom
	}
	return ""
}

// origin says where the server is, without any secret that its URL may hold.
func (s *Server) origin() string {
	if s.HTTP == nil {
		return string(s.transportKind())
	}
	u, err := url.Parse(s.HTTP.URL)
	if err != nil || u.Host == "" {
		return ""
	}
	return transport.Origin(u)
}

// secrets returns the configured values that no error or log may show.
func (s *Server) secrets() []string {
	switch {
	case s.Stdio != nil:
		return redact.InCommand(s.Stdio.Args, s.Stdio.Env)
	case s.HTTP != nil:
		return redact.InRequest(s.HTTP.URL, s.HTTP.Header)
	}
	return nil
}

// address digests where a server is, which is what an approval is bound to.
// Credentials are left out, so rotating one revokes nothing. It is part of
// stored approvals: changing it needs a migration.
func (s *Server) address() digest.Sum {
	var d digest.Builder
	switch {
	case s.Stdio != nil:
		dir := s.Stdio.Dir
		if env := s.Stdio.Environment; !filepath.IsAbs(dir) && (env == "" || env == "local") {
			dir, _ = filepath.Abs(dir) // The same command in another project may be another server.
		}
		d.Add("stdio", s.Stdio.Command, dir, s.Stdio.Environment)
		d.Add(s.Stdio.Args...)
	case s.HTTP != nil:
		d.Add("http", s.HTTP.URL)
	default:
		d.Add("custom", s.Identity)
	}
	return d.Sum()
}

// identity digests everything that makes two connections interchangeable.
func (s *Server) identity(hello *handshake) digest.Sum {
	d := make(digest.Builder, 0, 512)
	address := s.address()
	d.Add(string(address[:]), s.Name, s.Identity, s.ProtocolVersion, s.LogLevel, string(hello.capabilities))
	if s.scope() != pool.PerRoot { // A private connection's roots can change.
		d.Add(string(hello.roots))
	}
	if s.Stdio != nil {
		d.AddList(s.Stdio.Unset)
		for _, name := range slices.Sorted(maps.Keys(s.Stdio.Env)) {
			d.Add(name, s.Stdio.Env[name])
		}
		s.Stdio.Sandbox.addTo(&d)
	}
	if h := s.HTTP; h != nil {
		d.Add(string(h.Kind), h.OAuth.Digest())
		d.AddBool(h.RoundTripper != nil, h.Token != nil, h.HeaderFunc != nil)
		for _, name := range slices.Sorted(maps.Keys(h.Header)) {
			d.Add(name)
			d.AddList(h.Header[name])
		}
	}
	return d.Sum()
}

// viewSum digests the settings that shape a catalog.
func (s *Server) viewSum() digest.Sum {
	var d digest.Builder
	d.Add(s.Name, s.Source.File, s.Source.PluginID, s.Source.PluginName, s.Source.Contributor)
	d.AddList(s.AllowTools)
	d.AddList(s.BlockTools)
	d.AddBool(s.ParallelCalls, s.FileArguments)
	if s.Gateway != nil {
		gateway, _ := json.Marshal(s.Gateway) // Plain data cannot fail to encode.
		d.Add(string(gateway))
	}
	return d.Sum()
}

func (s *Server) clone() *Server {
	c := *s
	c.Stdio = s.Stdio.clone()
	if c.HTTP = clonePointer(s.HTTP); c.HTTP != nil {
		c.HTTP.Header = s.HTTP.Header.Clone()
		if c.HTTP.OAuth = clonePointer(s.HTTP.OAuth); c.HTTP.OAuth != nil {
			c.HTTP.OAuth.Scopes = slices.Clone(s.HTTP.OAuth.Scopes)
			c.HTTP.OAuth.AuthorizationParams = maps.Clone(s.HTTP.OAuth.AuthorizationParams)
		}
	}
	c.AllowTools, c.BlockTools = slices.Clone(s.AllowTools), slices.Clone(s.BlockTools)
	c.Tools, c.Guards = maps.Clone(s.Tools), slices.Clone(s.Guards)
	c.Policy = PolicyOverride{clonePointer(s.Policy.FullAccess), clonePointer(s.Policy.NeverAsk), clonePointer(s.Policy.NoElicitation)}
	c.Gateway = s.Gateway.clone()
	return &c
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
	// Sandbox confines the server, which fails if the host cannot do that. Nil
	// runs it with the host's rights.
	Sandbox *SandboxPolicy
}

func (s *Stdio) clone() *Stdio {
	c := clonePointer(s)
	if c != nil {
		c.Args, c.Env, c.Unset = slices.Clone(s.Args), maps.Clone(s.Env), slices.Clone(s.Unset)
		c.Sandbox = s.Sandbox.clone()
	}
	return c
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
