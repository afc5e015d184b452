// Package proxy serves many MCP servers as one, to any MCP client, on stdio or
// streamable HTTP. Each client gets a [mcpruntime.Session], and with it restarts,
// logins, rules, approvals and the sandbox.
//
// Clients and servers may be of either era: "legacy" here is any version with
// initialize, and "modern" is 2026-07-28 or later. A server's question reaches the
// client whose call caused it, in all four pairings. docs/proxy.md is the manual.
package proxy

// A request goes through these types in order. Each is in the file of its name.
//
//	stdioConn, httpHandler   frame it; a peer is a client that outlasts one message
//	dispatcher               checks it for its era, and finds its conversation in the registry
//	conversation             one client's Session, made of the parts below
//	handshake, tools, prompts, resources, subscriptions
//	                         the protocol's methods
//	forwarder                runs it as a call, which may be held at a question
//	upstream                 the Session's servers
//
// The relay takes what servers ask and say back to the client.
//
// Messages stay raw JSON throughout. go-sdk's server would decode them, which rounds
// large integers and drops unknown fields, and one of its handlers serves one era only.
//
// Each lock is taken only by its own type's methods. A peer takes an outbox's under
// its own, and all others are leaves.
