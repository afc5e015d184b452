package oauth

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"
)

// A dialer resolves names and makes connections as the Options say.
type dialer struct{ opts *Options }

func (d dialer) lookup(ctx context.Context, host string) (addrs []netip.Addr, err error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr.Unmap()}, nil
	}
	switch {
	case isLoopbackHost(host): // Plain http is allowed here, so no resolver has a say.
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	case d.opts.LookupIP != nil:
		addrs, err = d.opts.LookupIP(ctx, host)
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
func (d dialer) newTransport(check func(host string, addr netip.Addr) error) *http.Transport {
	dial := d.opts.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	t := &http.Transport{
		TLSClientConfig:        d.opts.TLSConfig.Clone(),
		TLSHandshakeTimeout:    10 * time.Second,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: maxBody,
	}
	if check == nil && d.usesProxy() {
		t.Proxy = http.ProxyFromEnvironment
	}
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		addrs, err := d.lookup(ctx, host)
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

func (d dialer) usesProxy() bool { return d.opts.Dial == nil && d.opts.LookupIP == nil }
