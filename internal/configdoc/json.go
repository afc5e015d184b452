package configdoc

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/scanner"

	"github.com/tailscale/hujson"
)

// parseJSON reads JSON with comments and trailing commas. A text without a value
// gives nil.
func parseJSON(text string) (*Value, error) {
	lines := indexLines(text)
	// hujson ends a // comment only at a line feed. This keeps every offset.
	data := []byte(strings.ReplaceAll(text, "\r", "\n") + "\n")
	if err := prepareJSON(data, lines); err != nil {
		return nil, err
	}
	root, err := hujson.Parse(data)
	switch {
	case err == nil:
		return fromJSON(&root, lines)
	case root.Value == nil && root.StartOffset == len(data):
		return nil, nil
	}
	return nil, explainJSON(string(data), err, lines)
}

// prepareJSON enforces the limits, since hujson has none and deep nesting would
// overflow its stack. It also blanks the no-break spaces that come between tokens
// in text copied from a web page.
func prepareJSON(data []byte, lines lineIndex) error {
	var s scanner.Scanner
	s.Init(strings.NewReader(string(data)))
	s.Mode = scanner.ScanStrings | scanner.ScanComments | scanner.SkipComments
	s.Error = func(*scanner.Scanner, string) {} // The syntax is for hujson to judge.
	depth, values := 0, 1
	for token := s.Scan(); token != scanner.EOF; token = s.Scan() {
		switch token {
		case '{', '[':
			depth++
			values++
		case '}', ']':
			depth--
		case ',':
			values++
		case '\u00a0':
			copy(data[s.Offset:], "  ")
		}
		if depth > MaxDepth {
			return tooDeep(lines.at(s.Offset))
		}
		if values > MaxValues {
			return tooManyValues(lines.at(s.Offset))
		}
	}
	return nil
}

// explainJSON rewords hujson's error, which may quote a value.
func explainJSON(text string, err error, lines lineIndex) error {
	var line, column int
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column) // Without them it is line 1.
	rest := lineFrom(text, line, column)
	offset := min(len(text)-len(rest), len(strings.TrimRight(text, whitespace))-1)
	message := errors.Unwrap(err).Error()
	literal, badLiteral := strings.CutPrefix(message, "invalid literal: ")
	switch {
	case strings.HasPrefix(rest, "/*"):
		message = "a /* comment is never closed"
	case strings.HasPrefix(message, "parsing string"):
		offset, message = strings.LastIndexByte(text, '"'), "a string is never closed"
	case errors.Is(err, io.ErrUnexpectedEOF):
		message = "the file ends before a string, object or list is closed"
	case badLiteral:
		message = explainLiteral(literal)
	case pasted(rest) != "":
		message = pasted(rest)
	case strings.HasPrefix(rest, "'"):
		message = `JSON takes double quotes ("), not single ones`
	case strings.HasPrefix(rest, `"`) && strings.Contains(message, " after "):
		message += "; is a comma or a colon missing before it?"
	}
	return &Error{lines.at(offset), message}
}

func explainLiteral(literal string) string {
	switch {
	case literal == "NaN" || strings.HasSuffix(literal, "Infinity"):
		return "JSON has no NaN or Infinity; write a number, or leave the key out"
	case !strings.HasPrefix(literal, `"`):
		return "a word without quotes must be true, false, null or a number; put double quotes around a key or a string"
	case strings.Contains(literal, "\n"):
		return "a string is not closed on its line"
	case strings.ContainsFunc(literal, func(r rune) bool { return r < ' ' }):
		return "a string holds a tab or another control character; write it as an escape"
	}
	return `invalid escape in a string; write each backslash as \\`
}

func fromJSON(node *hujson.Value, lines lineIndex) (*Value, error) {
	v := &Value{Line: lines.at(node.StartOffset), start: node.StartOffset, end: node.EndOffset}
	switch node := node.Value.(type) {
	case *hujson.Object:
		if len(node.Members) > MaxKeys {
			return nil, tooManyKeys(v.Line)
		}
		v.Kind = Object
		for _, m := range node.Members {
			value, err := fromJSON(&m.Value, lines)
			if err != nil {
				return nil, err
			}
			key, _ := m.Name.Value.(hujson.Literal)
			v.Members = append(v.Members, Member{Key: key.String(), Value: value, Line: lines.at(m.Name.StartOffset), start: m.Name.StartOffset})
		}
	case *hujson.Array:
		v.Kind = List
		for i := range node.Elements {
			item, err := fromJSON(&node.Elements[i], lines)
			if err != nil {
				return nil, err
			}
			v.Items = append(v.Items, item)
		}
	case hujson.Literal:
		if v.Kind = literalKinds[node.Kind()]; v.Kind != Null {
			v.Text = node.String()
		}
	}
	return v, nil
}

var literalKinds = map[hujson.Kind]Kind{'n': Null, 't': Bool, 'f': Bool, '0': Number, '"': String}
