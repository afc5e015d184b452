package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/transport"
)

const (
	maxTries = 7
	// maxUnreachableTries is lower, since a port that refuses is seldom about to open.
	maxUnreachableTries = 3
	firstRetry          = 100 * time.Millisecond
	maxRetryDelay       = 2 * time.Second
	// endpointTimeout bounds the guess that a server speaks the old transport.
	endpointTimeout = 5 * time.Second
)

// Dial connects to a server and agrees on a protocol version. ctx bounds only
// that. Passing HTTP errors are retried. A failure is an *Error, and leaves no
// process behind.
func Dial(ctx context.Context, cfg *Config) (*Client, error) {
	via, invalid := transportOf(cfg)
	if _, ok := objectMembers(cfg.Capabilities); !ok || !json.Valid(cfg.capabilities()) {
		invalid = errors.New("the client's capabilities are not a JSON object")
	}
	if invalid != nil {
		return nil, transport.Lost(false, invalid)
	}
	if cfg.Pin != "" && !isSupported(cfg.Pin) {
		return nil, &Error{Kind: KindVersion, Err: fmt.Errorf("the pinned protocol version %q is not one of %s", cfg.Pin, ourVersions())}
	}
	d := &dialer{cfg: cfg, via: via}
	for ; ; d.retries++ {
		c, err := d.dial(ctx)
		if err == nil {
			return c, nil
		}
		wait, again := d.retryDelay(err)
		if deadline, ok := ctx.Deadline(); !again || ok && time.Until(deadline) < wait {
			return nil, err
		}
		if !transport.Sleep(ctx, wait) {
			return nil, &Error{Kind: KindCanceled, Err: fmt.Errorf("%w, after this failure: %w", context.Cause(ctx), err.Err)}
		}
	}
}

// A dialer makes the attempts of one Dial.
type dialer struct {
	cfg     *Config
	via     string
	retries int
}

func (d *dialer) retryDelay(err *Error) (time.Duration, bool) {
	tries := maxTries
	if err.Kind == KindUnreachable || err.Kind == KindExpired || d.via == viaCustom {
		tries = maxUnreachableTries
	}
	retryAfter, transient := IsTransient(err)
	again := (transient || err.Kind == KindExpired) && d.via != viaStdio && d.retries+1 < tries
	return max(retryAfter, transport.Backoff(d.retries, firstRetry, maxRetryDelay)), again
}

// dial tries the configured transport and then, if the server's answer suggests
// it, the old one.
func (d *dialer) dial(ctx context.Context) (*Client, *Error) {
	c, err := d.negotiate(ctx, d.via)
	if err == nil || d.via != viaHTTP || d.cfg.HTTPKind != "" || isModern(d.cfg.Pin) || !suggestsOldSSE(err) {
		return c, err
	}
	guess, cancel := context.WithTimeout(ctx, endpointTimeout)
	defer cancel()
	c, sseErr := connect(guess, d.cfg, viaSSE)
	if sseErr == nil {
		return d.shake(ctx, c, d.unprobedPlan())
	}
	if _, transient := IsTransient(sseErr); transient && sseErr.Status != 0 || ctx.Err() != nil ||
		errors.Is(sseErr, transport.ErrOtherOrigin) || transport.RefusedLocally(sseErr) || isDenied(sseErr) {
		return nil, sseErr
	}
	return nil, err
}

func isDenied(err *Error) bool {
	return err.Status == http.StatusUnauthorized || err.Status == http.StatusForbidden
}

// suggestsOldSSE reports whether err is how an endpoint that expects a GET
// answers a POST.
func suggestsOldSSE(err *Error) bool {
	if err.Kind != KindHTTP && err.Kind != KindRPC || isModernError(err) || errors.Is(err, transport.ErrOtherOrigin) {
		return false
	}
	switch err.Status {
	case http.StatusOK, http.StatusAccepted, http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed,
		http.StatusNotAcceptable, http.StatusUnsupportedMediaType, http.StatusNotImplemented:
		return true
	}
	return false
}

