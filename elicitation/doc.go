// Package elicitation decides who answers a question, and checks the answer.
//
// A question is a [Request]: a server's form, confirmation or link, read by
// [Parse], or the host's own request to approve a tool call. A [Reviewer]
// answers it, and may be a program or the way to a person.
//
// [Decide] is the pure table from a [Policy] to a [Route], and a [Resolver]
// follows that route. A [Router] is a Reviewer for hosts whose answers arrive
// separately, such as web applications. Package terminal asks at a terminal.
//
// Throughout, no answer means no, and an error never grants anything.
//
// The string enumerations are open: later versions may add values.
package elicitation
