// Package provider fits tools and results to a model provider's API, without
// importing the provider's SDK.
//
// Give a [Dialect] to a Session, and its catalog holds schemas that the provider
// accepts, while servers still get arguments in their own schemas. A [Loop] then
// runs the conversation, given a function that sends a request to the model.
//
// A host that writes its own loop uses the Dialect for each step:
// [Dialect.Tools] and [Dialect.Repair] for the request, [Dialect.Read] for the
// reply, and [Dialect.Results] for what goes back.
//
// The exact JSON follows the providers' rules, and may change between releases.
package provider
