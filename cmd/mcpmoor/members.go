package main

import (
	"encoding/json"
	"strings"
)

// members is a JSON object, whose names are matched exactly.
type members map[string]json.RawMessage

// decoded leaves out the parts of a JSON text that do not fit T.
func decoded[T any](raw []byte) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}

func (m members) typeOf(name string) string { return typeOf(string(m[name])) }

// typeOf returns the type of a JSON text, or "" if it is not JSON.
func typeOf(text string) string {
	if !json.Valid([]byte(text)) {
		return ""
	}
	switch strings.TrimSpace(text)[0] {
	case '"':
		return "string"
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
}
