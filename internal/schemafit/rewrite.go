// Package schemafit rewrites a tool's JSON Schema into what a model provider
// accepts, and turns arguments for the new schema back into arguments for the
// old one.
//
// Each level of a schema is tidied into the vocabulary of 2020-12, has its
// references and allOf merged in if the provider needs that, and is written with
// the keywords that the provider takes. The rest go into its description. Work
// and output are linear in the size of the schema, whatever it holds.
package schemafit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

const (
	maxSchemaBytes = 4 << 20
	// maxDepth is the deepest nesting of schemas that is kept.
	maxDepth = 32
	// maxExpansionDepth is how many references may be expanded inside each
	// other, and maxRepeats how many of them may be the same.
	maxExpansionDepth = 32
	maxRepeats        = 2
	// A rewriting may read baseBudget bytes, and growth times the schema's
	// length. Each subschema counts nodeCost besides its text.
	baseBudget = 32 << 10
	growth     = 8
	nodeCost   = 16
	maxNotes   = 32
)

// Result is a rewritten schema.
type Result struct {
	Schema json.RawMessage
	// Hint says in words what the root could not express. It belongs in the
	// tool's description, and may be empty.
	Hint string
	// Notes lists what was changed or could not be expressed.
	Notes []string
	Usage Usage
	// Restore turns arguments for Schema into arguments for the original. It is
	// nil if they are the same, and safe for concurrent use.
	Restore func(json.RawMessage) (json.RawMessage, error)
}

// Rewrite fits a schema to the rules. A blank or null schema takes no
// arguments. Under strict rules the error may only mean that other rules are
// needed.
func (w *Workspace) Rewrite(source json.RawMessage, rules *Rules) (*Result, error) {
	defer w.reset()
	if len(source) > maxSchemaBytes {
		return nil, fmt.Errorf("its input schema has %d bytes, over the limit of %d", len(source), maxSchemaBytes)
	}
	source = bytes.ToValidUTF8(source, []byte("\uFFFD")) // a copy, which Restore may keep
	r, root, hints, err := w.rewrite(source, rules)
	if err != nil {
		return nil, err
	}
	if r.refusal == "" && r.limits != nil {
		r.refusal = r.limits(r.usage)
	}
	if r.strict && r.refusal != "" {
		return nil, errors.New(r.refusal)
	}
	w.written = root.json.appendTo(w.written[:0], math.MaxInt)
	res := &Result{Schema: slices.Clone(w.written), Hint: strings.Join(hints, "; "), Notes: r.notes, Usage: r.usage}
	if r.changesArguments {
		res.Restore = inverse(source, rules)
	}
	return res, nil
}

func (w *Workspace) rewrite(source []byte, rules *Rules) (r *rewriter, root *node, hints []string, err error) {
	document := newObject()
	if len(bytes.TrimSpace(source)) > 0 {
		document = w.parse(source)
	}
	if !document.is(kindObject) && !document.is(kindNull) && !document.isTrue() {
		return nil, nil, nil, errors.New("its input schema is not a JSON object")
	}
	budget := baseBudget + growth*len(source)
	// When expansion overruns the budget, a shallower one shares it out among
	// all the arguments instead of spending it on the first.
	for depth := maxExpansionDepth; ; depth /= 2 {
		r = &rewriter{
			Rules: rules, space: w, document: document, budget: budget, overdraft: budget, expansionDepth: depth,
			expanding: map[*value]int{}, defined: map[*value]*definition{}, renamed: map[string]string{},
			definitionNames: namer{}, keyNames: namer{},
		}
		if root, hints, err = r.root(); err != nil || !r.overran || rules.strict || depth == 1 {
			return r, root, hints, err
		}
	}
}

// rewriter is the state of one rewriting.
type rewriter struct {
	*Rules
	space    *Workspace
	document *value
	found    *inventory

	// Once budget is below zero nothing more is expanded. What was begun may use
	// the overdraft to finish.
	budget, overdraft int
	overran           bool // something was left out for want of budget

	// Where the rewriting is: the names that lead here, and how many schemas,
	// containers, optional properties and unions enclose it.
	path                             []string
	depth, levels, optionals, unions int

	expansionDepth int
	entered        []*value       // the targets being expanded, outermost first
	expanding      map[*value]int // how often each is among them

	definitions     []*definition
	defined         map[*value]*definition
	definitionNames namer
	renamed         map[string]string
	keyNames        namer

	choice           choice
	usage            Usage
	notes            []string
	refusal          string // the first reason why the schema cannot be strict
	changesArguments bool
}

// spent reports whether the budget is used up, for a caller that will then leave
// something out.
func (r *rewriter) spent() bool {
	r.overran = r.overran || r.budget < 0
	return r.budget < 0
}

// convert rewrites one subschema.
func (r *rewriter) convert(source *value) *node {
	if r.budget < -r.overdraft && r.spent() {
		r.loosen("the schema would be too large")
		return r.anything(schema{value: newObject()})
	}
	s := r.tidy(source)
	if r.depth >= maxDepth {
		r.loosen("it is nested too deeply")
		return r.anything(s)
	}
	r.depth++
	defer func(mark int) { r.depth--; r.leave(mark) }(len(r.entered))
	if r.references != allReferences {
		if n := r.keepRecursive(s); n != nil {
			return n
		}
		s = r.flatten(s)
	}
	if r.typed {
		return r.convertTyped(s)
	}
	return r.finish(s)
}

func (r *rewriter) at(message string) string {
	if len(r.path) == 0 {
		return message
	}
	var b strings.Builder
	for _, name := range r.path {
		fmt.Fprintf(&b, ".%.64s", name)
	}
	return b.String()[1:] + ": " + message
}

// report adds a note about the current place.
func (r *rewriter) report(message string) {
	if len(r.notes) == maxNotes {
		r.notes = append(r.notes, "and more")
	}
	if len(r.notes) < maxNotes {
		if note := r.at(message); !slices.Contains(r.notes, note) {
			r.notes = append(r.notes, note)
		}
	}
}

// refuse records why the schema cannot be strict.
func (r *rewriter) refuse(reason string) {
	if r.strict && r.refusal == "" {
		r.refusal = r.at(reason)
	}
}

// loosen reports that a part of the schema is left unconstrained.
func (r *rewriter) loosen(reason string) {
	r.refuse(reason)
	r.report("unconstrained, because " + reason)
}

func quote(s string) string { return fmt.Sprintf("%.100q", s) }
