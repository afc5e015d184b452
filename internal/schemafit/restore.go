package schemafit

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/validate"
)

// node is a written schema, with what is needed to undo the rewriting.
type node struct {
	json *value

	// The schemas of a value's parts.
	properties    map[string]property
	others, items []*node
	tuple         []*node
	// The schemas of the value itself: all of all, one of each of unions, and
	// perhaps those of maybe.
	all, maybe []*node
	unions     [][]*node

	originals map[string]string // the server's name for each renamed property
	meanings  map[string]*value // the value that each spelled one stands for
}

type property struct {
	*node
	null nullMeaning
}

// nullMeaning is what a model means by giving null for a property. Zero is
// null itself.
type nullMeaning int

const (
	// addedNull stands for leaving the property out.
	addedNull nullMeaning = iota + 1
	// ambiguousNull is a valid value of an optional property that the model had
	// to give, so it may mean either.
	ambiguousNull
)

// inverse returns the Restore of a schema. It rewrites the schema again on its
// first call: most tools are never called, and the tree is many times the text.
func inverse(source []byte, rules *Rules) func(json.RawMessage) (json.RawMessage, error) {
	var alternatives choice // set with root
	root := sync.OnceValues(func() (*node, error) {
		r, n, _, err := new(Workspace).rewrite(source, rules)
		if err == nil {
			alternatives = r.choice
		}
		return n, err
	})
	original := sync.OnceValue(func() *validate.Schema { return validate.Compile(source) })
	return func(arguments json.RawMessage) (json.RawMessage, error) {
		n, err := root()
		if err != nil {
			return nil, err
		}
		r := restorer{verdicts: map[trial]bool{}}
		kept, err := r.arguments(n, arguments)
		if err != nil || !r.metAmbiguous {
			return kept, err
		}
		for _, reading := range alternatives.readings(parse(kept)) {
			if meant := reading.compact(); original().Validate(meant) == nil {
				return meant, nil
			}
		}
		if original().Validate(kept) == nil {
			return kept, nil
		}
		// Being present may be the fault, at any depth.
		r.dropAmbiguous = true
		if dropped, err := r.arguments(n, arguments); err == nil && original().Validate(dropped) == nil {
			return dropped, nil
		}
		return kept, nil
	}
}

func (r *restorer) arguments(n *node, arguments json.RawMessage) (json.RawMessage, error) {
	v := parse(arguments)
	if v == nil {
		return nil, errors.New("the arguments are not JSON")
	}
	restored, err := r.restore([]*node{n}, v)
	switch {
	case err != nil:
		return nil, err
	case restored == v:
		return arguments, nil
	}
	return restored.compact(), nil
}

type restorer struct {
	// verdicts holds which values fit which schemas, so that nested unions do not
	// take exponential time.
	verdicts map[trial]bool
	// Whether an ambiguousNull was given, and whether it counts as absent.
	metAmbiguous, dropAmbiguous bool
}

type trial struct {
	schema *node
	value  *value
}

// restore undoes what the schemas did to v. It returns v if that is nothing.
func (r *restorer) restore(schemas []*node, v *value) (*value, error) {
	if len(schemas) == 0 || !v.is(kindString) && len(v.elems) == 0 {
		return v, nil
	}
	schemas = r.applicable(schemas, v)
	for _, n := range schemas {
		if meaning := n.meanings[v.text]; meaning != nil && v.is(kindString) {
			return meaning, nil
		}
	}
	restored, changed := &value{kind: v.kind}, false
	for i, elem := range v.elems {
		var inner []*node
		key, absent := "", false
		if v.is(kindObject) {
			key, inner, absent = r.member(schemas, v.keys[i], elem)
			changed = changed || absent || key != v.keys[i]
		} else {
			for _, n := range schemas {
				inner = append(inner, n.element(i)...)
			}
		}
		next, err := r.restore(inner, elem)
		changed = changed || next != elem
		switch {
		case err != nil:
			return nil, err
		case absent:
		case v.is(kindArray):
			restored.elems = append(restored.elems, next)
		case restored.get(key) != nil:
			return nil, fmt.Errorf("the argument %s is given under two names", quote(key))
		default:
			restored.set(key, next)
		}
	}
	if !changed {
		return v, nil
	}
	return restored, nil
}

