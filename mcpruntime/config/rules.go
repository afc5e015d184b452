package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// maxOwnRules bounds one list of this package's own rules.
const maxOwnRules = 10_000

var (
	ruleKeys = []string{"decision", "server", "tool", "arguments", "after", "reason", "name"}
	matchers = []string{"equals", "regex", "glob", "under", "host"}
)

// A brokenRule may be a restriction, and cannot be understood.
type brokenRule struct {
	// server is the pattern for the servers that it could reach. Empty means all.
	server string
	err    error
}

// readRules reads a file's top-level "rules".
func (l *loader) readRules(src *source) {
	for _, m := range src.root.All() {
		if !src.holdsRules(m) {
			continue
		}
		switch {
		case m.Key != "rules":
			l.breakRule(src, m.Line, "", fmt.Errorf("%q is an unknown key that holds rules%s", m.Key, didYouMean("rules")))
		case !m.Value.Is(configdoc.List):
			l.breakRule(src, m.Line, "", fmt.Errorf("%q %w", m.Key, mustBe("a list", m.Value)))
		case len(m.Value.Items) > maxOwnRules:
			l.breakRule(src, m.Line, "", fmt.Errorf("%q has more than %d items", m.Key, maxOwnRules))
		default:
			for i, item := range m.Value.Items {
				l.readRule(src, item, i+1, m.Line)
			}
		}
	}
}

// takesOwnRules reports whether "rules" is sure to mean ours, and to be the user's word.
func (src *source) takesOwnRules() bool {
	return (src.dialect == Generic || src.dialect == Codex) && src.plugin == nil && !src.restrictionsOnly
}

// holdsRules tells our rules from what other hosts call so, and from a server of
// that name. Anywhere, and under a misspelt key, they are known by their "decision".
func (src *source) holdsRules(m configdoc.Member) bool {
	decides := func(v *configdoc.Value) bool { return v.Has("decision") }
	switch {
	case m.Key == "rule" && src.isGeminiPolicy(), likely(m.Key, []string{"rules"}) == "":
		return false
	case decides(m.Value) || slices.ContainsFunc(m.Value.Items, decides):
		return true
	}
	return m.Key == "rules" && src.takesOwnRules() && !isOff(m.Value) && !isEntry(m.Value) && !m.Value.Has("prefix_rules")
}

func (l *loader) readRule(src *source, v *configdoc.Value, number, line int) {
	if len(v.Members) > 0 {
		line = v.Members[0].Line
	}
	e := &entry{loader: l, src: src, line: line}
	rule, err := e.parseRule(v)
	if err == nil {
		err = rule.Validate()
	}
	switch allows := rule.Decision == rules.Allow; {
	case err != nil && allows:
		l.reportf(ProblemIgnored, src, line, "", "rule %d is ignored: %v", number, err)
	case err != nil:
		l.breakRule(src, line, rule.Server, fmt.Errorf("rule %d cannot be understood: %w", number, err))
	case allows && src.plugin != nil:
		l.reportf(ProblemIgnored, src, line, "", "rule %d is ignored: a plugin can only restrict", number)
	case allows && !src.takesOwnRules():
		l.reportf(ProblemIgnored, src, line, "", "rule %d is ignored: only a generic or codex file can allow", number)
	default:
		name := fmt.Sprint("rule ", number)
		if rule.Name != "" {
			name = fmt.Sprintf("the rule %q", rule.Name)
		}
		if rule.Name = name + " of " + filepath.Base(src.origin.File); src.plugin != nil {
			rule.Name = fmt.Sprintf("%s of the plugin %q", name, src.plugin.ID)
		}
		l.rules = append(l.rules, rule)
	}
}

// breakRule fails closed. The entries that the rule could reach fail, and a
// denial stands in for it before the host's own tools and contributed servers.
func (l *loader) breakRule(src *source, line int, server string, err error) {
	reached := "no server"
	if server != "" {
		reached = fmt.Sprintf("no server that matches %q", server)
	}
	l.reportf(ProblemInvalid, src, line, "", "%v; %s runs until it is mended", err, reached)
	if slices.ContainsFunc(l.brokenRules, func(b brokenRule) bool { return b.server == server }) {
		return
	}
	l.brokenRules = append(l.brokenRules, brokenRule{server, fmt.Errorf("%s: %w", place(src.origin, line), err)})
	l.rules = append(l.rules, rules.Rule{Decision: rules.Deny, Server: server, Name: "a broken rule of " + filepath.Base(src.origin.File), Reason: err.Error()})
}

// parseRule sets the rule's Decision and Server even with an error, if they are beyond doubt.
func (e *entry) parseRule(v *configdoc.Value) (rule rules.Rule, err error) {
	if !v.Is(configdoc.Object) {
		return rule, fmt.Errorf("it %w", mustBe("an object", v))
	}
	rule.Dir = e.src.workspace
	seen := map[string]bool{}
	for _, m := range v.Members {
		if seen[m.Key] && !isNote(m.Key) {
			return rules.Rule{}, fmt.Errorf("%q is given twice", m.Key)
		}
		seen[m.Key] = true
		if failed := e.readRuleKey(&rule, m); failed != nil && err == nil {
			err = fmt.Errorf("%q %w", m.Key, failed)
		}
	}
	return rule, err
}

