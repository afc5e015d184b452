package resources

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Options bounds listings and the cache. Nil means the defaults.
type Options struct {
	// ListTimeout bounds a listing across servers, their start-up included.
	// Zero means 30 s, and a negative value leaves it to the context.
	ListTimeout time.Duration
	// MaxPages bounds the pages taken from one server. Zero or less means 1,000.
	MaxPages int
	// MaxItems bounds the items taken from one server. Zero or less means 10,000.
	MaxItems int
	// CacheBytes bounds the cache. Zero means 16 MiB, and a negative value turns
	// it off.
	CacheBytes int

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

func (o *Options) withDefaults() Options {
	var set Options
	if o != nil {
		set = *o
	}
	if set.ListTimeout == 0 {
		set.ListTimeout = 30 * time.Second
	}
	if set.MaxPages <= 0 {
		set.MaxPages = 1000
	}
	if set.MaxItems <= 0 {
		set.MaxItems = 10_000
	}
	if set.CacheBytes == 0 {
		set.CacheBytes = 16 << 20
	}
	return set
}

// Client is a host's way to one Session's resources and prompts. It follows the
// Session's reloads and reconnects, needs no closing, and is safe for concurrent
// use. Its errors match the sentinels of package mcpruntime.
type Client struct {
	session *mcpruntime.Session
	opts    Options
	cache   *cache
	tool    string // the model's tool that is asking, or empty for the host
	salt    string // keeps the keys of different Clients apart
}

// NewClient returns a Client for a Session.
func NewClient(s *mcpruntime.Session, opts *Options) *Client {
	set := opts.withDefaults()
	return &Client{session: s, opts: set, cache: newCache(set.CacheBytes), salt: rand.Text()}
}

// Key returns a value that changes whenever what was fetched from the named
// servers, or with no name from any server, may be out of date: after a new
// connection or login, a change that a server announced, or a reload that adds,
// removes or replaces one. It never blocks or connects.
//
// Take the key before fetching, and keep what was fetched while the key stays
// the same. Keys of different Clients never match.
func (c *Client) Key(servers ...string) string {
	state := []byte(c.salt)
	for _, status := range c.session.Status() {
		if len(servers) == 0 || slices.Contains(servers, status.Name) {
			state = fmt.Appendf(state, "%q%d", status.Name, status.Epoch)
		}
	}
	sum := sha256.Sum256(state)
	return hex.EncodeToString(sum[:16])
}

// Subscribe asks for an [mcpruntime.EventResourceUpdated] on the Session's sink
// whenever a resource changes, until unsubscribe is called or the Session closes.
// By the time of the event, [Client.Read] no longer gives the old content.
func (c *Client) Subscribe(ctx context.Context, server, uri string) (unsubscribe func(), err error) {
	return c.session.Subscribe(ctx, server, uri)
}

func (c *Client) status(server string) (mcpruntime.ServerStatus, bool) {
	for _, status := range c.session.Status() {
		if status.Name == server {
			return status, true
		}
	}
	return mcpruntime.ServerStatus{}, false
}

// connect waits for a server, and returns the status of its connection.
func (c *Client) connect(ctx context.Context, server string) (mcpruntime.ServerStatus, error) {
	if err := c.session.WaitForServer(ctx, server); err != nil {
		return mcpruntime.ServerStatus{}, err
	}
	status, ok := c.status(server)
	if !ok {
		return status, failf(mcpruntime.ErrNotFound, "server %q has been removed", server)
	}
	return status, nil
}

// fetch sends a cacheable request, unless its result is still fresh. The result
// is shared, and must not be changed.
//
// The key holds the epoch from before the request, so a change that is announced
// while the request is in flight leaves its result out of reach.
func (c *Client) fetch(ctx context.Context, server, method string, params json.RawMessage) (json.RawMessage, error) {
	status, err := c.connect(ctx, server)
	if err != nil {
		return nil, err
	}
	key := cacheKey{weak.Make(c.session), c.tool, server, status.Source.PluginID, status.Epoch, method, string(params)}
	if result, ok := c.cache.get(key, time.Now()); ok {
		return result, nil
	}
	result, err := c.session.Request(ctx, &mcpruntime.Request{Server: server, Method: method, Params: params})
	if err != nil {
		if errors.Is(err, mcpruntime.ErrServer) && rawjson.Get(params, "cursor") != nil {
			c.cache.dropList(key) // A cached page may hold a cursor that has expired.
		}
		return nil, err
	}
	c.cache.put(key, result, time.Now())
	return result, nil
}

// kindError is a message that matches one of mcpruntime's sentinels.
type kindError struct {
	kind    error
	message string
}

func (e *kindError) Error() string { return e.message }
func (e *kindError) Unwrap() error { return e.kind }

func failf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

func isUnknownMethod(err error) bool {
	rpc, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && rpc.Code == jsonrpc.CodeMethodNotFound
}
