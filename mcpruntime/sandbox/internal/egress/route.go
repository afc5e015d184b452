package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	socks "golang.org/x/net/proxy"
)

// A route is a checked way to a destination: through the host's own proxy, or
// else to one of the addresses.
type route struct {
	to       destination
	upstream *url.URL
	addrs    []netip.Addr
}

// route resolves a name once, so that the address checked is the one dialled.
func (p *proxy) route(ctx context.Context, scheme string, d destination) (*route, error) {
	if err := p.rules.checkName(d); err != nil {
		return nil, err
	}
	upstream, err := p.Proxy(&http.Request{URL: &url.URL{Scheme: scheme, Host: d.String()}})
	if err != nil {
		return nil, err
	}
	addrs, failed := p.lookup(ctx, d.host)
	r := &route{to: d, upstream: upstream}
	var refused error
	for _, addr := range addrs {
		if err := p.rules.checkAddress(d, addr); err != nil {
			refused = cmp.Or(refused, err)
		} else {
			r.addrs = append(r.addrs, addr.Unmap())
		}
	}
	switch {
	case upstream != nil:
		// It may pick any of the addresses, and may know names that this machine does not.
		return r, refused
	case len(r.addrs) == 0:
		return nil, cmp.Or(refused, failed, errors.New("the name has no address"))
	}
	return r, nil
}

func (p *proxy) lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return p.Lookup(ctx, host)
}

// dial opens a connection to the first hop.
func (r *route) dial(ctx context.Context) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: connectTimeout}
	if u := r.upstream; u != nil {
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme], "1080")
		return dialer.DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), port))
	}
	for i, addr := range r.addrs {
		if dialer.Timeout = connectTimeout; i < len(r.addrs)-1 {
			dialer.Timeout = 3 * time.Second
		}
		if conn, err = dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(addr, r.to.port).String()); err == nil {
			break
		}
	}
	return conn, err
}

// connect opens a connection that leads all the way to the destination.
func (r *route) connect(ctx context.Context) (net.Conn, error) {
	if r.upstream == nil {
		return r.dial(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if scheme := r.upstream.Scheme; scheme != "http" && scheme != "https" {
		dialer, err := socks.FromURL(r.upstream, socks.Direct)
		if err != nil {
			return nil, err
		}
		return dialer.(socks.ContextDialer).DialContext(ctx, "tcp", r.to.String())
	}
	conn, err := r.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	tunnel := conn
	if r.upstream.Scheme == "https" {
		tunnel = tls.Client(conn, &tls.Config{ServerName: r.upstream.Hostname()})
	}
	if err := r.askForTunnel(tunnel); err != nil {
		conn.Close()
		return nil, err
	}
	return tunnel, nil
}

func (r *route) askForTunnel(conn net.Conn) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: r.to.String()}, Host: r.to.String(), Header: http.Header{}}
	if user := r.upstream.User; user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := req.Write(conn); err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(byteReader{conn}), req) //nolint:bodyclose // The body is the tunnel.
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("the host's proxy answered %s", resp.Status)
	}
	return err
}

// byteReader reads one byte at a time, so that what follows a header stays unread.
type byteReader struct{ io.Reader }

func (r byteReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(1, len(p))]) }
