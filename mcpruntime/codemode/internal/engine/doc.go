// Package engine is the worker process: it runs one script after another, each on
// a new JavaScript engine, and speaks package wire on its standard streams.
//
// It enforces only the limits that the engine can: memory, and most of time. The
// host trusts it with neither, and enforces the rest as it reads.
package engine

// HelperName is the name under which the host's program runs as a worker.
const HelperName = "mcpmoor-script-worker"
