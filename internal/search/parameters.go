package search

import "github.com/segmentio/encoding/json"

// parameterText yields the names, descriptions and listed values of a schema's
// parameters, up to maxText bytes. It stops quietly at anything but JSON.
func parameterText(schema []byte, yield func(string)) {
	var keys []string // the current key at each depth; "" in an array
	t := json.NewTokenizer(schema)
	for left := maxText; left > 0 && t.Next(); {
		if t.Kind().Class() != json.String || t.Depth == 0 {
			continue
		}
		for len(keys) < t.Depth {
			keys = append(keys, "")
		}
		keys = keys[:t.Depth]
		own, parent := keys[t.Depth-1], ""
		if t.Depth > 1 {
			parent = keys[t.Depth-2]
		}
		wanted := own == "description" || own == "const" || parent == "enum"
		if !wanted && !t.IsKey {
			continue
		}
		text := string(t.String())
		if t.IsKey {
			keys[t.Depth-1], wanted = text, parent == "properties"
		}
		if wanted {
			yield(text)
			left -= len(text) + 1
		}
	}
}
