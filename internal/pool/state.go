package pool

import (
	"time"

	"github.com/mcpmoor/mcpmoor/internal/client"
)

// Phase is where a connection stands. The values are mcpruntime.State's.
type Phase string

// The phases.
const (
	NotStarted             Phase = "not_started"
	Starting               Phase = "starting"
	Connected              Phase = "connected"
	AuthenticationRequired Phase = "authentication_required"
	Failed                 Phase = "failed"
	Cancelled              Phase = "cancelled"
	Disabled               Phase = "disabled"
)

// State is an immutable snapshot of a connection. Pass its errors through
// Handle.Visible before showing them.
type State struct {
	Phase Phase
	// Err says why it is not connected.
	Err error
	// Info and List are the last known, perhaps from the cache. List may be nil.
	Info client.Info
	List *ToolList
	// ListErr says why the last refresh failed.
	ListErr error
	// Epoch changes when what was read from the server may be out of date.
	Epoch uint64

	since     time.Time
	loading   bool        // the cache is being read
	relisting bool        // List had expired when this start began
	live      *liveClient // nil unless it is usable, and List came from it
	account   string      // the login that List and Phase belong to
}

// CancelledState is the state of a server whose start-up was given up.
func CancelledState(name string) *State { return &State{Phase: Cancelled, Err: cancelledError(name)} }

// Pending reports whether a tool list is on its way, and there is none yet or only
// an expired one.
func (st *State) Pending() bool { return (st.List == nil || st.relisting) && st.starting() }

func (st *State) starting() bool { return st.loading || st.Phase == Starting }

// Faltering reports whether the server keeps its session, but failed its last request.
func (st *State) Faltering() bool { return st.live != nil && st.Err != nil }

// retryInterval spaces the retries that reading the catalog sets off.
const retryInterval = 5 * time.Second

// listDue reports whether a connected server's tools are due for another listing,
// and how long a reader should wait for it.
func (st *State) listDue() (due bool, worth time.Duration) {
	switch age := time.Since(st.List.fetched); {
	case st.ListErr != nil || st.List.partial || st.Phase == Failed:
		return age > retryInterval, 0
	case st.List.expired():
		return true, maxExpiredWait
	case st.live.refresher.mayHaveMissed.Load():
		return age > minTTL, maxRefreshWait
	default:
		// To the letter a page with no ttlMs is stale at once. It is read again at most
		// once a minute, and not at all while the server announces changes.
		return age > time.Minute && st.Info.Modern && st.List.untimed && !st.live.subscriber.announcesTools.Load(), maxRefreshWait
	}
}

// sameTools reports whether a catalog built from one state holds for the other.
func (st *State) sameTools(other *State) bool {
	return st.Info.Instructions == other.Info.Instructions &&
		(st.List == other.List || st.List != nil && other.List != nil && st.List.Serial == other.List.Serial)
}
