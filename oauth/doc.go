// Package oauth logs in to MCP servers and stays logged in.
//
// A [Client] holds what is common to a program: the [Store] and the rules for
// reaching authorization servers. A [Target] names one server for one tenant.
// [Client.Transport] returns an [net/http.RoundTripper] that adds the target's
// token to each request and refreshes it, once across all the goroutines and
// processes that share the Store.
//
// A request never opens a browser unless [Options.AutoLogin] says so. It fails
// with [ErrLoginRequired], and works again once any process has logged in: with
// [Client.Login] on a desktop, or [Client.Begin] and [Client.Complete] in a
// service. The grants that need no person (see [Grant]) get their own tokens.
package oauth
