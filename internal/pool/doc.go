// Package pool owns the connections to MCP servers: their keys, dialling,
// reconnects, tool lists, subscriptions, and each request's exchange. It knows
// nothing of catalogs, approvals or events.
//
// A user describes a server in a [Spec], and [Pool.Attach] gives it a [Handle] on
// the connection with that key. [Handle.Acquire] connects if need be, and gives a
// [Lease], on which [Lease.Do] sends a request. What the server says or asks on
// its own goes to the Handle's [Subscriber] and [Answerer].
//
//	Handle -> conn -> reconnector -> liveClient -> client.Client
//	          users   the State,     one process or HTTP session,
//	          router  and attempts   with its refresher and subscriber
//
// # Locks
//
// Each lock is taken only by its own type's methods. They nest in this order:
// Handle, Pool, conn, reconnector, handleSet, and then whatever a Subscriber
// takes. All others are leaves. No I/O and no host code runs under any of them,
// except that listCache orders its writes, and that a Subscriber may call host
// functions which are documented not to block (a Relay's Notify, a Guard's Screen).
package pool
