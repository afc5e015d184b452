// Package resources reaches what servers offer besides tools: resources,
// resource templates, prompts and completions.
//
// [Tools] gives the model three tools that list and read resources. A [Client]
// does the same for the host, and also gets prompts, completes arguments,
// subscribes to changes and takes a status snapshot.
//
// A listing across servers asks them in parallel. One that fails or is slow
// costs only its own items, and an item that cannot be read costs only itself.
//
// Lists and reads are cached for as long as their ttlMs allows, or until the
// server announces a change. A cached result serves only the Session that
// fetched it, which satisfies either cacheScope.
package resources
