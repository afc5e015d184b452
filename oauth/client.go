package oauth

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"runtime"
	"sync"
	"time"
	"weak"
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

// timing holds a Client's time limits.
type timing struct {
	discovery time.Duration // all the discovery of one login
	request   time.Duration // one token, registration or revocation request
	store     time.Duration // a store operation that no person waits for
	firstLoad time.Duration // how long the store may hold up a server's first request
	recheck   time.Duration // how often a token in use is compared with the store
	lease     time.Duration // how long an unchanged refresh lease is honoured
	coolDown  time.Duration // the pause before repeating what was just refused
}

// A Client logs in to any number of servers for any number of tenants. It is
// safe for concurrent use.
type Client struct {
	opts   Options
	store  Store // opts.Store, guarded against panics
	timing timing
	base   http.RoundTripper
	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu       sync.Mutex // guards the rest; nothing slow runs under it
	closed   bool
	unsaved  error // why a login was still not saved at Close
	entries  map[string]weak.Pointer[entry]
	declined map[string]bool // keys whose automatic login must not prompt again
}

// NewClient returns a Client. It does no I/O and starts no goroutine.
func NewClient(opts *Options) *Client {
	c := &Client{
		base:     http.DefaultTransport,
		entries:  map[string]weak.Pointer[entry]{},
		declined: map[string]bool{},
		timing: timing{
			discovery: 30 * time.Second,
			request:   30 * time.Second,
			store:     5 * time.Second,
			firstLoad: 500 * time.Millisecond,
			recheck:   time.Minute,
			lease:     10 * time.Second,
			coolDown:  30 * time.Second,
		},
	}
	if opts != nil {
		c.opts = *opts
	}
	if c.opts.Store == nil {
		c.opts.Store = NewMemoryStore()
	}
	c.opts.ClientName = cmp.Or(c.opts.ClientName, "mcpmoor")
	c.opts.Logger = cmp.Or(c.opts.Logger, slog.New(slog.DiscardHandler))
	c.guardOptions()
	if c.opts.Dial != nil || c.opts.LookupIP != nil || c.opts.TLSConfig != nil {
		c.base = c.newTransport(nil)
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Close cancels the logins in progress and waits until the refreshes in flight
// have been saved. If the Store is down it gives up after a few seconds, and
// returns an error: that login may have to be made again. A second call is
// harmless. A function that the Client has called must not wait for Close.
func (c *Client) Close() error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.cancel()
	c.work.Wait()
	if t, ok := c.base.(*http.Transport); ok && c.base != http.DefaultTransport {
		t.CloseIdleConnections()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unsaved
}

func (c *Client) setUnsaved(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unsaved = err
}

// hold makes Close wait for a call of c.work.Done. It reports false after Close.
func (c *Client) hold() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.work.Add(1)
	}
	return !c.closed
}

// entry returns the state that everything using key shares. A Transport has no
// Close, so the entry is dropped when the last of them is collected.
func (c *Client) entry(key string) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key].Value(); e != nil {
		return e
	}
	e := &entry{key: key, writing: make(chan struct{}, 1)}
	ref := weak.Make(e)
	c.entries[key] = ref
	runtime.AddCleanup(e, func(key string) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.entries[key] == ref {
			delete(c.entries, key)
		}
	}, key)
	return e
}

const loginKeyPrefix = "login-"

// A server is a Target made ready for use: Config and Base are not nil.
type server struct {
	Target
	c   *Client
	e   *entry
	url *url.URL
	log *slog.Logger
}

// server prepares t. The result is usable for reporting even with an error.
func (c *Client) server(t Target) (*server, error) {
	t.Config = cmp.Or(t.Config, &Config{})
	if t.Base == nil {
		t.Base = c.base
	}
	s := &server{Target: t, c: c, log: c.opts.Logger.With("server", t.Name)}
	s.e = c.entry(loginKeyPrefix + digest(t.Tenant, t.Name, t.URL, t.Config.identity()))
	var err error
	if s.url, err = parseHTTP(t.URL); err != nil {
		return s, s.fail(StepConfig, err)
	}
	return s, s.fail(StepConfig, t.Config.Validate())
}

// StoreDir returns the folder in which tokens may lie unencrypted, so that it can
// be hidden from servers. It is empty unless the Store has a method Dir() string,
// as the file store and keyring.Auto do.
func (c *Client) StoreDir() string {
	if store, ok := c.opts.Store.(interface{ Dir() string }); ok {
		return store.Dir()
	}
	return ""
}
