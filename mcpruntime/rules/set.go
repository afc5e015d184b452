package rules

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
	"github.com/mcpmoor/mcpmoor/internal/wildcard"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A Set is rules that are ready for use, as a [mcpruntime.Guard]. It never
// changes, and any number of Sessions can share it.
type Set struct {
	id    string
	rules []*rule // by rank: the strongest decision first, then as they were given
}

// New checks and compiles rules. If any cannot be understood there is no Set,
// since the rest would allow what that one may have denied.
func New(rules ...Rule) (*Set, error) {
	set := &Set{}
	var errs []error
	for i := range rules {
		name := fmt.Sprint("rule ", i+1)
		compiled, err := rules[i].compile(name)
		if err != nil {
			errs = append(errs, fmt.Errorf("rules: %s: %w", cmp.Or(rules[i].Name, name), err))
		}
		set.rules = append(set.rules, compiled)
	}
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	slices.SortStableFunc(set.rules, func(a, b *rule) int {
		return slices.Index(strongestFirst, a.ruling.Decision) - slices.Index(strongestFirst, b.ruling.Decision)
	})
	var id digest.Builder
	for rank, r := range set.rules {
		r.rank = rank
		id.Add(r.meaning().String(), r.ruling.Rule, r.ruling.Reason)
	}
	set.id = "rules/" + id.Sum().String()
	return set, nil
}

// ID digests the rules.
func (s *Set) ID() string { return s.id }

// Screen withholds the tools that are denied whatever their arguments, and
// gives a judge for each other tool that some rule is about.
func (s *Set) Screen(listing *mcpruntime.Listing) mcpruntime.Screening {
	if len(listing.Tools) == 0 {
		return mcpruntime.Screening{}
	}
	reaching := slices.DeleteFunc(slices.Clone(s.rules), func(r *rule) bool { return !r.reaches(listing.Server) })
	place := toolargs.Place{Local: listing.Local, Dir: listing.Dir}.Checked()
	screening := mcpruntime.Screening{Withheld: map[string]mcpruntime.Ruling{}, Judges: map[string]judge{}}
	judges := map[string]judge{} // by the ranks of their rules, since many tools have the same
	var about []*rule
	var ranks []byte
	for _, tool := range listing.Tools {
		about, ranks = about[:0], ranks[:0]
		for _, r := range reaching {
			if wildcard.Match(r.tool, tool.Name) {
				about, ranks = append(about, r), binary.AppendUvarint(ranks, uint64(r.rank))
			}
		}
		if i := slices.IndexFunc(about, (*rule).unconditional); i >= 0 && about[i].ruling.Decision == Deny {
			screening.Withheld[tool.Name] = about[i].ruling
		} else if len(about) > 0 {
			if judges[string(ranks)] == nil {
				judges[string(ranks)] = newJudge(slices.Clone(about), place)
			}
			screening.Judges[tool.Name] = judges[string(ranks)]
		}
	}
	return screening
}

type judge = func(*mcpruntime.ProposedCall) mcpruntime.Ruling

// newJudge builds its index at the first call, since most tools are never called.
func newJudge(rules []*rule, place toolargs.Place) judge {
	indexed := sync.OnceValue(func() *index { return newIndex(rules) })
	return func(c *mcpruntime.ProposedCall) mcpruntime.Ruling { return indexed().decide(c, place) }
}

// Tightens reports whether s can take the place of old and let no call of a server's
// tools through more easily: it has each of old's restrictions on that server, and
// allows nothing new. Such a change needs nobody's consent. The server "" stands for
// the host's own tools, and a nil old for no rules.
func (s *Set) Tightens(old *Set, server string) bool {
	old = cmp.Or(old, &Set{})
	return s.hasAll(old, server, Deny, Ask) && old.hasAll(s, server, Allow)
}

// hasAll reports whether s has each of other's rules about a server with the given decisions.
func (s *Set) hasAll(other *Set, server string, decisions ...mcpruntime.Decision) bool {
	has := map[digest.Sum]bool{}
	for _, r := range s.rules {
		has[r.meaning()] = true
	}
	return !slices.ContainsFunc(other.rules, func(r *rule) bool {
		return r.reaches(server) && slices.Contains(decisions, r.ruling.Decision) && !has[r.meaning()]
	})
}

// Problems reports each rule that can never match, because there is no such
// server, tool or argument. It says nothing of tools that are not known yet.
func (s *Set) Problems(listings []mcpruntime.Listing) []mcpruntime.Problem {
	var servers []string
	for _, l := range listings {
		if l.Server != "" {
			servers = append(servers, l.Server)
		}
	}
	var problems []mcpruntime.Problem
	for _, r := range s.rules {
		for _, fault := range r.faults(listings, servers) {
			problems = append(problems, mcpruntime.Problem{Err: fmt.Errorf("%s %s", r.ruling.Rule, fault)})
		}
	}
	return problems
}
