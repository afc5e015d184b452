package config

import (
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// openCodeRules reads "tools" and "permission", whose keys are patterns for
// SERVER_TOOL. opencode merges all of them into one object, "tools" first, in which
// a repeated key keeps its first place. The last rule there that matches decides.
func (e *entry) openCodeRules() ruleList {
	var merged ruleList
	placeOf := map[string]int{}
	n := naming{spelt(e.server.Name, commonUnsafe) + "_", commonUnsafe}
	read := func(pattern string, v *configdoc.Value) error {
		if extent, _ := n.reachOf(pattern); extent == reachesNone {
			return nil
		}
		decision, applies := e.openCodeDecision(v, strings.HasPrefix(pattern, n.prefix))
		if !applies {
			return nil
		}
		r := merged.add(e, decision, n, pattern)
		if i, repeated := placeOf[pattern]; repeated && (e.opts.HonorAllowRules || r.restricts() || sameSection(r, merged[i])) {
			merged[i], merged = r, merged[:len(merged)-1]
		} else {
			placeOf[pattern] = len(merged) - 1
		}
		return nil
	}
	for _, section := range []string{"tools", "permission"} {
		for _, e.src = range e.files {
			if e.src.dialect != OpenCode {
				continue
			}
			e.nested(func(v *configdoc.Value) error {
				if v.Scalar() {
					return read("*", v)
				}
				return e.each(read)(v)
			}, section)
		}
	}
	slices.Reverse(merged)
	if !e.opts.HonorAllowRules {
		return merged.withNarrowExceptions()
	}
	return merged
}

// withNarrowExceptions limits what opencode's allowing rules do while they are not
// honoured. One makes an exception only to denials of the whole server that are in
// its section and no longer than it, which is how opencode's users list the tools they want.
func (list ruleList) withNarrowExceptions() ruleList {
	var head, tail ruleList // The tail starts at the first exception.
	for i, r := range list {
		if !r.restricts() {
			denials := slices.DeleteFunc(slices.Clone(list[i+1:]), func(d *placedRule) bool { return !d.deniesServer() })
			r.excepts = len(denials) > 0 && !slices.ContainsFunc(denials, func(d *placedRule) bool {
				return len(d.pattern) > len(r.pattern) || !sameSection(r, d)
			})
			if !r.excepts && slices.ContainsFunc(list[i+1:], func(d *placedRule) bool {
				return d.restricts() && (matchName(r.pattern, d.pattern) || matchName(d.pattern, r.pattern))
			}) {
				r.ruling.Decision = rules.Allow // So a "true" that loses its effect is reported too.
			}
		}
		if r.excepts || len(tail) > 0 && (r.ruling.Decision != rules.Deny || r.deniesServer()) {
			tail = append(tail, r)
		} else {
			head = append(head, r)
		}
	}
	return append(head, tail...)
}

func sameSection(a, b *placedRule) bool {
	return strings.HasPrefix(a.key, "tools") == strings.HasPrefix(b.key, "tools")
}

// openCodeDecision reads an action, a switch, or an object of actions by patterns
// for a tool's input. opencode takes the input of any MCP tool to be "*".
func (e *entry) openCodeDecision(v *configdoc.Value, namesServer bool) (decision mcpruntime.Decision, applies bool) {
	if v.Is(configdoc.Object) {
		for _, m := range v.Members {
			inner, _ := e.openCodeDecision(m.Value, namesServer)
			if matchName(m.Key, "*") {
				decision, applies = inner, true
			} else if namesServer && (inner == rules.Deny || inner == rules.Ask) {
				e.notef(ProblemAssumed, "%q has a pattern that cannot be applied to an MCP tool's input, so it counts for every call", e.key)
				return strictestOf(v), true
			}
		}
		return decision, applies
	}
	if on, err := asBool(v); on && err == nil {
		return exception, true
	}
	decision, err := asChoice(v, rules.Allow, rules.Ask, rules.Deny)
	if err != nil && !isOff(v) {
		e.notef(ProblemAssumed, "%q %v, and is taken to deny", e.key, err)
	}
	if err != nil {
		return rules.Deny, true
	}
	return decision, true
}

func strictestOf(actions *configdoc.Value) mcpruntime.Decision {
	if slices.ContainsFunc(actions.Members, func(m configdoc.Member) bool { return m.Value.Text != "allow" && m.Value.Text != "ask" }) {
		return rules.Deny
	}
	return rules.Ask
}
