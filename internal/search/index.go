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
	terms  map[string]int32
	sorted []string // the keys of terms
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
	saturation  = 1.2
	lengthBlame = 0.75
)

// New indexes docs. It keeps no reference to the slice.
func New(docs []Document) *Index {
	a := newAnalyzer()
	x := &Index{terms: a.terms, names: make(map[string][]int32, len(docs)), spelled: make([]string, len(docs))}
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
	x.tools, x.contexts = invert(tools, len(a.terms)), invert(contexts, len(a.terms))
	x.sorted = make([]string, 0, len(a.terms))
	for term := range a.terms {
		x.sorted = append(x.sorted, term)
	}
	slices.Sort(x.sorted)
	return x
}

// entry is the terms of each field of one text.
type entry [fieldCount][]int32

// corpus is an inverted index of entries.
type corpus struct {
	size     int
	postings [][]posting // by term
}

// posting says how strongly one entry holds a term, from 0 to 1.
type posting struct {
	entry    int32
	strength float32
}

// invert indexes entries whose terms are numbered below count.
func invert(entries []entry, count int) corpus {
	var mean [fieldCount]float64
	for f := range mean {
		total, filled := 0, 0
		for i := range entries {
			total += len(entries[i][f])
			filled += min(1, len(entries[i][f]))
		}
		mean[f] = float64(max(1, total)) / float64(max(1, filled))
	}
	c := corpus{size: len(entries), postings: make([][]posting, count)}
	frequency := make([]float64, count)
	var seen []int32
	for i := range entries {
		for f, field := range entries[i] {
			weight := fieldWeights[f] / (1 - lengthBlame + lengthBlame*float64(len(field))/mean[f])
			for _, term := range field {
				if frequency[term] == 0 {
					seen = append(seen, term)
				}
				frequency[term] += weight
			}
		}
		for _, term := range seen {
			strength := frequency[term] / (frequency[term] + saturation)
			c.postings[term] = append(c.postings[term], posting{int32(i), float32(strength)})
			frequency[term] = 0
		}
		seen = seen[:0]
	}
	return c
}

// rarity is the inverse document frequency of a term that n of size entries hold.
func rarity(n, size int) float64 {
	return math.Log(1 + (float64(size-n)+0.5)/(float64(n)+0.5))
}
