// Package search ranks tools against a query by keywords.
//
// The ranking is BM25F over each tool's fields. Words are reduced to their
// English stems, and Chinese, Japanese and Korean text to single characters and
// pairs of them. A query word also matches, for less, its synonyms and
// translations among the common words of tools, the words that begin as it does,
// and, if it occurs nowhere, the words that are one typing error away.
package search

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
)

// Document is what is known of one tool. Any field may be empty.
type Document struct {
	Name, Title, Description  string
	Server, Connector, Plugin string
	// Context is the server's instructions or the connector's description.
	// Documents that have the same Context share the cost of indexing it.
	Context string
	// Schema is the input schema, whose parameters are indexed.
	Schema json.RawMessage
}

// Index is an immutable index of documents, safe for concurrent use.
type Index struct {
	terms []string // sorted; a term's number is its position
	// tools holds the documents' own text, and contexts the text that they share.
	tools, contexts corpus
	members         [][]int32          // for each context, its documents
	names           map[string][]int32 // documents by lower-case name
	spelled         []string           // each document's name
}

// The fields of a document.
const (
	fieldName = iota
	fieldTitle
	fieldDescription
	fieldOwner
	fieldParameters
	fieldCount
)

// fieldWeights is what one occurrence of a word counts for in each field.
var fieldWeights = [fieldCount]float64{
	fieldName: 2.5, fieldTitle: 1.5, fieldDescription: 1, fieldOwner: 1.5, fieldParameters: 0.25,
}

// BM25's constants: how soon repetition stops counting, and how far the length
// of a field counts against it.
const (
	saturation    = 1.2
	lengthPenalty = 0.75
)

// New indexes docs. It keeps no reference to the slice.
func New(docs []Document) *Index {
	a := newAnalyzer()
	x := &Index{names: make(map[string][]int32, len(docs)), spelled: make([]string, len(docs))}
	tools := make([]entry, len(docs))
	var contexts []entry
	contextIDs := map[string]int{}
	var scratch []int32
	keep := func(terms []int32) []int32 {
		scratch = terms[:0]
		return slices.Clone(terms)
	}
	for i, d := range docs {
		e := &tools[i]
		e[fieldTitle] = keep(a.add(scratch, d.Title))
		e[fieldDescription] = keep(a.add(scratch, d.Description))
		parameterText(d.Schema, func(s string) { scratch = a.add(scratch, s) })
		e[fieldParameters] = keep(scratch)
		x.spelled[i] = d.Name
		lower := strings.ToLower(d.Name)
		x.names[lower] = append(x.names[lower], int32(i))
		if d.Context == "" {
			continue
		}
		text := clip(d.Context)
		id, ok := contextIDs[text]
		if !ok {
			id = len(contexts)
			contextIDs[text] = id
			contexts = append(contexts, entry{fieldDescription: a.add(nil, text)})
			x.members = append(x.members, nil)
		}
		x.members[id] = append(x.members[id], int32(i))
	}
	// Names come last, because the prose supplies the words that they are split into.
	for i, d := range docs {
		e := &tools[i]
		e[fieldName] = keep(a.addName(scratch, d.Name))
		e[fieldOwner] = a.addName(a.addName(a.addName(nil, d.Server), d.Connector), d.Plugin)
	}
	x.terms = slices.AppendSeq(make([]string, 0, len(a.terms)), maps.Keys(a.terms))
	slices.Sort(x.terms)
	order := make([]int32, len(x.terms))
	for i, term := range x.terms {
		order[i] = a.terms[term]
	}
	x.tools, x.contexts = invert(tools, order), invert(contexts, order)
	return x
}

// entry is the terms of each field of one text.
type entry [fieldCount][]int32

// corpus is an inverted index of entries. It holds counts and no scores, since
// those depend on the other indexes that it is searched with.
type corpus struct {
	postings      []posting           // of all terms, in order
	starts        []int32             // where each term's begin, and where the last one's end
	lengths       [][fieldCount]int32 // by entry
	total, filled [fieldCount]int     // the terms in each field, and the entries that have any
}

// posting says how often each field of one entry holds a term.
type posting struct {
	entry  int32
	counts [fieldCount]uint8
}

// invert indexes entries. Order lists the analyzer's number of each term.
func invert(entries []entry, order []int32) corpus {
	c := corpus{starts: make([]int32, len(order)+1), lengths: make([][fieldCount]int32, len(entries))}
	byTerm := make([][]posting, len(order))
	for i := range entries {
		for f, field := range entries[i] {
			c.lengths[i][f] = int32(len(field))
			c.total[f] += len(field)
			c.filled[f] += min(1, len(field))
			for _, term := range field {
				if n := len(byTerm[term]); n == 0 || byTerm[term][n-1].entry != int32(i) {
					byTerm[term] = append(byTerm[term], posting{entry: int32(i)})
				}
				if p := &byTerm[term][len(byTerm[term])-1]; p.counts[f] < math.MaxUint8 {
					p.counts[f]++
				}
			}
		}
	}
	for i, term := range order {
		c.starts[i+1] = c.starts[i] + int32(len(byTerm[term]))
	}
	c.postings = make([]posting, 0, c.starts[len(order)])
	for _, term := range order {
		c.postings = append(c.postings, byTerm[term]...)
	}
	return c
}

func (c *corpus) postingsOf(term int) []posting { return c.postings[c.starts[term]:c.starts[term+1]] }

// meanLengths is the mean length of each field, where it is not empty.
type meanLengths [fieldCount]float64

func meanOf(indexes []*Index, part func(*Index) *corpus) (mean meanLengths) {
	for f := range mean {
		total, filled := 0, 0
		for _, x := range indexes {
			total += part(x).total[f]
			filled += part(x).filled[f]
		}
		mean[f] = float64(max(1, total)) / float64(max(1, filled))
	}
	return mean
}

// strength says how strongly an entry holds a term, from 0 to 1.
func (c *corpus) strength(p posting, mean *meanLengths) float64 {
	frequency := 0.0
	for f, count := range p.counts {
		if count > 0 {
			frequency += float64(count) * fieldWeights[f] / (1 - lengthPenalty + lengthPenalty*float64(c.lengths[p.entry][f])/mean[f])
		}
	}
	return frequency / (frequency + saturation)
}

func (x *Index) find(term string) (number int, ok bool) { return slices.BinarySearch(x.terms, term) }

// holders counts the documents whose own text has a term.
func (x *Index) holders(term string) int {
	if id, ok := x.find(term); ok {
		return len(x.tools.postingsOf(id))
	}
	return 0
}

// beginning returns the indexed terms that start with prefix.
func (x *Index) beginning(prefix string) []string {
	from, _ := slices.BinarySearch(x.terms, prefix)
	to, _ := slices.BinarySearch(x.terms, prefix+"\xff")
	return x.terms[from:to]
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
