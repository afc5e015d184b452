package mcpruntime

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/proc"
)

// liveClient is one process or HTTP session behind a conn.
type liveClient struct {
	client *client.Client
	list   *toolList
	ctx    context.Context // ends when the conn lets the client go
	hangUp context.CancelCauseFunc
	calls  tally // requests that Sessions have in flight on it

	senders senders // guarded by conn.mu
}

func (l *liveClient) close() {
	l.hangUp(nil)
	l.client.Close()
}

// dial connects and lists tools within the start-up timeout. On success the
// caller owns one of the Manager's slots.
func (c *conn) dial(ctx context.Context) (*liveClient, error) {
	server := c.spec.Load()
	timeout := &TimeoutError{Setting: "StartupTimeout", After: server.startupTimeout()}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout.After, timeout)
	defer cancel()

	if err := c.m.admit(ctx, c.key.tenant, server); err != nil {
		return nil, err
	}
	if err := c.m.takeSlot(c.key.tenant); err != nil {
		return nil, err
	}
	live, err := c.dialOnce(ctx, server)
	if kindOf(err) == client.KindExpired { // The server restarted between two requests.
		live, err = c.dialOnce(ctx, server)
	}
	if err != nil {
		c.m.slots.give(c.key.tenant)
		if ctx.Err() != nil && !errors.Is(err, context.Cause(ctx)) {
			err = errors.Join(context.Cause(ctx), err)
		}
	}
	return live, err
}

func (c *conn) dialOnce(ctx context.Context, server *Server) (*liveClient, error) {
	live := &liveClient{}
	live.ctx, live.hangUp = context.WithCancelCause(c.ctx)
	var err error
	if live.client, err = client.Dial(ctx, c.clientConfig(server, live)); err != nil {
		live.hangUp(nil)
		return nil, err
	}

	c.watch(ctx, live)
	c.mu.Lock()
	c.abandonRefreshesLocked() // The listing below covers every change announced so far.
	c.mu.Unlock()
	if live.list, err = c.fetchTools(ctx, live.client); live.list == nil || err != nil && live.client.Err() != nil {
		c.spawn(live.close) // Stopping a stalled process takes seconds that no caller should wait.
		return nil, err
	}
	return live, nil
}

func (c *conn) clientConfig(server *Server, live *liveClient) *client.Config {
	m := c.m
	cfg := &client.Config{
		Name: m.opts.ClientName, Version: m.opts.ClientVersion, Capabilities: c.hello.capabilities,
		Pin: server.ProtocolVersion, Hint: c.versionHint(), LogLevel: server.LogLevel,
		MaxMessageBytes: m.limits.MessageBytes, MaxDepth: m.limits.JSONDepth, StderrTailBytes: m.limits.StderrBytes,
		Logger: c.logger, Redact: c.secret.mask, Background: c.spawn,
		OnNotification: c.onNotification,
		OnRequest: func(ctx context.Context, req *client.ServerRequest) (json.RawMessage, error) {
			return c.onRequest(ctx, live, req)
		},
	}
	switch {
	case server.Stdio != nil:
		cfg.Launch = func(ctx context.Context) (*proc.Process, error) { return m.launch(ctx, c.key.tenant, server) }
	case server.HTTP != nil:
		cfg.URL, cfg.RoundTripper = server.HTTP.URL, c.http
		switch server.HTTP.Kind {
		case TransportHTTP:
			cfg.HTTPKind = "streamable"
		case TransportSSE:
			cfg.HTTPKind = "sse"
		}
	default:
		cfg.Transport = func(ctx context.Context) (t mcp.Transport, err error) {
			t, err = fromHost(c.logger, "the server's Transport function", func() (mcp.Transport, error) { return server.Transport(ctx) })
			if err == nil && t == nil {
				err = errors.New("its Transport function returned nil")
			}
			return guardTransport(c.logger, t), err
		}
	}
	return cfg
}

// versionHint is the protocol version to try first: the one that worked last
// time. After each timeout the other way of opening is tried, since a server may
// have changed era, or be one that the probe leaves hanging.
func (c *conn) versionHint() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch info := c.state().info; {
	case c.startTimeouts%2 == 0:
		return info.ProtocolVersion
	case info.ProtocolVersion == "" || info.Modern:
		return client.LatestLegacy()
	}
	return ""
}
