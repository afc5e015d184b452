package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/resources"
)

// bytesPerToken is a rule of thumb: each model counts in its own way.
const bytesPerToken = 4

type checkFlags struct {
	strict    bool
	maxTokens int
}

func (f *flags) forCheck(set *flag.FlagSet) {
	set.BoolVar(&f.strict, "strict", false, "Fail on warnings too")
	set.IntVar(&f.maxTokens, "max-tokens", 0, "Fail if the tools and instructions take more than about `N` tokens")
}

type checkJSON struct {
	Errors   []string   `json:"errors"`
	Warnings []string   `json:"warnings"`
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

// checkServer lists what a server offers, and calls none of its tools.
func (a *app) checkServer(ctx context.Context, operands []string) error {
	if a.maxTokens < 0 {
		return usagef("--max-tokens cannot be negative")
	}
	name, slips := operands[0], &slipFinder{pending: map[string]string{}}
	a.observe = slips.observe
	h, err := a.openOne(ctx, name)
	if err != nil {
		return err
	}
	defer h.close()
	report := &checkJSON{Errors: []string{}, Warnings: []string{}, Sizes: []sizeJSON{}}
	if err := report.examine(ctx, h, name); err != nil {
		report.Errors = append(report.Errors, explain(err))
	}
	report.Errors = append(report.Errors, slices.Sorted(slices.Values(slips.found()))...)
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

func (r *checkJSON) examine(ctx context.Context, h *host, server string) error {
	if err := h.WaitForServer(ctx, server); err != nil {
		return err
	}
	catalog, err := h.Catalog(ctx)
	if err != nil {
		return err
	}
	for _, problem := range catalog.Problems() {
		r.Errors = append(r.Errors, explain(problem.Err))
	}
	for _, tool := range catalog.All() {
		if tool.Server == server {
			r.examineTool(catalog, tool)
		}
	}
	if instructions := h.Status()[0].Instructions; instructions != "" {
		r.addSize("(instructions)", len(instructions))
	}
	client, opts := resources.NewClient(h.Session, nil), &resources.ListOptions{Server: server}
	note := func(method string, err error) {
		if err != nil {
			r.Errors = append(r.Errors, method+": "+explain(err))
		}
	}
	_, err = h.Request(ctx, &mcpruntime.Request{Server: server, Method: "ping"})
	note("ping", err)
	_, err = client.Prompts(ctx, opts)
	note("prompts/list", err)
	_, err = client.Resources(ctx, opts)
	note("resources/list", err)
	_, err = client.Templates(ctx, opts)
	note("resources/templates/list", err)
	return nil
}

var portableName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func (r *checkJSON) examineTool(catalog *mcpruntime.Catalog, tool mcpruntime.Tool) {
	add := func(list *[]string, text string) { *list = append(*list, fmt.Sprintf("tool %q: %s", tool.Tool, text)) }
	var compact bytes.Buffer
	_ = json.Compact(&compact, tool.InputSchema) // the catalog holds only JSON
	r.addSize(tool.Tool, len(tool.Name)+len(tool.Description)+compact.Len())

	d := definitionOf(tool)
	for _, refusal := range refusals(d.InputSchema) {
		add(&r.Errors, refusal)
	}
	if err := compileSchema(d.OutputSchema); err != nil {
		add(&r.Errors, "its output schema is not valid: "+err.Error())
	}
	if !portableName.MatchString(tool.Tool) {
		add(&r.Warnings, "hosts must rename it: OpenAI takes up to 64 letters, digits, _ and -")
	}
	if d.Description == "" {
		add(&r.Warnings, "it has no description")
	}
	losers := map[string][]string{}
	for _, rewrite := range rewrites(catalog, tool) {
		if rewrite.Error != "" {
			add(&r.Errors, rewrite.Provider+" cannot take it, even rewritten: "+rewrite.Error)
		}
		for _, note := range rewrite.Notes {
			losers[note] = append(losers[note], rewrite.Provider)
		}
	}
	for _, note := range slices.Sorted(maps.Keys(losers)) {
		add(&r.Warnings, fmt.Sprintf("%s (%s)", note, strings.Join(losers[note], ", ")))
	}
}

// refusals says why providers refuse an input schema from a host that does not rewrite it.
func refusals(inputSchema json.RawMessage) (reasons []string) {
	root := parseSchema(inputSchema)
	if string(root.Type) != `"object"` {
		reasons = append(reasons, `MCP and the providers need "type": "object" at the top of its input schema`)
	}
	if len(root.AnyOf)+len(root.OneOf)+len(root.AllOf) > 0 {
		reasons = append(reasons, "Anthropic and OpenAI refuse anyOf, oneOf and allOf at the top of its input schema")
	}
	for _, path := range root.bareArrays("") {
		reasons = append(reasons, fmt.Sprintf(`OpenAI and Gemini refuse the array %s, which has no "items"`, strings.TrimPrefix(path, ".")))
	}
	if err := compileSchema(inputSchema); err != nil {
		reasons = append(reasons, "its input schema is not valid: "+err.Error())
	}
	return reasons
}

// bareArrays returns the paths of the arrays that do not say what they hold.
func (s schema) bareArrays(path string) (paths []string) {
	if s.Items != nil {
		paths = s.Items.bareArrays(path + "[]")
	} else if slices.Contains(s.ownTypes(), "array") {
		paths = []string{path}
	}
	for _, branch := range slices.Concat(s.AnyOf, s.OneOf, s.AllOf) {
		paths = append(paths, branch.bareArrays(path)...)
	}
	for _, named := range []map[string]schema{s.Properties, s.Defs, s.Definitions} {
		for _, name := range slices.Sorted(maps.Keys(named)) {
			paths = append(paths, named[name].bareArrays(path+"."+name)...)
		}
	}
	return paths
}

// compileSchema judges a schema, if there is one, by its draft. It loads nothing.
func compileSchema(raw json.RawMessage) error {
	if raw == nil {
		return nil
	}
	const name = "mcp://tool/schema"
	compiler := jsonschema.NewCompiler()
	compiler.LoadURL = func(url string) (io.ReadCloser, error) {
		return nil, fmt.Errorf("it refers to %s, which hosts do not load", url)
	}
	err := compiler.AddResource(name, bytes.NewReader(raw))
	if err == nil {
		_, err = compiler.Compile(name)
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		for len(invalid.Causes) > 0 {
			invalid = invalid.Causes[0]
		}
		if strings.HasSuffix(invalid.Message, "is not valid 'regex'") { // Go's patterns are not JavaScript's.
			return nil
		}
		return fmt.Errorf("at %s: %s", invalid.InstanceLocation, invalid.Message)
	}
	return err
}

func (a *app) printCheck(report *checkJSON) {
	for _, text := range report.Errors {
		fmt.Fprintln(a.stdout, "error:", hanging(text))
	}
	for _, text := range report.Warnings {
		fmt.Fprintln(a.stdout, "warning:", hanging(text))
	}
	var rows [][]string
	for _, size := range report.Sizes {
		rows = append(rows, []string{size.Name, fmt.Sprint(size.Bytes), fmt.Sprint(size.Tokens)})
	}
	if len(rows) > 0 {
		a.printTable("tools", []string{"TOOL", "BYTES", "TOKENS"}, rows)
	}
	a.printf("Errors: %d. Warnings: %d. About %d tokens of the model's context.", len(report.Errors), len(report.Warnings), report.Tokens)
}
