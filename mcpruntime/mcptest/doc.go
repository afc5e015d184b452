// Package mcptest helps to test hosts that are built on mcpruntime: an
// in-memory server that can be dropped and redialled, an event recorder, a
// scripted reviewer, and contract tests for a host's own stores.
package mcptest
