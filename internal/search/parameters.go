package search

import "github.com/segmentio/encoding/json"

// parameterText yields the names, descriptions and listed values of a schema's
// parameters, up to maxText bytes. It stops quietly at anything but JSON.
func parameterText(schema []byte, yield func(string)) {
	keys := make([]string, 0, 16) // the current keyword at each depth, or ""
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
		text := t.String()
		if t.IsKey {
			keys[t.Depth-1], wanted = keyword(text), parent == "properties"
		}
		if wanted {
			yield(string(text))
			left -= len(text) + 1
		}
	}
}

// keyword returns a key that parameterText looks for without copying it, else "".
func keyword(key []byte) string {
	for _, known := range [...]string{"description", "const", "enum", "properties"} {
		if string(key) == known {
			return known
		}
	}
	return ""
}
