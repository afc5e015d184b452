package proxy

import (
	"encoding/json"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

var emptyObject = json.RawMessage(`{}`)

// member is one member of an object. With a nil value it is left out.
type member struct {
	key   string
	value json.RawMessage
}

func text(key, value string) member { return member{key, rawjson.Quote(value)} }

func object(members ...member) json.RawMessage {
	out := []byte{'{'}
	for _, m := range members {
		if m.value == nil {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(rawjson.AppendQuote(out, m.key), ':'), m.value...)
	}
	return append(out, '}')
}

func array(items []json.RawMessage) json.RawMessage {
	out := []byte{'['}
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, ']')
}

// edit replaces a member with what change makes of it, if obj has that member.
func edit(obj json.RawMessage, key string, change func(json.RawMessage) json.RawMessage) json.RawMessage {
	if value := rawjson.Get(obj, key); value != nil {
		return rawjson.Set(obj, key, change(value))
	}
	return obj
}

// editEach is edit for each element of a member that is an array.
func editEach(obj json.RawMessage, key string, change func(json.RawMessage) json.RawMessage) json.RawMessage {
	list := rawjson.Get(obj, key)
	if !rawjson.IsArray(list) {
		return obj
	}
	var items []json.RawMessage
	for item := range rawjson.Elements(list) {
		items = append(items, change(item))
	}
	return rawjson.Set(obj, key, array(items))
}

// without removes a member.
func without(obj json.RawMessage, key string) json.RawMessage {
	return edit(obj, key, func(json.RawMessage) json.RawMessage { return nil })
}

// withDefault adds a member that is absent.
func withDefault(obj json.RawMessage, m member) json.RawMessage {
	if rawjson.Get(obj, m.key) != nil {
		return obj
	}
	return rawjson.Set(obj, m.key, m.value)
}
