package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// toolGuard applies another host's rules to one server. The first that matches decides.
type toolGuard struct {
	id, server string
	rules      []toolRule
}

func newToolGuard(server string, list []toolRule) *toolGuard {
	var id digest.Builder
	id.Add(server)
	for _, r := range list {
		id.Add(r.meaning(), r.ruling.Rule, r.ruling.Reason)
	}
	return &toolGuard{id: "config/" + id.Sum().String(), server: server, rules: list}
}

// meaning is the same for two rules that decide the same calls alike.
func (r toolRule) meaning() string {
	return fmt.Sprintf("%q %q %v %q %v %s", r.ruling.Decision, r.prefix, r.unsafe, r.pattern, r.arguments, r.annotations)
}

func (g *toolGuard) ID() string { return g.id }

func (g *toolGuard) Screen(listing *mcpruntime.Listing) mcpruntime.Screening {
	screening := mcpruntime.Screening{Withheld: map[string]mcpruntime.Ruling{}, Judges: map[string]func(*mcpruntime.ProposedCall) mcpruntime.Ruling{}}
	for _, tool := range listing.Tools {
		about := g.about(tool)
		switch last := len(about) - 1; {
		case last < 0:
		case about[last].arguments == nil && !slices.ContainsFunc(about, func(r toolRule) bool { return r.ruling.Decision != rules.Deny }):
			screening.Withheld[tool.Name] = about[last].ruling
		default:
			screening.Judges[tool.Name] = func(c *mcpruntime.ProposedCall) mcpruntime.Ruling { return firstMatch(about, c.Arguments) }
		}
	}
	return screening
}

// about returns the rules on a tool, up to the first that matches any arguments.
func (g *toolGuard) about(tool mcpruntime.ListedTool) (about []toolRule) {
	for _, r := range g.rules {
		if !r.names(tool.Name) || !includes(rawjson.Get(tool.Definition, "annotations"), r.annotations) {
			continue
		}
		if about = append(about, r); r.arguments == nil {
			break
		}
	}
	return about
}

// names also lets a restriction spell the tool as its server does.
func (r toolRule) names(tool string) bool {
	return r.restricts() && matchName(r.pattern, r.prefix+tool) || matchName(r.pattern, r.prefix+spelt(tool, r.unsafe))
}

func includes(object, members json.RawMessage) bool {
	for key, value := range rawjson.Members(members) {
		if !rawjson.Equal(rawjson.Get(object, key), value) {
			return false
		}
	}
	return true
}

func firstMatch(list []toolRule, arguments json.RawMessage) mcpruntime.Ruling {
	texts := sync.OnceValue(func() [][]byte { return geminiTexts(arguments) })
	i := slices.IndexFunc(list, func(r toolRule) bool {
		if r.arguments != nil && len(arguments) > rawjson.CanonicalLimit {
			return r.restricts() // They are too large to read.
		}
		return r.arguments == nil || slices.ContainsFunc(texts(), r.arguments.Match)
	})
	if i < 0 || list[i].ruling.Decision == exception {
		return mcpruntime.Ruling{}
	}
	return list[i].ruling
}

// geminiTexts spells arguments as Gemini CLI does for argsPattern: compact, with
// sorted keys. Its later versions put a NUL on each side of every top-level member.
func geminiTexts(arguments json.RawMessage) [][]byte {
	plain := rawjson.Canonical(arguments)
	var members [][]byte
	for key, value := range rawjson.Members(plain) {
		members = append(members, fmt.Appendf(nil, "\x00%s:%s\x00", rawjson.Quote(key), value))
	}
	return [][]byte{plain, fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))}
}

// Problems reports a restriction that names this server, and none of its tools.
func (g *toolGuard) Problems(listings []mcpruntime.Listing) (problems []mcpruntime.Problem) {
	i := slices.IndexFunc(listings, func(l mcpruntime.Listing) bool { return l.Server == g.server && l.Complete })
	if i < 0 {
		return nil
	}
	for _, r := range g.rules {
		// Any other may be about another server's tools.
		ours := r.prefix != "" && strings.HasPrefix(r.pattern, r.prefix) && r.pattern != r.prefix+"*"
		if ours && r.restricts() && !slices.ContainsFunc(listings[i].Tools, func(t mcpruntime.ListedTool) bool { return r.names(t.Name) }) {
			problems = append(problems, mcpruntime.Problem{Server: g.server, Err: fmt.Errorf("server %q: %s matches none of its tools", g.server, r.ruling.Rule)})
		}
	}
	return problems
}

// Tightens is like [rules.Set.Tightens]. It holds if rules were only added, and
// each either denies, or asks about what no later rule denies.
func (g *toolGuard) Tightens(old mcpruntime.Guard) bool {
	var kept []toolRule
	if before, ok := old.(*toolGuard); ok {
		kept = before.rules
	} else if old != nil {
		return false
	}
	for _, r := range g.rules {
		switch {
		case len(kept) > 0 && kept[0].meaning() == r.meaning():
			kept = kept[1:]
		case r.ruling.Decision == rules.Deny:
		case r.ruling.Decision == rules.Allow || slices.ContainsFunc(kept, func(later toolRule) bool {
			return later.ruling.Decision == rules.Deny || later.restricts() && !r.restricts()
		}):
			return false
		}
	}
	return !slices.ContainsFunc(kept, toolRule.restricts)
}
