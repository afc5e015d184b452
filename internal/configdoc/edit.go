package configdoc

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// quote writes a string in the escapes that JSON and TOML share.
func quote(s string) string {
	var b strings.Builder
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case unicode.IsControl(r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteRune(r)
		}
	}
	return `"` + b.String() + `"`
}

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func tomlPath(path ...string) string {
	parts := slices.Clone(path)
	for i, key := range parts {
		if !bareKey.MatchString(key) {
			parts[i] = quote(key)
		}
	}
	return strings.Join(parts, ".")
}

// oneLine writes a value without line breaks.
func oneLine(v *Value, format Format) string {
	var parts []string
	for _, item := range v.Items {
		parts = append(parts, oneLine(item, format))
	}
	for _, m := range v.Members {
		if format == TOML {
			parts = append(parts, tomlPath(m.Key)+" = "+oneLine(m.Value, format))
		} else {
			parts = append(parts, quote(m.Key)+": "+oneLine(m.Value, format))
		}
	}
	switch joined := strings.Join(parts, ", "); {
	case v.Is(Bool):
		return v.Text
	case v.Is(List):
		return "[" + joined + "]"
	case v.Is(Object) && format == TOML:
		return "{ " + joined + " }"
	case v.Is(Object):
		return "{" + joined + "}"
	}
	return quote(v.Text)
}

// indented writes JSON with each member on a line. margin is a line ending and
// the indentation of the line on which the value starts.
func indented(v *Value, margin, step string) string {
	if len(v.Members) == 0 {
		return oneLine(v, JSON)
	}
	var lines []string
	for _, m := range v.Members {
		lines = append(lines, margin+step+quote(m.Key)+": "+indented(m.Value, margin+step, step))
	}
	return "{" + strings.Join(lines, ",") + margin + "}"
}

