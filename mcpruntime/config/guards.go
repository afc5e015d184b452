package config

import (
	"cmp"
	"fmt"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/wildcard"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// compileRules makes one guard of the rules of all files.
func (l *loader) compileRules() error {
	if len(l.rules) == 0 {
		return nil
	}
	for _, r := range l.rules {
		l.config.ruleNames = append(l.config.ruleNames, ruleName{cmp.Or(r.Server, "*"), fmt.Sprintf("%s %s, by %s", r.Decision, cmp.Or(r.Tool, "*"), r.Name)})
	}
	set, err := rules.New(l.rules...)
	if err == nil {
		l.config.HostGuards = []mcpruntime.Guard{hostToolGuard{set}}
	}
	return err
}

// ownRules returns the files' rules as a server carries them.
func (c *Config) ownRules() (guards []mcpruntime.Guard) {
	for _, g := range c.HostGuards {
		if own, ok := g.(hostToolGuard); ok {
			guards = append(guards, own.set)
		}
	}
	return guards
}

// applyOwnRules puts the rules on the server itself, so that a host which passes
// on nothing but the servers still has them.
func (e *entry) applyOwnRules() {
	e.server.Guards = append(e.server.Guards, e.config.ownRules()...)
	for _, broken := range e.brokenRules {
		if e.server.Err == nil && wildcard.Match(cmp.Or(broken.server, "*"), e.server.Name) {
			e.server.Err = broken.err
		}
	}
}

// hostToolGuard applies rules to the host's own tools alone, since the servers
// carry theirs, and get new ones with each reload.
type hostToolGuard struct{ set *rules.Set }

func (g hostToolGuard) ID() string { return "host/" + g.set.ID() }

func (g hostToolGuard) Screen(listing *mcpruntime.Listing) mcpruntime.Screening {
	if listing.Server != "" {
		return mcpruntime.Screening{}
	}
	return g.set.Screen(listing)
}

// Rules lets package watch tell whether they have got looser.
func (g hostToolGuard) Rules() *rules.Set { return g.set }

func (hostToolGuard) Problems([]mcpruntime.Listing) []mcpruntime.Problem { return nil }

// A ruleName describes a rule to those who look at a server that it reaches.
type ruleName struct{ server, text string }

// describeRules returns a line of a Description for each of the first rules over a server.
func (c *Config) describeRules(s *mcpruntime.Server) (lines []string) {
	const most = 20
	for _, r := range c.ruleNames {
		if wildcard.Match(r.server, s.Name) {
			lines = append(lines, termtext.Line("rule: "+r.text))
		}
	}
	for _, g := range s.Guards {
		if others, ok := g.(*toolGuard); ok {
			for _, r := range others.rules {
				lines = append(lines, termtext.Line(fmt.Sprintf("rule: %s, by %s", cmp.Or(r.ruling.Decision, "no denial"), r.ruling.Rule)))
			}
		}
	}
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("rule: %d more", len(lines)-most))
	}
	return lines
}
