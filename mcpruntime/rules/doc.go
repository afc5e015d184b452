// Package rules governs tool calls. It has two kinds of [mcpruntime.Guard]:
//
//   - A [Set] of rules allows, asks about or denies a call by its server, its
//     tool, its arguments, and what the conversation has read.
//   - A [Lock] holds the definitions of tools as somebody reviewed them, and keeps
//     whatever is new or changed from the model.
//
// Give either to SessionOptions.Guards, and replace it with Session.SetGuards.
// Package config reads rules from files.
//
// Doubt counts against a call. A rule that allows needs every value to match:
// each element of a list, each key that differs only in letter case, and each
// file that a path may name. A rule that asks or denies needs any one, and
// matches a value that it cannot read.
//
// Rules judge arguments, not what a server does with them, and a remote server's
// paths can only be compared as text. docs/rules.md is the manual.
package rules
