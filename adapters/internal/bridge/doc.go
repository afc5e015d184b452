// Package bridge holds what the adapters for agent frameworks share: the tools to
// offer in each step, the order in which a reply's calls run, and their results as
// text and media. It is in the root module, and imports no framework.
package bridge
