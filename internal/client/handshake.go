package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/transport"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

const (
	// probeTimeout is how long server/discover has before initialize is sent too.
	probeTimeout = 3 * time.Second
	// lateGrace is how long one of the two has once the other is answered.
	lateGrace = time.Second
)

// A handshake agrees on a version over one connection, and fills in its Info.
type handshake struct {
	c       *Client
	offers  *offers
	retries int // how often the Dial has failed for a passing cause

	probe  *probe // nil if none was sent
	silent bool   // it was not answered in time
}

// run opens with the probe or with initialize, and falls back on the other.
func (h *handshake) run(ctx context.Context, probeFirst bool) *Error {
	if isModern(h.c.cfg.Pin) {
		return h.runPinned(ctx)
	}
	if probeFirst {
		h.probe = h.c.startProbe(ctx)
		defer h.probe.stop()
		if h.silent = !wait.Within(h.probe.done, h.probeWait(ctx)); !h.silent {
			if settled, err := h.readProbe(); settled {
				return err
			}
		}
	}
	err := h.initialize(ctx)
	if h.silent {
		h.probe.stop()
	}
	if err == nil {
		h.c.info.Hint = h.hint()
	} else if probeFirst && !h.silent && h.c.info.Streamable && err.Kind == KindCanceled && err.Sent && isTimeout(err.Err) {
		err.Diagnosis = cmp.Or(err.Diagnosis, transport.DiagnosisOnlyProbe)
	}
	if err == nil || h.c.cfg.Pin != "" || ctx.Err() != nil || h.c.Err() != nil {
		return err
	}
	return h.fallForward(ctx, err)
}

// probeWait is longer for a server that was modern last time, so that one
// which always starts slowly is not always taken for a legacy one.
func (h *handshake) probeWait(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok && isModern(h.c.cfg.Hint) {
		return max(time.Until(deadline)/2, probeTimeout)
	}
	return probeTimeout
}

// runPinned takes only the pinned modern version.
func (h *handshake) runPinned(ctx context.Context) *Error {
	pin := h.c.cfg.Pin
	switch d := h.c.discover(ctx); {
	case d.isModern():
		return h.adopt(d)
	case len(d.offered) > 0 && d.version == "":
		return versionError(pin, d.offered)
	case d.err != nil && (isDenied(d.err) || !h.meansLegacy(d.err)):
		return d.err
	default:
		return &Error{Kind: KindVersion, Err: fmt.Errorf("the server does not speak protocol version %s: %w",
			pin, cmp.Or(orNil(d.err), errors.New("it lists no versions")))}
	}
}

// readProbe reports whether the probe's answer settles the handshake, and how.
func (h *handshake) readProbe() (settled bool, err *Error) {
	switch d := &h.probe.discovery; {
	case isModern(d.version):
		return true, h.adopt(d)
	case d.version != "":
		h.offers.keepOnly(d.offered)
	case len(d.offered) > 0:
		return true, versionError("", d.offered)
	case d.err != nil && !h.meansLegacy(d.err):
		return true, d.err
	}
	return false, nil
}

// adopt makes the connection a modern one, unless the probe failed.
func (h *handshake) adopt(d *discovery) *Error {
	if d.err == nil {
		d.result.describe(&h.c.info, d.version)
		h.c.info.Hint = d.version
	}
	return d.err
}

// meansLegacy reports whether a probe's failure is a reason to try initialize.
func (h *handshake) meansLegacy(err *Error) bool {
	if _, transient := IsTransient(err); transient {
		// The second time, it may be how a legacy server fails on an unknown method.
		busy := err.RetryAfter > 0 || err.Status == http.StatusTooManyRequests || err.Status == http.StatusServiceUnavailable
		return h.retries > 0 && !busy && err.Kind != KindUnreachable
	}
	if isModernError(err) {
		return rpcError(err).Code == codeUnsupportedVersion // one that lists no versions
	}
	// A gateway may deny any method that it does not know, so only initialize can
	// show that the credentials are bad.
	return (err.Kind == KindRPC || err.Kind == KindHTTP) && !errors.Is(err, transport.ErrOtherOrigin) || isDenied(err)
}

// hint is the Hint of a connection that initialize opened.
func (h *handshake) hint() string {
	switch {
	case h.probe == nil:
		return h.c.cfg.Hint
	case h.probe.isModern():
		return h.probe.version
	case h.probe.err != nil && h.probe.err.Kind == KindCanceled:
		return latestLegacy()
	case h.probe.err != nil && transport.RefusedLocally(h.probe.err): // Each denial may cost a login.
		return hintSkipProbe
	}
	return ""
}

