// Package mcpmoor is the root of a host runtime for the Model Context Protocol.
// It runs many MCP servers, turns their tools into one catalog that any model
// accepts, and takes each call through approval, the server's questions, OAuth
// and history. This package holds no code.
//
// Start with [github.com/mcpmoor/mcpmoor/mcpruntime], and add what you need:
//
//   - mcpruntime/config reads the config files that users already have, and
//     mcpruntime/config/watch follows their changes.
//   - mcpruntime/provider fits tools and results to a model provider.
//   - mcpruntime/rules allows, refuses or asks about calls, and locks servers' tools.
//   - mcpruntime/sandbox confines stdio servers, on Linux.
//   - mcpruntime/codemode lets a model call tools from a script.
//   - mcpruntime/proxy serves many MCP servers as one.
//   - mcpruntime/pause stores the calls that wait for a person or a task.
//   - elicitation holds questions and their routing, and elicitation/terminal a prompter.
//   - oauth logs in and stays logged in, and oauth/keyring keeps tokens in the OS keyring.
//   - resources offers resources and prompts to the model and the host.
//   - cache keeps tool lists, and cache/redisstore what replicas share.
//   - toolnames names tools.
//   - mcpruntime/history records what a conversation took in.
//   - mcpruntime/skills installs skills' servers, and reads skills served over MCP.
//   - mcpruntime/codex speaks the wire keys of Codex.
//   - mcpruntime/conversation serves an agent as an MCP server.
//   - mcpruntime/otelmcp exports spans and metrics.
//   - mcpruntime/mcptest helps to test a host.
//
// The adapters folder has a module for each of Bedrock, Eino, Fantasy and Genkit,
// and cmd/mcpmoor is the command. The manual is in the repository's docs folder.
package mcpmoor
