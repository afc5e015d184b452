// Package egress is the HTTP proxy through which a confined server reaches the
// hosts that its policy allows. It tunnels TLS, and never opens it.
package egress

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// maxConnections bounds the host's descriptors that one server can hold.
	maxConnections = 256
	connectTimeout = 30 * time.Second
	idleTimeout    = 90 * time.Second
)

// Network is how the host itself reaches other machines.
type Network struct {
	// Lookup resolves a name.
	Lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	// Proxy returns the host's own proxy for a request, or nil.
	Proxy func(*http.Request) (*url.URL, error)
}

// HostNetwork returns the system's resolver, and Go's proxy settings.
func HostNetwork() Network {
	return Network{Proxy: http.ProxyFromEnvironment, Lookup: func(ctx context.Context, host string) ([]netip.Addr, error) {
		return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	}}
}

type proxy struct {
	Network
	rules   *Rules
	refused func(*Refusal)
	forward *httputil.ReverseProxy
}

// Serve answers on the listener until stop is called, which ends every
// connection and waits for them. It tells refused of each refusal before it
// tells the server.
func Serve(listener net.Listener, network Network, rules *Rules, refused func(*Refusal)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	quiet := log.New(io.Discard, "", 0)
	p := &proxy{Network: network, rules: rules, refused: refused}
	transport := &http.Transport{
		Proxy:              func(r *http.Request) (*url.URL, error) { return routeOf(r.Context()).upstream, nil },
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return routeOf(ctx).dial(ctx) },
		DisableCompression: true, IdleConnTimeout: idleTimeout, MaxIdleConns: 16, MaxIdleConnsPerHost: 16,
	}
	p.forward = &httputil.ReverseProxy{
		Transport: transport, ErrorLog: quiet, FlushInterval: -1,
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { p.fail(w, err) },
	}

	var running sync.RWMutex // Each request holds it for reading.
	server := &http.Server{
		ErrorLog: quiet, ReadHeaderTimeout: connectTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			running.RLock()
			defer running.RUnlock()
			if ctx.Err() == nil {
				p.serve(ctx, w, r)
			}
		}),
	}
	var accepting sync.WaitGroup
	accepting.Go(func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) })
	return func() {
		cancel()
		server.Close()
		accepting.Wait()
		running.Lock()
		defer running.Unlock()
		transport.CloseIdleConnections()
	}
}

type routeKey struct{}

func routeOf(ctx context.Context) *route { return ctx.Value(routeKey{}).(*route) }

// serve answers one request. life ends when the proxy stops.
func (p *proxy) serve(life context.Context, w http.ResponseWriter, r *http.Request) {
	// The host's own proxy may answer it with the request, which holds the host's credentials.
	if strings.EqualFold(r.Method, http.MethodTrace) {
		http.Error(w, "the sandbox's proxy does not pass TRACE on", http.StatusMethodNotAllowed)
		return
	}
	target := *r.URL
	if r.Method == http.MethodConnect {
		target.Scheme = "https"
	}
	d, err := destinationOf(&target)
	if err != nil {
		http.Error(w, "the sandbox's proxy needs a host's name or address", http.StatusBadRequest)
		return
	}
	route, err := p.route(r.Context(), target.Scheme, d)
	switch {
	case err != nil:
		p.fail(w, err)
	case r.Method == http.MethodConnect:
		p.tunnel(life, w, route)
	default:
		p.forward.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), routeKey{}, route)))
	}
}

func (p *proxy) fail(w http.ResponseWriter, err error) {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		p.refused(refusal)
		http.Error(w, refusal.Error(), http.StatusForbidden)
		return
	}
	// The cause may name the host's own proxy or resolver, which the server must not learn.
	http.Error(w, "the sandbox's proxy could not reach the host", http.StatusBadGateway)
}

func (p *proxy) tunnel(life context.Context, w http.ResponseWriter, route *route) {
	remote, err := route.connect(life)
	if err != nil {
		p.fail(w, err)
		return
	}
	defer remote.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	hangUp := func() { client.Close(); remote.Close() }
	defer context.AfterFunc(life, hangUp)()

	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	var sending sync.WaitGroup
	sending.Go(func() {
		_, err := io.Copy(remote, buffered)
		if half, ok := remote.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			hangUp()
		}
	})
	_, _ = io.Copy(client, remote)
	hangUp()
	sending.Wait()
}
