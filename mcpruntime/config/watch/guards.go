package watch

import (
	"maps"
	"slices"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

func sameGuards(a, b []mcpruntime.Guard) bool {
	return slices.EqualFunc(a, b, func(x, y mcpruntime.Guard) bool { return x.ID() == y.ID() })
}

// tightens takes nil for no guard. All of package config's guards can tell.
func tightens(server string, next, old mcpruntime.Guard) bool {
	if set := rulesOf(next); set != nil {
		before := rulesOf(old)
		return (before != nil || old == nil) && set.Tightens(before, server)
	}
	g, ok := next.(interface{ Tightens(mcpruntime.Guard) bool })
	return ok && g.Tightens(old)
}

// rulesOf returns nil for a guard that is not the files' rules.
func rulesOf(g mcpruntime.Guard) *rules.Set {
	if host, ok := g.(interface{ Rules() *rules.Set }); ok {
		return host.Rules()
	}
	set, _ := g.(*rules.Set)
	return set
}

// stricterGuards returns next if it loosens nothing for the server. Otherwise it
// returns old, with whatever next denies or asks about.
func stricterGuards(server string, old, next []mcpruntime.Guard) []mcpruntime.Guard {
	noRules, _ := rules.New() // It cannot fail.
	dropped := slices.ContainsFunc(old, func(o mcpruntime.Guard) bool {
		return !tightens(server, noRules, o) && !slices.ContainsFunc(next, func(n mcpruntime.Guard) bool { return tightens(server, n, o) })
	})
	widened := slices.ContainsFunc(next, func(n mcpruntime.Guard) bool {
		return !tightens(server, n, nil) && !slices.ContainsFunc(old, func(o mcpruntime.Guard) bool { return tightens(server, n, o) })
	})
	if !dropped && !widened {
		return next
	}
	both := slices.Clone(old)
	for _, g := range next {
		if !slices.ContainsFunc(both, func(o mcpruntime.Guard) bool { return o.ID() == g.ID() || o.ID() == restricting{g}.ID() }) {
			both = append(both, restricting{g})
		}
	}
	return both
}

// restricting is a guard that allows nothing.
type restricting struct{ mcpruntime.Guard }

func (g restricting) ID() string { return "restricting/" + g.Guard.ID() }

func (g restricting) Screen(listing *mcpruntime.Listing) mcpruntime.Screening {
	screening := g.Guard.Screen(listing)
	screening.Judges = maps.Clone(screening.Judges)
	for tool, judge := range screening.Judges {
		screening.Judges[tool] = func(c *mcpruntime.ProposedCall) mcpruntime.Ruling {
			if ruling := judge(c); ruling.Decision != mcpruntime.DecisionAllow {
				return ruling
			}
			return mcpruntime.Ruling{}
		}
	}
	return screening
}
