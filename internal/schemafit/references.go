package schemafit

import (
	"net/url"
	"strconv"
	"strings"
)

// resolve returns the part of the document that a reference names, or nil. It
// never looks outside the document.
func (r *rewriter) resolve(ref string) *value {
	base, fragment, _ := strings.Cut(ref, "#")
	if unescaped, err := url.PathUnescape(fragment); err == nil {
		fragment = unescaped
	}
	target := r.document
	if base != "" {
		target = r.inventory().anchors[base]
	}
	if target != nil && fragment != "" && fragment[0] != '/' {
		return r.inventory().anchors["#"+fragment]
	}
	for _, step := range strings.Split(fragment, "/")[1:] {
		if i, err := strconv.Atoi(step); err == nil && target.is(kindArray) && 0 <= i && i < len(target.elems) {
			target = target.elems[i]
		} else {
			target = target.get(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
		}
	}
	if !oneSchema.holds(target) {
		return nil
	}
	return target
}

// inventory is what a walk over the whole document finds.
type inventory struct {
	// anchors holds schemas by $id, and by "#" and $anchor.
	anchors map[string]*value
	// names holds every property name.
	names set
}

func (r *rewriter) inventory() *inventory {
	if r.found == nil {
		r.found = &inventory{anchors: map[string]*value{}, names: set{}}
		r.found.add(r.document)
	}
	return r.found
}

func (inv *inventory) add(v *value) {
	for keyword, member := range v.members {
		switch keyword {
		case "$id", "id":
			inv.anchors[strings.TrimSuffix(member.str(), "#")] = v
		case "$anchor", "$dynamicAnchor":
			inv.anchors["#"+member.str()] = v
		case "properties":
			for name := range member.members {
				inv.names[name] = true
			}
		case "required":
			for _, name := range member.list() {
				inv.names[name.str()] = true
			}
		}
	}
	for _, elem := range v.elems {
		inv.add(elem)
	}
}

// definition is a schema that is written once, under $defs.
type definition struct {
	name   string
	source *value
	// node stands for the definition before it is written, and then includes it.
	node *node
}

// define returns the definition for a reference's target.
func (r *rewriter) define(ref string, target *value) *definition {
	if d := r.defined[target]; d != nil {
		return d
	}
	name := ref[strings.LastIndexAny(ref, "/#")+1:]
	if name == "" {
		name = "root"
	}
	d := &definition{name: r.definitionNames.claim(spell(name, "_.-")), source: target, node: &node{json: newObject()}}
	r.defined[target] = d
	r.definitions = append(r.definitions, d)
	return d
}

// writeDefinitions adds $defs to the root.
func (r *rewriter) writeDefinitions(root *node) {
	written := newObject()
	for i := 0; i < len(r.definitions); i++ { // writing one may add more
		d := r.definitions[i]
		r.path, r.expanding = []string{"$defs", d.name}, map[*value]int{d.source: 1}
		if r.spent() { // targets inside each other are each written in full
			r.loosen("writing it would make the schema too large")
			d.source = trueValue
		}
		n := r.convert(d.source)
		d.node.all = []*node{n}
		written.set(d.name, n.json)
	}
	if len(written.keys) > 0 {
		root.json.set("$defs", written)
	}
}

// followable returns the target of a reference that a provider could follow to
// something other than a further reference.
func (r *rewriter) followable(ref string) *value {
	target := r.resolve(ref)
	for next, hops := target, 0; next.get("$ref") != nil; hops++ {
		if hops == maxExpansionDepth {
			return nil
		}
		r.budget -= len(next.get("$ref").str())
		next = r.resolve(next.get("$ref").str())
	}
	return target
}

// keepRecursive returns s as a reference, if it is nothing more than one and
// expanding it would go round in a circle. Otherwise it returns nil.
func (r *rewriter) keepRecursive(s schema) *node {
	if r.references != recursiveReferences && (r.references != optionalRecursiveReferences || r.optionals == 0) {
		return nil
	}
	rest := s.filter(func(keyword string) bool { return !isAnnotation(keyword) })
	if all := rest.get("allOf").list(); len(all) == 1 && len(rest.keys) == 1 {
		rest = all[0]
	}
	ref := rest.get("$ref")
	if !ref.is(kindString) || len(rest.keys) != 1 {
		return nil
	}
	target := r.followable(ref.text)
	if target == nil || r.expanding[target] == 0 && r.defined[target] == nil {
		return nil
	}
	bare := &node{json: newObject()}
	r.refer(bare, ref.text, target)
	s.value = s.filter(isAnnotation)
	if len(s.keys) == 0 {
		return bare
	}
	// These providers allow nothing beside a reference.
	return r.alternatives(s, []*node{bare})
}

func (r *rewriter) refer(n *node, ref string, target *value) {
	d := r.define(ref, target)
	n.json.set("$ref", newString("#/$defs/"+d.name))
	n.all = append(n.all, d.node)
}

// expand returns the target of a reference and marks it as being expanded, or
// returns nil and reports why the reference constrains nothing.
func (r *rewriter) expand(ref string) *value {
	target := r.resolve(ref)
	switch {
	case target == nil:
		r.unresolved(ref)
	case r.expanding[target] >= maxRepeats:
		r.loosen("the reference " + quote(ref) + " is recursive")
	case len(r.entered) >= r.expansionDepth || r.spent():
		r.loosen("expanding the reference " + quote(ref) + " would make the schema too large")
	default:
		r.expanding[target]++
		r.entered = append(r.entered, target)
		return target
	}
	return nil
}

func (r *rewriter) unresolved(ref string) {
	r.loosen("the reference " + quote(ref) + " leads to no schema in this one")
}

// leave ends the expansions that began since len(r.entered) was mark.
func (r *rewriter) leave(mark int) {
	for _, target := range r.entered[mark:] {
		r.expanding[target]--
	}
	r.entered = r.entered[:mark]
}
