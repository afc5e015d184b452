package oauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
)

// peerConn is a loopback connection that claims to lead to another address.
type peerConn struct {
	net.Conn
	peer netip.AddrPort
}

func (c peerConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.peer) }

// The addresses here are only names: whatever is dialled, the connection goes
// to the test's own listener on loopback.
func TestAddressRule(t *testing.T) {
	const public, other = "203.0.113.1", "203.0.113.2"
	for name, c := range map[string]struct {
		server, issuer string
		reallyAt       string // where connections to the server end, if not at server
		rule           func(*Destination) bool
		allowed        bool
	}{
		"public to public":       {server: public, issuer: other, allowed: true},
		"public to private":      {server: public, issuer: "10.0.0.2"},
		"public to loopback":     {server: public, issuer: "127.0.0.2"},
		"public to mapped":       {server: public, issuer: "::ffff:10.0.0.2"},
		"public to link-local":   {server: public, issuer: "169.254.0.2"},
		"intranet to intranet":   {server: "10.0.0.1", issuer: "10.0.0.2", allowed: true},
		"intranet to link-local": {server: "10.0.0.1", issuer: "169.254.0.2"},
		"public posing as local": {server: "10.0.0.1", reallyAt: public, issuer: "10.0.0.2"},
		"the host allows":        {server: public, issuer: "10.0.0.2", rule: func(d *Destination) bool { return d.Host == "auth.example.com" }, allowed: true},
		"the host refuses":       {server: public, issuer: other, rule: func(d *Destination) bool { return !d.Default }},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			const base = "https://auth.example.com"
			l.advertise(object{"resource": "https://mcp.example.com/mcp", "authorization_servers": []string{base}})
			l.issuer.publish(object{"issuer": base, "token_endpoint": base + "/token"})
			front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				map[string]*site{"mcp.example.com": l.mcp, "auth.example.com": l.issuer.site}[r.Host].ServeHTTP(w, r)
			}))
			defer front.Close()
			roots := x509.NewCertPool()
			roots.AddCert(front.Certificate())
			var mu sync.Mutex
			var dialled []netip.Addr
			client := l.client(&Options{
				AllowAddress: c.rule,
				TLSConfig:    &tls.Config{RootCAs: roots},
				LookupIP: func(_ context.Context, host string) ([]netip.Addr, error) {
					return []netip.Addr{netip.MustParseAddr(map[string]string{"mcp.example.com": c.server, "auth.example.com": c.issuer}[host])}, nil
				},
				Dial: func(_ context.Context, _, address string) (net.Conn, error) {
					peer := netip.MustParseAddrPort(address)
					mu.Lock()
					dialled = append(dialled, peer.Addr())
					mu.Unlock()
					if c.reallyAt != "" && peer.Addr().String() == c.server {
						peer = netip.MustParseAddrPort(c.reallyAt + ":443")
					}
					conn, err := net.Dial("tcp", front.Listener.Addr().String())
					return peerConn{conn, peer}, err
				},
			})
			config := &Config{Grant: GrantClientCredentials, ClientID: "id", ClientSecret: "secret"}
			err := call(t.Context(), client.Transport(Target{URL: "https://mcp.example.com/mcp", Config: config}))
			if c.allowed != (err == nil) || err != nil && (!errors.Is(err, errAddressRefused) || errors.Is(err, ErrUnavailable)) {
				t.Errorf("error = %v", err)
			}
			mu.Lock()
			defer mu.Unlock()
			equal(t, "issuer dialled", slices.Contains(dialled, netip.MustParseAddr(c.issuer).Unmap()), c.allowed)
		})
	}
}

// A browser or a proxy reads each of these hosts as an address, and Go does not.
// The login stops at the metadata, and Begin opens nothing in any case.
func TestAddressInDisguiseIsRefused(t *testing.T) {
	for host, refused := range map[string]bool{
		"2130706433": true, "127.1": true, "0x7f.0.0.1": true, "0177.0.0.1": true, "127.0.0.1.": true, "0X7F000001": true,
		"127.0.0.1": false, "[::1]": false, "1.example": false, "example.0xg": false,
	} {
		l := newLab(t)
		l.issuer.publish(object{"authorization_endpoint": "https://" + host + "/authorize"})
		_, err := l.client(nil).Begin(t.Context(), l.target, &LoginOptions{RedirectURL: "https://app.example/done"})
		if equal(t, host+" refused", err != nil, refused); err != nil {
			wantText(t, err, "authorization_endpoint", "standard form")
		}
	}
}

// The environment's proxy is read once, so this runs in a process of its own. It
// only chooses transports, and sends nothing.
func TestAddressRuleBehindAProxy(t *testing.T) {
	if os.Getenv("OAUTH_TEST_ROLE") != "proxy" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "OAUTH_TEST_ROLE=proxy", "HTTP_PROXY=127.0.0.1:0", "HTTPS_PROXY=127.0.0.1:0", "NO_PROXY=none.example")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
		return
	}
	for _, c := range []struct{ server, issuer, want string }{
		{"https://203.0.113.1", "https://203.0.113.2", "proxied"},
		{"https://203.0.113.1", "https://10.0.0.2", "refused"},
		{"http://127.0.0.1", "http://auth.localhost", "direct"},
	} {
		transport, err := NewClient(nil).Transport(Target{URL: c.server}).s.fetcher().route(httptest.NewRequest(http.MethodGet, c.issuer, nil))
		got := "refused"
		if !errors.Is(err, errAddressRefused) {
			must(t, err)
			got = map[bool]string{true: "direct", false: "proxied"}[transport.(*http.Transport).Proxy == nil]
		}
		equal(t, c.issuer, got, c.want)
	}
}