func (e *entry) readRuleKey(rule *rules.Rule, m configdoc.Member) (err error) {
	switch v := m.Value; m.Key {
	case "decision":
		rule.Decision, err = asChoice(v, rules.Allow, rules.Ask, rules.Deny)
	case "server":
		rule.Server, err = asNamePattern(v)
	case "tool":
		rule.Tool, err = asNamePattern(v)
	case "reason":
		rule.Reason = v.Text
	case "name":
		rule.Name = v.Text
	case "after":
		if rule.After = []string{v.Text}; !v.Is(configdoc.String) {
			rule.After, err = asList(v)
		}
		if err == nil && len(rule.After) == 0 {
			err = errors.New("names no server")
		}
	case "arguments":
		rule.Arguments, err = e.readConditions("", v)
	default:
		if !isNote(m.Key) {
			err = fmt.Errorf("is an unknown key%s", didYouMean(likely(m.Key, ruleKeys)))
		}
	}
	return err
}

func asNamePattern(v *configdoc.Value) (string, error) {
	switch {
	case !v.Is(configdoc.String):
		return "", mustBe(`a name, or a pattern with "*"`, v)
	case v.Text == "" || placeholder.MatchString(v.Text):
		return "", errors.New("cannot be empty, or hold a variable")
	}
	return v.Text, nil
}

// readConditions reads an object of arguments, whose keys continue prefix.
func (e *entry) readConditions(prefix string, v *configdoc.Value) (conditions []rules.Condition, _ error) {
	if !v.Is(configdoc.Object) {
		return nil, mustBe("an object", v)
	}
	for _, argument := range v.Members {
		key := prefix + argument.Key
		if len(argument.Value.Members) == 0 {
			return nil, fmt.Errorf("must give %q an object with one of %q", key, matchers)
		}
		for _, m := range argument.Value.Members {
			// In TOML a dotted key without quotes is a table in a table.
			if e.src.format == configdoc.TOML && m.Value.Is(configdoc.Object) && likely(m.Key, matchers) == "" {
				inner, err := e.readConditions(key+".", configdoc.NewObject().Append(m.Key, m.Value))
				if err != nil {
					return nil, err
				}
				conditions = append(conditions, inner...)
				continue
			}
			condition, err := e.readCondition(key, m)
			if err != nil {
				return nil, fmt.Errorf("has %q for %q, which %w", m.Key, key, err)
			}
			conditions = append(conditions, condition)
		}
	}
	return conditions, nil
}

func (e *entry) readCondition(key string, m configdoc.Member) (rules.Condition, error) {
	text := m.Value.Text
	switch {
	case m.Key == "equals":
		value, err := asJSON(m.Value)
		return rules.Equals(key, value), err
	case !slices.Contains(matchers, m.Key):
		return rules.Condition{}, fmt.Errorf("is no matcher%s", cmp.Or(didYouMean(likely(m.Key, matchers)), fmt.Sprintf("; use one of %q", matchers)))
	case !m.Value.Is(configdoc.String):
		return rules.Condition{}, mustBe("a string", m.Value)
	case m.Key == "regex":
		return rules.Regex(key, text), nil
	}
	text, err := e.expand(text)
	if err == nil {
		text, err = e.home(text)
	}
	return map[string]func(key, operand string) rules.Condition{"glob": rules.Glob, "under": rules.Under, "host": rules.Host}[m.Key](key, text), err
}

// asJSON keeps a number's digits, and rewrites those of TOML's forms that JSON lacks.
func asJSON(v *configdoc.Value) (json.RawMessage, error) {
	var parts []string
	for _, m := range v.Members {
		value, err := asJSON(m.Value)
		if err != nil {
			return nil, err
		}
		parts = append(parts, fmt.Sprintf("%s:%s", rawjson.Quote(m.Key), value))
	}
	for _, item := range v.Items {
		value, err := asJSON(item)
		if err != nil {
			return nil, err
		}
		parts = append(parts, string(value))
	}
	text := strings.ReplaceAll(strings.TrimPrefix(v.Text, "+"), "_", "")
	switch v.Kind {
	case configdoc.Object:
		text = "{" + strings.Join(parts, ",") + "}"
	case configdoc.List:
		text = "[" + strings.Join(parts, ",") + "]"
	case configdoc.String:
		return rawjson.Quote(v.Text), nil
	case configdoc.Null:
		text = "null"
	default:
		if whole, ok := new(big.Int).SetString(text, 0); ok {
			text = whole.String()
		}
	}
	if !json.Valid([]byte(text)) {
		return nil, errors.New("must be a value that JSON has")
	}
	return json.RawMessage(text), nil
}
