package oauth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/netreach"
)

// A Destination is an address that authorization is about to use.
type Destination struct {
	// Tenant and Server are the Tenant and Name of the [Target].
	Tenant, Server string
	// Host is the name or literal in the URL, and Addr what it resolved to.
	Host string
	Addr netip.Addr
	// Default is the built-in verdict. A public address is allowed. A private or
	// loopback one is allowed if the MCP server has such an address itself.
	// Link-local, multicast and reserved addresses are refused.
	Default bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

var errAddressRefused = errors.New("the address rule refuses it (see Options.AllowAddress)")

// An addressRule decides which addresses authorization may use for a server.
type addressRule struct{ *server }

// check applies the address rule.
func (a addressRule) check(ctx context.Context, host string, addr netip.Addr) error {
	d := &Destination{Tenant: a.Tenant, Server: a.Name, Host: host, Addr: addr}
	switch netreach.Of(addr) {
	case netreach.Public:
		d.Default = true
	case netreach.Local:
		var err error
		if d.Default, err = a.isLocal(ctx); err != nil && a.c.opts.AllowAddress == nil {
			return err
		}
	}
	allowed := d.Default
	if a.c.opts.AllowAddress != nil {
		allowed = a.c.opts.AllowAddress(d)
	}
	if !allowed {
		return fmt.Errorf("%s is at %s: %w", quote(host), addr, errAddressRefused)
	}
	return nil
}

// isLocal reports whether the MCP server is on loopback or an intranet. The
// owner of a public name can make it resolve to anything, so a name counts only
// if the server also answers, with its certificate, from a local address.
func (a addressRule) isLocal(ctx context.Context) (bool, error) {
	if addr, ok := literalAddress(a.url.Hostname()); ok {
		return netreach.Of(addr) == netreach.Local, nil
	}
	addrs, err := a.c.dialer().lookup(ctx, a.url.Hostname())
	if err != nil {
		return false, err
	}
	for _, addr := range addrs {
		if netreach.Of(addr) != netreach.Local {
			return false, nil
		}
	}
	var elsewhere atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		if peer, ok := info.Conn.RemoteAddr().(*net.TCPAddr); ok && netreach.Of(peer.AddrPort().Addr()) != netreach.Local {
			elsewhere.Store(true)
		}
	}})
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, resourceMetadataURLs(a.url)[0], nil)
	if err != nil {
		return false, err
	}
	resp, err := a.Base.RoundTrip(req)
	if err != nil {
		return false, err
	}
	resp.Body.Close()
	return !elsewhere.Load(), nil
}
