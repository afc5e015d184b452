package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// geminiPriorities is how many priorities each tier of policy files has.
const geminiPriorities = 1000

var geminiRuleKeys = strings.Fields(`decision priority toolName mcpName argsPattern commandPrefix commandRegex toolAnnotations
	modes interactive subagent denyMessage deny_message allowRedirection allow_redirection name description`)

// isGeminiPolicy reports whether the file is TOML with [[rule]] tables.
func (src *source) isGeminiPolicy() bool {
	return src.format == configdoc.TOML && src.root.Has("rule")
}

// geminiTier ranks a policy file: an administrator's beats the user's, which beats a project's.
func (l *loader) geminiTier(src *source) int {
	switch dir := slashed(src.dir); {
	case strings.HasSuffix(dir, "/gemini-cli/policies"), strings.HasSuffix(dir, "/geminicli/policies"):
		return 2
	case strings.HasSuffix(dir, "/.gemini/policies") && src.dir != filepath.Join(geminiHome(l.opts.Env), ".gemini", "policies"):
		return 0
	}
	return 1
}

// geminiPolicyRules reads the policy files that reach an entry of own. The highest priority decides.
func (e *entry) geminiPolicyRules(own *source) ruleList {
	var list ruleList
	for _, e.src = range e.files {
		if !e.src.isGeminiPolicy() || !e.src.governs(own, Gemini) {
			continue
		}
		e.nested(func(v *configdoc.Value) error {
			items := v.Items
			if !v.Is(configdoc.List) {
				items = []*configdoc.Value{v}
			}
			for i, item := range items {
				e.readGeminiRule(&list, item, i+1)
			}
			return nil
		}, "rule")
	}
	return list.strictestFirst()
}

// readGeminiRule fails the entry for a restriction on it that cannot be understood.
func (e *entry) readGeminiRule(list *ruleList, v *configdoc.Value, number int) {
	key, line := e.key, e.line
	defer func() { e.key, e.line = key, line }()
	if e.key = fmt.Sprint("rule ", number); len(v.Members) > 0 {
		e.line = v.Members[0].Line
	}
	decision, decisionErr := asChoice(cmp.Or(v.Get("decision"), configdoc.NewString("")), rules.Allow, "ask_user", rules.Deny)
	if decision == "ask_user" {
		decision = rules.Ask
	}
	patterns, n, namesErr := e.geminiPatterns(v, decision == rules.Allow)
	if namesErr == nil && len(patterns) == 0 {
		return
	}
	model, err := parseGeminiRule(v)
	if decisionErr != nil {
		err = fmt.Errorf(`has a "decision" that %w`, decisionErr)
	}
	switch err = cmp.Or(namesErr, err); {
	case err != nil && decision == rules.Allow:
		e.notef(ProblemIgnored, "%s is ignored: it %v", e.key, err)
		return
	case err != nil:
		e.fail(err)
		return
	case !e.geminiRuleIsActive(v, decision):
		return
	}
	if !v.Has("priority") && decision != rules.Allow { // Gemini CLI demands one.
		model.priority = geminiPriorities - 1
	}
	for _, pattern := range patterns {
		r := list.add(e, decision, n, pattern)
		r.arguments, r.annotations, r.priority, r.item = model.arguments, model.annotations, e.geminiTier(e.src)*geminiPriorities+model.priority, ""
		r.ruling.Rule = fmt.Sprintf("%s of %s", e.key, filepath.Base(e.src.origin.File))
		r.ruling.Reason = cmp.Or(v.Get("denyMessage"), v.Get("deny_message")).Str()
	}
}

