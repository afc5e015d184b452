package pool

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/proc"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// Spec describes a server. It is immutable once attached. A connection keeps its
// newest user's, which must therefore hold no reference to that user.
type Spec struct {
	// Name is the server's name in errors and logs.
	Name string
	// Identity digests all that makes two connections interchangeable, Name included.
	Identity digest.Sum
	Scope    Scope

	// Disabled and Err each leave a Handle without a connection.
	Disabled bool
	Err      error

	// One of Launch, HTTP and Transport is set. Tenant is empty for a Global server.
	Launch    func(ctx context.Context, tenant string, refused func(Refusal)) (*proc.Process, error)
	HTTP      *HTTP
	Transport func(context.Context) (mcp.Transport, error)
	// Confined says that Launch runs the server in a sandbox.
	Confined bool
	// Admit, if set, is asked before each dial and login.
	Admit func(ctx context.Context, tenant string) error
	// Dialled, if set, is told of each attempt to connect, under the connection's locks.
	Dialled func(Dial)
	// Secrets returns the configured values that no error or log may show.
	Secrets func() []string

	// Capabilities is the client's capabilities object. Roots is the result of
	// roots/list, or nil.
	Capabilities, Roots       json.RawMessage
	ProtocolVersion, LogLevel string
	// AsksForRoots makes roots/list a Question like any other.
	AsksForRoots bool

	// StartupTimeout bounds connecting and listing, CallTimeout a request's
	// silence, and MaxCallDuration the whole of it. None is zero.
	StartupTimeout, CallTimeout, MaxCallDuration time.Duration
	// Cacheable says that Identity stands for the same server in another process.
	Cacheable bool
}

// Scope says who may share a connection.
type Scope int

// The scopes.
const (
	PerRoot Scope = iota // the Owners with one Root
	PerTenant
	Global
)

// HTTP describes a server at a URL. mcpruntime.HTTP documents the fields.
type HTTP struct {
	URL string
	// Origin is the URL's, and the only one that gets the headers.
	Origin string
	// Kind is as in client.Config.
	Kind           string
	Header         http.Header
	HeaderFunc     func(context.Context) (http.Header, error)
	Token          func(context.Context) (string, error)
	OnUnauthorized func(*http.Response)
	RoundTripper   http.RoundTripper
	OAuth          *oauth.Config
}

func (h *HTTP) hasBearer() bool {
	if h == nil {
		return false
	}
	for name := range h.Header {
		if http.CanonicalHeaderKey(name) == "Authorization" {
			return true
		}
	}
	return h.Token != nil
}

func (h *HTTP) usesOAuth() bool {
	return h != nil && !h.hasBearer() && (h.OAuth == nil || !h.OAuth.Disabled)
}

// logsInWithAPerson reports whether only a login can get the server its first token.
func (h *HTTP) logsInWithAPerson() bool {
	return h.usesOAuth() && (h.OAuth == nil || cmp.Or(h.OAuth.Grant, oauth.GrantAuthorizationCode) == oauth.GrantAuthorizationCode)
}

// standsFor reports whether s can take the place of a Spec with the same key. The
// key does not cover timeouts, and the newest of the host's functions should be used.
func (s *Spec) standsFor(other *Spec) bool {
	h := other.HTTP
	return s.StartupTimeout == other.StartupTimeout && s.CallTimeout == other.CallTimeout && s.MaxCallDuration == other.MaxCallDuration &&
		other.Transport == nil && (h == nil || h.HeaderFunc == nil && h.Token == nil && h.RoundTripper == nil)
}

// withStartupTimeout bounds a dial or a listing.
func (s *Spec) withStartupTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, s.StartupTimeout, &TimeoutError{Setting: "StartupTimeout", After: s.StartupTimeout})
}

// Owner identifies a conversation by numbers, so that the pool's record of who
// has used a connection keeps nothing of theirs alive.
type Owner struct {
	// ID is the conversation's. Root is that of the first of its family, whose
	// Handles it uses. Neither is zero.
	ID, Root uint64
}

// Subscriber hears what happens on a Handle's connection. Its methods run under
// the connection's locks, which is what keeps their order. They must not block,
// and may call only the Handle's State, Login, Refusals and Visible.
type Subscriber interface {
	// Answerer gets the server's requests that come with no request of ours. It alone
	// runs under no lock, and may block.
	Answerer
	// StateChanged says that Handle.State may differ, and tools that the tool list
	// or the server's instructions may.
	StateChanged(tools bool)
	Logged(Log)
	// Announced gives a change of a list, or the completion of a link, as it came.
	Announced(method string, params json.RawMessage)
	Refused(Refusal)
	// ResourceUpdated is called for each Owner that has subscribed to uri.
	ResourceUpdated(owner Owner, uri string)
	LoginEnded(err error)
}

// Log is a server's log message, with its secrets masked.
type Log struct {
	Level, Logger string
	Data          json.RawMessage
}

// Dial is one attempt to connect and list.
type Dial struct {
	Tenant string
	State  *State
	Login  Login
	Took   time.Duration
	Err    error
}
