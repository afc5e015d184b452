package schemafit

// A Workspace rewrites schemas one after another in the same memory, so that a
// large catalog makes little garbage. The zero value is ready. It is not safe for
// concurrent use, and no Result refers to it.
type Workspace struct {
	values  slab[value]
	keys    slab[string]
	elems   slab[*value]
	nodes   slab[node]
	written []byte
}

// reset frees all that was taken.
func (w *Workspace) reset() {
	w.values.reset()
	w.keys.reset()
	w.elems.reset()
	w.nodes.reset()
}

func (w *Workspace) value(v value) *value {
	taken := &w.values.take(1)[0]
	*taken = v
	return taken
}

// object returns an empty object with room for n members.
func (w *Workspace) object(n int) *value {
	return w.value(value{kind: kindObject, keys: w.keys.take(n)[:0], elems: w.elems.take(n)[:0]})
}

func (w *Workspace) strings(texts []string) *value {
	elems := w.elems.take(len(texts))
	for i, s := range texts {
		elems[i] = w.value(value{kind: kindString, text: s})
	}
	return w.value(value{kind: kindArray, elems: elems})
}

// slab hands out zeroed pieces of a block, and starts a larger one when it is full.
type slab[T any] struct{ block []T }

func (s *slab[T]) take(n int) []T {
	const least, most = 16, 4096
	if cap(s.block)-len(s.block) < n {
		s.block = make([]T, 0, max(n, least, min(most, 2*cap(s.block))))
	}
	from := len(s.block)
	s.block = s.block[:from+n]
	return s.block[from : from+n : from+n]
}

func (s *slab[T]) reset() {
	clear(s.block)
	s.block = s.block[:0]
}
