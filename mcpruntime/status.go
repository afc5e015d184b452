package mcpruntime

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"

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
	// Confined says that it runs in a sandbox, or not at all. RefusedConnections
	// holds the first 32 addresses that the sandbox has refused it.
	Confined           bool
	RefusedConnections []RefusedConnection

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

// announcer tells a root Session's sink of each change of a server's state, and
// of the end of each start-up.
type announcer struct {
	root *Session

	mu         sync.Mutex // taken under the pool's locks
	bindings   []*binding // by name
	told       []State    // what the sink last heard of each
	summaryDue bool
}

// stateChanged reports a state that is new to the sink. It ignores a binding that
// is not in force, whose handle may not even be set.
func (a *announcer) stateChanged(b *binding) {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.Index(a.bindings, b)
	if i < 0 {
		return
	}
	if !a.root.life.closed.Load() {
		a.catchUpLocked(i)
	}
	a.summarizeLocked()
}

// replace ends the start-ups that a reload cuts short, and reports the state of
// each server that it brings.
func (a *announcer) replace(next []*binding, steps []reloadStep) {
	a.mu.Lock()
	defer a.mu.Unlock()
	kept, told := map[string]bool{}, map[string]State{}
	for i, b := range next {
		kept[b.server.Name] = steps[i].keep
	}
	for i, b := range a.bindings {
		if !kept[b.server.Name] {
			a.cancelStartLocked(i)
		}
		told[b.server.Name] = a.told[i]
	}
	a.bindings, a.told = next, make([]State, len(next))
	for i, b := range next {
		a.told[i] = cmp.Or(told[b.server.Name], StateNotStarted)
		if steps[i].start && !steps[i].keep { // A quick server may be up already. The sink still hears that it started.
			a.reportLocked(i, &pool.State{Phase: pool.Starting})
		}
		a.catchUpLocked(i)
		a.summaryDue = a.summaryDue || steps[i].start
	}
	a.summarizeLocked()
}

// close reports the servers that a closing Session leaves unstarted, so that
// their starts have an end.
func (a *announcer) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range a.bindings {
		a.cancelStartLocked(i)
	}
	a.summarizeLocked()
}

func (a *announcer) cancelStartLocked(i int) {
	if a.told[i] == StateStarting {
		a.reportLocked(i, pool.CancelledState(a.bindings[i].server.Name))
	}
}

func (a *announcer) catchUpLocked(i int) {
	if st := a.bindings[i].handle.State(); State(st.Phase) != a.told[i] {
		a.reportLocked(i, st)
	}
}

func (a *announcer) reportLocked(i int, st *pool.State) {
	a.told[i] = State(st.Phase)
	if b, events := a.bindings[i], a.root.events; events != nil {
		events.push(Event{Kind: EventServerState, Server: b.server.Name, Status: new(b.status(st))}, 0)
	}
}

// summarizeLocked emits the summary once no server is starting. It goes by what
// the sink was told, so the summary follows each server's own event.
func (a *announcer) summarizeLocked() {
	if !a.summaryDue || slices.Contains(a.told, StateStarting) {
		return
	}
	summary := &StartupSummary{}
	for i, b := range a.bindings {
		switch name := b.server.Name; a.told[i] {
		case StateConnected:
			summary.Ready = append(summary.Ready, name)
		case StateFailed, StateAuthenticationRequired:
			summary.Failed = append(summary.Failed, name)
		case StateCancelled:
			summary.Cancelled = append(summary.Cancelled, name)
		}
	}
	a.summaryDue = false
	a.root.events.push(Event{Kind: EventStartupDone, Startup: summary}, 0)
}
