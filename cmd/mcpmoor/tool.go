package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"slices"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// definition is a tool as its server listed it.
type definition struct {
	Name, Description                      string
	InputSchema, OutputSchema, Annotations json.RawMessage
}

func definitionOf(tool mcpruntime.Tool) definition {
	if tool.Definition == nil {
		return definition{Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema}
	}
	return decoded[definition](tool.Definition)
}

// rewriteJSON is what becomes of a tool for one provider.
type rewriteJSON struct {
	Provider    string          `json:"provider"`
	InputSchema json.RawMessage `json:"inputSchema,omitempty"`
	Notes       []string        `json:"notes"`
	Error       string          `json:"error,omitempty"`
}

// rewrites adapts a tool, which is not adapted yet, to every provider.
func rewrites(tool mcpruntime.Tool) (all []rewriteJSON) {
	for _, name := range provider.Names() {
		dialect, _ := provider.Named(name) // it knows its own names
		adapted := dialect.Adapt([]mcpruntime.Tool{tool})[0]
		rewrite := rewriteJSON{Provider: name, InputSchema: adapted.InputSchema, Notes: orEmpty(adapted.Notes)}
		if adapted.Err != nil {
			rewrite.Error = adapted.Err.Error()
		}
		all = append(all, rewrite)
	}
	return all
}

type shownToolJSON struct {
	toolJSON
	Definition json.RawMessage `json:"definition,omitempty"`
	Providers  []rewriteJSON   `json:"providers"`
}

func (f *flags) forTool(set *flag.FlagSet) {
	f.forTools(set)
	set.StringVar(&f.server, "server", "", "Take NAME as `SERVER` defines it, and start no other server")
}

// findTool takes a catalog name, or a server's own name for a tool if only one
// server has it. A server that is not empty is the only one that is considered.
func findTool(catalog *mcpruntime.Catalog, server, name string) (mcpruntime.Tool, bool) {
	if tool, ok := catalog.Lookup(name); ok && server == "" {
		return tool, true
	}
	if found := toolsCalled(catalog, server, name); len(found) == 1 {
		return found[0], true
	}
	return mcpruntime.Tool{}, false
}

func toolsCalled(catalog *mcpruntime.Catalog, server, ownName string) []mcpruntime.Tool {
	return slices.DeleteFunc(slices.Concat(catalog.All(), catalog.Hidden()), func(t mcpruntime.Tool) bool {
		return t.Tool != ownName || server != "" && t.Server != server
	})
}

// nameHint helps with a name that was not found, such as a catalog name given with --server.
func (a *app) nameHint(catalog *mcpruntime.Catalog, name string) string {
	if tool, ok := catalog.Lookup(name); ok {
		return "with --server, the name is " + tool.Tool
	}
	if len(toolsCalled(catalog, a.server, name)) > 1 {
		return "several servers have a tool of that name, so choose one with --server"
	}
	return "to list the names, and the servers that failed, run: " + a.commandLine("tools")
}

func (a *app) showTool(ctx context.Context, operands []string) error {
	h, err := a.openNamed(ctx, a.server)
	if err != nil {
		return err
	}
	defer h.close()
	a.refresh = a.refresh || a.server != ""
	catalog, err := a.freshCatalog(ctx, h)
	if err != nil {
		return err
	}
	tool, ok := findTool(catalog, a.server, operands[0])
	if !ok {
		a.noteProblems(h.problems(catalog.Problems()))
		return fmt.Errorf("tool %q: %w; %s", operands[0], mcpruntime.ErrNotFound, a.nameHint(catalog, operands[0]))
	}
	unadapted, ok := catalog.Unadapted(tool.Name)
	if !ok { // It is hidden from the model.
		unadapted = tool
	}
	shown := shownToolJSON{toolsJSON([]mcpruntime.Tool{tool})[0], tool.Definition, rewrites(unadapted)}
	if a.json {
		return a.printJSON(shown)
	}
	d := definitionOf(tool)
	fmt.Fprint(a.stdout, table([][]string{{"Name:", tool.Name}, {"Server:", cmp.Or(tool.Server, "-")}, {"Its own name:", d.Name}, {"Title:", cmp.Or(tool.Title, "-")}}))
	a.printSection("Description", d.Description)
	a.printSection("Annotations", indented(d.Annotations))
	a.printSection("Input schema", indented(d.InputSchema))
	a.printSection("Output schema", indented(d.OutputSchema))
	if a.dialect != nil {
		a.printSection("Input schema for the provider", indented(tool.InputSchema))
	}
	var rows [][]string
	for _, r := range shown.Providers {
		if r.Error != "" {
			r.Notes = []string{"the whole tool: " + r.Error}
		} else if len(r.Notes) == 0 {
			r.Notes = []string{"nothing"}
		}
		for _, note := range r.Notes {
			rows = append(rows, []string{r.Provider, note})
		}
	}
	a.printSection("What each provider's rewrite loses", table(rows))
	return nil
}
