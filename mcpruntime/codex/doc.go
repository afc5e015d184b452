// Package codex lets a Session speak to the servers that were written for
// OpenAI's Codex: their metadata keys, approval requests and extensions.
//
// [Profile] teaches a Session the keys. [Names], [HookName] and [FullAccess] give
// Codex's tool names and policy, [Files] its form of an uploaded file, and
// [ReadAuthFailure] and [ReadTelemetry] read what its servers put in a result.
//
// The package uses only the public API of mcpruntime, so it is also a model for a
// profile of another family of extensions.
package codex