// fallForward finds out whether a server that failed initialize is a modern one.
// If it is not, it returns the failure that says most.
func (h *handshake) fallForward(ctx context.Context, failure *Error) *Error {
	switch {
	case h.probe != nil && h.probe.isModern():
		return h.adopt(&h.probe.discovery)
	case isModern(bestCommon(offeredVersions(failure))):
		if d := h.c.discover(ctx); d.err != nil || d.isModern() {
			return h.adopt(d)
		}
	case h.silent && (failure.Kind == KindRPC || failure.Kind == KindHTTP): // It may have missed the probe.
		ctx, cancel := context.WithTimeout(ctx, lateGrace)
		defer cancel()
		if d := h.c.discover(ctx); d.isModern() {
			return h.adopt(d)
		}
	case h.probe != nil && h.probe.err != nil:
		// A modern server refuses initialize whatever the credentials.
		_, transient := IsTransient(h.probe.err)
		if transient || isDenied(h.probe.err) && (failure.Status == http.StatusBadRequest || isUnknownMethod(failure)) {
			return h.probe.err
		}
	}
	return failure
}

// initialize makes one offer after another, until the server takes one.
func (h *handshake) initialize(ctx context.Context) *Error {
	if h.silent { // A modern server need not answer initialize at all.
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		go func() {
			if wait.For(ctx, h.probe.done) == nil && h.probe.isModern() {
				_ = wait.Sleep(ctx, lateGrace)
				cancel()
			}
		}()
	}
	for {
		err := h.offer(ctx, h.offers.next())
		if err == nil || !isRefusal(err, h.retries) && !h.refusesAsUnknownMethod(err) {
			return err
		}
		if failure := h.offers.refuse(err); failure != nil {
			return failure
		}
	}
}

// refusesAsUnknownMethod reports whether "method not found" may be about the offer.
// It is also what a modern server says to initialize, so that must be ruled out.
func (h *handshake) refusesAsUnknownMethod(err *Error) bool {
	legacy := h.probe != nil && !h.silent || h.c.info.Transport == viaSSE
	return legacy && isUnknownMethod(err) && (err.Status == 0 || err.Status == http.StatusBadRequest)
}

// offer sends initialize and, if the server agrees, its notification.
func (h *handshake) offer(ctx context.Context, o offer) *Error {
	c := h.c
	info, _ := json.Marshal(c.cfg.implementation()) // two strings
	params := fmt.Appendf(nil, `{"protocolVersion":%s,"capabilities":%s,"clientInfo":%s}`, rawjson.Quote(o.version), o.capabilities, info)
	// The probe's silence may be that of a dead connection in the pool.
	result, err := c.call(ctx, new(dialect), &Request{Method: methodInitialize, Params: params, fresh: h.silent}, nil)
	if err != nil {
		return err
	}
	g := decodeLeniently[openingResult](result)
	version := g.ProtocolVersion
	if version == "" {
		return c.refusalInResult(result)
	}
	if !isSupported(version) || c.cfg.Pin != "" && version != c.cfg.Pin {
		return versionError(c.cfg.Pin, []string{version})
	}
	// A server that echoes its newest version here has still opened a session.
	if isModern(version) {
		version = latestLegacy()
	}
	g.describe(&c.info, version)
	if streamable, ok := c.conn.(*transport.Streamable); ok {
		streamable.SetLegacyVersion(version)
	}

	// Some servers answer the notification with an error status and work all the
	// same. Others echo any version, and refuse it only in the header of what follows.
	err = c.notify(ctx, methodInitialized)
	if _, transient := IsTransient(orNil(err)); err == nil || err.Status == 0 || transient || isDenied(err) ||
		blamesVersion(err) && h.offers.hasOlderThan(o.version) {
		return err
	}
	return nil
}

// refusalInResult takes an answer to initialize that names no version for the error
// that the server should have sent, so that its words are read like any refusal's.
func (c *Client) refusalInResult(result json.RawMessage) *Error {
	said := &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: termtext.Clip(c.cfg.redact(string(result)), 1<<10)}
	return &Error{Kind: KindRPC, Sent: true, Err: fmt.Errorf("the server's answer to initialize names no protocol version: %w", said)}
}
