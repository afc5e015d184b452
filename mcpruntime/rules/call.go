package rules

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A subject is an argument, read as one kind of thing.
type subject struct {
	key  string
	kind kind
}

type kind int

const (
	jsonValue kind = iota
	jsonList
	plainText
	urlHost
	filePath
)

// values is what a call holds for a subject.
type values struct {
	subject subject
	// texts are the values as a server may read them. aliases are further
	// spellings, which count only against the call.
	texts, aliases []string
	// missing says that the argument is absent somewhere, and unreadable that some
	// value is not of the subject's kind.
	missing, unreadable bool
}

// call is a call that is being judged. Each subject is read once, however many
// rules are about it.
type call struct {
	*mcpruntime.ProposedCall
	place   toolargs.Place
	members []toolargs.Member // only those that some rule is about
	read    []*values
	found   toolargs.Found

	servers                []string
	askedServers, complete bool
}

// end keeps the call's memory for the next, unless it is large, and none of its arguments.
func (c *call) end() {
	const mostKept = 64
	large := cap(c.members) > mostKept || cap(c.found.Values) > mostKept || len(c.read) > mostKept
	clear(c.members)
	clear(c.found.Values[:cap(c.found.Values)])
	for _, v := range c.read {
		clear(v.texts)
		clear(v.aliases)
	}
	c.ProposedCall, c.members, c.read, c.servers, c.askedServers = nil, c.members[:0], c.read[:0], nil, false
	if large {
		*c = call{}
	}
}

func (c *call) serversRead() (servers []string, complete bool) {
	if !c.askedServers {
		c.servers, c.complete = c.ServersRead()
		c.askedServers = true
	}
	return c.servers, c.complete
}

func (c *call) values(s subject) *values {
	for _, v := range c.read {
		if v.subject == s {
			return v
		}
	}
	found := &c.found
	found.Values, found.Missing, found.Opaque = found.Values[:0], false, false
	found.Find(c.members, s.key, s.kind == jsonList)
	c.read = slices.Grow(c.read, 1)[:len(c.read)+1]
	last := &c.read[len(c.read)-1]
	if *last == nil {
		*last = new(values)
	}
	v := *last
	v.subject, v.texts, v.aliases, v.missing, v.unreadable = s, v.texts[:0], v.aliases[:0], found.Missing, found.Opaque
	place := c.place
	if slices.Contains(c.FileArguments, s.key) {
		place = toolargs.LocalPlace(c.FileRoot)
	}
	for _, value := range found.Values {
		v.unreadable = !v.add(value, place) || v.unreadable
	}
	return v
}

// add reports whether the value could be read.
func (v *values) add(value json.RawMessage, place toolargs.Place) bool {
	if v.subject.kind == jsonValue || v.subject.kind == jsonList {
		return v.addJSON(value)
	}
	text, ok := rawjson.String(value)
	switch {
	case !ok:
	case v.subject.kind == urlHost:
		_, text, ok = toolargs.URL(text)
	case v.subject.kind == filePath:
		return v.addPath(text, place)
	}
	if ok {
		v.texts = append(v.texts, text)
	}
	return ok
}

func (v *values) addPath(text string, place toolargs.Place) bool {
	read, ok := place.Read(text)
	if !ok {
		return false
	}
	v.texts = append(v.texts, read.Readings...)
	if !slices.Contains(read.Readings, read.Text) {
		v.aliases = append(v.aliases, read.Text)
		read.Readings = append(read.Readings, read.Text)
	}
	for _, name := range read.Readings {
		if folded := foldPath(name); folded != name {
			v.aliases = append(v.aliases, folded)
		}
	}
	return true
}

func (v *values) addJSON(value json.RawMessage) bool {
	if isCanonical(value) {
		v.texts = append(v.texts, string(value))
		return true
	}
	nested := rawjson.IsObject(value) || rawjson.IsArray(value)
	if nested && len(value) > rawjson.CanonicalLimit {
		return false
	}
	v.texts = append(v.texts, string(rawjson.Canonical(value)))
	if !nested {
		return true
	}
	folded, ok := foldKeys(value)
	v.aliases = append(v.aliases, folded)
	return ok
}

// isCanonical knows the commonest values that have only one spelling: true, false,
// null, small whole numbers, and strings of plain ASCII.
func isCanonical(value json.RawMessage) bool {
	low, high := byte('a'), byte('z')
	switch {
	case value[0] == '"':
		low, high = ' ', '~'
	case '1' <= value[0] && value[0] <= '9' && len(value) < 20:
		low, high = '0', '9'
	}
	for _, c := range value {
		if c < low || c > high || c == '\\' {
			return false
		}
	}
	return true
}

// foldKeys spells a value canonically, with its keys in one letter case. It
// fails if two keys of an object become one.
func foldKeys(value json.RawMessage) (string, bool) {
	folded := appendFolded(nil, value)
	_, clash := rawjson.DuplicateKey(folded)
	return string(rawjson.Canonical(folded)), !clash
}

func appendFolded(out []byte, value json.RawMessage) []byte {
	switch {
	case rawjson.IsObject(value):
		out = append(out, '{')
		for key, member := range rawjson.Members(value) {
			out = append(appendFolded(append(rawjson.AppendQuote(out, toolargs.Fold(key)), ':'), member), ',')
		}
		return append(bytes.TrimSuffix(out, []byte{','}), '}')
	case rawjson.IsArray(value):
		out = append(out, '[')
		for element := range rawjson.Elements(value) {
			out = append(appendFolded(out, element), ',')
		}
		return append(bytes.TrimSuffix(out, []byte{','}), ']')
	}
	return append(out, value...)
}

// topKey returns the first part of a dotted key, in the spelling that the index uses.
func topKey(key string) string {
	top, _, _ := strings.Cut(key, ".")
	return toolargs.Fold(top)
}

// appendPlainKey appends the topKey of a quoted key that is one part in ASCII with no
// escape, as nearly all are. It reports false for any other.
func appendPlainKey(top, quoted []byte) ([]byte, bool) {
	for _, c := range quoted[1 : len(quoted)-1] {
		switch {
		case c == '.' || c == '\\' || c >= utf8.RuneSelf:
			return nil, false
		case 'A' <= c && c <= 'Z':
			c += 'a' - 'A'
		}
		top = append(top, c)
	}
	return top, true
}
