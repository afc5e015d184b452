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
	"github.com/mcpmoor/mcpmoor/internal/wait"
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
	d := &dialer{cfg: cfg, via: via, backoff: wait.Backoff{First: firstRetry, Max: maxRetryDelay}}
	for ; ; d.retries++ {
		c, err := d.dial(ctx)
		if err == nil {
			return c, nil
		}
		delay, again := d.retryDelay(err)
		if deadline, ok := ctx.Deadline(); !again || ok && time.Until(deadline) < delay {
			return nil, err
		}
		if wait.Sleep(ctx, delay) != nil {
			return nil, &Error{Kind: KindCanceled, Err: fmt.Errorf("%w, after this failure: %w", context.Cause(ctx), err.Err)}
		}
	}
}

// A dialer makes the attempts of one Dial.
type dialer struct {
	cfg     *Config
	via     string
	retries int
	backoff wait.Backoff
}

func (d *dialer) retryDelay(err *Error) (time.Duration, bool) {
	tries := maxTries
	if err.Kind == KindUnreachable || err.Kind == KindExpired || d.via == viaCustom {
		tries = maxUnreachableTries
	}
	retryAfter, transient := IsTransient(err)
	again := (transient || err.Kind == KindExpired) && d.via != viaStdio && d.retries+1 < tries && err.Diagnosis == ""
	return max(retryAfter, wait.Jitter(d.backoff.Next())), again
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
		return d.handshake(ctx, c, newOffers(d.cfg), false)
	}
	if _, transient := IsTransient(sseErr); transient && sseErr.Status != 0 || ctx.Err() != nil ||
		errors.Is(sseErr, transport.ErrOtherOrigin) || isDenied(sseErr) {
		return nil, sseErr
	}
	if sseErr.Kind == KindCanceled && err.Diagnosis == "" {
		err.Diagnosis = sseErr.Diagnosis
	}
	return nil, err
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

// negotiate finds the server's era, on as many connections as that takes.
func (d *dialer) negotiate(ctx context.Context, via string) (*Client, *Error) {
	fixed := d.cfg.Pin != "" || via == viaSSE
	probeFirst := !fixed && opensWithProbe(d.cfg.Hint)
	c, wrongEra, err := d.attempt(ctx, via, probeFirst)
	// Over HTTP a probe leaves nothing behind that a new connection would be rid of.
	if fixed || !wrongEra || via == viaHTTP && probeFirst {
		return c, err
	}
	if c, _, err = d.attempt(ctx, via, !probeFirst); err == nil && probeFirst && !c.info.Modern {
		c.info.Hint = hintSkipProbe
	}
	return c, err
}

// attempt opens in one way. It connects again for as long as the server refuses an
// offer and then hangs up.
func (d *dialer) attempt(ctx context.Context, via string, probeFirst bool) (c *Client, wrongEra bool, err *Error) {
	for offers := newOffers(d.cfg); ; probeFirst = false {
		opened, err := connect(ctx, d.cfg, via)
		if err != nil {
			return nil, false, err
		}
		refused := offers.refused
		if c, err = d.handshake(ctx, opened, offers, probeFirst); err == nil {
			return c, false, nil
		}
		hungUp := via != viaHTTP && (err.Kind == KindBroken || err.Kind == KindUnreachable)
		if !hungUp || offers.refused == refused || len(offers.left) == 0 {
			// A server that died without reading anything did not die of our first request.
			unread := opened.lastID == 1 && err.Kind == KindUnreachable
			return nil, !unread && mayBeWrongEra(err, via), err
		}
	}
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

// handshake runs the handshake on c, and closes c if it fails.
func (d *dialer) handshake(ctx context.Context, c *Client, offers *offers, probeFirst bool) (*Client, *Error) {
	err := (&handshake{c: c, offers: offers, retries: d.retries}).run(ctx, probeFirst)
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
	level := c.cfg.LogLevel
	if rawjson.Get(c.info.Capabilities, "logging") == nil {
		level = ""
	}
	if c.dialect = new(dialect); c.info.Modern {
		c.dialect = modernDialect(&c.cfg, c.info.ProtocolVersion, level)
	}
	c.mu.Lock()
	c.established, c.strayOutput = true, strayOutput{}
	c.mu.Unlock()
	if c.info.Modern {
		return nil
	}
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
