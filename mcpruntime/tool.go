package mcpruntime

import (
	"context"
	"encoding/json"
	"path"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/wildcard"
)

// Tool is one entry of a [Catalog].
type Tool struct {
	// Name is what the model calls it.
	Name string
	// Description and InputSchema are what the model is shown, adapted to the
	// Session's [Dialect].
	Description string
	InputSchema json.RawMessage
	// Strict says that InputSchema is for the provider's strict mode.
	Strict bool
	// Notes lists what the dialect could not express.
	Notes []string

	// Namespace and LocalName are the two parts of Name, for providers that
	// take them apart. A host tool has no namespace.
	Namespace, LocalName string
	// NamespaceDescription is the connector's description, else the server's
	// instructions.
	NamespaceDescription string

	// Server and Tool are the server's name and its own name for the tool.
	// Server is empty for a host tool.
	Server, Tool string
	// Title is a name for people. It may be empty.
	Title string
	// Definition is the tool's JSON exactly as the server listed it. It is nil
	// for a host tool.
	Definition json.RawMessage
	// Source says where its server was declared.
	Source Source
	// Connector is the app behind a gateway's tool, else zero.
	Connector Connector
	// Widget is the URI of the resource that renders its results, if any.
	Widget string

	// ReadOnly says that the tool claims to change nothing.
	ReadOnly bool
	// Parallel says that it may run beside other calls, as it then does in
	// [Session.CallTools]. CallTool never makes one call wait for another.
	Parallel bool
	// Deferred says that the model learns of the tool through search. It stays
	// true once the tool has been found.
	Deferred bool
}

// namedIn takes either of a tool's names, so that a block list which uses the
// other kind does not fail open.
func (t *Tool) namedIn(blocked []string) bool {
	return blocks(blocked, t.Name) || blocks(blocked, t.Tool)
}

// blocks reports whether a block list holds a name, or a pattern that matches it.
func blocks(list []string, name string) bool {
	return slices.ContainsFunc(list, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // for "?" and "[a-z]"; its "*" stops at a slash
		return matched || wildcard.Match(pattern, name)
	})
}

// The tools that a Session itself gives the model when they are needed.
const (
	// SearchToolName finds deferred tools. It is in the catalog while any is deferred.
	SearchToolName = "search_tools"
	// PageToolName reads the text that was cut from a long result. It joins the
	// catalog when the first result is cut.
	PageToolName = "read_tool_result"
)

// HostTool is a tool that the host implements. Its calls pass through the same
// pipeline as a server's. It is never deferred.
type HostTool struct {
	// Name is its catalog name, matching ^[A-Za-z][A-Za-z0-9_-]{0,63}$.
	Name string
	// Description tells the model what it does.
	Description string
	// InputSchema is a JSON Schema for an object. Nil accepts any object.
	InputSchema json.RawMessage
	// ReadOnly says that it changes nothing, so that by default it needs no
	// approval and may run in parallel.
	ReadOnly bool
	// Settings holds its approval mode and result budget.
	Settings ToolSettings
	// Executor runs it. It reports a failure that the model should hear in
	// Result.Err; a Go error stops the turn.
	Executor ToolExecutor
	// Scripts is nil unless it calls other tools on the model's behalf.
	Scripts *ScriptOptions
}

// ScriptOptions marks a [HostTool] that calls other tools on the model's behalf, as
// package codemode's does. It makes those calls with [Call.Parent] set. While it runs,
// the Prompter gets one question at a time.
type ScriptOptions struct {
	// Describe returns what is added to the tool's Description. It is given the other
	// tools that the model may call, as [Catalog.Unadapted] has them, and must not
	// change them. Nil adds nothing.
	Describe func(tools []Tool) string
	// DescribeKey stands for all else that Describe depends on. Sessions that agree on
	// it, and on their tools, share the result. So leave it empty only if Describe
	// depends on nothing but the tools, or Sessions get each other's text.
	DescribeKey string
	// Exclusive leaves servers' tools out of [Catalog.Tools].
	Exclusive bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Dialect fits tools and results to one model provider. Package provider has
// the implementations. A Dialect must be safe for concurrent use.
type Dialect interface {
	// Info describes the dialect. It must not vary.
	Info() DialectInfo
	// Adapt returns one Adaptation for each tool, in order, decided as if all
	// of them went in one request. It must not change the tools.
	Adapt(tools []Tool) []Adaptation
	// Accepts reports whether a result may hold this media.
	Accepts(media Media) bool
}

// MediaFitter is a [Dialect] that can change media to suit its provider, as by
// scaling an image down. The Session asks it before Accepts.
type MediaFitter interface {
	// Fit returns what takes the place of content, which it must not change.
	Fit(content []mcp.Content) []mcp.Content
}

// DialectInfo describes a [Dialect].
type DialectInfo struct {
	// Name identifies the dialect with all its settings. Sessions whose
	// dialects have the same Name share adapted catalogs.
	Name string
	// MaxTools is the most tools that one request may hold. Zero means no limit.
	MaxTools int

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Adaptation is one tool, rewritten for a provider.
type Adaptation struct {
	// Description, InputSchema, Strict and Notes become the [Tool]'s.
	Description string
	InputSchema json.RawMessage
	Strict      bool
	Notes       []string
	// Restore turns a JSON object of arguments for InputSchema into arguments
	// for the original schema. Nil means that they are the same.
	Restore func(arguments json.RawMessage) (json.RawMessage, error)
	// Err, when set, leaves the tool out of the catalog, and is the reason given.
	Err error
}

// Media is an image, sound or document in a result.
type Media struct {
	// MIMEType is the type that the server declared, or the one that the bytes
	// prove for a mislabelled image.
	MIMEType string
	// Data is the decoded content. It must not be changed.
	Data []byte
}

// Ranker replaces the built-in keyword ranking of tool search, for example with
// embeddings.
type Ranker interface {
	// Rank returns catalog names, best first. Names that are not among the
	// catalog's tools are ignored.
	Rank(ctx context.Context, req *RankRequest) ([]string, error)
}

// RankerFunc adapts a function to a [Ranker].
type RankerFunc func(context.Context, *RankRequest) ([]string, error)

// Rank calls f.
func (f RankerFunc) Rank(ctx context.Context, req *RankRequest) ([]string, error) {
	return f(ctx, req)
}

// RankRequest is one search.
type RankRequest struct {
	// Query is the words to search for.
	Query string
	// Limit is the most names wanted.
	Limit int
	// Catalog holds the candidates: see its All method.
	Catalog *Catalog

	_ [0]func() // Not comparable, so it can gain fields of any type.
}
