// Package mcpruntime runs Model Context Protocol servers for an agent: it
// turns their tools into one catalog, and takes each call through validation,
// approval, the server's questions and history.
//
// A process has one [Manager], which owns connections and child processes.
// Each conversation has a [Session], which declares the [Server] values that it
// uses and owns policy, names and events. [Session.Catalog] gives the tools to
// show the model, and [Session.CallTool] runs what the model asks for.
//
// The shortest path is [NewManager] with nil options, [Manager.NewSession] with
// some Servers, and those two methods. Unless the Session has a Prompter or full
// access, it refuses every tool that may change something.
//
// Whatever the model should hear, a refusal or a timeout as much as an answer,
// is a [Result]. A Go error from CallTool means that the turn should stop.
//
// Enumerations are strings and are open: expect values that this version does
// not list. Structs may gain fields, so write literals with field names.
package mcpruntime
