package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// These are decisions only: nothing is looked up or dialled.
func TestRules(t *testing.T) {
	const public = "203.0.113.7"
	for _, c := range []struct{ allowed, denied, to, at, want string }{
		{"", "", "a.test:443", public, `add "a.test:443" to sandbox.network.allowedDomains`},
		{"", "", "localhost:80", "127.0.0.1", `add "localhost:80" and "127.0.0.1:80" to`},
		{"localhost:80 127.0.0.1:80", "", "localhost:80", "127.0.0.1", ""},
		{"a.test", "", "A.Test.:22", public, ""},
		{"a.test", "", "b.a.test:443", public, "allowedDomains"},
		{"a.test:443", "", "a.test:80", public, "allowedDomains"},
		{"*.a.test", "", "c.b.a.test:443", public, ""},
		{"*.a.test", "", "a.test:443", public, "allowedDomains"},
		{"*.a.test", "", "bada.test:443", public, "allowedDomains"},
		{"*.a.test", "B.a.test.", "b.a.test:443", public, "deniedDomains"},
		{"*", "", "a.test:443", public, ""},
		{"*", public, "a.test:443", public, "deniedDomains"},
		{"*", "", "127.0.0.1:80", "127.0.0.1", "private address"},
		{"a.test", "", "a.test:80", "10.0.0.1", `add "10.0.0.1:80"`},
		{"a.test", "", "a.test:80", "::ffff:192.168.0.1", `add "192.168.0.1:80"`},
		{"a.test", "", "a.test:80", "169.254.0.1", "private address"},
		{"a.test", "", "a.test:80", "0.0.0.0", "private address"},
		{"a.test 10.0.0.1", "", "a.test:80", "10.0.0.1", ""},
		{"a.test 10.0.0.1:81", "", "a.test:80", "10.0.0.1", "private address"},
		{"[0::1]:80", "", "[::1]:80", "::1", ""},
		{"::1", "", "[::1]:80", "::1", ""},
		{"*", "10.0.0.1", "[::ffff:10.0.0.1]:80", "10.0.0.1", "deniedDomains"},
		{"", "", "registry.test:443", "10.0.0.1", ""},
		{"", "", "registry.test:22", "10.0.0.1", "allowedDomains"},
		{"", "*.test", "registry.test:443", public, "deniedDomains"},
	} {
		rules, err := NewRules(strings.Fields(c.allowed), strings.Fields(c.denied))
		d, parseErr := parse(c.to, false)
		if err != nil || parseErr != nil {
			t.Fatalf("%+v: %v, %v", c, err, parseErr)
		}
		rules.AllowRegistry(&url.URL{Scheme: "https", Host: "registry.test"})
		if err = rules.checkName(d); err == nil {
			err = rules.checkAddress(d, netip.MustParseAddr(c.at))
		}
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestWhatIsNoHostIsRefused(t *testing.T) {
	for _, s := range []string{"", "https://a.test", "a.test/x", "a.test:0", "a.test:x", "a*.test", "10.0.0.0/8", "2130706433", "0x7f.1", "a\x1b[2J", "bücher.test"} {
		if _, err := NewRules(nil, []string{s}); err == nil || !strings.Contains(err.Error(), "item 1 of sandbox.network.deniedDomains") {
			t.Errorf("%q: got %v", s, err)
		}
	}
	if _, err := parse("*.a.test:443", false); err == nil {
		t.Error("a pattern passed for a destination")
	}
}

// A rig is a proxy for which every name is at 127.0.0.1, but for unknown.test.
type rig struct {
	address          string
	stop             func()
	lookups, refused atomic.Int32
}

func newRig(t *testing.T, upstream *url.URL, allowed ...string) *rig {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rules, rulesErr := NewRules(allowed, nil)
	if err != nil || rulesErr != nil {
		t.Fatal(err, rulesErr)
	}
	r := &rig{address: listener.Addr().String()}
	r.stop = Serve(listener, Network{Proxy: http.ProxyURL(upstream), Lookup: func(_ context.Context, host string) ([]netip.Addr, error) {
		if r.lookups.Add(1); host == "unknown.test" {
			return nil, errors.New("no such host")
		}
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}}, rules, func(*Refusal) { r.refused.Add(1) })
	t.Cleanup(r.stop)
	return r
}

// get fetches a page through a tunnel and without one, and wants the same text in both.
func (r *rig) get(t *testing.T, host, want string) {
	t.Helper()
	for _, request := range []string{
		"GET http://%s/p?a;b HTTP/1.1\r\nHost: other.test\r\nConnection: close\r\n\r\n",
		"CONNECT %s HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\nGET /p?a;b HTTP/1.1\r\nHost: %[1]s\r\nConnection: close\r\n\r\n",
	} {
		conn, err := net.Dial("tcp", r.address)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(conn, request, host)
		got, _ := io.ReadAll(conn)
		conn.Close()
		if !strings.Contains(string(got), want) {
			t.Errorf("%.7s %s: got %q, want %q in it", request, host, got, want)
		}
	}
}

func newSite(t *testing.T) (port string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, "page ", r.Host, r.URL)
	}))
	t.Cleanup(site.Close)
	return site.URL[strings.LastIndex(site.URL, ":"):], requests
}

