package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// Options configures a [Proxy]. Only Session is required.
type Options struct {
	// Session gives the options of each Session that a caller needs. The proxy works
	// on a copy, in which it sets Relay and Pauses, lifts the text budgets, and fills
	// in Tenant, Names and Prompter if they are zero. Its error is logged, and the
	// client is refused.
	Session func(context.Context, *Caller) (*mcpruntime.SessionOptions, error)
	// Advise returns what a person can do about a refusal, such as a link at which
	// to log in. It is added to the error that the client gets. Nil, or an empty
	// result, gives general advice.
	Advise func(context.Context, *Refusal) string

	// Name and Version are what clients are told of the proxy. Empty means "mcpmoor" and "1".
	Name, Version string
	// PlainNames leaves tools and prompts their own names, and resources their URIs.
	// Where two clash, the first server by name wins, and the clash is logged.
	PlainNames bool
	// Search lists search_tools and call_tool in place of the servers' tools.
	Search bool

	// Token is the bearer token that HTTP clients must send. They are all one caller.
	Token string
	// Verify checks bearer tokens in place of Token. The UserID that it returns is the
	// caller. With neither, only requests to a loopback address are served.
	Verify auth.TokenVerifier
	// VerifyOptions has the scopes that Verify's tokens need, and where a client
	// learns how to get one. It may be nil.
	VerifyOptions *auth.RequireBearerTokenOptions
	// Hosts lists the names, besides loopback ones, that a request's Host may have.
	// Empty allows any name on an address that is not loopback.
	Hosts []string
	// Origins lists the other sites whose pages may call, as "https://app.example".
	Origins []string

	// Limits bounds what clients can make the proxy keep.
	Limits Limits
	// Logger receives what the operator should know: servers that fail, and names
	// that clash. Nil discards it.
	Logger *slog.Logger
}

// Limits bounds what clients can make the proxy keep. Zero means the default.
type Limits struct {
	// MessageBytes bounds an HTTP body or a line of stdio. The default is 16 MiB.
	MessageBytes int
	// Sessions and SessionsPerCaller bound the open Sessions. At either bound a caller's
	// longest idle one makes room, or it is refused. The defaults are 1,024 and 128.
	Sessions, SessionsPerCaller int
	// IdleTimeout closes an HTTP client's Session once it has had no request or
	// stream open for so long. The default is 10 minutes. A legacy client whose stream
	// breaks gets at most 30 seconds.
	IdleTimeout time.Duration
	// HeldCalls bounds a caller's calls that wait for a modern client to come back
	// with an answer. The default is 256.
	HeldCalls int
	// AnswerTimeout is how long a client has for a question. The default is 15 minutes.
	AnswerTimeout time.Duration

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Caller is who a Session is for.
type Caller struct {
	// ID is the UserID of the verified token. It is empty without [Options.Verify].
	ID string
	// Token is what Verify returned for the request that opens the Session, or nil.
	// The token itself is never sent to a server.
	Token *auth.TokenInfo

	key string // equal for requests that may use each other's Sessions and calls
}

// Refusal is a request that failed for want of a login or an approval.
type Refusal struct {
	// Session is the caller's.
	Session *mcpruntime.Session
	// Server is the server's name, and Tool its own name for the tool. Either may be empty.
	Server, Tool string
	// Err matches [mcpruntime.ErrLoginRequired], or else [mcpruntime.ErrDenied] for
	// a client that cannot be asked.
	Err error
}

// Proxy is one MCP server in front of many. It is an [http.Handler], and serves
// stdio with [Proxy.ServeStdio]. It is safe for concurrent use.
type Proxy struct {
	manager *mcpruntime.Manager
	opts    Options
	info    json.RawMessage // the serverInfo
	handler http.Handler    // serveHTTP, behind the check of the token

	ctx  context.Context // ends at Close
	stop context.CancelFunc
	work wait.Counter // its goroutines, and Sessions that are not yet closed

	conversations registry
	held          heldCalls
	pauses        pause.Store // the calls that wait at a modern server's round
	sealer        sealer
}

// New returns a Proxy whose Sessions run on m. Close it before m.
func New(m *mcpruntime.Manager, opts *Options) (*Proxy, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	p := &Proxy{manager: m, opts: *opts, pauses: pause.NewMemoryStore(), sealer: newSealer()}
	o, l := &p.opts, &p.opts.Limits
	o.Hosts, o.Origins, o.Logger = slices.Clone(o.Hosts), slices.Clone(o.Origins), cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	l.MessageBytes, l.HeldCalls = cmp.Or(l.MessageBytes, 16<<20), cmp.Or(l.HeldCalls, 256)
	l.Sessions, l.SessionsPerCaller = cmp.Or(l.Sessions, 1024), cmp.Or(l.SessionsPerCaller, 128)
	l.IdleTimeout, l.AnswerTimeout = cmp.Or(l.IdleTimeout, 10*time.Minute), cmp.Or(l.AnswerTimeout, 15*time.Minute)
	p.info, _ = json.Marshal(mcp.Implementation{Name: cmp.Or(o.Name, "mcpmoor"), Version: cmp.Or(o.Version, "1")}) // two strings
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.conversations.limits, p.held.limits = l, l
	p.handler = requireToken(o, http.HandlerFunc(p.serveHTTP))
	return p, nil
}

func (o *Options) check() error {
	if o == nil || o.Session == nil {
		return errors.New("proxy: the options need a Session function")
	}
	switch l := o.Limits; {
	case o.Token != "" && o.Verify != nil:
		return errors.New("proxy: set Token or Verify, not both")
	case strings.ContainsFunc(o.Token, unicode.IsSpace):
		return errors.New("proxy: the token holds white space, so no client could send it")
	case min(l.MessageBytes, l.Sessions, l.SessionsPerCaller, l.HeldCalls) < 0 || min(l.IdleTimeout, l.AnswerTimeout) < 0:
		return errors.New("proxy: a limit is negative")
	}
	return nil
}

// Close ends every request, stream and Session, and waits up to 5 seconds for their
// servers to end. Later requests are refused. A second call is harmless.
func (p *Proxy) Close() error {
	p.stop()
	p.conversations.close()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if p.work.Wait(ctx) != nil {
		return errors.New("proxy: a Session was still closing after 5s")
	}
	return nil
}

// spawn runs f on a goroutine that Close waits for.
func (p *Proxy) spawn(f func()) {
	p.work.Add()
	go func() {
		defer p.work.Done()
		f()
	}()
}
