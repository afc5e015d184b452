package resources

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// The names of the model's tools.
const (
	ListToolName      = "list_mcp_resources"
	TemplatesToolName = "list_mcp_resource_templates"
	ReadToolName      = "read_mcp_resource"
)

const (
	listSchema = `{"type":"object","properties":{` +
		`"server":{"type":["string","null"],"description":"The server to list, a page at a time. Leave out to list all servers."},` +
		`"cursor":{"type":["string","null"],"description":"The nextCursor of that server's previous page."}}}`
	readSchema = `{"type":"object","properties":{` +
		`"server":{"type":"string","description":"The server's name, as listed with the resource."},` +
		`"uri":{"type":"string","description":"The resource's URI."}},"required":["server","uri"]}`
)

// Tools returns the model's three tools, for [mcpruntime.SessionOptions]. They
// act on whichever Session calls them, so one result can serve every Session of a
// process, under one bound on the cache.
//
// They are read-only host tools: their calls pass through hooks, emit events,
// count in attribution and obey the result budget.
func Tools(opts *Options) []mcpruntime.HostTool {
	set := opts.withDefaults()
	shared := newCache(set.CacheBytes)
	tool := func(name, description, schema string, run toolFunc) mcpruntime.HostTool {
		return mcpruntime.HostTool{
			Name: name, Description: description, InputSchema: json.RawMessage(schema), ReadOnly: true,
			Executor: &executor{Client{opts: set, cache: shared, tool: name}, run},
		}
	}
	return []mcpruntime.HostTool{
		tool(ListToolName, "Lists the resources of MCP servers: files, schemas, records and other context. Read one with "+ReadToolName+".",
			listSchema, listTool(resourceKind(), func(r *Resource) { r.Meta, r.Icons = nil, nil })),
		tool(TemplatesToolName, "Lists the URI templates of MCP servers' resources. Fill in a template's parameters and read the URI with "+ReadToolName+".",
			listSchema, listTool(templateKind(), func(t *Template) { t.Meta, t.Icons = nil, nil })),
		tool(ReadToolName, "Reads one resource of an MCP server.", readSchema, readTool),
	}
}

type toolFunc func(ctx context.Context, c *Client, server string, arguments json.RawMessage) (*mcpruntime.Result, error)

type executor struct {
	client Client // without a Session
	run    toolFunc
}

func (e *executor) CallTool(ctx context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
	c := e.client
	if c.session = call.Session(); c.session == nil {
		return nil, fmt.Errorf("resources: %s must be called through a Session", c.tool)
	}
	server := text(call.Arguments, "server")
	if _, exact := c.status(server); !exact {
		server = strings.TrimSpace(server)
	}
	result, err := e.run(ctx, &c, server, call.Arguments)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, mcpruntime.ErrClosed):
		return nil, err
	case errors.Is(err, mcpruntime.ErrNotFound):
		result = &mcpruntime.Result{Err: fmt.Errorf("%w; the servers are %q", err, c.usableServers())}
	case err != nil:
		result = &mcpruntime.Result{Err: err}
	}
	return result, nil
}

func (c *Client) usableServers() (names []string) {
	for _, status := range c.session.Status() {
		if status.State != mcpruntime.StateDisabled {
			names = append(names, status.Name)
		}
	}
	return names
}

// listTool lists for the model. Strip removes what is meant for the host alone.
func listTool[T any](k kind[T], strip func(*T)) toolFunc {
	return func(ctx context.Context, c *Client, server string, arguments json.RawMessage) (*mcpruntime.Result, error) {
		opts := &ListOptions{Server: server, OnePage: server != ""}
		if cursor := text(arguments, "cursor"); strings.TrimSpace(cursor) != "" {
			opts.Cursor = cursor
		}
		listing, err := k.list(ctx, c, opts)
		if err != nil {
			return nil, err
		}
		for i := range listing.Items {
			strip(&listing.Items[i])
		}
		shown, err := render(k.member, listing)
		return &mcpruntime.Result{Structured: shown}, err
	}
}

// render puts the cursor and the errors after the items: the end of a result
// survives the budget's cut.
func render[T any](member string, listing *Listing[T]) (json.RawMessage, error) {
	var items bytes.Buffer
	encoder := json.NewEncoder(&items)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(append([]T{}, listing.Items...)); err != nil {
		return nil, fmt.Errorf("encoding the %s: %w", member, err)
	}
	shown := rawjson.Set(nil, member, bytes.TrimSpace(items.Bytes()))
	if listing.NextCursor != "" {
		shown = rawjson.Set(shown, "nextCursor", rawjson.Quote(listing.NextCursor))
	}
	var problems [][]byte
	for _, p := range listing.Problems {
		message := fmt.Sprintf("%.1000s", p.Err)
		problems = append(problems, fmt.Appendf(nil, `{"server":%s,"error":%s}`, rawjson.Quote(p.Server), rawjson.Quote(message)))
	}
	if problems != nil {
		shown = rawjson.Set(shown, "errors", fmt.Appendf(nil, "[%s]", bytes.Join(problems, []byte(","))))
	}
	return shown, nil
}

func readTool(ctx context.Context, c *Client, server string, arguments json.RawMessage) (*mcpruntime.Result, error) {
	raw, err := c.read(ctx, server, strings.TrimSpace(text(arguments, "uri")))
	if err != nil {
		return nil, err
	}
	raw = bytes.Clone(raw)
	result := &mcpruntime.Result{Content: content.DecodeResource(raw), Meta: rawjson.Get(raw, "_meta"), Raw: raw}
	if len(result.Content) == 0 {
		result.Content = mcpruntime.TextResult("The resource is empty.").Content
	}
	return result, nil
}
