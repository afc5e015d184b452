package configdoc

import (
	"errors"
	"slices"
	"strings"
)

// Format is a file's syntax.
type Format int

// The formats.
const (
	// Detect chooses JSON or TOML, by the first character that is not a space.
	Detect Format = iota
	JSON
	TOML
	YAML
)

// Document is a parsed file.
type Document struct {
	Format Format
	// Root is an object, which is empty if the file is.
	Root *Value

	text       string
	encoding   Encoding
	statements []statement
}

// Parse reads a file. Its error is an *Error.
func Parse(data []byte, format Format) (*Document, error) {
	text, encoding, err := Decode(data)
	if err != nil {
		return nil, err
	}
	if format == Detect {
		format = JSON
		if rest := strings.TrimSpace(text); rest != "" && rest[0] != '{' && rest[0] != '/' {
			format = TOML
		}
	}
	d := &Document{Format: format, text: text, encoding: encoding}
	switch format {
	case TOML:
		d.Root, d.statements, err = parseTOML(text)
	case YAML:
		d.Root, err = parseYAML(text)
	default:
		d.Root, err = parseJSON(text)
	}
	switch {
	case err != nil:
		return nil, err
	case d.Root == nil:
		d.Root = NewObject()
	case !d.Root.Is(Object):
		return nil, &Error{d.Root.Line, "the file must hold an object, not " + string(d.Root.Kind)}
	}
	return d, nil
}

var errLayout = errors.New("the file is laid out in a way that cannot be edited safely; edit it by hand")

// Insert returns the file with a new member in the object at path, which it
// creates if needed. The caller has checked that the key is free. The value is
// an object of strings, lists and objects. The document is not YAML.
func (d *Document) Insert(path []string, key string, value *Value) ([]byte, error) {
	full := append(slices.Clone(path), key)
	parent, found := d.Root, 0
	for found < len(path) && parent.Get(full[found]).Is(Object) {
		parent = parent.Get(full[found])
		found++
	}
	if parent.Get(full[found]) != nil {
		return nil, errLayout
	}
	nested := value
	for _, name := range slices.Backward(full[found+1:]) {
		nested = NewObject().Append(name, nested)
	}
	var text string
	if d.Format == TOML {
		text = d.insertTOML(parent, full, found, value)
	} else {
		text = d.insertJSON(parent, full[found], nested)
	}
	return d.checked(text, full, value)
}

// Delete returns the file without the given member of the object at path. The
// document is not YAML.
func (d *Document) Delete(path []string, key string) ([]byte, error) {
	full := append(slices.Clone(path), key)
	parent := d.Root.Get(path...)
	if !parent.Has(key) {
		return nil, errLayout
	}
	if d.Format == TOML && !parent.inline {
		return d.checked(d.deleteStatements(full), full, nil)
	}
	text := d.text
	// JSON may repeat the key. From the back, so that earlier offsets hold.
	for _, m := range slices.Backward(parent.Members) {
		if m.Key == key && m.Value.end > m.start {
			text = deleteMember(text, d.Format, parent.start, m)
		}
	}
	return d.checked(text, full, nil)
}

// checked reads an edit back, and returns its bytes only if it has want at path
// and is otherwise the same data as before.
func (d *Document) checked(text string, path []string, want *Value) ([]byte, error) {
	data := d.encoding.Encode(text)
	after, err := Parse(data, d.Format)
	if err != nil || !Equal(after.Root.Get(path...), want) || !Equal(without(after.Root, path), without(d.Root, path)) {
		return nil, errLayout
	}
	return data, nil
}

// without returns an object less the member at path. The object that held it is
// moved to the end, or dropped if empty, since an edit can do either to it.
func without(object *Value, path []string) *Value {
	rest := NewObject()
	rest.Members = slices.DeleteFunc(slices.Clone(object.All()), func(m Member) bool { return m.Key == path[0] })
	if len(path) > 1 {
		if inner := without(object.Get(path[0]), path[1:]); len(inner.Members) > 0 {
			rest.Append(path[0], inner)
		}
	}
	return rest
}
