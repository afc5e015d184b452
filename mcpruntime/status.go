package mcpruntime

import (
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/oauth"
)

// State is where a server's connection stands.
type State string

// The states.
const (
	// StateNotStarted is a lazy server before its first call, or a connection
	// that was closed for being idle or whose session expired. A call starts it.
	StateNotStarted             State = "not_started"
	StateStarting               State = "starting"                // connecting, or listing tools
	StateConnected              State = "connected"               // ready for calls
	StateAuthenticationRequired State = "authentication_required" // it needs a login, or refused its token
	StateFailed                 State = "failed"                  // it did not start, or was lost; a call tries again
	StateCancelled              State = "cancelled"               // by CancelStartup or Close
	StateDisabled               State = "disabled"                // by its declaration
)

// LoginState says how a server knows who is calling.
type LoginState string

// The login states.
const (
	LoginUnknown     LoginState = "unknown" // the server has not been reached yet
	LoginUnsupported LoginState = "unsupported"
	LoginNotLoggedIn LoginState = "not_logged_in"
	LoginBearerToken LoginState = "bearer_token"
	LoginOAuth       LoginState = "oauth"
)

// ServerStatus is a snapshot of one server.
type ServerStatus struct {
	Name  string
	State State
	// Err says why the server is not connected, and what to do about it.
	Err error
	// Source says where it was declared.
	Source Source
	// Transport is the one in use, else the one declared.
	Transport TransportKind
	// Origin is "stdio", "custom", or a URL's scheme, host and port.
	Origin string
	// Login says how the server knows who is calling.
	Login LoginState

	// ProtocolVersion, Info and Instructions are what the server last said of
	// itself. They are zero until it has been reached or read from the cache.
	ProtocolVersion string
	Info            mcp.Implementation
	Instructions    string
	// Capabilities is the server's capabilities object.
	Capabilities json.RawMessage
	// Tools counts the tools that it lists, before filters.
	Tools int

	// Epoch changes when resources and prompts read from the server may be out
	// of date: a new connection or login, or a change that the server announced.
	Epoch uint64
}

// Status returns the state of each server, by name. It never blocks or connects.
func (s *Session) Status() []ServerStatus {
	for {
		before, bindings := s.root.bindings.Load(), s.visibleBindings()
		statuses := make([]ServerStatus, len(bindings))
		for i, b := range bindings {
			statuses[i] = b.status(b.state())
		}
		if before == s.root.bindings.Load() { // Or else we may have seen a replaced server end.
			return statuses
		}
	}
}

func (b *binding) status(st *connState) ServerStatus {
	c := b.conn.Load()
	status := c.status(b.server, st)
	if c != nil {
		status.Err = c.visibleTo(b.session, st.err)
	}
	return status
}

// status describes a server. The receiver is nil for one that has no connection.
func (c *conn) status(server *Server, st *connState) ServerStatus {
	status := ServerStatus{
		Name: server.Name, State: st.state, Err: st.err, Source: server.Source,
		Transport: st.transport(server), Origin: server.origin(), Login: c.loginState(server),
		ProtocolVersion: st.info.ProtocolVersion, Info: st.info.Server, Instructions: st.info.Instructions,
		Capabilities: slices.Clone(st.info.Capabilities), Epoch: st.epoch,
	}
	status.Info.Icons = slices.Clone(status.Info.Icons)
	if st.list != nil {
		status.Tools = len(st.list.tools)
	}
	return status
}

func (st *connState) transport(server *Server) TransportKind {
	if st.info.Transport != "" {
		return TransportKind(st.info.Transport)
	}
	return server.transportKind()
}

func (c *conn) loginState(server *Server) LoginState {
	switch {
	case server.hasBearer():
		return LoginBearerToken
	case !server.usesOAuth():
		return LoginUnsupported
	case c == nil:
		return LoginUnknown
	}
	switch c.auth.State() {
	case oauth.StateUnsupported:
		return LoginUnsupported
	case oauth.StateNotLoggedIn:
		return LoginNotLoggedIn
	case oauth.StateLoggedIn:
		return LoginOAuth
	}
	return LoginUnknown
}
