package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Options configures a [Proxy]. Only Session is required.
type Options struct {
	// Session gives the options of each Session that a caller needs. Its context has
	// the values of the request that opens the Session, such as the token's scopes in
	// [auth.TokenInfoFromContext], and ends when the Session does. Its error is
	// logged, and the client gets an internal error; refuse a user in Verify instead.
	//
	// The proxy works on a copy, in which it replaces Relay, Pauses and Deferral, lifts
	// the text budgets, and fills in Tenant, Names and Prompter if they are zero.
	Session func(context.Context, *Caller) (*mcpruntime.SessionOptions, error)
	// Advise returns what a person can do about a refusal, such as a link at which
	// to log in. It is added to the error that the client gets. Nil, or an empty
	// result, gives general advice.
	Advise func(context.Context, *Refusal) string

	// Name and Version are what clients are told of the proxy. Empty means "mcpmoor" and "1".
	Name, Version string
	// PlainNames leaves tools and prompts their own names, and resources their URIs.
	// Where two clash, the first server by name wins, and the clash is logged. False
	// gives names such as docs__search.
	PlainNames bool
	// Search lists search_tools and call_tool in place of the servers' tools. False
	// lists them all, unless they are more than the Session's Dialect allows.
	Search bool

	// Token is the bearer token that HTTP clients must send. They are all one caller.
	// With neither Token nor Verify, only requests to a loopback address are served.
	Token string
	// Verify checks bearer tokens in place of Token. It must set UserID, which is the
	// caller, and Expiration unless VerifyOptions allows none. The text of its error
	// goes to the client. No token is ever sent to a server.
	Verify auth.TokenVerifier
	// VerifyOptions has the scopes that Verify's tokens need, and where a client
	// learns how to get one. Nil demands no scope, and names no such place.
	VerifyOptions *auth.RequireBearerTokenOptions
	// Hosts lists the names, besides loopback ones, that a request's Host may have, as
	// "mcp.example.com". Empty allows any name on an address that is not loopback.
	Hosts []string
	// Origins lists the other sites whose pages may call, as "https://app.example".
	// Empty allows none.
	Origins []string

	// MaxSessions and MaxSessionsPerCaller bound the open Sessions. At either bound a
	// caller's longest idle one makes room, or it is refused. Zero means 1,024 and 128.
	MaxSessions, MaxSessionsPerCaller int
	// IdleTimeout closes an HTTP client's Session once it has had no request or stream
	// open for so long. A legacy client whose stream breaks gets at most 30 seconds.
	// Zero means 10 minutes.
	IdleTimeout time.Duration

	// Logger receives what the operator should know: servers that fail, and names
	// that clash. Nil discards it.
	Logger *slog.Logger
}

// Caller is who a Session is for.
type Caller struct {
	// ID is the UserID of the verified token, and the Session's tenant unless its
	// options name one. It is empty on stdio, and where no token names a user.
	ID string

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Refusal is a request that failed for want of a login or an approval.
type Refusal struct {
	// Session is the caller's. The proxy closes it.
	Session *mcpruntime.Session
	// Server is the server's name, which is empty for a tool of the host's own. Tool is
	// that server's name for the tool, and is empty if no tool has been found.
	Server, Tool string
	// Err matches [mcpruntime.ErrLoginRequired], or else [mcpruntime.ErrDenied] for
	// a client that cannot be asked.
	Err error

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

func (o *Options) check() error {
	switch {
	case o == nil || o.Session == nil:
		return errors.New("the options need a Session function")
	case o.Token != "" && o.Verify != nil:
		return errors.New("set Token or Verify, not both")
	case o.VerifyOptions != nil && o.Verify == nil:
		return errors.New("VerifyOptions needs Verify")
	case strings.ContainsFunc(o.Token, unicode.IsSpace):
		return errors.New("the token holds white space, so no client could send it")
	case o.MaxSessions < 0 || o.MaxSessionsPerCaller < 0 || o.IdleTimeout < 0:
		return errors.New("a limit is negative")
	}
	for _, host := range o.Hosts {
		if !isHostName(host) {
			return fmt.Errorf("the host %q must be one name or address, with no scheme or port, such as mcp.example.com", host)
		}
	}
	for _, origin := range o.Origins {
		if !isOrigin(origin) {
			return fmt.Errorf("the origin %q must be one scheme and host, with no path, such as https://app.example", origin)
		}
	}
	return nil
}

// withDefaults returns a copy that the host can no longer change.
func (o Options) withDefaults() *Options {
	o.Name, o.Version = cmp.Or(o.Name, "mcpmoor"), cmp.Or(o.Version, "1")
	o.Hosts, o.Origins = slices.Clone(o.Hosts), slices.Clone(o.Origins)
	o.MaxSessions, o.MaxSessionsPerCaller = cmp.Or(o.MaxSessions, 1024), cmp.Or(o.MaxSessionsPerCaller, 128)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, 10*time.Minute)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return &o
}
