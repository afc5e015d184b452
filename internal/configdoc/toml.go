package configdoc

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// statement is a table header or a key-value pair, for editing.
type statement struct {
	// path is the full key.
	path       []string
	header     bool
	start, end int
}

// tomlBuilder builds the tree, which means nothing unless the text proves valid.
type tomlBuilder struct {
	lines    lineIndex
	children map[tomlKey]*Value
}

type tomlKey struct {
	table *Value
	name  string
}

func parseTOML(text string) (*Value, []statement, error) {
	if len(text) > MaxTOMLBytes {
		return nil, nil, tooLarge(MaxTOMLBytes)
	}
	data := []byte(text)
	b := tomlBuilder{lines: indexLines(text), children: map[tomlKey]*Value{}}
	var (
		parser     unstable.Parser
		statements []statement
		tablePath  []string
		root       = NewObject()
		table      = root
	)
	for parser.Reset(data); len(b.children) <= MaxKeys && parser.NextExpression(); {
		node := parser.Expression()
		path, start, end := keyOf(node)
		if node.Kind == unstable.KeyValue {
			if err := b.assign(table, node, len(tablePath)); err != nil {
				return nil, nil, err
			}
			path = append(tablePath[:len(tablePath):len(tablePath)], path...)
			statements = append(statements, statement{path: path, start: start, end: start + int(node.Raw.Length)})
			continue
		}
		if len(path) > MaxDepth {
			return nil, nil, tooDeep(b.lines.at(start))
		}
		table, tablePath = b.open(root, path, start, node.Kind == unstable.ArrayTable), path
		statements = append(statements, statement{path: path, header: true, start: start, end: end})
	}
	if len(b.children) > MaxKeys {
		return nil, nil, &Error{b.lines.at(statements[len(statements)-1].start), fmt.Sprintf("the file has more than %d keys", MaxKeys)}
	}
	// The parser knows positions, but only the decoder knows the rules about
	// defining a key twice, and gives its errors a line.
	if err := cmp.Or(toml.Unmarshal(data, new(map[string]any)), parser.Error()); err != nil {
		return nil, nil, explainTOML(text, err)
	}
	return root, statements, nil
}

func explainTOML(text string, err error) error {
	line, column := 1, 1
	if decode, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column = decode.Position()
	}
	// What strconv adds is the value itself.
	message, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), ": strconv.")
	switch rest := lineFrom(text, line, column); {
	case strings.Contains(message, "escape"):
		message += `; write each backslash as \\, or put the string in single quotes`
	case strings.Contains(message, "U+000D"):
		message = "a line ends in a lone carriage return; save the file with LF or CRLF line endings"
	case pasted(rest) != "":
		message = pasted(rest)
	}
	return &Error{line, message}
}

// lineFrom returns the text from a position whose column counts bytes.
func lineFrom(text string, line, column int) string {
	for range line - 1 {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text[min(max(column-1, 0), len(text)):]
}

func keyOf(node *unstable.Node) (path []string, start, end int) {
	for it := node.Key(); it.Next(); {
		part := it.Node()
		if path == nil {
			start = int(part.Raw.Offset)
		}
		path, end = append(path, string(part.Data)), int(part.Raw.Offset+part.Raw.Length)
	}
	return path, start, end
}

// child returns a table's member, after adding fresh as that member if needed.
func (b *tomlBuilder) child(table *Value, name string, offset int, fresh *Value) *Value {
	key := tomlKey{table, name}
	if b.children[key] == nil {
		b.children[key] = fresh
		table.Members = append(table.Members, Member{Key: name, Value: fresh, Line: b.lines.at(offset), start: offset})
	}
	return b.children[key]
}

// open returns the table at path. With appendTable, the last key is an array of
// tables that gains one.
func (b *tomlBuilder) open(table *Value, path []string, offset int, appendTable bool) *Value {
	for i, name := range path {
		if appendTable && i == len(path)-1 {
			table = b.child(table, name, offset, &Value{Kind: List})
			table.Items = append(table.Items, NewObject())
		} else {
			table = b.child(table, name, offset, NewObject())
		}
		if n := len(table.Items); n > 0 {
			table = table.Items[n-1]
		}
	}
	return table
}

func (b *tomlBuilder) assign(table *Value, pair *unstable.Node, depth int) error {
	path, start, _ := keyOf(pair)
	value, err := b.value(pair.Value(), start, depth+len(path))
	if err != nil {
		return err
	}
	value.end = start + int(pair.Raw.Length)
	last := len(path) - 1
	b.child(b.open(table, path[:last], start, false), path[last], start, value)
	return nil
}

func (b *tomlBuilder) value(node *unstable.Node, offset, depth int) (*Value, error) {
	if depth > MaxDepth {
		return nil, tooDeep(b.lines.at(offset))
	}
	switch node.Kind {
	case unstable.Array:
		list := &Value{Kind: List}
		for it := node.Children(); it.Next(); {
			item, err := b.value(it.Node(), offset, depth+1)
			if err != nil {
				return nil, err
			}
			list.Items = append(list.Items, item)
		}
		return list, nil
	case unstable.InlineTable:
		table := &Value{Kind: Object, inline: true, start: int(node.Raw.Offset)}
		for it := node.Children(); it.Next(); {
			if err := b.assign(table, it.Node(), depth); err != nil {
				return nil, err
			}
		}
		return table, nil
	case unstable.Bool:
		return &Value{Kind: Bool, Text: string(node.Data)}, nil
	case unstable.Integer, unstable.Float:
		return &Value{Kind: Number, Text: strings.ReplaceAll(string(node.Data), "_", "")}, nil
	}
	text := string(node.Data)
	// A multi-line string reads the same whichever line ending the file has.
	if start := int(node.Raw.Offset); b.lines.at(start) != b.lines.at(start+max(int(node.Raw.Length)-1, 0)) {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	return NewString(text), nil
}
