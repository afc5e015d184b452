package toolnames

import (
	"crypto/sha1"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

const codexHashLen = 1 + 12

// A codexTool is one tool on its way to a name.
type codexTool struct {
	index           int    // its place among the IDs
	nsKey, toolKey  string // what Codex hashes for the namespace and for the name
	namespace, name string
}

// codexNames implements SchemeCodex.
func codexNames(ids []ID, prefix string, limit int) []Name {
	tools := make([]codexTool, len(ids))
	for i, id := range ids {
		tools[i] = newCodexTool(id, prefix)
		tools[i].index = i
	}
	slices.SortFunc(tools, func(a, b codexTool) int { return strings.Compare(a.toolKey, b.toolKey) })

	for _, t := range clashing(tools, 0, func(t *codexTool) (string, string) { return t.namespace, t.nsKey }) {
		stem, trailing := strings.CutSuffix(t.namespace, separator)
		t.namespace = stem + codexHash(t.nsKey)
		if trailing {
			t.namespace += separator
		}
	}
	for _, t := range clashing(tools, len(tools), func(t *codexTool) ([2]string, string) { return [2]string{t.namespace, t.name}, t.toolKey }) {
		t.name += codexHash(t.toolKey)
	}

	names := make([]Name, len(ids))
	used := make(map[string]bool, len(ids))
	for i, t := range tools {
		if i > 0 && t.toolKey == tools[i-1].toolKey {
			names[t.index] = names[tools[i-1].index]
			continue
		}
		namespace, name := t.fit(used, limit)
		names[t.index] = Name{Namespace: namespace, Name: name, flat: codexFlat(namespace, name)}
	}

	// Codex lets two pairs, such as a / b__c and a__b / c, have one flat form.
	// The pairs stay as Codex has them, and only the flat form is told apart.
	separate(ids, names, func(i, attempt int) Name {
		name := names[i]
		name.flat = withHash(codexFlat(name.Namespace, name.Name), limit, digest(ids[i], attempt))
		return name
	})
	return names
}

func codexFlat(namespace, name string) string {
	return strings.TrimRight(namespace, "_") + separator + strings.TrimLeft(name, "_")
}

func newCodexTool(id ID, prefix string) codexTool {
	namespace, name := id.Server, id.Tool
	if id.ConnectorName != "" {
		namespace += separator + codexSlug(id.ConnectorName)
	}
	if id.hasConnector() {
		name = codexSlug(name)
		for _, lead := range [...]string{id.ConnectorName, id.ConnectorID} {
			if rest, ok := strings.CutPrefix(name, codexSlug(lead)); ok && lead != "" && rest != "" {
				name = rest
				break
			}
		}
	}
	toolKey := id.Server + "\x00" + namespace + "\x00" + id.ConnectorID + "\x00" + name + "\x00" + id.Tool
	nsKey := toolKey[:len(id.Server)+len(namespace)+len(id.ConnectorID)+2]
	if namespace = codexSpell(namespace); !strings.HasPrefix(namespace, prefix) {
		namespace = prefix + namespace
	}
	return codexTool{nsKey: nsKey, toolKey: toolKey, namespace: namespace, name: codexSpell(name)}
}

// clashing returns the tools whose spelling is shared by another identity.
// It makes room for the expected number of spellings.
func clashing[S comparable](tools []codexTool, expected int, key func(*codexTool) (spelling S, identity string)) []*codexTool {
	first := make(map[S]string, expected)
	shared := map[S]bool{}
	for i := range tools {
		spelling, identity := key(&tools[i])
		if other, ok := first[spelling]; !ok {
			first[spelling] = identity
		} else if other != identity {
			shared[spelling] = true
		}
	}
	var found []*codexTool
	for i := range tools {
		if spelling, _ := key(&tools[i]); shared[spelling] {
			found = append(found, &tools[i])
		}
	}
	return found
}

// fit returns a pair within limit that is not in used, and adds it there.
func (t codexTool) fit(used map[string]bool, limit int) (namespace, name string) {
	namespace, name = t.namespace, t.name
	room := limit - len(separator) - len(t.namespace)
	for attempt := 0; len(namespace)+len(separator)+len(name) > limit || used[namespace+name]; attempt++ {
		key := t.toolKey
		if attempt > 0 {
			key += "\x00" + strconv.Itoa(attempt)
		}
		if room >= codexHashLen {
			name = t.name[:min(len(t.name), room-codexHashLen)] + codexHash(key)
		} else {
			namespace, name = t.namespace[:limit-len(separator)-codexHashLen], codexHash(key)
		}
	}
	used[namespace+name] = true
	return namespace, name
}

func codexHash(key string) string {
	sum := sha1.Sum([]byte(key))
	return "_" + hex.EncodeToString(sum[:6])
}

func codexSpell(s string) string {
	if s == "" {
		return "_"
	}
	return strings.Map(func(r rune) rune {
		if r < 0x80 && isAlnum(byte(r)) {
			return r
		}
		return '_'
	}, s)
}

func codexSlug(s string) string {
	if s = strings.Trim(strings.ToLower(codexSpell(s)), "_"); s == "" {
		return "app"
	}
	return s
}
