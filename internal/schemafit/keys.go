package schemafit

import (
	"strconv"
	"strings"
)

const maxKey = 64

// key returns the name under which the provider is shown a property. A name is
// changed alike throughout a schema, and never into one that the schema uses.
func (r *rewriter) key(name string) string {
	if r.keyPunctuation == "" || r.validKey(name) {
		return name
	}
	if shown, ok := r.renamed[name]; ok {
		return shown
	}
	wanted := spell(name, r.keyPunctuation)
	if !r.validKey(wanted) {
		wanted = "_" + wanted
	}
	shown := r.keyNames.claim(wanted)
	for r.inventory().names[shown] {
		shown = r.keyNames.claim(wanted)
	}
	r.renamed[name], r.changesArguments = shown, true
	r.report("the property " + quote(name) + " is offered as " + quote(shown))
	return shown
}

func (r *rewriter) validKey(name string) bool {
	return name != "" && len(name) <= maxKey && (!r.keyLetterFirst || name[0] < '0' || name[0] > '9') &&
		!strings.ContainsFunc(name, func(c rune) bool { return !inAlphabet(c, r.keyPunctuation) })
}

func inAlphabet(c rune, punctuation string) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.ContainsRune(punctuation, c)
}

// spell puts a name in an alphabet, leaving room for a number after it.
func spell(name, punctuation string) string {
	const room = len("__1000000")
	words := strings.FieldsFunc(name, func(c rune) bool { return !inAlphabet(c, punctuation) })
	if len(words) == 0 {
		return "field"
	}
	name = strings.Join(words, "_")
	return name[:min(len(name), maxKey-room)]
}

// namer hands out distinct names. It holds the last number tried after each.
type namer map[string]int

func (n namer) claim(wanted string) string {
	name := wanted
	for n[name] > 0 {
		n[wanted]++
		name = wanted + "_" + strconv.Itoa(n[wanted])
	}
	n[name] = 1
	return name
}
