package config

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// maxProblems bounds the report, and the work that a file of nonsense can cause.
const maxProblems = 1000

// loader holds the state of one call of Resolve.
type loader struct {
	opts    Options
	config  *Config
	files   []*source
	winners map[string]*declaration
	// earlier holds each host's last entry of a name, even if another host's replaced it.
	earlier map[hostEntry]*declaration
	// origins holds the file of each value in an entry that was merged from several.
	origins map[*configdoc.Value]*source
	// redirectURL and redirectPort are the callback of servers that set none.
	redirectURL  string
	redirectPort int
	// brokenApps holds the connectors that no later file can switch on again.
	brokenApps map[string]bool
	// requirements holds Codex's files of requirements, which declare nothing.
	requirements []*source
	// rules holds the rules of every file and plugin, and brokenRules those that may have been.
	rules       []rules.Rule
	brokenRules []brokenRule
}

// declaration is an entry that has not been read yet. Only winners are read, so
// that a replaced entry asks for no input and opens no file.
type declaration struct {
	src *source
	configdoc.Member
	// local marks an entry of Claude Code's local scope: the user's, for one project.
	local bool
}

type hostEntry struct {
	dialect Dialect
	name    string
}

func (l *loader) reportf(kind ProblemKind, src *source, line int, server, format string, args ...any) {
	switch count := len(l.config.Problems); {
	case count > maxProblems:
		return
	case count == maxProblems:
		kind, server, format, args = ProblemInvalid, "", "there are more than %d problems; the rest are not listed", []any{maxProblems}
	}
	l.config.Problems = append(l.config.Problems, Problem{
		Kind: kind, Source: src.origin, Line: line, Server: server, Message: fmt.Sprintf(format, args...),
	})
}

// declare lets a file's entries replace those declared so far.
func (l *loader) declare(src *source) {
	l.readRules(src)
	for _, d := range l.entries(src) {
		key := hostEntry{src.dialect, d.Key}
		loser, earlier := l.winners[d.Key], l.earlier[key]
		switch {
		case earlier != nil && earlier.local && d.inProjectScope():
			l.reportf(ProblemConflict, src, d.Line, d.Key, "loses to the entry for this project in %s", earlier.place())
			d = earlier
		case earlier != nil && d.mergesInto(earlier):
			d = l.mergeEntry(earlier, d)
		default:
			earlier = nil
		}
		if loser != nil && loser != earlier {
			l.reportf(ProblemConflict, d.src, d.Line, d.Key, "replaces the entry in %s", loser.place())
		}
		l.winners[d.Key], l.earlier[key] = d, d
	}
}

func (d *declaration) place() string { return place(d.src.origin, d.Line) }

// inProjectScope reports whether a Claude Code entry is one that a project shares.
func (d *declaration) inProjectScope() bool {
	return !d.local && !d.src.isNamed(".claude.json") && !d.src.isNamed("managed-mcp.json")
}

func (l *loader) build() {
	for _, name := range slices.Sorted(maps.Keys(l.winners)) {
		if strings.TrimSpace(name) == "" {
			l.reportf(ProblemInvalid, l.winners[name].src, l.winners[name].Line, "", "an entry has an empty name")
			continue
		}
		e := l.readEntry(l.winners[name])
		l.config.Servers = append(l.config.Servers, e.server)
		l.config.expanded[name], l.config.disabledBy[name] = e.expanded, e.disabledBy
	}
}

// WithServers returns c with other servers, of which some may come from an
// earlier reading. Describe still hides the values that their variables had then.
func (c *Config) WithServers(servers []mcpruntime.Server, earlier *Config) *Config {
	next := *c
	next.Servers, next.expanded = slices.Clone(servers), map[string][]string{}
	for _, s := range servers {
		values := c.expanded[s.Name]
		if earlier != nil {
			values = slices.Concat(values, earlier.expanded[s.Name])
		}
		next.expanded[s.Name] = slices.Compact(slices.Sorted(slices.Values(values)))
	}
	return &next
}

// Contributor is host code that sets or removes servers for one Session, such as
// a hosted server that exists only while its user is signed in.
type Contributor struct {
	// ID names it in problems and in each server's Source. It is required.
	ID string
	// Contribute returns its changes. It is required.
	Contribute func(context.Context) (Contribution, error)
}

// Contribution is one contributor's changes. The zero value changes nothing.
type Contribution struct {
	// Set adds servers, each replacing any of the same name. The files' "rules" apply
	// to them, and so do other hosts' rules and denials.
	Set []mcpruntime.Server
	// Remove drops servers by name, before Set applies. Unknown names are fine.
	Remove []string
}

// With returns c as changed by contributors, of which the later wins. It leaves
// c as it was, so one Config can serve many Sessions at once; the two share what
// their servers point to. A contributor's error is returned with no Config,
// since it may have meant to remove a server.
func (c *Config) With(ctx context.Context, contributors ...Contributor) (*Config, error) {
	next := *c
	next.Servers, next.Problems = slices.Clone(c.Servers), slices.Clone(c.Problems)
	next.disabledBy = maps.Clone(c.disabledBy)
	for _, contributor := range contributors {
		if contributor.ID == "" || contributor.Contribute == nil {
			return nil, fmt.Errorf("contributor %q needs both an ID and a Contribute function", contributor.ID)
		}
		changes, err := contributor.Contribute(ctx)
		if err != nil {
			return nil, fmt.Errorf("contributor %q: %w", contributor.ID, err)
		}
		origin := mcpruntime.Source{Contributor: contributor.ID}
		for _, name := range changes.Remove {
			next.drop(name, origin, "removes")
		}
		for _, server := range changes.Set {
			next.drop(server.Name, origin, "replaces")
			server.Source.Contributor = contributor.ID
			server = c.restrictions.apply(server, &next)
			server.Guards = slices.Concat(server.Guards, c.ownRules())
			next.Servers = append(next.Servers, server)
		}
	}
	slices.SortFunc(next.Servers, func(a, b mcpruntime.Server) int { return strings.Compare(a.Name, b.Name) })
	return &next, nil
}

func (c *Config) drop(name string, by mcpruntime.Source, verb string) {
	if i := c.index(name); i >= 0 {
		c.Problems = append(c.Problems, Problem{
			Kind: ProblemConflict, Source: by, Server: name, Message: verb + " the entry in " + place(c.Servers[i].Source, 0),
		})
		c.Servers = slices.Delete(c.Servers, i, i+1)
	}
}