func TestOnlyAllowedHostsAreLookedUpOrReached(t *testing.T) {
	port, requests := newSite(t)
	r := newRig(t, nil, "a.test")
	r.get(t, "b.test"+port, "403 Forbidden")
	if r.lookups.Load() != 0 {
		t.Error("a name that is not allowed was looked up")
	}
	r.get(t, "a.test"+port, "private address")
	if requests.Load() != 0 || r.refused.Load() != 4 {
		t.Errorf("%d requests got through, and %d refusals were reported", requests.Load(), r.refused.Load())
	}

	r = newRig(t, nil, "*.test", "127.0.0.1"+port)
	r.get(t, "a.test"+port, "page a.test"+port+"/p?a;b")
	if r.lookups.Load() != 2 {
		t.Errorf("two requests took %d lookups", r.lookups.Load())
	}
	r.get(t, "unknown.test"+port, "502 Bad Gateway")
}

func TestTheHostsOwnProxyIsUsed(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		said := fmt.Sprint("upstream ", r.Host, " ", r.Header.Get("Proxy-Authorization"))
		if r.Method != http.MethodConnect {
			fmt.Fprint(w, said)
			return
		}
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n", said)
		_, _ = http.ReadRequest(buffered.Reader)
	}))
	defer upstream.Close()
	r := newRig(t, &url.URL{Scheme: "http", Host: upstream.Listener.Addr().String(), User: url.UserPassword("u", "p")}, "*.test")
	r.get(t, "unknown.test:81", "upstream unknown.test:81 Basic dTpw")
	r.get(t, "a.test:81", "private address")
	r.get(t, "a.example:81", "403 Forbidden")
}

// The host's proxy is sent the request as the server wrote it, with the host's credentials.
func TestSomeRequestsNeverReachTheHostsProxy(t *testing.T) {
	port, requests := newSite(t)
	r := newRig(t, &url.URL{Scheme: "http", Host: "127.0.0.1" + port, User: url.UserPassword("u", "p")}, "git.test", "127.0.0.1")
	for _, c := range []struct {
		request string
		status  int
		arrive  int32
	}{
		{"GET http://GIT.test/", http.StatusOK, 1},
		{"GET http://g\u0130t.test/", http.StatusBadRequest, 0}, // Its lower case is git.test, but it is another domain.
		{"TRACE http://git.test/", http.StatusMethodNotAllowed, 0},
		{"trace http://git.test/", http.StatusMethodNotAllowed, 0},
	} {
		conn, err := net.Dial("tcp", r.address)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n", c.request)
		got, _ := io.ReadAll(conn)
		conn.Close()
		if arrived := requests.Swap(0); arrived != c.arrive || !strings.HasPrefix(string(got), fmt.Sprint("HTTP/1.1 ", c.status)) {
			t.Errorf("%s: %d arrived, and the answer is %q", c.request, arrived, got)
		}
	}
}

func TestStopEndsOpenTunnels(t *testing.T) {
	port, _ := newSite(t)
	r := newRig(t, nil, "127.0.0.1"+port)
	conn, err := net.Dial("tcp", r.address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "CONNECT 127.0.0.1%s HTTP/1.1\r\nHost: x\r\n\r\n", port)
	reader := bufio.NewReader(conn)
	if line, _ := reader.ReadString('\n'); !strings.Contains(line, "200") {
		t.Fatalf("got %q", line)
	}
	r.stop()
	if rest, err := io.ReadAll(reader); string(rest) != "\r\n" {
		t.Errorf("after stop: %q, %v", rest, err)
	}
}

func TestTheHostsSocksProxyIsUsed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			greeting, request := make([]byte, 3), make([]byte, 5+len("unknown.test")+2)
			_, _ = io.ReadFull(conn, greeting)
			_, _ = conn.Write([]byte{5, 0})
			_, _ = io.ReadFull(conn, request)
			_, _ = conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			fmt.Fprintf(conn, "HTTP/1.0 200 OK\r\nContent-Length: 18\r\n\r\nsocks %s", request[5:len(request)-2])
			conn.Close()
		}
	}()
	newRig(t, &url.URL{Scheme: "socks5", Host: listener.Addr().String()}, "*.test").get(t, "unknown.test:81", "socks unknown.test")
}
