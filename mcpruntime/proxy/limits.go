package proxy

import "time"

// These bound what clients can make the proxy keep, beside the limits in Options.
const (
	maxMessageBytes = 16 << 20 // of an HTTP body, or a line of stdio
	maxDepth        = 1000     // of the JSON in one
	maxBatch        = 100
	// maxIdentityBytes bounds what a client says of itself, which each server is told.
	maxIdentityBytes = 64 << 10

	maxOpenRequests = 1024 // of one session
	maxListeners    = 4096 // likewise
	maxHeldCalls    = 256  // of one caller

	// answerTimeout is how long a client has for a question.
	answerTimeout = 15 * time.Minute
	// reconnectTimeout is how long a legacy client has to come back after its stream
	// breaks. One that is still there opens another within seconds.
	reconnectTimeout = 30 * time.Second
)

// How long after a conversation opens its servers are waited for.
const (
	maxHandshakeWait = 2 * time.Second // for their instructions
	maxListWait      = 4 * time.Second // for their lists
)
