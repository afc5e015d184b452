package testserver

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const headerSession = "Mcp-Session-Id"

// An Exchange is one HTTP request and its response.
type Exchange struct {
	W http.ResponseWriter
	R *http.Request
	// Message is what was posted. It is empty, not nil, for a GET or a DELETE.
	Message *Request

	streaming bool
}

// Listen serves on a loopback port until the test ends, and returns the URL.
func (s *Server) Listen(t testing.TB) string {
	s.init(newNotes(t))
	ctx, cancel := context.WithCancel(context.Background())
	listener := httptest.NewUnstartedServer(http.HandlerFunc(s.serveHTTP))
	listener.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	listener.Start()
	t.Cleanup(func() {
		cancel()
		listener.CloseClientConnections()
		listener.Close()
	})
	return listener.URL + "/mcp"
}

// ForgetSessions drops every legacy session, as a restart would.
func (s *Server) ForgetSessions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.sessions)
}

func (s *Server) openSession(out *outlet) string {
	id := s.newID("session")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[id] = out
	return id
}

func (s *Server) session(id string) (out *outlet, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	out, ok = s.sessions[id]
	return out, ok
}

// StaleSession reports whether the request names a session that is not open.
func (x *Exchange) StaleSession() bool {
	id := x.R.Header.Get(headerSession)
	_, ok := x.Message.Server.session(id)
	return id != "" && !ok
}

// Send answers in full. It returns true, for an HTTP hook to return.
func (x *Exchange) Send(status int, contentType, body string) bool {
	x.W.Header().Set("Content-Type", contentType)
	x.W.WriteHeader(status)
	_, _ = io.WriteString(x.W, body)
	return true
}

// Events writes raw text to an event stream, which it starts if need be. It
// returns true, for an HTTP hook to return.
func (x *Exchange) Events(text string) bool {
	if !x.streaming {
		x.streaming = true
		x.W.Header().Set("Content-Type", "text/event-stream")
	}
	_, _ = io.WriteString(x.W, text)
	_ = http.NewResponseController(x.W).Flush()
	return true
}

// Drop closes the TCP connection without finishing the response. It does not
// return.
func (x *Exchange) Drop() bool { panic(http.ErrAbortHandler) }

func (s *Server) frame(message string) string {
	if s.Frame != nil {
		return s.Frame(message)
	}
	return message
}

// outlet sends messages as the events of x.
func (x *Exchange) outlet() *outlet {
	return &outlet{write: func(message string) {
		x.Events("event: message\ndata: " + x.Message.Server.frame(message) + "\n\n")
	}}
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a short one fails to parse
	message, err := s.parse(r.Context(), body)
	message.session = cmp.Or(r.Header.Get(headerSession), r.URL.Query().Get("session"))
	x := &Exchange{W: w, R: r, Message: message}
	s.Note("http", r.Method)
	switch {
	case s.HTTP != nil && s.HTTP(x):
	case strings.Contains(r.URL.Path, ".well-known"):
		x.Send(http.StatusNotFound, "text/plain", "not found")
	case r.Method == http.MethodPost && err != nil:
		x.Send(http.StatusBadRequest, "text/plain", err.Error())
	case s.OldSSE:
		s.serveOldSSE(x)
	case s.Version == Modern && r.Method != http.MethodPost:
		x.Send(http.StatusMethodNotAllowed, "text/plain", "")
	case s.Version == Modern:
		s.servePost(x)
	default:
		s.serveLegacy(x)
	}
}

func (s *Server) serveLegacy(x *Exchange) {
	switch {
	case x.Message.Method == "initialize":
		x.W.Header().Set(headerSession, s.openSession(nil))
		s.servePost(x)
	case x.Message.session == "":
		x.Send(http.StatusBadRequest, "text/plain", "no session")
	case x.StaleSession():
		x.Send(http.StatusNotFound, "text/plain", "session not found")
	case x.R.Method == http.MethodPost:
		s.servePost(x)
	case x.R.Method == http.MethodGet:
		s.hold(x, x.outlet(), ": open\n\n")
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sessions, x.Message.session)
	}
}

// hold keeps a stream open for Server.Notify until the client leaves.
func (s *Server) hold(x *Exchange, out *outlet, greeting string) {
	defer out.close()
	out.mu.Lock()
	defer s.attach(out, "")()
	s.Note("streams", x.Message.session)
	x.Events(greeting)
	out.mu.Unlock()
	<-x.R.Context().Done()
}

func (s *Server) servePost(x *Exchange) {
	r := x.Message
	r.out = x.outlet()
	defer r.out.close()
	respond := s.accept(r)
	if respond == nil {
		x.Send(http.StatusAccepted, "text/plain", "")
		return
	}
	response := respond()
	if response == "" {
		<-x.R.Context().Done()
		return
	}
	r.out.close()
	switch {
	case s.Version == Modern && strings.HasPrefix(response, `{"error":{"code":-3202`) && !x.streaming:
		x.Send(http.StatusBadRequest, "application/json", s.frame(response))
	case s.Stream || x.streaming:
		x.outlet().send(response)
	default:
		x.Send(http.StatusOK, "application/json", s.frame(response))
	}
}

func (s *Server) serveOldSSE(x *Exchange) {
	if x.R.Method == http.MethodGet {
		out := x.outlet()
		s.hold(x, out, fmt.Sprintf("event: endpoint\ndata: /messages?session=%s\n\n", s.openSession(out)))
		return
	}
	r := x.Message
	out, ok := s.session(r.session)
	switch {
	case x.R.URL.Path != "/messages":
		x.Send(http.StatusMethodNotAllowed, "text/plain", "")
	case !ok:
		x.Send(http.StatusNotFound, "text/plain", "session not found")
	default:
		// The request outlives its POST, but not the listener.
		r.out, r.Context = out, x.R.Context().Value(http.ServerContextKey).(*http.Server).BaseContext(nil)
		if respond := s.accept(r); respond != nil {
			go func() {
				if response := respond(); response != "" {
					out.send(response)
				}
			}()
		}
		x.Send(http.StatusAccepted, "text/plain", "Accepted")
	}
}
