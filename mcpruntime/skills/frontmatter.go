package skills

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	maxFrontMatterBytes = 256 << 10
	maxComparedBytes    = 8 << 20
)

// checkFrontMatter reports how a document's front matter fails to be the JSON
// object that its entry gave.
func checkFrontMatter(document []byte, want json.RawMessage) error {
	front, ok := frontMatter(document)
	if !ok {
		return errors.New("it does not begin with front matter of at most 256 KiB")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(front))
	var parsed, second yaml.Node
	if err := decoder.Decode(&parsed); err != nil || len(parsed.Content) != 1 || !errors.Is(decoder.Decode(&second), io.EOF) {
		return errors.New("its front matter is not one YAML document")
	}
	var c comparison
	switch {
	case json.Valid(want) && c.same(parsed.Content[0], want):
		return nil
	case c.bytes > maxComparedBytes:
		return errors.New("its front matter is too large to compare with the entry's")
	}
	return errors.New("its front matter differs from the entry's")
}

// frontMatter returns the text between a document's first two "---" lines.
func frontMatter(document []byte) ([]byte, bool) {
	document = bytes.TrimPrefix(document, []byte("\uFEFF"))
	start, offset := 0, 0
	for line := range bytes.Lines(document) {
		fence := string(bytes.TrimRight(line, " \t\r\n")) == "---"
		switch {
		case offset > maxFrontMatterBytes || offset == 0 && !fence:
			return nil, false
		case offset == 0:
			start = len(line)
		case fence:
			return document[start:offset], true
		}
		offset += len(line)
	}
	return nil, false
}

// A comparison counts the bytes that it goes over, because aliases and nesting
// can have it go over the same ones without end.
type comparison struct{ bytes int }

// same reports whether a YAML node is a JSON value. Past maxComparedBytes it is false.
func (c *comparison) same(node *yaml.Node, want json.RawMessage) bool {
	if c.bytes += len(node.Value) + len(want); c.bytes > maxComparedBytes {
		return false
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.same(node.Alias, want)
	case yaml.SequenceNode:
		return rawjson.IsArray(want) && slices.EqualFunc(node.Content, slices.Collect(rawjson.Elements(want)), c.same)
	case yaml.MappingNode:
		members := maps.Collect(rawjson.Members(want))
		for pair := range slices.Chunk(node.Content, 2) {
			key := pair[0]
			value, ok := members[key.Value]
			if !ok || key.Kind != yaml.ScalarNode || key.ShortTag() == "!!merge" || !c.same(pair[1], value) {
				return false
			}
			delete(members, key.Value) // A repeated key finds nothing.
		}
		return rawjson.IsObject(want) && len(members) == 0
	}
	return sameScalar(node, want)
}

func sameScalar(node *yaml.Node, want json.RawMessage) bool {
	var value any
	if node.Decode(&value) != nil {
		return false
	}
	if moment, ok := value.(time.Time); ok { // JSON has no dates: servers keep the text, or respell it.
		spelled, _ := rawjson.String(want)
		parsed, err := time.Parse(time.RFC3339, spelled)
		return spelled == node.Value || err == nil && parsed.Equal(moment)
	}
	encoded, err := json.Marshal(value)
	return err == nil && rawjson.Equal(encoded, want)
}
