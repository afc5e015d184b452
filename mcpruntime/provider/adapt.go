package provider

import (
	"errors"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/schemafit"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// Adapt rewrites each tool's schema for the provider. In a strict dialect a tool
// that cannot be strict is adapted as not strict, with a note that says why.
// Where strict tools are limited the earlier ones get the budget, so adding a
// tool at the end changes no other.
func (d *Dialect) Adapt(tools []mcpruntime.Tool) []mcpruntime.Adaptation {
	var left *budget
	if d.budget != nil {
		left = new(*d.budget)
	}
	var w schemafit.Workspace
	adapted := make([]mcpruntime.Adaptation, len(tools))
	for i := range tools {
		adapted[i] = d.adapt(&w, &tools[i], left)
	}
	return adapted
}

func (d *Dialect) adapt(w *schemafit.Workspace, tool *mcpruntime.Tool, left *budget) mcpruntime.Adaptation {
	if err := d.names.check(tool); err != nil {
		return mcpruntime.Adaptation{Err: err}
	}
	var notes []string
	if d.strict != nil {
		res, err := d.rewriteStrict(w, tool, left)
		if err == nil {
			a := adaptation(tool, res)
			a.Strict = true
			return a
		}
		notes = []string{"not strict: " + err.Error()}
	}
	res, err := w.Rewrite(tool.InputSchema, d.rules)
	if err != nil {
		return mcpruntime.Adaptation{Err: err}
	}
	a := adaptation(tool, res)
	a.Notes = append(notes, a.Notes...)
	return a
}

func adaptation(tool *mcpruntime.Tool, res *schemafit.Result) mcpruntime.Adaptation {
	description := tool.Description
	if res.Hint != "" {
		description = paragraphs(description, "(For the arguments as a whole, "+res.Hint+")")
	}
	return mcpruntime.Adaptation{Description: description, InputSchema: res.Schema, Notes: res.Notes, Restore: res.Restore}
}

func paragraphs(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return strings.TrimRight(first, " \n") + "\n\n" + second
}

// budget is what one request may spend on strict tools.
type budget struct{ tools, optional, unions int }

func (d *Dialect) rewriteStrict(w *schemafit.Workspace, tool *mcpruntime.Tool, left *budget) (*schemafit.Result, error) {
	if left != nil && left.tools == 0 {
		return nil, errors.New("the request already has as many strict tools as it may")
	}
	res, err := w.Rewrite(tool.InputSchema, d.strict)
	switch {
	case err != nil || left == nil:
		return res, err
	case res.Usage.Optional > left.optional:
		return nil, errors.New("the request's strict tools would have too many optional parameters")
	case res.Usage.Unions > left.unions:
		return nil, errors.New("the request's strict tools would have too many parameters with a choice of types")
	}
	*left = budget{left.tools - 1, left.optional - res.Usage.Optional, left.unions - res.Usage.Unions}
	return res, nil
}
