package typescript

import (
	"encoding/json"
	"regexp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// A Method is a tool.
type Method struct {
	// Name is empty for the call signature of the object that holds it.
	Name, Description string
	// Input and Output are JSON Schemas. Output may be nil.
	Input, Output json.RawMessage
}

func requiresArguments(schema json.RawMessage) bool {
	for range rawjson.Elements(rawjson.Get(schema, "required")) {
		return true
	}
	return false
}

// takesNoArguments knows the usual way to say so: an empty list of properties, and no
// keyword that could add one.
func takesNoArguments(schema json.RawMessage) (none bool) {
	for keyword, value := range rawjson.Members(schema) {
		switch keyword {
		case "type", "$schema", "title", "description", "required":
		case "additionalProperties":
			if none = true; string(value) != "false" {
				return false
			}
		case "properties":
			for range rawjson.Members(value) {
				return false
			}
			none = true
		default:
			return false
		}
	}
	return none
}

// Object writes a member whose type has the given members. Its description is cut to commentBytes.
func Object(name, description string, commentBytes int, members string) string {
	return comment(description, commentBytes, "\n") + key(name) + ": {\n" + members + "};\n"
}

var identifier = regexp.MustCompile(`^[A-Za-z_$][\w$]*$`)

func key(name string) string {
	if identifier.MatchString(name) && name != "new" { // A bare new begins a constructor's signature.
		return name
	}
	return string(rawjson.Quote(name))
}
