package rules

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// An affix is how a text begins or ends. The empty one fits any text.
type affix struct {
	text   string
	suffix bool
}

// index holds the rules about a tool, filed so that a call is compared only
// with those that could match it. It never changes a decision: decide gives what
// trying each rule in rank order would.
type index struct {
	// byArgument holds what any condition tests, by the first part of its key.
	byArgument map[string]*argument
	// byServerRead holds the other rules that wait for servers, under each plain name.
	byServerRead map[string][]*rule
	// waiting holds all of those, for a conversation whose past is unknown.
	waiting []*rule
	// always holds the rest.
	always []*rule

	// spare lets a call use the memory of the one before.
	spare atomic.Pointer[search]
}

// An argument is a member of a call's arguments that some rule is about.
type argument struct {
	// name is how the first such rule spells it.
	name string
	// groups holds each rule that tests arguments under one of its conditions.
	groups []*group
}

// A group is the rules that are filed under one subject.
type group struct {
	subject subject
	all     []*rule
	// anyText holds those with the empty affix, and tables the others.
	anyText []*rule
	tables  []affixTable
}

// An affixTable holds rules by their prefixes, or by their suffixes, of one length.
type affixTable struct {
	bytes  int
	suffix bool
	// starts has the bit of each affix's first byte, which spares most texts the lookup.
	starts  uint64
	byAffix map[string][]*rule
}

func startBit(affix string) uint64 { return 1 << (affix[0] % 64) }

func (t *affixTable) add(r *rule, affix string) {
	t.starts |= startBit(affix)
	t.byAffix[affix] = appendOnce(t.byAffix[affix], r)
}

// rulesFor returns the rules whose affix the text has.
func (t *affixTable) rulesFor(text string) []*rule {
	if len(text) < t.bytes {
		return nil
	}
	affix := text[:t.bytes]
	if t.suffix {
		affix = text[len(text)-t.bytes:]
	}
	if t.starts&startBit(affix) == 0 {
		return nil
	}
	return t.byAffix[affix]
}

// appendOnce relies on rules being added one after the other.
func appendOnce(rules []*rule, r *rule) []*rule {
	if len(rules) > 0 && rules[len(rules)-1] == r {
		return rules
	}
	return append(rules, r)
}

// newIndex takes rules in rank order, and keeps each of its lists so.
func newIndex(rules []*rule) *index {
	x := &index{byArgument: map[string]*argument{}, byServerRead: map[string][]*rule{}}
	shared := map[affix]int{}
	for _, r := range rules {
		for _, c := range r.conditions {
			shared[c.affixes[0]]++
			if top := topKey(c.key); x.byArgument[top] == nil {
				name, _, _ := strings.Cut(c.key, ".")
				x.byArgument[top] = &argument{name: name}
			}
		}
	}
	for _, r := range rules {
		switch {
		case len(r.conditions) > 0:
			rarest := slices.MinFunc(r.conditions, func(a, b *condition) int { return cmp.Compare(shared[a.affixes[0]], shared[b.affixes[0]]) })
			x.groupFor(rarest.subject).add(r, rarest.affixes)
		case len(r.after) > 0 && !strings.Contains(strings.Join(r.after, ""), "*"):
			x.waiting = append(x.waiting, r)
			for _, server := range r.after {
				x.byServerRead[server] = append(x.byServerRead[server], r)
			}
		default:
			x.always = append(x.always, r)
		}
	}
	return x
}

func (x *index) groupFor(s subject) *group {
	a := x.byArgument[topKey(s.key)]
	if i := slices.IndexFunc(a.groups, func(g *group) bool { return g.subject == s }); i >= 0 {
		return a.groups[i]
	}
	g := &group{subject: s}
	a.groups = append(a.groups, g)
	return g
}

// argumentFor returns what a quoted key leads to, or nil, and the key as a string. For
// most keys it allocates nothing.
func (x *index) argumentFor(quoted []byte) (a *argument, name string) {
	top, plain := appendPlainKey(make([]byte, 0, 64), quoted)
	if !plain {
		name, _ = rawjson.String(quoted)
		return x.byArgument[topKey(name)], name
	}
	switch a, key := x.byArgument[string(top)], quoted[1:len(quoted)-1]; {
	case a == nil:
		return nil, ""
	case a.name == string(key):
		return a, a.name
	default:
		return a, string(key)
	}
}

func (g *group) add(r *rule, affixes []affix) {
	g.all = append(g.all, r)
	for _, a := range affixes {
		if a.text == "" {
			g.anyText = appendOnce(g.anyText, r)
			continue
		}
		i := slices.IndexFunc(g.tables, func(t affixTable) bool { return t.bytes == len(a.text) && t.suffix == a.suffix })
		if i < 0 {
			i, g.tables = len(g.tables), append(g.tables, affixTable{bytes: len(a.text), suffix: a.suffix, byAffix: map[string][]*rule{}})
		}
		g.tables[i].add(r, a.text)
	}
}

// decide returns the ruling of the matching rule of lowest rank. Apart from the
// links that it follows, it depends on nothing but its arguments.
func (x *index) decide(proposed *mcpruntime.ProposedCall, place toolargs.Place) mcpruntime.Ruling {
	s := x.spare.Swap(nil)
	if s == nil {
		s = new(search)
	}
	s.call.ProposedCall, s.call.place = proposed, place
	met := make([]*argument, 0, 8)
	if len(x.byArgument) > 0 {
		for key, value := range rawjson.QuotedMembers(proposed.Arguments) {
			if a, name := x.argumentFor(key); a != nil {
				met, s.call.members = append(met, a), append(s.call.members, toolargs.Member{Name: name, Value: value})
			}
		}
	}
	s.try(x.always)
	if len(x.waiting) > 0 {
		servers, complete := s.call.serversRead()
		if !complete {
			s.try(x.waiting)
		}
		for _, server := range servers {
			s.try(x.byServerRead[server])
		}
	}
	for _, a := range met {
		for _, g := range a.groups {
			s.tryGroup(g)
		}
	}
	best := s.best
	s.best, s.tried = nil, nil
	s.call.end()
	x.spare.Store(s)
	if best == nil {
		return mcpruntime.Ruling{}
	}
	return best.ruling
}

// search looks for the rule that decides a call.
type search struct {
	call call
	best *rule
	// tried holds the rules with arguments that did not match, once there are many
	// values: a long list could otherwise lead to each rule once for each element.
	tried map[*rule]bool
}

func (s *search) try(rules []*rule) {
	for _, r := range rules {
		switch {
		case s.best != nil && r.rank >= s.best.rank:
			return
		case s.tried != nil && s.tried[r]:
		case r.matches(&s.call):
			s.best = r
		case s.tried != nil:
			s.tried[r] = true
		}
	}
}

func (s *search) tryGroup(g *group) {
	const fewValues = 8
	v := s.call.values(g.subject)
	if s.tried == nil && len(v.texts) > fewValues {
		s.tried = map[*rule]bool{}
	}
	// These two can match without having any affix.
	if v.unreadable || g.subject.kind == filePath && slices.ContainsFunc(v.texts, func(name string) bool { return !toolargs.IsAbs(name) }) {
		s.try(g.all)
		return
	}
	s.try(g.anyText)
	for _, texts := range [][]string{v.texts, v.aliases} {
		for _, text := range texts {
			for i := range g.tables {
				if rules := g.tables[i].rulesFor(text); rules != nil {
					s.try(rules)
				}
			}
		}
	}
}
