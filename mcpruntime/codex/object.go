package codex

import (
	"encoding/json"
	"maps"
)

// object holds a JSON object's members. Unlike a struct's fields, its keys match
// exactly, and a member of the wrong type spoils only itself.
type object map[string]json.RawMessage

// parseObject returns nil for anything but an object.
func parseObject(data json.RawMessage) object {
	var o object
	if json.Unmarshal(data, &o) != nil {
		return nil
	}
	return o
}

// member returns the value at a key, or nil if it is absent, null or not a T.
func member[T any](o object, key string) *T {
	var value *T
	if json.Unmarshal(o[key], &value) != nil {
		return nil
	}
	return value
}

func (o object) child(key string) object { return parseObject(o[key]) }

// has reports whether a key is there and not null.
func (o object) has(key string) bool { return o[key] != nil && string(o[key]) != "null" }

func (o object) text(key string) string {
	if s := member[string](o, key); s != nil {
		return *s
	}
	return ""
}

func (o object) isTrue(key string) bool { return string(o[key]) == "true" }

// setText leaves an empty value out.
func (o object) setText(key, value string) {
	if value != "" {
		o[key], _ = json.Marshal(value) // A string always encodes.
	}
}

// clone never returns nil.
func (o object) clone() object {
	c := object{}
	maps.Copy(c, o)
	return c
}

func (o object) encode() json.RawMessage {
	data, _ := json.Marshal(o) // Its members were all parsed or encoded here.
	return data
}
