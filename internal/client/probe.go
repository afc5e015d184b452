package client

import (
	"context"
	"slices"
	"time"
)

// hintSkipProbe is the Hint of a server that the probe harms.
const hintSkipProbe = "skip-probe"

// HintAfterTimeout returns the Hint to follow one with which a start timed out. It
// opens the other way, since the server may hang on the probe, or have changed era.
func HintAfterTimeout(hint string) string {
	if opensWithProbe(hint) {
		return latestLegacy()
	}
	return ""
}

func opensWithProbe(hint string) bool { return !isLegacy(hint) && hint != hintSkipProbe }

// recheckTimeout is how long NextHint waits for the probe's answer.
const recheckTimeout = 500 * time.Millisecond

// A discovery is what came of server/discover.
type discovery struct {
	result  openingResult
	offered []string // the versions in the result or the error
	version string   // the best of those that will do, or ""
	err     *Error
}

func (d *discovery) isModern() bool { return d.err == nil && isModern(d.version) }

// discover sends server/discover, and once more if the server refuses it and names
// a modern version.
func (c *Client) discover(ctx context.Context) *discovery {
	pin, d := c.cfg.Pin, &discovery{version: latest()}
	if pin != "" {
		d.version = pin
	}
	for range 2 {
		result, err := c.call(ctx, modernDialect(&c.cfg, d.version, ""), &Request{Method: methodDiscover}, nil)
		d = &discovery{result: decodeLeniently[openingResult](result), offered: offeredVersions(err), err: err}
		if err == nil {
			d.offered = readVersions(d.result.SupportedVersions)
		}
		if pin == "" {
			d.version = bestCommon(d.offered)
		} else if slices.Contains(d.offered, pin) {
			d.version = pin
		}
		if err == nil || !isModern(d.version) {
			break
		}
	}
	return d
}

// A probe is a server/discover that stays open while initialize is tried, since
// the server may only be slow to start.
type probe struct {
	discovery // set before done is closed
	done      chan struct{}
	cancel    context.CancelFunc
}

func (c *Client) startProbe(ctx context.Context) *probe {
	p := &probe{done: make(chan struct{})}
	ctx, p.cancel = context.WithCancel(ctx)
	go func() {
		defer close(p.done)
		p.discovery = *c.discover(ctx)
	}()
	return p
}

// stop ends the probe. An answer that has arrived is kept.
func (p *probe) stop() {
	p.cancel()
	<-p.done
}

// NextHint returns the Hint for the next Dial, and is called just before Close.
//
// A server that never answered the probe may have been slow, or may hang on it.
// Asking again tells which, and at this point a hang costs next to nothing.
func (c *Client) NextHint() string {
	if c.cfg.Pin != "" || c.info.Transport == viaSSE || !isLegacy(c.info.Hint) {
		return c.info.Hint
	}
	ctx, cancel := context.WithTimeout(c.life, recheckTimeout)
	defer cancel()
	if d := c.discover(ctx); d.isModern() {
		return d.version
	}
	return c.info.Hint
}
