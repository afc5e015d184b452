// Package sandbox confines stdio servers, on Linux on amd64. Give its [Launcher] to a
// Manager, and a server a policy.
//
// A confined server reads the system, its workspace and its own program. It
// writes to a home and a temporary folder of its own, and has no network. Its
// policy widens or narrows each of these. It cannot reach the host's sockets,
// processes, terminal or display, and it dies with the host. If any of that
// cannot be enforced, the server does not start.
//
// Nothing has to be installed: each sandbox is supervised by a second run of the
// host's own program, which this package takes over before main begins.
// docs/sandbox.md is the manual, and docs/security.md says what is not stopped.
package sandbox
