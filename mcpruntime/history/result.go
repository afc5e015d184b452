package history

import "encoding/json"

// An object is a JSON object whose values stay raw. Servers send wrongly typed
// fields, and one of those must not cost the rest of a result.
type object map[string]json.RawMessage

// jsonObject returns nil for anything but an object.
func jsonObject(raw []byte) object {
	var o object
	if json.Unmarshal(raw, &o) != nil {
		return nil
	}
	return o
}

// jsonString returns "" for anything but a string.
func jsonString(raw []byte) string {
	var s string
	_ = json.Unmarshal(raw, &s)
	return s
}

func absent(raw []byte) bool { return len(raw) == 0 || string(raw) == "null" }

// failed reports whether a result says that its tool failed. Any isError but a
// plain denial counts.
func failed(result object) bool {
	flag := result["isError"]
	return !absent(flag) && string(flag) != "false" && string(flag) != `"false"` && string(flag) != "0"
}

// blocks returns a result's content. Content that is not a list is one block.
func blocks(result object) []json.RawMessage {
	var list []json.RawMessage
	if raw := result["content"]; !absent(raw) && json.Unmarshal(raw, &list) != nil {
		return []json.RawMessage{raw}
	}
	return list
}
