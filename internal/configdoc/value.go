// Package configdoc reads JSON with comments, TOML, YAML and .env files as people
// save them, and edits the first two in place. It knows nothing of MCP.
//
// No error from this package quotes a value, since any value may be a secret.
package configdoc

import (
	"fmt"
	"slices"
)

// Limits on a document. Some hosts keep their whole history beside their
// settings, so JSON may be far larger than TOML or YAML.
const (
	MaxBytes     = 32 << 20
	MaxTOMLBytes = 1 << 20
	MaxYAMLBytes = 1 << 20
	MaxValues    = 1 << 20
	MaxDepth     = 64
	// MaxKeys bounds one JSON or YAML object, or a whole TOML file. Looking a key up takes
	// linear time, here and in the TOML decoder.
	MaxKeys = 20000
)

// Error is a fault in a document.
type Error struct {
	// Line counts from 1.
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

func tooDeep(line int) error {
	return &Error{line, fmt.Sprintf("values are nested more than %d deep", MaxDepth)}
}

func tooLarge(limit int) error {
	return &Error{1, fmt.Sprintf("the file is larger than %d MiB", limit>>20)}
}

func tooManyValues(line int) error {
	return &Error{line, fmt.Sprintf("the file has more than %d values", MaxValues)}
}

func tooManyKeys(line int) error {
	return &Error{line, fmt.Sprintf("an object has more than %d keys", MaxKeys)}
}

// Kind is a value's type, worded for use in a message.
type Kind string

// The kinds. TOML's dates and times are strings.
const (
	Null   Kind = "null"
	Bool   Kind = "a boolean"
	Number Kind = "a number"
	String Kind = "a string"
	List   Kind = "a list"
	Object Kind = "an object"
)

// Value is a node of a document. Its methods treat nil as an absent value.
type Value struct {
	Kind Kind
	// Text is a string's content, or the spelling of a number or a boolean.
	Text  string
	Items []*Value
	// Members are in the document's order. JSON and YAML may repeat a key.
	Members []Member
	// Line is where the value starts, in JSON and YAML.
	Line int

	// start and end are byte offsets, set in JSON and in TOML's inline tables.
	start, end int
	inline     bool
}

// Member is one key of an object.
type Member struct {
	Key   string
	Value *Value
	Line  int

	start int
}

// Is reports whether v is present and of the given kind.
func (v *Value) Is(kind Kind) bool { return v != nil && v.Kind == kind }

// Scalar reports whether v is a string, a number or a boolean.
func (v *Value) Scalar() bool { return v.Is(String) || v.Is(Number) || v.Is(Bool) }

// All returns an object's members, and nothing for any other value.
func (v *Value) All() []Member {
	if v == nil {
		return nil
	}
	return v.Members
}

// Member returns the last member with the given key. Its Value is nil if there
// is none, or if it is null.
func (v *Value) Member(key string) Member {
	if i := v.index(key); i >= 0 && !v.Members[i].Value.Is(Null) {
		return v.Members[i]
	}
	return Member{Key: key}
}

// Has reports whether the key is present, even as null.
func (v *Value) Has(key string) bool { return v.index(key) >= 0 }

// Get follows a path of keys. It returns nil for null and for a missing key.
func (v *Value) Get(path ...string) *Value {
	for _, key := range path {
		v = v.Member(key).Value
	}
	return v
}

// Str returns a scalar's text, and "" for any other value.
func (v *Value) Str() string {
	if v == nil {
		return ""
	}
	return v.Text
}

func (v *Value) index(key string) int {
	for i, m := range slices.Backward(v.All()) {
		if m.Key == key {
			return i
		}
	}
	return -1
}

// NewString returns a string value.
func NewString(s string) *Value { return &Value{Kind: String, Text: s} }

// NewList returns a list of strings.
func NewList(items []string) *Value {
	list := &Value{Kind: List}
	for _, item := range items {
		list.Items = append(list.Items, NewString(item))
	}
	return list
}

// NewObject returns an empty object.
func NewObject() *Value { return &Value{Kind: Object} }

// Append adds a member to an object, and returns the object.
func (v *Value) Append(key string, value *Value) *Value {
	v.Members = append(v.Members, Member{Key: key, Value: value})
	return v
}

// Equal reports whether two values hold the same data in the same order.
func Equal(a, b *Value) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Kind == b.Kind && a.Text == b.Text && slices.EqualFunc(a.Items, b.Items, Equal) &&
		slices.EqualFunc(a.Members, b.Members, func(x, y Member) bool { return x.Key == y.Key && Equal(x.Value, y.Value) })
}

// lineIndex holds the offset at which each line but the first starts.
type lineIndex []int

func indexLines(text string) lineIndex {
	var starts lineIndex
	for i := range len(text) {
		if text[i] == '\n' || text[i] == '\r' && (i+1 == len(text) || text[i+1] != '\n') {
			starts = append(starts, i+1)
		}
	}
	return starts
}

func (l lineIndex) at(offset int) int {
	before, _ := slices.BinarySearch(l, offset+1)
	return before + 1
}
