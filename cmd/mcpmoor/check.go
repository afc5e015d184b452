package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/resources"
)

const (
	// bytesPerToken is a rule of thumb: each model counts in its own way.
	bytesPerToken = 4
	// maxChatTools is the most that OpenAI's Chat Completions takes in one request.
	maxChatTools = 128
)

// portableName matches the tool names that every provider takes.
var portableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)

type checkFlags struct {
	strict    bool
	maxTokens int
}

func (f *checkFlags) forCheck(set *flag.FlagSet) {
	set.BoolVar(&f.strict, "strict", false, "Fail on warnings too")
	set.IntVar(&f.maxTokens, "max-tokens", 0, "Fail if the tools and instructions take more than about `N` tokens")
}

// checkServer lists what a server offers, and calls none of its tools.
func (a *app) checkServer(ctx context.Context, operands []string) error {
	if a.maxTokens < 0 {
		return usagef("--max-tokens cannot be negative")
	}
	name, protocol := operands[0], newProtocolChecker()
	a.observe, a.uncached = protocol.observe, true // What is remembered of a server would spare it part of the handshake.
	a.dialect = nil                                // One that could not take a tool would leave it out.
	h, err := a.openOne(ctx, name)
	if err != nil {
		return err
	}
	defer h.close()
	report := &checkJSON{Errors: []string{}, Warnings: []string{}, Notes: []string{}, Sizes: []sizeJSON{}}
	if err := report.examine(ctx, h, name, a.provider); err != nil {
		report.Errors = append(report.Errors, a.explain(err))
	}
	report.Errors = append(report.Errors, protocol.violations()...)
	if a.maxTokens > 0 && report.Tokens > a.maxTokens {
		report.Errors = append(report.Errors, fmt.Sprintf("about %d tokens is more than --max-tokens %d", report.Tokens, a.maxTokens))
	}
	slices.SortStableFunc(report.Sizes, func(a, b sizeJSON) int { return b.Bytes - a.Bytes })

	var outcome error
	if len(report.Errors) > 0 || a.strict && len(report.Warnings) > 0 {
		outcome = errReported
	}
	if a.json {
		return cmp.Or(a.printJSON(report), outcome)
	}
	a.printCheck(report)
	return outcome
}

// printCheck puts the gravest last, where a terminal or a log shows it.
func (a *app) printCheck(report *checkJSON) {
	var rows [][]string
	for _, size := range report.Sizes {
		rows = append(rows, []string{size.Name, fmt.Sprint(size.Bytes), fmt.Sprint(size.Tokens)})
	}
	if len(rows) > 0 {
		a.printTable("tools", []string{"TOOL", "BYTES", "TOKENS"}, rows)
		fmt.Fprintln(a.stdout)
	}
	printAll := func(label string, findings []string) {
		for _, text := range findings {
			fmt.Fprintln(a.stdout, label, hanging(text))
		}
	}
	printAll("note:", report.Notes)
	printAll("warning:", report.Warnings)
	printAll("error:", report.Errors)
	a.printf("Errors: %d. Warnings: %d. About %d tokens of the model's context.", len(report.Errors), len(report.Warnings), report.Tokens)
}

type checkJSON struct {
	Errors   []string   `json:"errors"`
	Warnings []string   `json:"warnings"`
	Notes    []string   `json:"notes"`
	Sizes    []sizeJSON `json:"sizes"`
	Tokens   int        `json:"tokens"`
}

type sizeJSON struct {
	Name   string `json:"name"`
	Bytes  int    `json:"bytes"`
	Tokens int    `json:"tokens"`
}

func (r *checkJSON) addSize(name string, size int) {
	tokens := (size + bytesPerToken - 1) / bytesPerToken
	r.Sizes, r.Tokens = append(r.Sizes, sizeJSON{name, size, tokens}), r.Tokens+tokens
}