// member returns the server's name for a member of an object, the schemas of its
// value, and whether that value only says that it is absent.
func (r *restorer) member(schemas []*node, key string, v *value) (original string, inner []*node, absent bool) {
	original = key
	added, own := false, false
	for _, n := range schemas {
		if name, ok := n.originals[key]; ok {
			original = name
		}
		if p, ok := n.properties[key]; ok {
			inner = append(inner, p.node)
			r.metAmbiguous = r.metAmbiguous || p.null == ambiguousNull && v.is(kindNull)
			omits := p.null == addedNull || p.null == ambiguousNull && r.dropAmbiguous
			added, own = added || omits, own || !omits
		} else {
			inner = append(inner, n.others...)
		}
	}
	return original, inner, v.is(kindNull) && added && !own
}

func (n *node) element(i int) []*node {
	if i < len(n.tuple) {
		return n.tuple[i : i+1]
	}
	return n.items
}

// applicable returns the schemas, and all that they bring to bear on v.
func (r *restorer) applicable(schemas []*node, v *value) []*node {
	var found []*node
	seen := map[*node]bool{}
	for queue := slices.Clone(schemas); len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		if seen[n] {
			continue
		}
		seen[n], found = true, append(found, n)
		queue = append(append(queue, n.all...), n.maybe...)
		for _, branches := range n.unions {
			queue = append(queue, r.choose(branches, v)...)
		}
	}
	return found
}

// choose returns the branches that v was written for. If it fits none, as when
// a model leaves out a null, any may have been meant.
func (r *restorer) choose(branches []*node, v *value) []*node {
	var chosen []*node
	for _, branch := range branches {
		if !r.fits(branch, v) {
			continue
		}
		chosen = append(chosen, branch)
		if len(chosen) == 1 && branch.json.get("additionalProperties").isFalse() {
			break // it accounts for every key
		}
	}
	if chosen == nil {
		return branches
	}
	return chosen
}

// fits reports whether v has the structure that a schema asks for. It ignores
// bounds and patterns: the arguments are validated after they are restored.
func (r *restorer) fits(n *node, v *value) bool {
	if types := typesOf(n.json); len(types) > 0 && !hasType(v, types) {
		return v.is(kindNull) && n.json.get("nullable").isTrue()
	}
	t := trial{n, v}
	verdict, known := r.verdicts[t]
	if !known {
		r.verdicts[t] = false // for a schema that includes itself
		verdict = r.fitsWhole(n, v) && r.fitsParts(n, v)
		r.verdicts[t] = verdict
	}
	return verdict
}

func (r *restorer) fitsWhole(n *node, v *value) bool {
	if v.is(kindNull) && n.json.get("nullable").isTrue() {
		return true
	}
	if values := listed(n.json); values != nil && !v.among(values) {
		return false
	}
	for _, branches := range n.unions {
		if !slices.ContainsFunc(branches, func(branch *node) bool { return r.fits(branch, v) }) {
			return false
		}
	}
	return !slices.ContainsFunc(n.all, func(part *node) bool { return !r.fits(part, v) })
}

func (r *restorer) fitsParts(n *node, v *value) bool {
	if v.is(kindArray) {
		for i, elem := range v.elems {
			if inner := n.element(i); len(inner) > 0 && !r.fits(inner[0], elem) {
				return false
			}
		}
		return true
	}
	closed := n.json.get("additionalProperties").isFalse() && len(n.others) == 0
	for key, elem := range v.members {
		if p, ok := n.properties[key]; ok && !r.fits(p.node, elem) || !ok && closed {
			return false
		}
	}
	return !v.is(kindObject) || v.hasRequired(n.json)
}

// hasRequired reports whether v has every property that the schema s requires.
func (v *value) hasRequired(s *value) bool {
	return !slices.ContainsFunc(s.get("required").list(), func(name *value) bool { return v.get(name.text) == nil })
}

func hasType(v *value, types []string) bool {
	return slices.Contains(types, v.kind) ||
		v.is(kindNumber) && slices.Contains(types, kindInteger) && v.float() == math.Trunc(v.float())
}
