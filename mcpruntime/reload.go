package mcpruntime

import "github.com/mcpmoor/mcpmoor/internal/digest"

// declaration is a server as one Session has declared it.
type declaration struct {
	server *Server
	// identity digests all that its connection depends on.
	identity digest.Sum
}

// runningServer is a declaration in force, and how it stands.
type runningServer struct {
	declaration
	failed, subscribed bool
	// moved says that its successor got another connection. That can happen to an
	// unchanged one, when a shared server has been kept for another conversation.
	moved bool
}

// reloadStep is what a reload does about one declaration.
type reloadStep struct {
	keep  bool // its connection is its predecessor's
	start bool
}

// planReload compares a declaration with its predecessor of the same name, which
// is nil for a new server.
func planReload(old *runningServer, next declaration) reloadStep {
	server := next.server
	if !server.usable() {
		return reloadStep{}
	}
	keep := old != nil && !old.moved && old.server.usable() && old.identity == next.identity && old.server.scope() == server.scope()
	wanted := !server.Lazy || server.Required || old != nil && old.subscribed
	// One that is kept has been started before, and may have been cancelled since.
	return reloadStep{keep: keep, start: wanted && (!keep || old.server.Lazy || old.failed)}
}
