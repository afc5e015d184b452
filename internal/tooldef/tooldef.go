// Package tooldef parses a tool's definition.
package tooldef

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	anyObjectSchema = `{"type":"object"}`
	maxNameBytes    = 1024
)

// Def is one tool as its server listed it. It is immutable, and shared by every
// Session on the connection.
type Def struct {
	Name, Title, Description       string
	Raw, Schema, Annotations, Meta json.RawMessage
	Hints                          Hints
	// NeedsTask says that execution.taskSupport is "required".
	NeedsTask bool
	// Headers is nil unless some parameter is mirrored in an HTTP header.
	Headers *client.ParamHeaders

	output *outputSchema // nil if it declares none

	sumOnce sync.Once
	sum     digest.Sum
}

// Sum digests the definition: whatever its key order and spacing, unless it is
// huge. Stored approvals depend on it.
func (d *Def) Sum() digest.Sum {
	d.sumOnce.Do(func() {
		if len(d.Raw) > rawjson.CanonicalLimit {
			d.sum = digest.Of(d.Raw)
		} else {
			d.sum = digest.Of(rawjson.Canonical(d.Raw))
		}
	})
	return d.sum
}

// ForHost returns the definition of a tool that the host implements. A nil
// schema accepts any object.
func ForHost(name, description string, schema json.RawMessage, readOnly bool) *Def {
	if schema = slices.Clone(schema); schema == nil {
		schema = json.RawMessage(anyObjectSchema)
	}
	def := &Def{Name: name, Description: description, Schema: schema}
	def.Raw = rawjson.Set(rawjson.Set(nil, "description", rawjson.Quote(description)), "inputSchema", schema)
	if readOnly {
		def.Annotations = json.RawMessage(`{"readOnlyHint":true}`)
		def.Hints = readHints(def.Annotations)
	}
	return def
}

// isEmptyList reports a [], which is how PHP writes an empty object.
func isEmptyList(value json.RawMessage) bool {
	return rawjson.IsArray(value) && string(bytes.TrimSpace(value[1:])) == "]"
}

// Parse reads one definition. A null field counts as absent. The name is set, if
// there is a usable one, even when the tool is refused. OverHTTP says that
// x-mcp-header applies.
func Parse(r *rawjson.Reader, overHTTP bool) (*Def, error) {
	def := &Def{}
	var err error
	text := func(key string, value json.RawMessage) string {
		s, ok := rawjson.String(value)
		if !ok {
			err = fmt.Errorf("its %s is not a string", key)
		}
		return s
	}
	object := func(key string, value json.RawMessage) json.RawMessage {
		if isEmptyList(value) {
			return nil
		}
		if !rawjson.IsObject(value) {
			err = fmt.Errorf("its %s is not an object", key)
		}
		return value
	}
	field := func(key string, value json.RawMessage) {
		switch key {
		case "name":
			def.Name = text(key, value)
		case "title":
			def.Title = text(key, value)
		case "description":
			def.Description = text(key, value)
		case "inputSchema":
			def.Schema = object(key, value)
		case "outputSchema":
			if rawjson.IsObject(value) {
				def.output = &outputSchema{raw: value}
			}
		case "annotations":
			def.Annotations = object(key, value)
		case "_meta":
			def.Meta = object(key, value)
		case "execution":
			def.NeedsTask = rawjson.StringAt(value, "taskSupport") == "required"
		}
	}
	def.Raw = r.Read(func() {
		for key := range r.Members() {
			if value := r.Value(); !rawjson.IsNull(value) {
				field(key, value)
			}
		}
	})
	switch {
	case len(def.Name) > maxNameBytes:
		def.Name = ""
		return def, fmt.Errorf("its name is longer than %d bytes", maxNameBytes)
	case err != nil:
		return def, err
	case def.Name == "":
		return def, errors.New("it has no name")
	case def.Schema == nil:
		def.Schema = json.RawMessage(anyObjectSchema)
	case bytes.Contains(def.Schema, []byte("[]")) && isEmptyList(rawjson.Get(def.Schema, "properties")):
		def.Schema = rawjson.Set(def.Schema, "properties", []byte("{}"))
	}
	if def.Annotations != nil {
		def.Hints = readHints(def.Annotations)
		if def.Title == "" {
			def.Title = rawjson.StringAt(def.Annotations, "title")
		}
	}
	if overHTTP {
		def.Headers, err = client.ParseParamHeaders(def.Schema)
	}
	return def, err
}
