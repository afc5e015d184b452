package mcpruntime

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/pool"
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
	// Confined says that it runs in a sandbox, or not at all. Refusals holds the
	// first 32 addresses that the sandbox has refused it.
	Confined bool
	Refusals []Refusal

	// ProtocolVersion, Info and Instructions are what the server last said of
	// itself. They are zero until it has been reached or read from the cache.
	// Instructions is empty too while a Guard withholds them.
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

func serverStatus(server *Server, st *pool.State, login pool.Login, err error) ServerStatus {
	status := ServerStatus{
		Name: server.Name, State: State(st.Phase), Err: err, Source: server.Source,
		Transport: transportInUse(server, st), Origin: server.origin(), Login: LoginState(login), Confined: server.confined(),
		ProtocolVersion: st.Info.ProtocolVersion, Info: st.Info.Server, Instructions: st.Info.Instructions,
		Capabilities: slices.Clone(st.Info.Capabilities), Epoch: st.Epoch,
	}
	status.Info.Icons = slices.Clone(status.Info.Icons)
	if st.List != nil {
		status.Tools = len(st.List.Tools)
	}
	return status
}

func transportInUse(server *Server, st *pool.State) TransportKind {
	return cmp.Or(TransportKind(st.Info.Transport), server.transportKind())
}
