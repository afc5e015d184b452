package toolnames

import (
	"cmp"
	"slices"
	"strings"
)

// stable implements SchemeStable. Its names are distinct by construction:
//
//   - A name holds no "__" and does not start with "_", and a namespace does not
//     end with "_", so a flat name splits in one way only.
//   - Each part is either the original, or ends in a hash of the original. An
//     original that ends like a hash is hashed too, so it cannot pose as one.
//   - A namespace depends on nothing that an ordinary server chooses, so no
//     server can reach into another's.
type stable struct {
	prefix string
	limit  int
	digest func(id ID, attempt int) uint64
}

// A namespace that leaves less than minRoom for a name that does not fit is cut
// to leave cutRoom.
const (
	minRoom = 20
	cutRoom = 24
)

func (s stable) names(ids []ID) []Name {
	names := make([]Name, len(ids))
	var (
		owner     ID
		namespace string
		hashed    map[string]int // flat names that hold a hash: only those can collide
		collided  bool
	)
	for i, id := range ids {
		if o := ownerOf(id); i == 0 || o != owner {
			owner, namespace = o, s.namespace(o)
		}
		names[i] = s.name(id, namespace, 0)
		if endsLikeHash(names[i].Name) || endsLikeHash(names[i].Namespace) {
			if hashed == nil {
				hashed = make(map[string]int, len(ids)-i)
			}
			if j, ok := hashed[names[i].flat]; ok && ids[j] != id {
				collided = true
			}
			hashed[names[i].flat] = i
		}
	}
	if collided {
		separate(ids, names, func(i, attempt int) Name { return s.name(ids[i], s.namespace(ownerOf(ids[i])), attempt) })
	}
	return names
}

// ownerOf returns the server and connector of a tool.
func ownerOf(id ID) ID {
	id.Tool = ""
	return id
}

func (s stable) namespace(owner ID) string {
	server := owner.Server
	if !owner.hasConnector() && verbatim(server) && !strings.HasSuffix(server, "_") && (s.prefix != "" || isLetter(server[0])) {
		return s.prefix + server
	}
	return s.hashedNamespace(owner, s.limit)
}

func (s stable) hashedNamespace(owner ID, room int) string {
	stem := cmp.Or(spell(owner.Server), "server")
	if s.prefix == "" && !isLetter(stem[0]) {
		stem = "s" + stem
	}
	if owner.hasConnector() {
		stem += separator + cmp.Or(connectorWord(owner.ConnectorName), connectorWord(owner.ConnectorID), "app")
	}
	return s.prefix + withHash(stem, room-len(s.prefix), s.digest(owner, 0))
}

func (s stable) name(id ID, namespace string, attempt int) Name {
	name, exact := id.Tool, true
	if id.hasConnector() {
		name, exact = trimConnector(id)
	}
	if exact = exact && attempt == 0 && verbatim(name); !exact {
		name = cmp.Or(spell(name), "tool")
	}
	need := len(name)
	if !exact {
		need += hashLen
	}
	both := s.limit - len(separator)
	if room := both - len(namespace); room < need && room < minRoom {
		if short := max(both-cutRoom, len(s.prefix)+minHashed); short < len(namespace) {
			namespace = s.hashedNamespace(ownerOf(id), short)
		}
	}
	if room := both - len(namespace); !exact || need > room {
		name = withHash(name, room, s.digest(id, attempt))
	}
	flat := namespace + separator + name
	return Name{Namespace: flat[:len(namespace)], Name: flat[len(flat)-len(name):], flat: flat}
}

// verbatim reports whether s can be part of a name as it is.
func verbatim(s string) bool {
	return s != "" && s[0] != '_' && allowed(s) && !strings.Contains(s, separator) && !endsLikeHash(s)
}

// spell keeps the letters, digits and hyphens of s, with one "_" for each run
// of anything else between them.
func spell(s string) string {
	b := make([]byte, 0, 64)
	gap := false
	for _, c := range []byte(s) {
		if !isAlnum(c) && c != '-' {
			gap = len(b) > 0
			continue
		}
		if gap {
			b = append(b, '_')
		}
		b, gap = append(b, c), false
	}
	return string(b)
}

// connectorWord spells a connector's name or id in lower case, with "_" between words.
func connectorWord(s string) string {
	return strings.ToLower(spell(strings.ReplaceAll(s, "-", "_")))
}

// trimConnector removes the connector's name, else its id, from the front of a
// tool's name. Only the usual form, such as gmail_search for Gmail, is exact:
// Gmail.search and search also come down to search, and must differ from it.
func trimConnector(id ID) (name string, exact bool) {
	word := connectorWord(id.ConnectorName)
	if rest, ok := strings.CutPrefix(id.Tool, word+"_"); ok && word != "" && rest != "" {
		return rest, true
	}
	spelled := spell(id.Tool)
	folded := strings.ToLower(strings.ReplaceAll(spelled, "-", "_"))
	for _, w := range [...]string{word, connectorWord(id.ConnectorID)} {
		if w != "" && len(folded) > len(w)+1 && strings.HasPrefix(folded, w+"_") {
			return spelled[len(w)+1:], false
		}
	}
	return id.Tool, false
}

// separate renames tools until distinct IDs have distinct flat names. Of those
// that share one, the least ID keeps it, so the order of ids does not matter.
func separate(ids []ID, names []Name, rename func(i, attempt int) Name) {
	holder := make(map[string]int, len(ids)) // flat name to index
	var losers []int
	for i, id := range ids {
		switch h, taken := holder[names[i].flat]; {
		case !taken:
			holder[names[i].flat] = i
		case id.compare(ids[h]) < 0:
			holder[names[i].flat], losers = i, append(losers, h)
		default:
			losers = append(losers, i)
		}
	}
	slices.SortFunc(losers, func(i, j int) int { return ids[i].compare(ids[j]) })
	for _, i := range losers {
		for attempt := 1; ; attempt++ {
			if h, taken := holder[names[i].flat]; !taken || ids[h] == ids[i] {
				holder[names[i].flat] = i
				break
			}
			names[i] = rename(i, attempt)
		}
	}
}
