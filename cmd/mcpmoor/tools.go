package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

const (
	// liveListWait is how long a server has to replace its cached list before
	// that is shown. The command exits at once, so it would otherwise never see a change.
	liveListWait     = time.Second
	descriptionChars = 80
)

// toolJSON is a Tool of the batch protocol.
type toolJSON struct {
	Name        string          `json:"name"`
	Server      string          `json:"server"`
	Tool        string          `json:"tool"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"inputSchema"`
	Strict      bool            `json:"strict"`
}

type foundJSON struct {
	Tools []toolJSON `json:"tools"`
}

type catalogJSON struct {
	Tools    []toolJSON `json:"tools"`
	Problems []string   `json:"problems"`
}

func toolsJSON(tools []mcpruntime.Tool) []toolJSON {
	list := make([]toolJSON, len(tools))
	for i, t := range tools {
		list[i] = toolJSON{t.Name, t.Server, t.Tool, t.Description, t.InputSchema, t.Strict}
	}
	return list
}

// problems lists the config's problems and those that a listing found.
// A broken entry is named once, with its file and line.
func (h *host) problems(found []mcpruntime.Problem) []string {
	problems, listed := configProblems(h.config), map[string]bool{}
	for _, p := range found {
		broken := slices.ContainsFunc(h.config.Servers, func(s mcpruntime.Server) bool { return s.Name == p.Server && s.Err != nil })
		named := slices.ContainsFunc(h.config.Problems, func(c config.Problem) bool { return c.Server == p.Server && c.Kind == config.ProblemInvalid })
		if text := h.flags.explain(p.Err); (!broken || !named) && !listed[text] {
			problems, listed[text] = append(problems, text), true
		}
	}
	return problems
}

func (a *app) noteProblems(problems []string) {
	for _, problem := range problems {
		a.notef("%s", problem)
	}
}

// freshCatalog returns the catalog, and says which servers' lists are from the cache.
func (a *app) freshCatalog(ctx context.Context, h *host) (*mcpruntime.Catalog, error) {
	if a.refresh {
		h.connect(ctx, everyServer)
	} else {
		brief, cancel := context.WithTimeout(ctx, liveListWait)
		defer cancel()
		h.connect(brief, func(s mcpruntime.Server) bool { return !s.Lazy })
	}
	catalog, err := h.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	for _, s := range h.Status() {
		if s.State == mcpruntime.StateStarting || s.State == mcpruntime.StateNotStarted {
			a.notef("the tools of %s are from the cache; --refresh waits for the server", s.Name)
		}
	}
	return catalog, nil
}

func (a *app) tools(ctx context.Context, _ []string) error {
	h, err := a.openAll(ctx)
	if err != nil {
		return err
	}
	defer h.close()
	catalog, err := a.freshCatalog(ctx, h)
	if err != nil {
		return err
	}
	tools := catalog.All()
	if a.json {
		return a.printJSON(catalogJSON{toolsJSON(tools), h.problems(catalog.Problems())})
	}
	a.printTools(tools)
	for _, t := range tools {
		for _, note := range t.Notes {
			a.notef("%s: %s", t.Name, note)
		}
	}
	for _, t := range catalog.Hidden() {
		a.notef("server %q: tool %q is left out: the server hides it from the model", t.Server, t.Tool)
	}
	a.noteFilters(h.config.Servers)
	a.noteWithheld(h)
	a.noteProblems(h.problems(catalog.Problems()))
	return nil
}

// noteFilters says what the config itself keeps out of the catalog.
func (a *app) noteFilters(servers []mcpruntime.Server) {
	for _, s := range servers {
		if s.Disabled {
			a.notef("server %q is disabled", s.Name)
			continue
		}
		if s.AllowTools != nil {
			a.notef("server %q: its config leaves out every tool but %q", s.Name, s.AllowTools)
		}
		if len(s.BlockTools) > 0 {
			a.notef("server %q: its config leaves out %q", s.Name, s.BlockTools)
		}
	}
}

func (a *app) search(ctx context.Context, words []string) error {
	if a.limit < 0 {
		return usagef("--limit cannot be negative")
	}
	h, err := a.openAll(ctx)
	if err != nil {
		return err
	}
	defer h.close()
	catalog, err := a.freshCatalog(ctx, h)
	if err != nil {
		return err
	}
	tools, err := h.Search(ctx, strings.Join(words, " "), a.limit)
	if err != nil {
		return err
	}
	defer a.noteProblems(h.problems(catalog.Problems()))
	if a.json {
		return a.printJSON(foundJSON{toolsJSON(tools)})
	}
	if len(tools) == 0 {
		a.notef("no tool matches; to list them all, run: %s", a.commandLine("tools"))
		return nil
	}
	a.printTools(tools)
	return nil
}

func (a *app) printTools(tools []mcpruntime.Tool) {
	var rows [][]string
	for _, t := range tools {
		var traits []string
		if t.ReadOnly {
			traits = append(traits, "read-only")
		}
		if t.Strict {
			traits = append(traits, "strict")
		}
		if t.Deferred {
			traits = append(traits, "deferred")
		}
		rows = append(rows, []string{t.Name, strings.Join(traits, ","), summarize(t.Description, descriptionChars)})
	}
	a.printTable("tools", []string{"TOOL", "TRAITS", "DESCRIPTION"}, rows)
}
