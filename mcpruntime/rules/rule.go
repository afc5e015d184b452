package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/wildcard"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// The decisions. Deny beats Ask, which beats Allow, whatever the order of the rules.
const (
	Allow = mcpruntime.DecisionAllow
	Ask   = mcpruntime.DecisionAsk
	Deny  = mcpruntime.DecisionDeny
)

var strongestFirst = []mcpruntime.Decision{Deny, Ask, Allow}

// A Rule decides the calls that match all of its fields.
type Rule struct {
	// Decision is required.
	Decision mcpruntime.Decision
	// Server is a pattern, with "*", for a server's name. Empty means any server,
	// and the host's own tools too.
	Server string
	// Tool is a pattern for the server's own name for a tool. Empty means any.
	Tool string
	// Arguments must all hold. None means any arguments, and a denial with none and
	// with no After takes its tools out of the catalog.
	Arguments []Condition
	// After holds patterns for servers. The rule applies once the conversation has
	// sent one of them a call, or read a resource or a prompt from it. Empty means always.
	After []string
	// Reason is what the model, or the person who is asked, is told. Empty means a
	// sentence that names the arguments and servers that the rule looks at.
	Reason string
	// Name names the rule to them. Empty means "rule N", by its place in the list.
	Name string
	// Dir is where relative folders and globs start. Empty means the working directory.
	Dir string
}

// Validate reports what keeps the rule from being understood, if anything. The
// error quotes none of its values.
func (r *Rule) Validate() error {
	_, err := r.compile("")
	return err
}

// rule is a Rule that is ready to match.
type rule struct {
	ruling       mcpruntime.Ruling
	server, tool string
	conditions   []*condition
	after        []string
	// rank is its place in a Set. Of the rules that match, the lowest decides.
	rank int
}

func (r *Rule) compile(defaultName string) (*rule, error) {
	switch {
	case !slices.Contains(strongestFirst, r.Decision):
		return nil, errors.New(`its decision must be "allow", "ask" or "deny"`)
	case slices.Contains(r.After, ""):
		return nil, errors.New(`"after" has an empty name`)
	}
	compiled := &rule{
		ruling: mcpruntime.Ruling{Decision: r.Decision, Rule: cmp.Or(r.Name, defaultName), Reason: cmp.Or(r.Reason, r.defaultReason())},
		server: r.Server, tool: cmp.Or(r.Tool, "*"), after: slices.Clone(r.After),
	}
	for _, c := range r.Arguments {
		next, err := c.compile(r.Dir, r.Decision != Allow)
		if err != nil {
			return nil, fmt.Errorf("argument %q: %w", c.key, err)
		}
		compiled.conditions = append(compiled.conditions, next)
	}
	return compiled, nil
}

// defaultReason says what the rule looks at, so that a model can change course.
// It quotes no value, since one may be a secret.
func (r *Rule) defaultReason() string {
	var parts []string
	for _, c := range r.Arguments {
		if part := fmt.Sprintf("the argument %q matches", c.key); !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	if len(r.After) > 0 {
		parts = append(parts, "the conversation has read from "+strings.Join(r.After, " or "))
	}
	return cmp.Or(strings.Join(parts, ", and "), "it covers every call of this tool")
}

// meaning is the same for two rules that decide the same calls alike.
func (r *rule) meaning() digest.Sum {
	var d digest.Builder
	d.Add(string(r.ruling.Decision), r.server, r.tool)
	d.AddList(r.after)
	for _, c := range r.conditions {
		d.Add(c.key, c.matcher, c.operand)
		d.AddList(c.folders)
	}
	return d.Sum()
}

// reaches reports whether the rule is about a server, or about the host if that is "".
func (r *rule) reaches(server string) bool {
	return r.server == "" || server != "" && wildcard.Match(r.server, server)
}

func (r *rule) unconditional() bool { return len(r.conditions)+len(r.after) == 0 }

// matches judges a call of a tool that the rule is about.
func (r *rule) matches(c *call) bool {
	return r.armed(c) && !slices.ContainsFunc(r.conditions, func(cond *condition) bool { return !cond.holds(c.values(cond.subject)) })
}

// armed reports whether the conversation has read what After asks for.
func (r *rule) armed(c *call) bool {
	if len(r.after) == 0 {
		return true
	}
	servers, complete := c.serversRead()
	return !complete && r.ruling.Decision != Allow ||
		slices.ContainsFunc(r.after, func(pattern string) bool { return matchesAny(pattern, servers) })
}

func matchesAny(pattern string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return wildcard.Match(pattern, name) })
}
