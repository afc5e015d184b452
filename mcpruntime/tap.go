package mcpruntime

import "github.com/mcpmoor/mcpmoor/internal/transport"

// Traffic is one thing that passed between the host and a server. See
// [ManagerOptions.Tap].
type Traffic struct {
	// Tenant is empty for a Global server.
	Tenant, Server string
	Kind           TrafficKind
	// Text is as it passed, with secrets masked. It need not be JSON, or UTF-8,
	// and is not escaped for a terminal.
	Text string
}

// TrafficKind says what a [Traffic] is.
type TrafficKind string

// The kinds of traffic.
const (
	TrafficSent     TrafficKind = transport.TapSent     // a message, as it is about to be sent
	TrafficReceived TrafficKind = transport.TapReceived // a line, event or body, before it is parsed
	TrafficStderr   TrafficKind = transport.TapStderr   // a line of a process's standard error
	TrafficHTTP     TrafficKind = transport.TapHTTP     // an HTTP request's method, and its response's status and type; or the JSON-RPC error of a failed one
)

// tapForPool returns nil if the host has no tap, so that nothing is copied or masked.
func tapForPool(m *Manager) func(tenant, server, kind, text string) {
	if m.opts.Tap == nil {
		return nil
	}
	return func(tenant, server, kind, text string) {
		_ = m.guard.Run("the Tap", func() error { // The guard logs a panic.
			m.opts.Tap(Traffic{Tenant: tenant, Server: server, Kind: TrafficKind(kind), Text: text})
			return nil
		})
	}
}
