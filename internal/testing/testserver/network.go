package testserver

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
)

// A Network carries HTTP/1 to one Server in memory, so it works in a synctest
// bubble. It can go silent as a proxy does.
type Network struct {
	// URL is the server's, and Transport is the only way to it.
	URL       string
	Transport *http.Transport

	conns  chan net.Conn
	closed chan struct{}
	dials  atomic.Int64
	silent atomic.Int64 // the connections up to this number carry nothing
}

// ListenInMemory serves until the test ends.
func (s *Server) ListenInMemory(t testing.TB) *Network {
	s.init(newNotes(t))
	n := &Network{URL: "http://server.test/mcp", conns: make(chan net.Conn), closed: make(chan struct{})}
	n.Transport = &http.Transport{DialContext: n.dial, MaxIdleConnsPerHost: 64}
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{Handler: http.HandlerFunc(s.serveHTTP), BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { _ = server.Serve(listener{n}) }()
	t.Cleanup(func() {
		cancel()
		_ = server.Close()
		n.Transport.CloseIdleConnections()
	})
	return n
}

// Silence makes the open connections drop all that is written to them. They stay
// open, and new ones work.
func (n *Network) Silence() { n.silent.Store(n.dials.Load()) }

// SilenceAll is Silence for the connections still to come too.
func (n *Network) SilenceAll() { n.silent.Store(1 << 62) }

func (n *Network) dial(context.Context, string, string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	number := n.dials.Add(1)
	select {
	case n.conns <- &link{theirs, n, number}:
		return &link{ours, n, number}, nil
	case <-n.closed:
		return nil, net.ErrClosed
	}
}

type link struct {
	net.Conn
	network *Network
	number  int64
}

func (l *link) Write(p []byte) (int, error) {
	if l.number <= l.network.silent.Load() {
		return len(p), nil
	}
	return l.Conn.Write(p)
}

type listener struct{ *Network }

func (l listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l listener) Close() error   { close(l.closed); return nil }
func (l listener) Addr() net.Addr { return &net.TCPAddr{} }
