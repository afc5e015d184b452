package validate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

const (
	maxProblems   = 16
	maxProblemLen = 400
	maxKeyLen     = 80
)

// A problem is one mistake, at a path such as ".rows[2].id".
type problem struct {
	path, text string
	wrongType  bool
}

type explainer struct {
	doc      *document
	instance any
	left     int // the failures that may still be put into words
}

func explain(doc *document, instance any, failure *jsonschema.ValidationError) error {
	e := explainer{doc, instance, 2000}
	var lines []string
	for _, p := range e.problems(failure) {
		lines = append(lines, termtext.Clip(at(p.path, p.text), maxProblemLen))
	}
	slices.Sort(lines)
	if lines = slices.Compact(lines); len(lines) > maxProblems {
		lines = append(lines[:maxProblems], "and more")
	}
	return errors.New(strings.Join(lines, "; "))
}

func (e *explainer) problems(failure *jsonschema.ValidationError) (out []problem) {
	keyword := failure.KeywordLocation[strings.LastIndexByte(failure.KeywordLocation, '/')+1:]
	if failure.Message == "anyOf failed" || failure.Message == "oneOf failed" {
		return e.alternatives(failure)
	}
	if len(failure.Causes) == 0 || keyword == "minContains" && failure.Message != "" {
		e.left--
		return e.leaf(failure, keyword)
	}
	for _, cause := range failure.Causes {
		if out = append(out, e.problems(cause)...); e.left <= 0 {
			break
		}
	}
	return out
}

// alternatives leaves out the branches that wanted another type, if any is left.
func (e *explainer) alternatives(failure *jsonschema.ValidationError) []problem {
	path, _ := e.locate(failure.InstanceLocation)
	var all, near [][]problem
	for _, cause := range failure.Causes {
		branch := e.problems(cause)
		if all = append(all, branch); len(branch) != 1 || !branch[0].wrongType || branch[0].path != path {
			near = append(near, branch)
		}
		if e.left <= 0 {
			break
		}
	}
	if len(near) == 1 {
		return near[0]
	}
	if len(near) > 1 {
		all = near
	}
	var options []string
	for _, branch := range all {
		var parts []string
		for _, p := range branch {
			parts = append(parts, at(strings.TrimPrefix(p.path, path), p.text))
		}
		slices.Sort(parts)
		options = append(options, "("+strings.Join(parts, ", ")+")")
	}
	return []problem{{path, termtext.Clip("fits none of the allowed forms: "+strings.Join(options, " or "), maxProblemLen), len(near) == 0}}
}

// leaf words a failure itself where the library would round a bound or name no path.
func (e *explainer) leaf(failure *jsonschema.ValidationError, keyword string) (out []problem) {
	path, value := e.locate(failure.InstanceLocation)
	_, pointer, _ := strings.Cut(failure.AbsoluteKeywordLocation, "#")
	var owner, rule any = nil, e.doc.root
	for _, step := range pointerSteps(pointer) {
		owner, rule = rule, child(rule, step)
	}
	members, _ := value.(object)
	text := failure.Message
	if text == "not allowed" {
		return []problem{{path: path, text: "is not allowed"}}
	}
	switch keyword {
	case "required":
		names, _ := rule.([]any)
		for _, item := range names {
			name, _ := item.(string)
			if _, ok := members[name]; !ok && len(out) <= maxProblems {
				out = append(out, problem{path: path + keyStep(name), text: "is required"})
			}
		}
		return out
	case "additionalProperties":
		if known, _ := child(owner, "properties").(object); len(known) > 0 && child(owner, "patternProperties") == nil {
			text = termtext.Clip(text, maxProblemLen/2) + " (known: " + strings.Join(slices.Sorted(maps.Keys(known)), ", ") + ")"
		}
		text = strings.Replace(text, "additionalProperties", "properties", 1)
	case "enum":
		text = "must be one of " + spell(rule)
	case "const":
		text = "must be " + spell(rule)
	case "minimum":
		text = "must be at least " + spell(rule)
	case "maximum":
		text = "must be at most " + spell(rule)
	case "exclusiveMinimum":
		text = "must be greater than " + spell(rule)
	case "exclusiveMaximum":
		text = "must be less than " + spell(rule)
	case "multipleOf":
		text = "must be a multiple of " + spell(rule)
	case "not":
		text = "must not match " + spell(rule)
	case "minContains":
		text = "has too few items that match " + spell(child(owner, "contains"))
	case "maxContains":
		text = "has too many items that match " + spell(child(owner, "contains"))
	}
	return []problem{{path, termtext.Clip(text, maxProblemLen), keyword == "type"}}
}

// locate returns the path and the value that a pointer into the instance names.
func (e *explainer) locate(pointer string) (path string, value any) {
	value = e.instance
	for _, step := range pointerSteps(pointer) {
		if _, ok := value.([]any); ok {
			path += indexStep(step)
		} else {
			path += keyStep(step)
		}
		value = child(value, step)
	}
	return path, value
}

func indexStep(index string) string { return "[" + index + "]" }

func keyStep(name string) string {
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' }
	if name = termtext.Clip(name, maxKeyLen); name == "" || strings.ContainsFunc(name, odd) {
		return "[" + strconv.Quote(name) + "]"
	}
	return "." + name
}

func at(path, text string) string {
	if path == "" {
		return text
	}
	return strings.TrimPrefix(path, ".") + ": " + text
}

func spell(value any) string {
	if list, ok := value.([]any); ok && len(list) > maxProblemLen/2 {
		value = list[:maxProblemLen/2]
	}
	text, err := json.Marshal(value)
	if err != nil {
		return fmt.Sprint(value)
	}
	return string(rawjson.Canonical(text))
}
