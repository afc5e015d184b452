// Package otelmcp reports what mcpruntime does to OpenTelemetry: a span for each
// tool call, trace context in each call's _meta, and the counts and durations of
// calls, questions, start-ups and cache writes.
//
// Pass a Manager's options through [Telemetry.Manager], and each Session's through
// [Telemetry.Session]. The package uses the OpenTelemetry API alone: the host sets
// up the SDK and its exporters.
//
// Names follow the semantic conventions for MCP, which are still in development
// and may change; what they lack is named mcpmoor.*. By default nothing that a
// call carries is recorded: no arguments, no results and no error text.
package otelmcp
