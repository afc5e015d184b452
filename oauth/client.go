package oauth

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime"
	"sync"
	"time"
	"weak"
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
	guardCallbacks(&c.opts)
	c.store = guardedStore{c}
	if c.opts.Dial != nil || c.opts.LookupIP != nil || c.opts.TLSConfig != nil {
		c.base = c.dialer().newTransport(nil)
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Transport returns the transport for t. It does no I/O, and needs no closing.
// Transports for the same login share their token.
func (c *Client) Transport(t Target) *Transport {
	s, err := c.server(t)
	return &Transport{s, err}
}

// Login logs in to t on a desktop, and saves the login. It listens on loopback
// for the browser's return. With a grant that needs no person, it gets a token.
func (c *Client) Login(ctx context.Context, t Target, opts *LoginOptions) error {
	s, err := c.server(t)
	if err == nil {
		_, err = s.login().run(ctx, cmp.Or(opts, &LoginOptions{}))
	}
	s.report(err)
	return err
}

// Begin starts a login in a service, and returns the URL to send the person to.
// The login waits in the Store for [Client.Complete], on any replica. The URL's
// state parameter comes back in the callback, and can be used to find the Target.
func (c *Client) Begin(ctx context.Context, t Target, opts *LoginOptions) (authorizationURL string, err error) {
	s, err := c.server(t)
	if err == nil {
		authorizationURL, err = s.login().begin(ctx, cmp.Or(opts, &LoginOptions{}))
	}
	if err != nil {
		s.report(err)
	}
	return authorizationURL, err
}

// Complete finishes the login that [Client.Begin] started for the same Target,
// given the URL of the callback, of which only the query counts. It works once.
// The tenant must come from the browser's own session, never from the URL: that
// keeps one user from completing a login for another.
func (c *Client) Complete(ctx context.Context, t Target, callbackURL string) error {
	s, err := c.server(t)
	if err != nil {
		return err
	}
	cb, err := parseCallbackURL(callbackURL)
	if err != nil {
		return s.fail(StepAuthorization, err)
	}
	ctx, done, err := s.login().start(ctx)
	if err != nil {
		return err
	}
	p, err := s.handover().takePending(ctx, cb.state)
	if err == nil {
		err = s.login().finish(ctx, p, cb)
	}
	done()
	if p != nil { // A stray callback ends no login.
		s.report(err)
	}
	return err
}

// Logout forgets t's login, and revokes its tokens if the issuer has an endpoint
// for that. A failure to revoke is only logged.
func (c *Client) Logout(ctx context.Context, t Target) error {
	s, err := c.server(t)
	if err != nil {
		return err
	}
	var old *record // A store that loses its answer to the deletion shows none the second time.
	if _, err := s.store().update(ctx, func(r *record) *record { old = cmp.Or(r, old); return nil }); err != nil {
		return err
	}
	s.forgetFailures()
	if old != nil {
		s.e.usesOAuth.Store(true)
		s.tokens().revoke(ctx, old, old.Token)
	}
	return nil
}

// Status reports whether t has a login. Without one, it asks the server whether
// it uses OAuth.
func (c *Client) Status(ctx context.Context, t Target) (State, error) {
	s, err := c.server(t)
	if err != nil {
		return StateUnknown, err
	}
	if s.Config.Disabled {
		return StateUnsupported, nil
	}
	rec, err := s.store().load(ctx)
	switch {
	case err != nil:
		return StateUnknown, err
	case rec.hasToken() && (!rec.Token.expired(time.Now()) || s.canRenew(rec)):
		return (&Transport{s: s}).State(), nil
	case rec != nil:
		return StateNotLoggedIn, nil
	case s.url.Scheme != "https" && !isLoopbackHost(s.url.Hostname()):
		return StateUnsupported, nil
	}
	switch _, err := s.discoverer().discover(ctx, nil); {
	case errors.Is(err, errNoOAuth):
		return StateUnsupported, nil
	case err != nil:
		return StateUnknown, err
	}
	return StateNotLoggedIn, nil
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

func (c *Client) dialer() dialer { return dialer{&c.opts} }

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

func (c *Client) isDeclined(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.declined[key]
}

func (c *Client) setDeclined(key string, declined bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if declined {
		c.declined[key] = true
	} else {
		delete(c.declined, key)
	}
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
