package toolnames

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// word draws from few pieces, so that different words often clean up alike.
var word = rapid.OneOf(
	rapid.Custom(func(t *rapid.T) string {
		pieces := []string{"a", "b", "A", "1", "_", "__", "-", ".", " ", "é", "\x00", "\xff", "mcp__", "_bcdfghjklm", strings.Repeat("x", 27)}
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 5).Draw(t, "pieces"), "")
	}),
	rapid.SampledFrom([]string{"a", "b", "a_b", "a__b", "b__b"}),
	rapid.String(),
)

var anyID = rapid.Custom(func(t *rapid.T) ID {
	id := ID{Server: word.Draw(t, "server"), Tool: word.Draw(t, "tool")}
	if rapid.IntRange(0, 3).Draw(t, "connector") == 3 {
		id.ConnectorID, id.ConnectorName = word.Draw(t, "id"), word.Draw(t, "name")
	}
	return id
})

func anyNormalizer(t *rapid.T, scheme Scheme) Normalizer {
	n := rapid.SampledFrom([]Normalizer{{}, {NoPrefix: true}, {Prefix: "x"}, {Prefix: "ext-tools__"}}).Draw(t, "normalizer")
	n.Scheme = scheme
	if rapid.Bool().Draw(t, "limited") {
		n.MaxLength = len(n.prefix()) + 26 + rapid.IntRange(0, 100).Draw(t, "slack")
	}
	if err := n.Validate(); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestNamesAreValidUniqueUnorderedAndRouteBack(t *testing.T) {
	for scheme, valid := range map[Scheme]*regexp.Regexp{
		SchemeStable: regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`),
		SchemeCodex:  regexp.MustCompile(`^[A-Za-z0-9_-]+$`),
	} {
		t.Run(string(scheme), rapid.MakeCheck(func(t *rapid.T) {
			n, ids := anyNormalizer(t, scheme), rapid.SliceOfN(anyID, 0, 60).Draw(t, "ids")
			names, routes := n.Names(ids), map[string]ID{}
			for i, name := range names {
				if flat := name.String(); !valid.MatchString(flat) || len(flat) > n.limit() {
					t.Fatalf("%q is named %q", ids[i], flat)
				}
				routes[name.String()] = ids[i]
			}
			shuffled := rapid.Permutation(ids).Draw(t, "shuffled")
			for i, name := range n.Names(shuffled) {
				if got, ok := routes[name.String()]; !ok || got != shuffled[i] {
					t.Fatalf("%q is named %q, which routes to %q", shuffled[i], name, got)
				}
			}
			for i, name := range names {
				if routes[name.String()] != ids[i] {
					t.Fatalf("%q is not the only %q", ids[i], name)
				}
			}
		}))
	}
}

func TestStableNameDependsOnItsIDAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, ids := anyNormalizer(t, SchemeStable), rapid.SliceOfN(anyID, 1, 60).Draw(t, "ids")
		owners := map[string]ID{}
		for i, name := range n.Names(ids) {
			if alone := one(n, ids[i]); alone != name || name.flat != name.Namespace+"__"+name.Name {
				t.Fatalf("%q is %#v alone, and %#v with others", ids[i], alone, name)
			}
			if owner, ok := owners[name.Namespace]; ok && owner != ownerOf(ids[i]) {
				t.Fatalf("%q and %q share %q", owner, ids[i], name.Namespace)
			}
			owners[name.Namespace] = ownerOf(ids[i])
		}
	})
}

func TestStableNameCannotBeImitated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, victim := anyNormalizer(t, SchemeStable), anyID.Draw(t, "victim")
		name := one(n, victim)
		sibling := victim
		sibling.Tool = name.Name
		imitations := []ID{sibling}
		rest := strings.TrimPrefix(name.flat, n.prefix())
		for i := range len(rest) {
			if tool, ok := strings.CutPrefix(rest[i:], "__"); ok {
				imitations = append(imitations, id(rest[:i], tool), id(victim.Server, tool))
			}
		}
		for _, other := range imitations {
			if other != victim && one(n, other).flat == name.flat {
				t.Fatalf("%q takes the name %q of %q", other, name, victim)
			}
		}
	})
}

func TestOrdinaryNamesHaveNoHash(t *testing.T) {
	part := rapid.StringMatching(`[A-Za-z0-9-]{1,9}(_[A-Za-z0-9-]{1,9}){0,4}`)
	rapid.Check(t, func(t *rapid.T) {
		server, tool := part.Draw(t, "server"), part.Draw(t, "tool")
		plain := "mcp__" + server + "__" + tool
		if got := one(Normalizer{}, id(server, tool)).String(); (got == plain) != (len(plain) <= 64) {
			t.Fatalf("got %q for %q", got, plain)
		}
	})
}
