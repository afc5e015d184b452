package provider

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// wire is the JSON of one API.
type wire interface {
	tools(catalog *mcpruntime.Catalog) []json.RawMessage
	results(catalog *mcpruntime.Catalog, outcomes []outcome) []json.RawMessage
	// message writes one of the user's or the model's. Only the user's holds media.
	message(from kind, parts []part) object
	// block writes one part of a user's message.
	block(p part) object

	// reply returns the model's messages in the body of a reply, and how it ended.
	// It reports false if body is not a reply of this API.
	reply(body json.RawMessage) ([]json.RawMessage, ending, bool)
	// parse reads one element of a transcript. It returns nil for another API's.
	parse(message json.RawMessage) *node
	layout() layout
}

// Tools returns the elements of a request's "tools" array, which for Bedrock is
// inside "toolConfig". The catalog must come from a Session that has this
// Dialect. If there are none, leave the field out.
//
// A server's instructions, or a connector's description, describe its namespace
// where the API has namespaces, and otherwise follow the description of its
// first tool. A tool that the conversation has met stays declared after its
// server is gone, where the API would otherwise refuse the history.
func (d *Dialect) Tools(catalog *mcpruntime.Catalog) []json.RawMessage {
	return d.wire.tools(catalog)
}

// placeholder returns a tool to declare if the model had tools and now has none,
// for the APIs that take a history with calls only beside a list of tools.
func placeholder(catalog *mcpruntime.Catalog, offered []mcpruntime.Tool) []mcpruntime.Tool {
	if len(offered) > 0 || len(catalog.Removed()) == 0 {
		return nil
	}
	return []mcpruntime.Tool{{Name: "no_tools_available", Description: "No tool is available now. Do not call this one."}}
}

// object is JSON in the making. Its keys come out sorted, so the same catalog
// always gives the same bytes, which a provider's prompt cache needs.
type object map[string]any

// with sets a member if its condition holds.
func (o object) with(condition bool, key string, value any) object {
	if condition {
		o[key] = value
	}
	return o
}

// described adds a description unless it is blank, which some providers refuse.
func (o object) described(description string) object {
	return o.with(strings.TrimSpace(description) != "", "description", description)
}

func (o object) encode() json.RawMessage {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(o); err != nil {
		// Objects hold only strings, bytes, and JSON that has been checked.
		panic(err)
	}
	return bytes.TrimSpace(b.Bytes())
}

func encode(objects ...object) []json.RawMessage {
	var encoded []json.RawMessage
	for _, o := range objects {
		encoded = append(encoded, o.encode())
	}
	return encoded
}

// schemaOf returns a tool's schema as a JSON object, even if no Dialect adapted it.
func schemaOf(tool mcpruntime.Tool) json.RawMessage {
	if !rawjson.IsObject(tool.InputSchema) || rawjson.Check(tool.InputSchema, 0) != nil {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return tool.InputSchema
}

// blocksOf writes parts as the blocks of a message.
func blocksOf(w wire, parts []part) []object {
	blocks := make([]object, len(parts))
	for i, p := range parts {
		blocks[i] = w.block(p)
	}
	return blocks
}

// setAt returns a copy of obj with a value at a path. A nil value deletes it.
func setAt(obj, value json.RawMessage, path ...string) json.RawMessage {
	if len(path) > 1 {
		value = setAt(rawjson.Get(obj, path[0]), value, path[1:]...)
	}
	return rawjson.Set(obj, path[0], value)
}

// array joins elements, which keep their bytes.
func array(elements []json.RawMessage) json.RawMessage {
	joined := json.RawMessage("[")
	for i, element := range elements {
		joined = append(append(joined, when(i > 0, ",")...), element...)
	}
	return append(joined, ']')
}

func elementsAt(obj json.RawMessage, path ...string) []json.RawMessage {
	return slices.Collect(rawjson.Elements(rawjson.Get(obj, path...)))
}

// firstOf returns the first element of an array, else nil.
func firstOf(list json.RawMessage) json.RawMessage {
	for element := range rawjson.Elements(list) {
		return element
	}
	return nil
}
