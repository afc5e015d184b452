package resources

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Resource is a resource, with the server that listed it.
type Resource struct {
	Server string `json:"server"`
	mcp.Resource
}

// Template is a resource template, with the server that listed it.
type Template struct {
	Server string `json:"server"`
	mcp.ResourceTemplate
}

// Prompt is a prompt's description, with the server that listed it.
type Prompt struct {
	Server string `json:"server"`
	mcp.Prompt
}

// kind describes one of the lists that a server may have.
type kind[T any] struct {
	capability, method string
	member             string // of the result, holding the items
	id                 string // the member that an item cannot do without
	decode             func(server, id string, item json.RawMessage) T
}

func resourceKind() kind[Resource] {
	return kind[Resource]{"resources", "resources/list", "resources", "uri", func(server, uri string, item json.RawMessage) Resource {
		r := decodePartly[mcp.Resource](item)
		r.URI, r.Name = uri, cmp.Or(r.Name, uri)
		return Resource{server, r}
	}}
}

func templateKind() kind[Template] {
	return kind[Template]{"resources", "resources/templates/list", "resourceTemplates", "uriTemplate", func(server, uri string, item json.RawMessage) Template {
		t := decodePartly[mcp.ResourceTemplate](item)
		t.URITemplate, t.Name = uri, cmp.Or(t.Name, uri)
		return Template{server, t}
	}}
}

func promptKind() kind[Prompt] {
	return kind[Prompt]{"prompts", "prompts/list", "prompts", "name", func(server, name string, item json.RawMessage) Prompt {
		p := decodePartly[mcp.Prompt](item)
		p.Name = name
		p.Arguments = slices.DeleteFunc(p.Arguments, func(a *mcp.PromptArgument) bool { return a == nil || a.Name == "" })
		return Prompt{server, p}
	}}
}

// decodePartly decodes what it can of an object. A member of the wrong type can end a
// whole decode, so after a failure each member gets its own.
func decodePartly[T any](object json.RawMessage) (value T) {
	if json.Unmarshal(object, &value) != nil {
		for key, member := range rawjson.Members(object) {
			_ = json.Unmarshal(rawjson.Set(nil, key, member), &value)
		}
	}
	return value
}

// text returns the string at a key of an object, or "".
func text(object json.RawMessage, key string) string {
	s, _ := rawjson.String(rawjson.Get(object, key))
	return s
}
