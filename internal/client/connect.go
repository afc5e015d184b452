package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/transport"
)

// The values of Info.Transport.
const (
	viaStdio  = "stdio"
	viaHTTP   = "http"
	viaSSE    = "sse"
	viaCustom = "custom"
)

// transportOf returns the transport to try first.
func transportOf(cfg *Config) (string, error) {
	switch {
	case cfg.Launch != nil:
		return viaStdio, nil
	case cfg.Transport != nil:
		return viaCustom, nil
	case cfg.URL == "":
		return "", errors.New("the server has no command, URL or transport")
	case cfg.HTTPKind == "sse":
		return viaSSE, nil
	case cfg.HTTPKind == "" || cfg.HTTPKind == "streamable":
		return viaHTTP, nil
	}
	return "", fmt.Errorf(`the HTTP transport %q is not "streamable" or "sse"`, cfg.HTTPKind)
}

// connect returns a client that has a transport and has sent nothing.
func connect(ctx context.Context, cfg *Config, via string) (*Client, *Error) {
	c := newClient(cfg)
	conn, err := c.open(ctx, via)
	if err != nil {
		c.Close()
		if ctx.Err() != nil && err.Kind != KindCanceled {
			err = transport.Canceled(ctx, false)
		}
		return nil, err
	}
	c.conn, c.info.Transport = conn, via
	_, c.info.Streamable = conn.(*transport.Streamable)
	close(c.connected)
	return c, nil
}

// open's Conn is of no use when there is an error.
func (c *Client) open(ctx context.Context, via string) (transport.Conn, *Error) {
	cfg := &c.cfg
	opts := transport.Options{Handler: receiver{c}, Logger: cfg.Logger, Redact: cfg.Redact, Tap: cfg.Tap,
		MaxMessageBytes: cfg.MaxMessageBytes, MaxDepth: cfg.MaxDepth, StderrTailBytes: cfg.StderrTailBytes}
	switch via {
	case viaHTTP:
		return transport.NewStreamable(cfg.URL, cfg.RoundTripper, opts)
	case viaSSE:
		return transport.DialOldSSE(ctx, cfg.URL, cfg.RoundTripper, opts)
	case viaCustom:
		return c.openCustom(ctx, opts)
	}
	process, err := cfg.Launch(ctx)
	if err != nil {
		return nil, transport.Lost(false, err)
	}
	return transport.NewStdio(process, opts), nil
}

func (c *Client) openCustom(ctx context.Context, opts transport.Options) (transport.Conn, *Error) {
	// Some transports tie their connection to the context they were connected with.
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(c.life, cancel)
	defer context.AfterFunc(ctx, cancel)()

	t, err := c.cfg.Transport(life)
	if err == nil && t == nil {
		err = errors.New("the server's transport function returned nil")
	}
	if err != nil {
		return nil, transport.Lost(false, err)
	}
	// go-sdk's HTTP connection learns of a legacy session through a private hook
	// that only its own ClientSession can call. Without that it would open no GET
	// stream and send no version header, so ours takes its place where it can.
	if sdk, ok := t.(*mcp.StreamableClientTransport); ok && sdk.OAuthHandler == nil {
		opts.NoCookies = sdk.HTTPClient != nil && sdk.HTTPClient.Jar != nil
		return transport.NewStreamable(sdk.Endpoint, roundTripperOf(sdk.HTTPClient), opts)
	}
	conn, err := t.Connect(life)
	if err != nil {
		return nil, transport.Lost(false, err)
	}
	return transport.NewCustom(conn, opts), nil
}

// clientRoundTripper keeps an http.Client's cookies and timeout.
type clientRoundTripper struct{ client http.Client }

func (c *clientRoundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := c.client.Do(req)
	if cause := errors.Unwrap(err); cause != nil {
		err = cause // without the URL, which may hold a secret
	}
	return resp, err
}

func roundTripperOf(client *http.Client) http.RoundTripper {
	if client == nil {
		return nil
	}
	rt := &clientRoundTripper{client: *client}
	rt.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return rt
}
