// Package conversation serves a host's agent as an MCP server, so that other
// MCP clients can drive it.
//
// The host implements [Agent]. A [Server] adds five tools to a go-sdk server:
// conversationCreate, conversationsList, conversationSendMessage,
// conversationStream and conversationDelete. It keeps each caller's conversations
// in a [Store], runs one turn at a time in each, and numbers their events.
//
// Events travel in the _meta of the progress notifications of an open
// conversationStream call, under [MetaKey]. Over HTTP that needs SSE
// responses, so leave JSONResponse off, and set PropagateRequestCancellation so
// that a client's leaving ends its stream.
//
// The string enumerations are open: later versions may add values.
package conversation
