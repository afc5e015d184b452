// Package provider fits tools and results to a model provider's API, without
// importing the provider's SDK.
//
// Give a [Dialect] to a Session, and its catalog holds schemas that the provider
// accepts, while servers still get arguments in their own schemas. The same
// Dialect then speaks the provider's JSON for each step of an agent loop:
// [Dialect.Tools] for the request, [Dialect.Calls] for the reply, and
// [Dialect.Results] for what goes back.
//
// The exact JSON follows the providers' rules, and may change between releases.
package provider
