package rawjson

import (
	"encoding/json"
	"iter"
)

// A Reader descends into nested values in one pass, where [Members] and
// [Elements] read a value again at each level.
type Reader struct {
	text []byte
	at   int // the start of the current value, or what follows the last one read
}

// NewReader returns a Reader whose current value is v.
func NewReader(v []byte) *Reader { return &Reader{v, skipSpace(v, 0)} }

// Rest returns the text from the current value on, for [IsArray] and the like.
func (r *Reader) Rest() []byte { return r.text[r.at:] }

// Value reads the current value.
func (r *Reader) Value() json.RawMessage { return r.Read(func() {}) }

// Read returns the current value, which descend may go through first with
// Members or Elements. What descend leaves unread is skipped.
func (r *Reader) Read(descend func()) json.RawMessage {
	start := r.at
	descend()
	if r.at == start {
		r.at = valueEnd(r.text, start)
	}
	return r.text[start:r.at:r.at]
}

// Members yields the keys of the current value, if it is an object, and makes
// each one's value current. The loop must not stop early.
func (r *Reader) Members() iter.Seq[string] {
	return func(yield func(string) bool) {
		for more := r.enter('{'); more && r.next(); {
			start := r.at
			if r.text[start] != '"' {
				return
			}
			end := stringEnd(r.text, start)
			colon := skipSpace(r.text, end)
			if colon == len(r.text) {
				return
			}
			r.at = skipSpace(r.text, colon+1)
			r.Read(func() { more = yield(keyString(r.text[start:end])) })
		}
	}
}

// Elements yields the indexes of the current value, if it is an array, and makes
// each element current. The loop must not stop early.
func (r *Reader) Elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, more := 0, r.enter('['); more && r.next(); i++ {
			if len(r.Read(func() { more = yield(i) })) == 0 {
				return
			}
		}
	}
}

func (r *Reader) enter(bracket byte) bool {
	if r.at == len(r.text) || r.text[r.at] != bracket {
		return false
	}
	r.at++
	return true
}

// next moves to a container's next item, or past its end.
func (r *Reader) next() bool {
	if r.at = skipSpace(r.text, r.at); r.at < len(r.text) && r.text[r.at] == ',' {
		r.at = skipSpace(r.text, r.at+1)
	}
	if r.at < len(r.text) && (r.text[r.at] == '}' || r.text[r.at] == ']') {
		r.at++
		return false
	}
	return r.at < len(r.text)
}
