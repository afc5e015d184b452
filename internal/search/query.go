package search

import (
	"cmp"
	"math"
	"slices"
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

// Hit is a document, by its position among the indexes and in the slice given to New.
type Hit struct{ Index, Document int }

// Search returns at most limit documents that match the query, best first. It ranks
// them as one collection, so a large index can be shared among many collections. A
// document whose name is the query comes before all others, and ties keep their order.
func Search(indexes []*Index, query string, limit int) []Hit {
	if limit <= 0 {
		return nil
	}
	r := newRanking(indexes)
	for _, term := range queryTerms(query) {
		r.score(term)
	}
	var found []Hit
	for i, x := range indexes {
		scores := r.scores[r.offsets[i]:][:len(x.spelled)]
		x.promoteNames(query, scores)
		for doc, score := range scores {
			if score > 0 {
				found = append(found, Hit{i, doc})
			}
		}
	}
	slices.SortFunc(found, func(a, b Hit) int {
		i, j := r.offsets[a.Index]+a.Document, r.offsets[b.Index]+b.Document
		return cmp.Or(cmp.Compare(r.scores[j], r.scores[i]), i-j)
	})
	return slices.Clone(found[:min(limit, len(found))])
}

// ranking is one search. It numbers the documents of all its indexes in a row.
type ranking struct {
	indexes               []*Index
	offsets               []int // of each index's first document
	toolMean, contextMean meanLengths
	scores, gains         []float64
}

func newRanking(indexes []*Index) *ranking {
	r := &ranking{
		indexes:     indexes,
		toolMean:    meanOf(indexes, func(x *Index) *corpus { return &x.tools }),
		contextMean: meanOf(indexes, func(x *Index) *corpus { return &x.contexts }),
	}
	size := 0
	for _, x := range indexes {
		r.offsets = append(r.offsets, size)
		size += len(x.spelled)
	}
	r.scores, r.gains = make([]float64, size), make([]float64, size)
	return r
}

// score credits the documents for one term of the query. Each gains from its best
// match, so that holding many forms of one word does not outweigh holding the others.
func (r *ranking) score(term string) {
	ceiling := r.rarity(term)
	for _, v := range r.variants(term) {
		worth := v.weight * min(ceiling, r.rarity(v.term))
		for i, x := range r.indexes {
			id, ok := x.find(v.term)
			if !ok {
				continue
			}
			gains := r.gains[r.offsets[i]:]
			for _, p := range x.tools.postingsOf(id) {
				gains[p.entry] = max(gains[p.entry], worth*x.tools.strength(p, &r.toolMean))
			}
			for _, p := range x.contexts.postingsOf(id) {
				gain := contextWeight * worth * x.contexts.strength(p, &r.contextMean)
				for _, doc := range x.members[p.entry] {
					gains[doc] = max(gains[doc], gain)
				}
			}
		}
	}
	weight := 1.0
	if slices.Contains(fillers, term) {
		weight = fillerWeight
	}
	for doc, gain := range r.gains {
		r.scores[doc] += weight * gain
	}
	clear(r.gains)
}

// rarity is a term's inverse document frequency.
func (r *ranking) rarity(term string) float64 {
	n := 0
	for _, x := range r.indexes {
		n += x.holders(term)
	}
	return math.Log(1 + (float64(len(r.scores)-n)+0.5)/(float64(n)+0.5))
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
	term   string
	weight float64
}

func (r *ranking) variants(term string) []variant {
	var found []variant
	add := func(term string, weight float64) {
		if len(found) < maxVariants && slices.ContainsFunc(r.indexes, func(x *Index) bool { _, ok := x.find(term); return ok }) {
			found = append(found, variant{term, weight})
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
		for _, longer := range r.beginning(term) {
			if longer != term {
				add(longer, prefixWeight)
			}
		}
	}
	if len(found) == 0 && len(term) > minPrefix {
		for _, other := range r.beginning(term[:1]) {
			if oneEditApart(term, other) {
				add(other, typoWeight)
			}
		}
	}
	return found
}

// beginning returns the terms of any index that start with prefix, sorted.
func (r *ranking) beginning(prefix string) (terms []string) {
	for _, x := range r.indexes {
		terms = append(terms, x.beginning(prefix)...)
	}
	slices.Sort(terms)
	return slices.Compact(terms)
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
