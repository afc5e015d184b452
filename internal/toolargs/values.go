// Package toolargs reads a call's arguments in each way that a server might:
// which values a key leads to, which files a path may name, and which host a URL
// reaches. Rules and narrow approvals are built on it, so where a value is in
// doubt it says so, and never guesses.
package toolargs

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Found is what a key leads to.
type Found struct {
	// Values holds the value at the end of each way through lists, and through
	// keys that differ only in letter case.
	Values []json.RawMessage
	// Missing says that some way ends early: at an object that lacks the key as
	// it is spelt, at null, or at an empty list.
	Missing bool
	// Opaque says that some way is barred by a string, a number or a boolean.
	// Some servers parse such a string as JSON.
	Opaque bool
}

// A Member is one member of an object.
type Member struct {
	Name  string
	Value json.RawMessage
}

// AppendMembers appends the members of an object, so that it is scanned once for many keys.
func AppendMembers(members []Member, object json.RawMessage) []Member {
	for name, value := range rawjson.Members(object) {
		members = append(members, Member{name, value})
	}
	return members
}

// Find follows a dotted key from an object's members, and adds what it meets to f.
// A member whose own name holds dots is found too. A list at the end is taken
// apart, unless wholeLists is set.
func (f *Found) Find(members []Member, key string, wholeLists bool) {
	spelt := false
	for _, m := range members {
		if m.Name == key {
			spelt = true
			f.walk(m.Value, "", wholeLists)
		} else if head, rest := CutKey(key, m.Name); strings.EqualFold(head, m.Name) {
			spelt = spelt || head == m.Name
			f.walk(m.Value, rest, wholeLists)
		}
	}
	f.Missing = f.Missing || !spelt
}

func (f *Found) walk(v json.RawMessage, key string, wholeLists bool) {
	switch {
	case rawjson.IsArray(v) && (key != "" || !wholeLists):
		elements := slices.Collect(rawjson.Elements(v))
		for _, element := range elements {
			f.walk(element, key, wholeLists)
		}
		f.Missing = f.Missing || elements == nil
	case key == "":
		f.Values = append(f.Values, v)
	case rawjson.IsObject(v):
		f.Find(AppendMembers(nil, v), key, wholeLists)
	case rawjson.IsNull(v):
		f.Missing = true
	default:
		f.Opaque = true
	}
}

// CutKey splits a dotted key after as many parts as a member's name has.
func CutKey(key, name string) (head, rest string) {
	dots := 0
	for i := range len(key) {
		if key[i] != '.' {
			continue
		}
		if dots++; dots > strings.Count(name, ".") {
			return key[:i], key[i+1:]
		}
	}
	return key, ""
}

// Fold returns one spelling for all that differ only in letter case, as
// encoding/json takes them: the Kelvin sign is a k, and the long s an s.
func Fold(s string) string {
	for i := range len(s) {
		if s[i] >= 0x80 {
			return strings.ToLower(strings.ToUpper(s))
		}
	}
	return strings.ToLower(s)
}
