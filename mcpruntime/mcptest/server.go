package mcptest

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Server serves a go-sdk server in memory. Each dial gets a connection of its
// own, so a Session can reconnect to it. It is safe for concurrent use.
type Server struct {
	server   *mcp.Server
	identity string

	mu      sync.Mutex
	dials   int
	refusal error
	open    []mcp.Connection
}

// NewServer returns a Server for server. It starts nothing until it is dialled,
// and its connections end when their Sessions close.
func NewServer(server *mcp.Server) *Server {
	return &Server{server: server, identity: rand.Text()}
}

// Declare returns the declaration with which a Session reaches the server.
func (s *Server) Declare(name string) mcpruntime.Server {
	return mcpruntime.Server{Name: name, Identity: s.identity, Transport: s.dial}
}

func (s *Server) dial(ctx context.Context) (mcp.Transport, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dials++
	if s.refusal != nil {
		return nil, s.refusal
	}
	near, far := mcp.NewInMemoryTransports()
	conn, err := far.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := s.server.Connect(context.WithoutCancel(ctx), connected{conn}, nil); err != nil {
		_ = conn.Close()
		return nil, err
	}
	s.open = append(s.open, conn)
	return near, nil
}

// connected is a transport whose connection we hold, in order to drop it.
type connected struct{ conn mcp.Connection }

func (c connected) Connect(context.Context) (mcp.Connection, error) { return c.conn, nil }

// Drop breaks every open connection, as a crash would.
func (s *Server) Drop() {
	s.mu.Lock()
	open := s.open
	s.open = nil
	s.mu.Unlock()
	for _, conn := range open {
		_ = conn.Close() // It may have been closed already.
	}
}

// Refuse makes later dials fail with err. Nil accepts them again.
func (s *Server) Refuse(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = err
}

// Dials counts the attempts to connect, refused ones too.
func (s *Server) Dials() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dials
}
