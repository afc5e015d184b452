package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/transport"
)

const (
	// probeTimeout is how long server/discover has before initialize is sent too.
	probeTimeout = 3 * time.Second
	// lateGrace is how long one of the two has once the other is answered.
	lateGrace = time.Second
)

// A plan is how to open one connection.
type plan struct {
	version string // the version to ask for first
	strict  bool   // no other will do
	// impatient takes a probe that fails as an overloaded server would for one that
	// a legacy server could not handle. It is set once that has happened before.
	impatient bool
}

// A handshake is the conversation that agrees on a version.
//
// go-sdk's Client.Connect leads it: server/discover, again if the server names
// another version, and otherwise initialize and its notification. The handshake
// stands between that and the server, to add what go-sdk lacks: a limit on the
// probe, raw capabilities in both directions, a strict pin, and a way to stop
// rather than fall back.
type handshake struct {
	c    *Client
	plan plan

	probes    sync.WaitGroup
	probeCtx  context.Context
	probeErr  *Error        // why the last probe did not settle the matter
	silent    bool          // a probe was not answered in time
	lateProbe chan struct{} // closed if it then succeeded
	legacy    string        // the version to ask for in initialize, if not go-sdk's choice
	failure   *Error        // why the handshake must stop
}

func (c *Client) handshake(ctx context.Context, p plan) *Error {
	probeCtx, cancel := context.WithCancel(ctx)
	h := &handshake{c: c, plan: p, probeCtx: probeCtx, lateProbe: make(chan struct{})}
	defer h.probes.Wait()
	defer cancel()

	err := h.run(ctx)
	if err == nil || p.strict || ctx.Err() != nil || c.Err() != nil {
		return err
	}
	// initialize failed. The server may be a modern one that was slow to start, or
	// one that takes only an older version.
	offered := offeredVersions(err)
	next, limited := bestCommon(offered), ctx
	switch _, transient := IsTransient(orNil(h.probeErr)); {
	case err == h.probeErr:
		return err
	case next == "" && len(offered) > 0:
		return versionError(p, offered)
	case next != "":
	case isClosed(h.lateProbe):
		next = latest()
	case h.silent && (err.Kind == KindRPC || err.Kind == KindHTTP):
		next = latest()
		limited, cancel = context.WithTimeout(ctx, lateGrace)
		defer cancel()
	case transient, h.probeErr != nil && isDenied(h.probeErr) && err.Status == http.StatusBadRequest:
		return h.probeErr
	default:
		return err
	}
	h.plan, h.legacy = plan{version: next, strict: isModern(next)}, ""
	again := h.run(limited)
	if again != nil && limited != ctx && ctx.Err() == nil {
		return err
	}
	return again
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// run has go-sdk connect once. The SDK's session is closed again, which leaves
// the transport open.
func (h *handshake) run(ctx context.Context) *Error {
	h.failure = nil
	sdk := mcp.NewClient(h.c.cfg.implementation(), &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	conn := &handshakeConn{h: h, ctx: ctx, replies: make(chan jsonrpc.Message, 1), closed: make(chan struct{})}
	// conn watches ctx itself, so go-sdk never has a request to cancel.
	session, err := sdk.Connect(context.WithoutCancel(ctx), conn, &mcp.ClientSessionOptions{ProtocolVersion: h.plan.version})
	if err == nil {
		_ = session.Close()
	} else if h.failure == nil {
		h.failure = transport.Lost(true, err)
	}
	return h.failure
}

// handshakeConn is the mcp.Connection that go-sdk shakes hands over. Each Write
// makes the whole exchange with the server, on the goroutine that called Connect.
type handshakeConn struct {
	h       *handshake
	ctx     context.Context
	replies chan jsonrpc.Message
	closed  chan struct{}
	once    sync.Once
}

func (c *handshakeConn) Connect(context.Context) (mcp.Connection, error) { return c, nil }

func (c *handshakeConn) SessionID() string { return "" }

func (c *handshakeConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return nil
}

func (c *handshakeConn) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case msg := <-c.replies:
		return msg, nil
	case <-c.closed:
		return nil, io.EOF
	}
}

func (c *handshakeConn) Write(_ context.Context, msg jsonrpc.Message) error {
	req, ok := msg.(*jsonrpc.Request)
	if !ok {
		return errors.New("go-sdk sent a response during the handshake")
	}
	h, reply := c.h, &jsonrpc.Response{ID: req.ID}
	switch {
	case h.failure != nil:
	case req.Method == methodDiscover:
		reply.Result, reply.Error = h.discover(c.ctx, req.Params)
	case req.Method == methodInitialize:
		reply.Result, h.failure = h.initialize(c.ctx, req.Params)
	default:
		h.failure = h.announce(c.ctx, req)
	}
	if h.failure != nil {
		reply.Result, reply.Error = nil, errors.New("the handshake has failed")
	}
	if req.IsCall() {
		c.replies <- reply
	}
	return nil
}

// announce sends notifications/initialized. Some servers answer it with an error
// status and work all the same.
func (h *handshake) announce(ctx context.Context, req *jsonrpc.Request) *Error {
	err := h.c.notify(ctx, req.Method, req.Params)
	if _, transient := IsTransient(orNil(err)); err != nil && err.Status != 0 && !transient && !isDenied(err) {
		return nil
	}
	return err
}

