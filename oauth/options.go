package oauth

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
)

// Options configure a [Client].
type Options struct {
	// Store keeps the logins. Nil keeps them in memory.
	Store Store
	// ClientName is shown on consent pages after dynamic registration. Empty
	// means "mcpmoor".
	ClientName string
	// ClientMetadataURL is the https URL of the host's client ID metadata
	// document. Empty means that it has none.
	ClientMetadataURL string
	// AutoLogin lets a request that needs a login start one, with the options
	// that it returns, and wait for it. There is one prompt however many requests
	// wait, and none again after one that was refused or left unanswered. If
	// AutoLogin is nil or returns nil, the request fails with [ErrLoginRequired].
	AutoLogin func(Target) *LoginOptions
	// IdentityToken returns a tenant's OpenID Connect ID token for
	// [GrantEnterprise]. It is called only once the server and its issuer have
	// passed every check. If it is nil, that grant fails with [ErrLoginRequired].
	IdentityToken func(context.Context, *AssertionRequest) (string, error)

	// AllowAddress decides whether an address outside the MCP server's origin
	// may be dialled. Nil follows [Destination.Default].
	AllowAddress func(*Destination) bool
	// LookupIP resolves host names. Nil uses the system's resolver.
	LookupIP func(ctx context.Context, host string) ([]netip.Addr, error)
	// Dial connects to an IP address and port that passed AllowAddress. Nil uses
	// a [net.Dialer], and the environment's proxy unless LookupIP is set.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// TLSConfig is used with authorization servers. Nil trusts the system's roots.
	TLSConfig *tls.Config

	// Logger is told of failures that no caller sees. Nil discards them.
	Logger *slog.Logger
}

// A Target is one server, as one tenant sees it. Tenant, Name, URL and the
// client, issuer and resource in Config together identify a login.
type Target struct {
	// Tenant owns the login. A program with one user leaves it empty.
	Tenant string
	// Name is the server's name in the configuration.
	Name string
	// URL is the MCP endpoint. Tokens are sent to its origin only.
	URL string
	// Config holds the server's settings. Nil means the defaults.
	Config *Config
	// Base carries MCP requests, and OAuth requests to the origin of URL. Nil
	// means [http.DefaultTransport], or a transport that uses LookupIP, Dial and
	// TLSConfig if [Options] sets any of them.
	Base http.RoundTripper
	// OnLogin is told how each login ended, automatic ones too. It may be nil.
	OnLogin func(LoginResult)
}

// A LoginResult says how a login ended.
type LoginResult struct {
	// Server is the Name of the [Target].
	Server string
	// Err is nil if the login succeeded.
	Err error

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// A State says whether a server has a login. More may be added.
type State string

const (
	// StateUnknown means that nothing is known yet.
	StateUnknown State = "unknown"
	// StateUnsupported means that the server does not use OAuth.
	StateUnsupported State = "unsupported"
	// StateNotLoggedIn means that the server wants a login and has none.
	StateNotLoggedIn State = "not_logged_in"
	// StateLoggedIn means that there is a token that is not known to be bad.
	StateLoggedIn State = "logged_in"
)
