package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
	"github.com/mcpmoor/mcpmoor/resources"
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
	var d definition
	_ = json.Unmarshal(tool.Definition, &d) // a member of the wrong type stays empty
	return d
}

// rewriteJSON is what becomes of a tool for one provider.
type rewriteJSON struct {
	Provider    string          `json:"provider"`
	InputSchema json.RawMessage `json:"inputSchema,omitempty"`
	Notes       []string        `json:"notes"`
	Error       string          `json:"error,omitempty"`
}

// rewrites adapts a tool to every provider.
func rewrites(catalog *mcpruntime.Catalog, tool mcpruntime.Tool) (all []rewriteJSON) {
	if original, ok := catalog.Unadapted(tool.Name); ok {
		tool = original
	}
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

// openNamed starts a Session on one server or, for no name, on all.
func (a *app) openNamed(ctx context.Context, name string) (*host, error) {
	if name == "" {
		return a.openAll(ctx)
	}
	return a.openOne(ctx, name)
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
		return fmt.Errorf(`tool %q: %w; "mcpmoor tools" lists the names`, operands[0], mcpruntime.ErrNotFound)
	}
	shown := shownToolJSON{toolsJSON([]mcpruntime.Tool{tool})[0], tool.Definition, rewrites(catalog, tool)}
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

func indented(value json.RawMessage) string {
	var b bytes.Buffer
	_ = json.Indent(&b, value, "", "  ") // an absent value gives nothing
	return b.String()
}

func (a *app) printSection(heading, text string) {
	if text != "" {
		fmt.Fprintf(a.stdout, "\n%s:\n    %s\n", heading, hanging(text))
	}
}

type shownServerJSON struct {
	serverJSON
	Info         mcp.Implementation `json:"info"`
	Capabilities json.RawMessage    `json:"capabilities"`
	Instructions string             `json:"instructions"`
}

// openConnected starts a Session on one server, and waits for it.
func (a *app) openConnected(ctx context.Context, name string) (*host, error) {
	h, err := a.openOne(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := h.WaitForServer(ctx, name); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

func (a *app) showServer(ctx context.Context, operands []string) error {
	h, err := a.openConnected(ctx, operands[0])
	if err != nil {
		return err
	}
	defer h.close()
	s := h.Status()[0]
	if a.json {
		return a.printJSON(shownServerJSON{serverJSON{stateOf(s), s.Transport, s.Origin, s.ProtocolVersion, s.Tools, s.Login}, s.Info, s.Capabilities, s.Instructions})
	}
	fmt.Fprint(a.stdout, table([][]string{
		{"Name:", s.Name}, {"Implementation:", s.Info.Name + " " + s.Info.Version}, {"Protocol:", s.ProtocolVersion},
		{"Transport:", string(s.Transport)}, {"Origin:", s.Origin}, {"Tools:", fmt.Sprint(s.Tools)},
	}))
	a.printSection("Capabilities", indented(s.Capabilities))
	a.printSection("Instructions", s.Instructions)
	return nil
}

type pingJSON struct {
	Server       string  `json:"server"`
	Milliseconds float64 `json:"milliseconds"`
}

func (a *app) ping(ctx context.Context, operands []string) error {
	h, err := a.openConnected(ctx, operands[0])
	if err != nil {
		return err
	}
	defer h.close()
	start := time.Now()
	if _, err := h.Request(ctx, &mcpruntime.Request{Server: operands[0], Method: "ping"}); err != nil {
		return err
	}
	pong := pingJSON{operands[0], float64(time.Since(start).Microseconds()) / 1000}
	if a.json {
		return a.printJSON(pong)
	}
	a.printf("%s answered in %.1f ms", pong.Server, pong.Milliseconds)
	return nil
}

func (a *app) getPrompt(ctx context.Context, operands []string) error {
	arguments, err := pairs("prompt", operands[2:], "=")
	if err != nil {
		return err
	}
	h, err := a.openOne(ctx, operands[0])
	if err != nil {
		return err
	}
	defer h.close()
	prompt, err := resources.NewClient(h.Session, nil).GetPrompt(ctx, &resources.PromptRequest{Server: operands[0], Name: operands[1], Arguments: arguments})
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(prompt.Raw)
	}
	for _, message := range prompt.Messages {
		a.printf("[%s]", message.Role)
		a.printContent([]mcp.Content{message.Content})
	}
	return nil
}