// discover probes the server. An error makes go-sdk probe again, if it names a
// modern version, and otherwise fall back, unless h.failure is set.
func (h *handshake) discover(ctx context.Context, params json.RawMessage) (json.RawMessage, error) {
	asked, _ := rawjson.String(rawjson.Get(params, "_meta", mcp.MetaKeyProtocolVersion))
	result, err := h.probe(ctx, asked)
	g := decodeLeniently[greeting](result)
	offered := readVersions(g.SupportedVersions)
	if err != nil {
		offered = offeredVersions(err)
	}
	best := bestCommon(offered)
	if h.plan.strict {
		if best = ""; slices.Contains(offered, h.plan.version) {
			best = h.plan.version
		}
	}
	retried := h.probeErr != nil && isModernError(h.probeErr)
	h.probeErr = err
	switch {
	case isModern(best) && err == nil:
		g.describe(&h.c.info, best)
		return fmt.Appendf(nil, `{"supportedVersions":[%q]}`, best), nil
	case isModern(best) && !retried:
		return nil, &jsonrpc.Error{Code: mcp.CodeUnsupportedProtocolVersion, Data: fmt.Appendf(nil, `{"supported":[%q]}`, best)}
	case isModern(best):
		h.failure = err
	case best != "":
		h.legacy = best
	case len(offered) > 0:
		h.failure = versionError(h.plan, offered)
	case err != nil && !h.meansLegacy(err):
		h.failure = err
	case h.plan.strict:
		h.failure = &Error{Kind: KindVersion, Err: fmt.Errorf("the server does not speak protocol version %s: %w",
			h.plan.version, cmp.Or(orNil(err), errors.New("it lists no versions")))}
	}
	return nil, errors.New("the server is not modern")
}

// meansLegacy reports whether a probe's failure is a reason to try initialize.
func (h *handshake) meansLegacy(err *Error) bool {
	if _, transient := IsTransient(err); transient {
		busy := err.RetryAfter > 0 || err.Status == http.StatusTooManyRequests || err.Status == http.StatusServiceUnavailable
		return h.plan.impatient && !busy && err.Kind != KindUnreachable
	}
	if isModernError(err) {
		return rpcError(err).Code == mcp.CodeUnsupportedProtocolVersion // one that lists no versions
	}
	return (err.Kind == KindRPC || err.Kind == KindHTTP) && !errors.Is(err, transport.ErrOtherOrigin) &&
		err.Status != http.StatusUnauthorized && (!h.plan.strict || !isDenied(err))
}

// probe sends server/discover. It returns nothing if the server stays silent,
// and leaves the request open, since the server may only be slow to start.
func (h *handshake) probe(ctx context.Context, version string) (json.RawMessage, *Error) {
	d, req := modernDialect(&h.c.cfg, version, ""), &Request{Method: methodDiscover}
	if h.plan.strict {
		return h.c.call(ctx, d, req, nil)
	}
	var result json.RawMessage
	var err *Error
	answered := make(chan struct{})
	h.probes.Go(func() {
		defer close(answered)
		result, err = h.c.call(h.probeCtx, d, req, nil)
	})
	if transport.Await(answered, probeTimeout) {
		return result, err
	}
	h.silent = true
	h.probes.Go(func() {
		if <-answered; isModern(bestCommon(readVersions(decodeLeniently[greeting](result).SupportedVersions))) {
			close(h.lateProbe)
		}
	})
	return nil, nil
}

// initialize sends go-sdk's request, with the host's capabilities in it.
func (h *handshake) initialize(ctx context.Context, params json.RawMessage) (json.RawMessage, *Error) {
	params = rawjson.Set(params, "capabilities", h.c.cfg.capabilities())
	if h.legacy != "" {
		params = rawjson.Set(params, "protocolVersion", rawjson.Quote(h.legacy))
	}

	// A modern server need not answer initialize at all.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	h.probes.Go(func() {
		select {
		case <-h.lateProbe:
			transport.Sleep(ctx, lateGrace)
			cancel()
		case <-ctx.Done():
		}
	})
	result, err := h.c.call(ctx, new(dialect), &Request{Method: methodInitialize, Params: params}, nil)
	if offered := offeredVersions(err); h.plan.strict && len(offered) > 0 {
		return nil, versionError(h.plan, offered)
	}
	if err != nil {
		return nil, err
	}
	g := decodeLeniently[greeting](result)
	if v := g.ProtocolVersion; !isSupported(v) || h.plan.strict && v != h.plan.version {
		return nil, versionError(h.plan, []string{v})
	}
	// A server that echoes its newest version here has still opened a session.
	if isModern(g.ProtocolVersion) {
		g.ProtocolVersion = LatestLegacy()
	}
	g.describe(&h.c.info, g.ProtocolVersion)
	if streamable, ok := h.c.conn.(*transport.Streamable); ok {
		streamable.SetLegacyVersion(g.ProtocolVersion)
	}
	return fmt.Appendf(nil, `{"protocolVersion":%q}`, g.ProtocolVersion), nil
}