// indentAt returns the indentation of the line that holds offset.
func indentAt(text string, offset int) string {
	line := text[lineStart(text, offset):offset]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// skipSpace returns the offset of the next token, past spaces and comments.
func skipSpace(text string, offset int, format Format) int {
	for {
		rest := strings.TrimLeft(text[offset:], whitespace+"\u00a0")
		offset = len(text) - len(rest)
		length := -1
		switch {
		case format == TOML && strings.HasPrefix(rest, "#"), format == JSON && strings.HasPrefix(rest, "//"):
			length = strings.IndexAny(rest, "\r\n")
		case format == JSON && strings.HasPrefix(rest, "/*"):
			length = strings.Index(rest[2:], "*/") + len("/**/")
		}
		if length < 0 {
			return offset
		}
		offset += length
	}
}

func (d *Document) insertJSON(parent *Value, key string, value *Value) string {
	text, nl, step := d.text, newline(d.text), "  "
	if parent.end == 0 { // The file has no value yet, though it may have comments.
		if text != trimNewline(text) || text == "" {
			return text + indented(NewObject().Append(key, value), nl, step) + nl
		}
		return text + nl + indented(NewObject().Append(key, value), nl, step)
	}
	if len(d.Root.Members) > 0 && indentAt(text, d.Root.Members[0].start) != "" {
		step = indentAt(text, d.Root.Members[0].start)
	}
	outer := nl + indentAt(text, parent.start)
	if i := parent.index(key); i >= 0 { // It is null.
		null := parent.Members[i].Value
		return text[:null.start] + indented(value, nl+indentAt(text, null.start), step) + text[null.end:]
	}
	if len(parent.Members) == 0 {
		at, closing := parent.start+1, outer
		if strings.ContainsAny(text[at:parent.end], "\r\n") {
			closing = ""
		}
		return text[:at] + outer + step + quote(key) + ": " + indented(value, outer+step, step) + closing + text[at:]
	}
	last := parent.Members[len(parent.Members)-1]
	end := last.Value.end
	if !blank(text[lineStart(text, last.start):last.start]) {
		return text[:end] + ", " + quote(key) + ": " + oneLine(value, JSON) + text[end:]
	}
	// The new member goes after any comments that follow the last one.
	margin := nl + indentAt(text, last.start)
	member := margin + quote(key) + ": " + indented(value, margin, step)
	at := afterLastToken(text, end, parent.end-1)
	if text[skipSpace(text, end, JSON)] == ',' {
		return text[:at] + member + "," + text[at:]
	}
	return text[:end] + "," + text[end:at] + member + text[at:]
}

// afterLastToken returns where the text between from and a closing brace ends,
// counting the spaces at the end of its last line.
func afterLastToken(text string, from, brace int) int {
	at := from + len(strings.TrimRight(text[from:brace], whitespace))
	return at + max(strings.IndexAny(text[at:brace], "\r\n"), 0)
}

// insertTOML appends a table, unless its parent, path[:found], is an inline
// table, which is closed to headers.
func (d *Document) insertTOML(parent *Value, path []string, found int, value *Value) string {
	text, nl := d.text, newline(d.text)
	if parent.inline {
		at, member := parent.start+1, " "+tomlPath(path[found:]...)+" = "+oneLine(value, TOML)
		if len(parent.Members) > 0 {
			member += ","
		}
		return text[:at] + member + text[at:]
	}
	table := "[" + tomlPath(path...) + "]"
	for _, m := range value.Members {
		table += nl + tomlPath(m.Key) + " = " + oneLine(m.Value, TOML)
	}
	switch {
	case text == "":
		return table + nl
	case strings.HasSuffix(text, "\n"):
		return text + nl + table + nl
	}
	return text + nl + nl + table
}

// deleteMember removes a member and one comma from the JSON object or inline
// table that opens at brace. Comments outside the member stay.
func deleteMember(text string, format Format, brace int, m Member) string {
	start, end := m.start, m.Value.end
	before, after := text[:start], text[end:]
	if next := skipSpace(text, end, format); text[next] == ',' {
		after = text[end:next] + text[next+1:]
	} else if comma := commaBefore(text, format, brace, start); comma >= 0 {
		before = text[:comma] + text[comma+1:start]
	}
	rest := strings.TrimLeft(after, " \t")
	trimmed := strings.TrimRight(before, " \t")
	startsLine := trimmed != trimNewline(trimmed)
	switch {
	case startsLine && strings.ContainsAny(rest[:1], "\r\n"):
		before, after = trimNewline(trimmed), rest
	case startsLine:
		after = rest
	default:
		before = trimmed
	}
	if closing := strings.TrimLeft(after, whitespace); closing[0] == '}' && len(before) == brace+1 {
		after = closing
	}
	return before + after
}

// commaBefore returns the offset of the comma before the member at start, or -1.
// It scans from the brace, since a comment or a string may hold a comma too.
func commaBefore(text string, format Format, brace, start int) int {
	comma := -1
	for i := skipSpace(text, brace+1, format); i < start; i = skipSpace(text, i, format) {
		comma = -1
		switch text[i] {
		case '"':
			i = stringEnd(text, i)
		case '\'':
			i += strings.IndexByte(text[i+1:], '\'') + len("''")
		case ',':
			comma, i = i, i+1
		default:
			i++
		}
	}
	return comma
}

// stringEnd returns the offset after the double-quoted string that starts at i.
func stringEnd(text string, i int) int {
	for i++; i < len(text) && text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// deleteStatements removes the lines of every statement under path, with the
// comments inside a table that goes. Comments above a header stay: they may be
// about anything.
func (d *Document) deleteStatements(path []string) string {
	under := func(s statement) bool { return len(s.path) >= len(path) && slices.Equal(s.path[:len(path)], path) }
	var kept string
	from := 0
	for i := 0; i < len(d.statements); i++ {
		first := d.statements[i]
		if !under(first) {
			continue
		}
		for first.header && i+1 < len(d.statements) && !d.statements[i+1].header {
			i++
		}
		kept += d.text[from:lineStart(d.text, first.start)]
		length := strings.IndexByte(d.text[d.statements[i].end:], '\n')
		if from = d.statements[i].end + length + 1; length < 0 {
			from = len(d.text)
		}
		// The empty line above a table goes too, unless it now parts two others.
		next, _, _ := strings.Cut(d.text[from:], "\n")
		if above := trimNewline(kept); first.header && blank(next) && strings.HasSuffix("\n"+above, "\n") {
			kept = above
		}
		if length < 0 {
			kept = trimNewline(kept)
		}
	}
	return kept + d.text[from:]
}
