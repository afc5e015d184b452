package oauth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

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

// checkAddress applies the address rule.
func (s *server) checkAddress(ctx context.Context, host string, addr netip.Addr) error {
	d := &Destination{Tenant: s.Tenant, Server: s.Name, Host: host, Addr: addr}
	switch netreach.Of(addr) {
	case netreach.Public:
		d.Default = true
	case netreach.Local:
		var err error
		if d.Default, err = s.isLocal(ctx); err != nil && s.c.opts.AllowAddress == nil {
			return err
		}
	}
	allowed := d.Default
	if s.c.opts.AllowAddress != nil {
		allowed = s.c.opts.AllowAddress(d)
	}
	if !allowed {
		return fmt.Errorf("%s is at %s: %w", quote(host), addr, errAddressRefused)
	}
	return nil
}

// isLocal reports whether the MCP server is on loopback or an intranet. The
// owner of a public name can make it resolve to anything, so a name counts only
// if the server also answers, with its certificate, from a local address.
func (s *server) isLocal(ctx context.Context) (bool, error) {
	if addr, ok := literalAddress(s.url.Hostname()); ok {
		return netreach.Of(addr) == netreach.Local, nil
	}
	addrs, err := s.c.lookup(ctx, s.url.Hostname())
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
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, resourceMetadataURLs(s.url)[0], nil)
	if err != nil {
		return false, err
	}
	resp, err := s.Base.RoundTrip(req)
	if err != nil {
		return false, err
	}
	resp.Body.Close()
	return !elsewhere.Load(), nil
}

func (c *Client) lookup(ctx context.Context, host string) (addrs []netip.Addr, err error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr.Unmap()}, nil
	}
	switch {
	case isLoopbackHost(host): // Plain http is allowed here, so no resolver has a say.
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	case c.opts.LookupIP != nil:
		addrs, err = c.opts.LookupIP(ctx, host)
	default:
		addrs, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	}
	if err == nil && len(addrs) == 0 {
		err = fmt.Errorf("%s has no address", quote(host))
	}
	return addrs, err
}

// newTransport returns a transport that dials only the addresses that pass
// check, which may be nil.
func (c *Client) newTransport(check func(host string, addr netip.Addr) error) *http.Transport {
	dial := c.opts.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	t := &http.Transport{
		TLSClientConfig:        c.opts.TLSConfig.Clone(),
		TLSHandshakeTimeout:    10 * time.Second,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: maxBody,
	}
	if check == nil && c.usesProxy() {
		t.Proxy = http.ProxyFromEnvironment
	}
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		addrs, err := c.lookup(ctx, host)
		if err != nil {
			return nil, err
		}
		var refused, failed error
		for _, addr := range addrs {
			addr = addr.Unmap()
			if check != nil {
				if err := check(host, addr); err != nil {
					refused = err
					continue
				}
			}
			attempt, cancel := context.WithTimeout(ctx, max(2*time.Second, 20*time.Second/time.Duration(len(addrs))))
			conn, err := dial(attempt, network, net.JoinHostPort(addr.String(), port))
			cancel()
			if err == nil {
				return conn, nil
			}
			failed = err
		}
		if failed != nil {
			return nil, failed
		}
		return nil, refused
	}
	return t
}

func (c *Client) usesProxy() bool { return c.opts.Dial == nil && c.opts.LookupIP == nil }

// route returns the transport for one OAuth request. Outside the server's
// origin it is a new one, so that no connection outlives the check that let it be.
func (s *server) route(req *http.Request) (http.RoundTripper, error) {
	if sameOrigin(req.URL, s.url) {
		return s.Base, nil
	}
	check := func(host string, addr netip.Addr) error { return s.checkAddress(req.Context(), host, addr) }
	var proxy *url.URL
	// Plain http is allowed for every name of loopback, so none may go to a proxy.
	if s.c.usesProxy() && !isLoopbackHost(req.URL.Hostname()) {
		var err error
		if proxy, err = http.ProxyFromEnvironment(req); err != nil {
			return nil, errors.New("the environment's proxy setting is malformed")
		}
	}
	if proxy != nil {
		// The proxy dials, and may know names that this machine does not: check
		// what can be seen from here.
		addrs, _ := s.c.lookup(req.Context(), req.URL.Hostname())
		for _, addr := range addrs {
			if err := check(req.URL.Hostname(), addr.Unmap()); err != nil {
				return nil, err
			}
		}
		check = nil
	}
	t := s.c.newTransport(check)
	t.DisableKeepAlives = true
	return t, nil
}
