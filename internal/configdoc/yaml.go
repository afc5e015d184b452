package configdoc

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseYAML reads one YAML document. A text without one gives nil.
func parseYAML(text string) (*Value, error) {
	if len(text) > MaxYAMLBytes {
		return nil, tooLarge(MaxYAMLBytes)
	}
	var root *Value
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, explainYAML(text, err)
		}
		v, err := new(yamlBuilder).value(document.Content[0], 0)
		switch {
		case err != nil:
			return nil, err
		case v.Is(Null): // as after a final "---"
		case root != nil:
			return nil, &Error{document.Line, "a second YAML document starts here; keep one"}
		default:
			root = v
		}
	}
}

var yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

func explainYAML(text string, err error) error {
	line, message := 1, err.Error()
	if match := yamlError.FindStringSubmatch(message); match != nil {
		n, _ := strconv.Atoi(match[1])
		line, message = cmp.Or(n, 1), match[2]
	}
	switch rest := lineFrom(text, line, 1); {
	case strings.Contains(message, "unknown anchor"): // It quotes what may be a password.
		_, name, _ := strings.Cut(message, "'")
		name, _, _ = strings.Cut(name, "'")
		line = indexLines(text).at(strings.Index(text, "*"+name))
		message = "a value starts with *, but no anchor has that name; put it in quotes"
	case strings.Contains(text, ":\u00a0"):
		line, message = indexLines(text).at(strings.Index(text, ":\u00a0")), pasted("\u00a0")
	case pasted(rest) != "":
		message = pasted(rest)
	case strings.HasPrefix(strings.TrimLeft(rest, " "), "\t") || strings.Contains(message, "tab character"):
		message = "a line is indented with a tab; YAML takes only spaces"
	case strings.Contains(message, "cannot start any token"):
		message += "; put a value that starts with @, ` or % in quotes"
	case strings.Contains(message, "escape") || strings.Contains(message, "hexdecimal"):
		message += `; write each backslash as \\, or put the string in single quotes`
	}
	return &Error{line, message}
}

// yamlBuilder counts the values that it makes, which aliases can multiply.
type yamlBuilder struct{ values, bytes int }

var yamlKinds = map[string]Kind{"!!bool": Bool, "!!int": Number, "!!float": Number}

func (b *yamlBuilder) value(node *yaml.Node, depth int) (*Value, error) {
	b.values++
	b.bytes += len(node.Value)
	switch {
	case depth > MaxDepth:
		return nil, tooDeep(node.Line)
	case b.values > MaxValues:
		return nil, tooManyValues(node.Line)
	case b.bytes > MaxBytes:
		return nil, tooLarge(MaxBytes)
	case node.Kind == yaml.AliasNode:
		return b.value(node.Alias, depth+1)
	case node.Kind == yaml.MappingNode:
		return b.object(node, depth)
	case node.Kind == yaml.SequenceNode:
		list := &Value{Kind: List, Line: node.Line}
		for _, child := range node.Content {
			item, err := b.value(child, depth+1)
			if err != nil {
				return nil, err
			}
			list.Items = append(list.Items, item)
		}
		return list, nil
	case node.ShortTag() == "!!null":
		return &Value{Kind: Null, Line: node.Line}, nil
	}
	return &Value{Kind: cmp.Or(yamlKinds[node.ShortTag()], String), Text: node.Value, Line: node.Line}, nil
}

// object also applies merge keys ("<<"), which supply the keys that it lacks.
func (b *yamlBuilder) object(node *yaml.Node, depth int) (*Value, error) {
	object, has := &Value{Kind: Object, Line: node.Line}, map[string]bool{}
	var defaults []*Value
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		// YAML takes it for part of the key, so the key would silently belong to another object.
		if strings.HasPrefix(key.Value, "\u00a0") {
			return nil, &Error{key.Line, pasted(key.Value)}
		}
		value, err := b.value(pair[1], depth+1)
		if err != nil {
			return nil, err
		}
		if key.ShortTag() == "!!merge" {
			defaults = append(append(defaults, value), value.Items...)
			continue
		}
		has[key.Value] = true
		object.Members = append(object.Members, Member{Key: key.Value, Value: value, Line: key.Line})
	}
	for _, from := range defaults {
		for _, m := range from.Members {
			if !has[m.Key] {
				has[m.Key] = true
				object.Members = append(object.Members, m)
			}
		}
	}
	if len(object.Members) > MaxKeys {
		return nil, tooManyKeys(node.Line)
	}
	return object, nil
}