// unprobedPlan asks for the pinned version, or else the newest legacy one.
func (d *dialer) unprobedPlan() plan {
	if d.cfg.Pin != "" {
		return plan{version: d.cfg.Pin, strict: true}
	}
	return plan{version: LatestLegacy()}
}

// negotiate finds the server's era, on as many connections as that takes.
func (d *dialer) negotiate(ctx context.Context, via string) (*Client, *Error) {
	attempt := func(p plan) (c *Client, wrongEra bool, err *Error) {
		opened, err := connect(ctx, d.cfg, via)
		if err != nil {
			return nil, false, err
		}
		if c, err = d.shake(ctx, opened, p); err == nil {
			return c, false, nil
		}
		// A server that died without reading anything did not die of our first request.
		unread := opened.lastID == 1 && err.Kind == KindUnreachable
		return nil, !unread && mayBeWrongEra(err, via), err
	}
	if d.cfg.Pin != "" || via == viaSSE {
		c, _, err := attempt(d.unprobedPlan())
		return c, err
	}
	detect := plan{version: latest(), impatient: d.retries > 0}
	first, second := detect, d.unprobedPlan()
	if isSupported(d.cfg.Hint) && !isModern(d.cfg.Hint) {
		first, second = plan{version: d.cfg.Hint}, detect
	}
	c, wrongEra, err := attempt(first)
	// Over HTTP a probe leaves nothing behind that a new connection would be rid of.
	if wrongEra && (via != viaHTTP || second == detect) {
		c, _, err = attempt(second)
	}
	return c, err
}

// mayBeWrongEra reports whether opening in the other era could avoid err.
func mayBeWrongEra(err *Error, via string) bool {
	_, transient := IsTransient(err)
	switch err.Kind {
	case KindBroken, KindUnreachable:
		return via != viaHTTP
	case KindRPC, KindHTTP:
		return !transient && !isDenied(err) && !errors.Is(err, transport.ErrOtherOrigin)
	}
	return false
}

// shake runs the handshake on c, and closes c if it fails.
func (d *dialer) shake(ctx context.Context, c *Client, p plan) (*Client, *Error) {
	err := c.handshake(ctx, p)
	if err == nil {
		err = c.establish(ctx)
	}
	if err == nil {
		return c, nil
	}
	if err.Kind == KindCanceled && d.cfg.Background != nil {
		d.cfg.Background(c.Close)
	} else {
		c.Close()
	}
	if tail := c.Stderr(); tail != "" && err.Kind == KindCanceled {
		err.Err = &StderrError{Err: err.Err, Stderr: tail}
	}
	return nil, err
}

// logLevelTimeout keeps a server that ignores logging/setLevel from failing Dial.
const logLevelTimeout = 2 * time.Second

// establish readies a client whose handshake is over.
func (c *Client) establish(ctx context.Context) *Error {
	c.mu.Lock()
	c.established = true
	c.mu.Unlock()

	level := c.cfg.LogLevel
	if rawjson.Get(c.info.Capabilities, "logging") == nil {
		level = ""
	}
	if c.info.Modern {
		c.dialect = modernDialect(&c.cfg, c.info.ProtocolVersion, level)
		return nil
	}
	c.dialect = new(dialect)
	if streamable, ok := c.conn.(*transport.Streamable); ok {
		streamable.OpenStream(ctx)
	}
	if level == "" {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, logLevelTimeout)
	defer cancel()
	req := &Request{Method: "logging/setLevel", Params: rawjson.Set(nil, "level", rawjson.Quote(level))}
	if _, err := c.call(limited, c.dialect, req, nil); err != nil {
		if c.Err() != nil || ctx.Err() != nil {
			return err
		}
		c.cfg.Logger.Debug("the server did not take the log level", "kind", err.Kind)
	}
	return nil
}