func (r *checkJSON) examine(ctx context.Context, h *host, server, provider string) error {
	if err := h.WaitForServer(ctx, server); err != nil {
		return err
	}
	catalog, err := h.Catalog(ctx)
	if err != nil {
		return err
	}
	tools := slices.DeleteFunc(catalog.All(), func(t mcpruntime.Tool) bool { return t.Server != server })
	for _, tool := range tools {
		r.examineTool(tool)
		r.examineRewrites(tool, provider)
	}
	if len(tools) > maxChatTools {
		r.Warnings = append(r.Warnings, fmt.Sprintf("it has %d tools, and OpenAI's Chat Completions takes %d", len(tools), maxChatTools))
	}
	if instructions := h.Status()[0].Instructions; instructions != "" {
		r.addSize("(instructions)", len(instructions))
	}

	_, err = h.Request(ctx, &mcpruntime.Request{Server: server, Method: "ping"})
	problems := catalog.Problems()
	if err != nil {
		problems = append(problems, mcpruntime.Problem{Err: fmt.Errorf("ping: %w", err)})
	}
	problems = slices.Concat(problems,
		listingProblems(ctx, server, "prompts/list", h.resources.Prompts),
		listingProblems(ctx, server, "resources/list", h.resources.Resources),
		listingProblems(ctx, server, "resources/templates/list", h.resources.Templates))
	for _, problem := range problems {
		r.Errors = append(r.Errors, h.flags.explain(problem.Err))
	}
	return nil
}

func listingProblems[T any](ctx context.Context, server, method string,
	list func(context.Context, *resources.ListOptions) (*resources.Listing[T], error),
) []mcpruntime.Problem {
	listing, err := list(ctx, &resources.ListOptions{Server: server})
	if err != nil {
		return []mcpruntime.Problem{{Err: fmt.Errorf("%s: %w", method, err)}}
	}
	return listing.Problems
}

func addFinding(list *[]string, tool mcpruntime.Tool, text string) {
	*list = append(*list, fmt.Sprintf("tool %q: %s", tool.Tool, text))
}

func (r *checkJSON) examineTool(tool mcpruntime.Tool) {
	var compact bytes.Buffer
	_ = json.Compact(&compact, tool.InputSchema) // the catalog holds only JSON
	r.addSize(tool.Tool, len(tool.Name)+len(tool.Description)+compact.Len())

	d := definitionOf(tool)
	if input := decoded[schema](d.InputSchema); input != nil { // The protocol's checker names one that is no object.
		for _, refusal := range refusals(d.InputSchema) {
			addFinding(&r.Errors, tool, refusal)
		}
		if input["properties"] == nil { // MCP itself suggests this form, so it is no error.
			addFinding(&r.Warnings, tool, `OpenAI refuses an input schema without "properties"; give it an empty one`)
		}
	}
	if err := compileSchema(d.OutputSchema); err != nil {
		addFinding(&r.Errors, tool, "its output schema is not valid: "+err.Error())
	}
	if !portableName.MatchString(tool.Tool) {
		addFinding(&r.Warnings, tool, `hosts must rename it: every provider takes up to 64 letters, digits, "_" and "-", with a letter or "_" first`)
	}
	if d.Description == "" {
		addFinding(&r.Warnings, tool, "it has no description")
	}
}

// examineRewrites reports what each provider's rewrite loses. Hardly a schema
// suits them all, so a loss is a warning only for a provider that was named.
func (r *checkJSON) examineRewrites(tool mcpruntime.Tool, provider string) {
	providersOf := map[string][]string{}
	for _, rewrite := range rewrites(tool) {
		if provider != "" && rewrite.Provider != provider {
			continue
		}
		if rewrite.Error != "" {
			addFinding(&r.Errors, tool, rewrite.Provider+" cannot take it, even rewritten: "+rewrite.Error)
		}
		for _, loss := range rewrite.Notes {
			providersOf[loss] = append(providersOf[loss], rewrite.Provider)
		}
	}
	list := &r.Notes
	if provider != "" {
		list = &r.Warnings
	}
	for _, loss := range slices.Sorted(maps.Keys(providersOf)) {
		addFinding(list, tool, fmt.Sprintf("%s (%s)", loss, strings.Join(providersOf[loss], ", ")))
	}
}