// geminiPatterns returns those of a rule's patterns for mcp_SERVER_TOOL that reach the entry's server.
func (e *entry) geminiPatterns(v *configdoc.Value, allows bool) (patterns []string, n naming, err error) {
	server := spelt(e.server.Name, geminiUnsafe)
	n = naming{"mcp_" + server + "_", geminiUnsafe}
	mcpName, names := v.Get("mcpName"), []string{"*"}
	if mcpName != nil && (!mcpName.Is(configdoc.String) || mcpName.Text == "") {
		return nil, n, errors.New(`has an "mcpName" that is not a name`)
	}
	if mcpName != nil && !matchName(mcpName.Text, e.server.Name) && (allows || !matchName(mcpName.Text, server)) {
		return nil, n, nil
	}
	if toolName := v.Get("toolName"); toolName != nil {
		if names, err = asNames(toolName); err != nil || len(names) == 0 || slices.Contains(names, "") {
			return nil, n, errors.New(`has a "toolName" that is not a name or a list of names`)
		}
	} else if mcpName == nil && (v.Has("commandPrefix") || v.Has("commandRegex")) {
		return nil, n, nil // It is about the shell tool.
	}
	for _, name := range names {
		if tool, older := strings.CutPrefix(name, server+"__"); older && !allows {
			name = n.prefix + tool
		} else if mcpName != nil && !strings.HasPrefix(name, n.prefix) {
			name = n.prefix + name
		}
		// mcp_a_* is all of server "a", and neither all of "a_b" nor, as mcp_a_b_*, some of "a".
		other := allows && mcpName == nil && strings.HasSuffix(name, "_*") && name != "mcp_*" && name != n.prefix+"*"
		if extent, _ := n.reachOf(name); extent != reachesNone && !other {
			patterns = append(patterns, name)
		}
	}
	return patterns, n, nil
}

// parseGeminiRule reads a rule's priority and its conditions. Its error
// continues a sentence that starts with the rule.
func parseGeminiRule(v *configdoc.Value) (r placedRule, err error) {
	for _, m := range v.Members {
		if !slices.Contains(geminiRuleKeys, m.Key) {
			return r, fmt.Errorf("has the unknown key %q%s", m.Key, didYouMean(likely(m.Key, geminiRuleKeys)))
		}
	}
	if priority := v.Get("priority"); priority != nil {
		if r.priority, err = strconv.Atoi(priority.Text); err != nil || r.priority < 0 || r.priority >= geminiPriorities {
			return r, errors.New(`has a "priority" that is not a whole number from 0 to 999`)
		}
	}
	if annotations := v.Get("toolAnnotations"); annotations != nil {
		if r.annotations, err = asJSON(annotations); err != nil || !annotations.Is(configdoc.Object) {
			return r, errors.New(`has "toolAnnotations" that are not a table`)
		}
	}
	expression, err := geminiExpression(v)
	if err == nil && expression != "" {
		r.arguments, err = regexp.Compile(expression)
	}
	if err != nil {
		return r, errors.New("has a pattern for arguments that is not a string in RE2's syntax, which has no look-around or back-references")
	}
	return r, nil
}

// geminiExpression returns argsPattern, or what the two shorthands for a "command" stand for.
func geminiExpression(v *configdoc.Value) (string, error) {
	if prefix := v.Get("commandPrefix"); prefix != nil {
		prefixes, err := []string{prefix.Text}, error(nil)
		if !prefix.Scalar() {
			prefixes, err = asList(prefix)
		}
		for i := range prefixes {
			prefixes[i] = regexp.QuoteMeta(strings.Trim(strconv.Quote(prefixes[i]), `"`))
		}
		return `"command":"(?:` + strings.Join(prefixes, "|") + `)(?:[\s"]|\\)`, err
	}
	if expression := v.Get("commandRegex"); expression != nil {
		text, err := asString(expression)
		return `"command":"` + text, err
	}
	return asString(cmp.Or(v.Get("argsPattern"), configdoc.NewString("")))
}

// geminiRuleIsActive weighs the conditions on Gemini CLI's own state. This host
// is as its default mode, with no plan mode and none of its subagents. Where
// that leaves doubt, a restriction holds and an "allow" does not.
func (e *entry) geminiRuleIsActive(v *configdoc.Value, decision mcpruntime.Decision) bool {
	modes, err := asNames(cmp.Or(v.Get("modes"), configdoc.NewList(nil)))
	switch certain := err == nil && (len(modes) == 0 || slices.Contains(modes, "default")) && !v.Has("interactive"); {
	case v.Has("subagent") || slices.Equal(modes, []string{"plan"}) || !certain && decision == rules.Allow:
		e.notef(ProblemIgnored, "%s is ignored: it is for a mode or a subagent of Gemini CLI", e.key)
		return false
	case !certain:
		e.notef(ProblemAssumed, "%s is for some modes of Gemini CLI, and always applies here", e.key)
	}
	return true
}
