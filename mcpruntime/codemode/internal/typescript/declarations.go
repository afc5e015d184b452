package typescript

import (
	"encoding/json"
	"regexp"
	"strings"
	"unicode"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// A Method is a tool.
type Method struct {
	// Name is empty for the call signature of the object that holds it.
	Name, Description string
	// Input and Output are JSON Schemas. Output may be nil.
	Input, Output json.RawMessage
}

// Declare writes the method as a member of an object type. Its description is cut to
// commentBytes, and those of its parameters to half that. Zero cuts nothing.
func (m Method) Declare(commentBytes int) string {
	name, parameter := key(m.Name), "args"
	if m.Name == "" {
		name = ""
	}
	if !requiresArguments(m.Input) {
		parameter += "?"
	}
	return comment(m.Description, commentBytes, "\n") + name + "(" + parameter + ": " + typeOf(m.Input, commentBytes/2).text +
		"): Promise<" + typeOf(m.Output, commentBytes/2).text + ">;\n"
}

func requiresArguments(schema json.RawMessage) bool {
	for range rawjson.Elements(rawjson.Get(schema, "required")) {
		return true
	}
	return false
}

// Object writes a member whose type has the given members. Its description is cut to commentBytes.
func Object(name, description string, commentBytes int, members string) string {
	return comment(description, commentBytes, "\n") + key(name) + ": {\n" + members + "};\n"
}

// Constant declares a global object with the given members.
func Constant(name, members string) string {
	return "declare const " + name + ": {\n" + members + "};\n"
}

// Comment writes a line that holds only a comment.
func Comment(text string) string { return comment(text, 0, "\n") }

// comment is empty if the text is. It takes one line, so that no part of the text
// can pass for a line of what surrounds it.
func comment(text string, maxBytes int, after string) string {
	if text = clip(text, maxBytes); text == "" {
		return ""
	}
	return "/** " + strings.ReplaceAll(text, "*/", `*\/`) + " */" + after
}

func clip(text string, maxBytes int) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	if maxBytes > 0 {
		text = termtext.Clip(text, maxBytes)
	}
	return text
}

var identifier = regexp.MustCompile(`^[A-Za-z_$][\w$]*$`)

func key(name string) string {
	if identifier.MatchString(name) && name != "new" { // A bare new begins a constructor's signature.
		return name
	}
	return string(rawjson.Quote(name))
}
