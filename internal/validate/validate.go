// Package validate checks JSON against a schema that came from a server.
//
// It refuses only what the schema surely forbids. A keyword that cannot be
// understood, or a check that would take too long, is left to the server.
// Nothing is ever fetched, and formats are not asserted.
package validate

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/mcpmoor/mcpmoor/internal/panics"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	maxSchemaBytes = 4 << 20
	maxDepth       = 512
)

// A Schema is safe for concurrent use. A nil Schema accepts all JSON.
type Schema struct {
	doc   *document
	quick *quick
	// The full validator takes far longer to build than the rest, and most
	// tools are never called wrongly.
	full func() *jsonschema.Schema
}

// Compile prepares a schema of draft 4 to 2020-12, which is the default. It
// never fails: a schema that cannot be read accepts all JSON.
func Compile(schema json.RawMessage) *Schema {
	if len(schema) > maxSchemaBytes || rawjson.Check(schema, maxDepth) != nil {
		return &Schema{}
	}
	doc := normalize(decode(schema))
	return &Schema{doc: doc, quick: newQuick(doc), full: sync.OnceValue(func() *jsonschema.Schema { return compile(doc) })}
}

// Validate returns an error that names each offending path, in a few lines
// that a model or a person can act on. Blank text counts as {}.
func (s *Schema) Validate(instance json.RawMessage) error {
	if err := s.Enforce(instance); !errors.Is(err, errUnchecked) {
		return err
	}
	return nil
}

var errUnchecked = errors.New("there are too many values to check")

// Enforce is [Schema.Validate] for a schema of our own, where no server checks
// after us: an instance that would take too long to check is refused.
func (s *Schema) Enforce(instance json.RawMessage) error {
	if len(bytes.TrimSpace(instance)) == 0 {
		instance = json.RawMessage("{}")
	}
	if err := rawjson.Check(instance, maxDepth); err != nil {
		return err
	}
	if s == nil || s.doc == nil || s.quick.accepts(instance) {
		return nil
	}
	return s.validateFully(instance)
}

func (s *Schema) validateFully(instance json.RawMessage) (err error) {
	full := s.full()
	if full == nil {
		return nil
	}
	value := decode(instance)
	if path, found := findHugeNumber(value); found {
		return errors.New(at(path, "the number has too many digits or too large an exponent"))
	}
	if !affordable(s.doc, full, value, len(instance)) {
		return errUnchecked
	}
	if panics.Guard(nil, "the validator", func() error {
		if invalid, ok := errors.AsType[*jsonschema.ValidationError](full.Validate(value)); ok {
			err = explain(s.doc, value, invalid)
		}
		return nil
	}) != nil {
		return errUnchecked
	}
	return err
}

// compile returns nil for a schema that the library refuses, such as a loop of references.
func compile(doc *document) *jsonschema.Schema {
	const location = "mem:///schema"
	c := jsonschema.NewCompiler()
	c.Draft = jsonschema.Draft2020
	c.LoadURL = func(string) (io.ReadCloser, error) { return nil, errors.New("references are never fetched") }
	compiled, err := panics.GuardValue(nil, "the schema compiler", func() (*jsonschema.Schema, error) {
		text, err := json.Marshal(doc.root)
		if err != nil {
			return nil, err
		}
		if err := c.AddResource(location, bytes.NewReader(text)); err != nil {
			return nil, err
		}
		return c.Compile(location)
	})
	if err != nil {
		return nil
	}
	return compiled
}

// decode reads valid JSON, keeping numbers exact.
func decode(text []byte) (value any) {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if d.Decode(&value) != nil {
		return nil
	}
	return value
}
