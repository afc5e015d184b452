package search

import (
	"cmp"
	"slices"
	"strings"
)

// What each kind of match counts for, where the query's own word counts 1.
const (
	synonymWeight = 0.5
	prefixWeight  = 0.5
	typoWeight    = 0.6
	contextWeight = 0.3
	fillerWeight  = 0.3
)

const (
	// maxQueryTerms and maxVariants bound the work of one search.
	maxQueryTerms = 128
	maxVariants   = 24
	// minPrefix is the shortest stem that says something of the words that it begins.
	minPrefix = 4
)

// Search returns the positions, in the slice given to New, of at most limit
// documents that match the query, best first. A document whose name is the
// query comes before all others, and ties keep their order.
func (x *Index) Search(query string, limit int) []int {
	if limit <= 0 {
		return nil
	}
	scores := make([]float64, x.tools.size)
	gains := make([]float64, x.tools.size)
	var touched []int32
	credit := func(doc int32, gain float64) {
		if gains[doc] == 0 {
			touched = append(touched, doc)
		}
		gains[doc] = max(gains[doc], gain)
	}
	for _, term := range queryTerms(query) {
		// A document gains from its best match for each word, so that holding many
		// forms of one word does not outweigh holding the others.
		ceiling := rarity(0, x.tools.size)
		if id, ok := x.terms[term]; ok {
			ceiling = rarity(len(x.tools.postings[id]), x.tools.size)
		}
		for _, v := range x.variants(term) {
			own := x.tools.postings[v.term]
			worth := v.weight * min(ceiling, rarity(len(own), x.tools.size))
			for _, p := range own {
				credit(p.entry, worth*float64(p.strength))
			}
			for _, p := range x.contexts.postings[v.term] {
				for _, doc := range x.members[p.entry] {
					credit(doc, contextWeight*worth*float64(p.strength))
				}
			}
		}
		weight := 1.0
		if slices.Contains(fillers, term) {
			weight = fillerWeight
		}
		for _, doc := range touched {
			scores[doc] += weight * gains[doc]
			gains[doc] = 0
		}
		touched = touched[:0]
	}
	x.promoteNames(query, scores)

	var found []int
	for doc, score := range scores {
		if score > 0 {
			found = append(found, doc)
		}
	}
	slices.SortFunc(found, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
	return slices.Clone(found[:min(limit, len(found))])
}

// promoteNames lifts the documents that the query names above the rest: first
// the one that it spells exactly, then in another case, then those that it
// mentions by a name that is plainly an identifier.
func (x *Index) promoteNames(query string, scores []float64) {
	const lift = 1e6 // above any sum of maxQueryTerms gains
	query = strings.Trim(clip(query), " \t\r\n\"'`")
	for _, doc := range x.names[strings.ToLower(query)] {
		switch x.spelled[doc] {
		case "":
		case query:
			scores[doc] += 4 * lift
		default:
			scores[doc] += 2 * lift
		}
	}
	for word := range strings.FieldsFuncSeq(query, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'`,;:()?!", r) }) {
		if !strings.Contains(word, "_") {
			continue
		}
		for _, doc := range x.names[strings.ToLower(strings.TrimSuffix(word, "."))] {
			if scores[doc] < lift {
				scores[doc] += lift
			}
		}
	}
}

// queryTerms returns the distinct terms of a query, in order.
func queryTerms(query string) []string {
	var terms []string
	eachWord(query, func(word string) {
		if len(terms) == maxQueryTerms {
			return
		}
		if term := termOf(word); term != "" && !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	})
	return terms
}

// variant is an indexed term that stands for a term of the query.
type variant struct {
	term   int32
	weight float64
}

func (x *Index) variants(term string) []variant {
	var found []variant
	add := func(term string, weight float64) {
		if id, ok := x.terms[term]; ok && len(found) < maxVariants {
			found = append(found, variant{id, weight})
		}
	}
	add(term, 1)
	for _, synonym := range synonyms[term] {
		add(synonym, synonymWeight)
	}
	if !isLatin(term) {
		return found
	}
	// Stemming leaves financ and financi apart, and repo and repositori.
	for n := len(term) - 1; n >= minPrefix; n-- {
		add(term[:n], prefixWeight)
	}
	if len(term) >= minPrefix {
		for _, longer := range x.beginning(term) {
			if longer != term {
				add(longer, prefixWeight)
			}
		}
	}
	if len(found) == 0 && len(term) > minPrefix {
		for _, other := range x.beginning(term[:1]) {
			if oneEditApart(term, other) {
				add(other, typoWeight)
			}
		}
	}
	return found
}

// beginning returns the indexed terms that start with prefix.
func (x *Index) beginning(prefix string) []string {
	from, _ := slices.BinarySearch(x.sorted, prefix)
	to, _ := slices.BinarySearch(x.sorted, prefix+"\xff")
	return x.sorted[from:to]
}

// oneEditApart reports whether one letter added, dropped or changed, or two
// swapped, turns a into the different word b.
func oneEditApart(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	for a != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if len(a) != len(b) {
		return a == b[1:]
	}
	return a != "" && (a[1:] == b[1:] || a[0] == b[1] && a[1] == b[0] && a[2:] == b[2:])
}
