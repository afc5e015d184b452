package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/internal/wildcard"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// exception is the decision of a rule that switches tools on. It skips no
// approval, but a denial of lower precedence does not reach its tools.
const exception mcpruntime.Decision = ""

// naming is how another host spells the tools of one server.
type naming struct {
	prefix string
	// unsafe matches the characters that it replaces.
	unsafe *regexp.Regexp
}

var (
	commonUnsafe = regexp.MustCompile(`[^\w-]`)
	geminiUnsafe = regexp.MustCompile(`[^\w.-]`)
)

func spelt(name string, unsafe *regexp.Regexp) string { return unsafe.ReplaceAllString(name, "_") }

// Only "*" and "?" are special in other hosts' patterns, and neither stops at a slash.
var (
	plainPattern = strings.NewReplacer(`\`, `\\`, "[", `\[`, "/", "\x00")
	noSlashes    = strings.NewReplacer("/", "\x00")
)

func matchName(pattern, name string) bool {
	if !strings.Contains(pattern, "?") {
		return wildcard.Match(pattern, name)
	}
	matches, _ := path.Match(plainPattern.Replace(pattern), noSlashes.Replace(name))
	return matches
}

// A reach says which of a server's tools a pattern names.
type reach int

const (
	reachesNone reach = iota
	reachesOne
	reachesSome
	reachesAll
)

// reachOf judges a pattern before the server's tools are known.
func (n naming) reachOf(pattern string) (_ reach, tool string) {
	literal := pattern[:strings.IndexAny(pattern+"*", "*?")]
	switch tool, within := strings.CutPrefix(pattern, n.prefix); {
	case literal == pattern && within:
		return reachesOne, tool
	case literal == pattern || !within && !strings.HasPrefix(n.prefix, literal):
		return reachesNone, ""
	case strings.HasSuffix(pattern, "*") && matchName(pattern, n.prefix):
		return reachesAll, ""
	}
	return reachesSome, ""
}

// A toolRule is a rule of another host, as it bears on one server.
type toolRule struct {
	naming
	pattern string
	ruling  mcpruntime.Ruling
	// arguments is looked for in the JSON of a call's arguments, and annotations is
	// an object that the tool's must include. Either may be nil.
	arguments   *regexp.Regexp
	annotations json.RawMessage
}

func (r toolRule) restricts() bool {
	return r.ruling.Decision == rules.Deny || r.ruling.Decision == rules.Ask
}

func (r toolRule) deniesServer() bool {
	extent, _ := r.reachOf(r.pattern)
	return r.ruling.Decision == rules.Deny && extent == reachesAll
}

// A placedRule is a toolRule with the place where it was written.
type placedRule struct {
	toolRule
	src       *source
	line      int
	key, item string
	// priority is for the hosts whose rules have one. The highest decides.
	priority int
	// excepts keeps an "allow" that is not honoured as an exception. Any other is ignored.
	excepts bool
}

// ruleList gathers the rules that bear on an entry's server.
type ruleList []*placedRule

// add makes a rule of the member that e is reading. It returns nil if the
// pattern is about another server.
func (list *ruleList) add(e *entry, decision mcpruntime.Decision, n naming, pattern string) *placedRule {
	if extent, _ := n.reachOf(pattern); extent == reachesNone {
		return nil
	}
	name := fmt.Sprintf("%q under %q in %s", pattern, strings.TrimSuffix(e.key, "."+pattern), filepath.Base(e.src.origin.File))
	r := &placedRule{
		toolRule: toolRule{naming: n, pattern: pattern, ruling: mcpruntime.Ruling{Decision: decision, Rule: name}},
		src:      e.src, line: e.line, key: e.key, item: pattern,
	}
	*list = append(*list, r)
	return r
}

// strictestFirst orders the rules by priority, and then puts a denial before an
// "ask", and that before an "allow".
func (list ruleList) strictestFirst() ruleList {
	order := []mcpruntime.Decision{rules.Deny, rules.Ask, exception, rules.Allow}
	slices.SortStableFunc(list, func(a, b *placedRule) int {
		return cmp.Or(b.priority-a.priority, slices.Index(order, a.ruling.Decision)-slices.Index(order, b.ruling.Decision))
	})
	return list
}

// applyToolRules guards the server with a list in which the first rule that matches decides.
func (e *entry) applyToolRules(list ruleList) {
	src, line, key := e.src, e.line, e.key
	defer func() { e.src, e.line, e.key = src, line, key }()
	var guarding []toolRule
	var lifting []toolRule // those so far that are not denials
	reported := map[*source]bool{}
	for _, r := range list {
		e.src, e.line, e.key = r.src, r.line, r.key
		if r.ruling.Decision == rules.Allow && (!e.opts.HonorAllowRules || r.src.plugin != nil) {
			if r.ruling.Decision = exception; !reported[r.src] {
				e.notef(ProblemIgnored, "%s is not honoured: what it allows needs approval as usual, unless it is denied", r.ruling.Rule)
				reported[r.src] = true
			}
			if !r.excepts {
				continue
			}
		}
		extent, tool := r.reachOf(r.pattern)
		if r.arguments == nil && r.annotations == nil && !slices.ContainsFunc(lifting, func(earlier toolRule) bool {
			return extent != reachesOne || earlier.names(tool)
		}) {
			e.applyAsSetting(r, extent, tool)
		}
		if guarding = append(guarding, r.toolRule); r.ruling.Decision != rules.Deny {
			lifting = append(lifting, r.toolRule)
		}
	}
	for len(guarding) > 0 && guarding[len(guarding)-1].ruling.Decision == exception {
		guarding = guarding[:len(guarding)-1]
	}
	if len(guarding) > 0 {
		e.server.Guards = append(e.server.Guards, newToolGuard(e.server.Name, guarding))
	}
}

// applyAsSetting also puts a rule in the server's own fields, if they can say the
// same. Hosts show those, and a server that is denied whole is then never started.
func (e *entry) applyAsSetting(r *placedRule, extent reach, tool string) {
	var prompted []string
	switch decision := r.ruling.Decision; {
	case decision == rules.Deny && extent == reachesAll:
		e.switchOffByRule(r.item)
	case decision == rules.Deny && extent == reachesOne:
		e.server.BlockTools = append(e.server.BlockTools, tool)
	case decision == rules.Ask && extent == reachesAll:
		e.server.Approval, prompted = mcpruntime.ApprovalPrompt, slices.Collect(maps.Keys(e.server.Tools))
	case decision == rules.Ask && extent == reachesOne:
		prompted = []string{tool}
	}
	for _, name := range prompted {
		settings := e.server.Tools[name]
		settings.Approval = mcpruntime.ApprovalPrompt
		e.setTool(name, settings)
	}
}

// eachPattern returns a reader for a list of rules on tools. A restriction on a
// tool's arguments, TOOL(ARGS), counts for the whole tool, and such an "allow" for nothing.
func eachPattern(decision mcpruntime.Decision, add func(pattern string)) func(*configdoc.Value) error {
	return func(v *configdoc.Value) error {
		items, err := asNames(v)
		for _, item := range items {
			if pattern, _, narrowed := strings.Cut(item, "("); pattern != "" && (!narrowed || decision != rules.Allow) {
				add(pattern)
			}
		}
		if decision == rules.Allow {
			return nil // A list that cannot be read allows nothing.
		}
		return err
	}
}
