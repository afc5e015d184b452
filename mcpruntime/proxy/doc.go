// Package proxy serves many MCP servers as one, to any MCP client, on stdio or
// streamable HTTP. Each client gets a [mcpruntime.Session] of its own, and with it
// restarts, logins, rules, approvals and the sandbox.
//
// Clients and servers may be of either era: "legacy" here is any version with
// initialize, and "modern" is 2026-07-28 or later. A server's question reaches the
// client whose call caused it, in all four pairings. docs/proxy.md is the manual.
package proxy

// A message goes through these, in order:
//
//	stdio.go, http.go   frame it; access.go says who sent it
//	peer.go             a client that has a connection or a session
//	request.go          check it for its era, and pick the method
//	conversation.go     the client's Session, kept in registry.go
//	tools.go, prompts.go, resources.go, subscriptions.go
//	call.go             one request to a server, and its questions
//
// Messages stay raw JSON throughout. go-sdk's server would decode them, which rounds
// large integers and drops unknown fields, and one of its handlers serves one era only.
//
// Each lock is taken only by its own type's methods, and all are leaves.
