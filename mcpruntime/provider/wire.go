package provider

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// wire is the JSON of one API.
type wire interface {
	tools(catalog *mcpruntime.Catalog) []json.RawMessage
	// calls reports false if reply is not a reply of this API.
	calls(catalog *mcpruntime.Catalog, reply json.RawMessage) ([]*mcpruntime.Call, bool)
	results(catalog *mcpruntime.Catalog, outcomes []outcome) []json.RawMessage
}

// Tools returns the elements of a request's "tools" array, which for Bedrock is
// inside "toolConfig". The catalog must come from a Session that has this
// Dialect. If there are none, leave the field out.
//
// A server's instructions, or a connector's description, describe its namespace
// where the API has namespaces, and otherwise follow the description of its
// first tool.
func (d *Dialect) Tools(catalog *mcpruntime.Catalog) []json.RawMessage {
	return d.wire.tools(catalog)
}

// Calls returns the tool calls in the body of the provider's reply to a request
// that offered this catalog. It returns none when the model has finished, and an
// error if the JSON is not such a reply. Of several candidates it reads the first.
func (d *Dialect) Calls(catalog *mcpruntime.Catalog, reply []byte) ([]*mcpruntime.Call, error) {
	if err := rawjson.Check(reply, 0); err != nil {
		return nil, fmt.Errorf("reading the %s reply: %w", d.info.Name, err)
	}
	calls, ok := d.wire.calls(catalog, bytes.Clone(reply))
	if !ok {
		return nil, errors.New("the JSON is not the body of a successful " + d.info.Name + " reply")
	}
	return calls, nil
}

// Results returns what to append to the conversation after the model's own
// message: input items for the Responses API, and messages for the others. Pass
// the results of all the calls in that message together, in their order.
func (d *Dialect) Results(catalog *mcpruntime.Catalog, results ...*mcpruntime.Result) []json.RawMessage {
	if len(results) == 0 {
		return nil
	}
	images, documents := 0, 0
	options := content.Options{Accepts: func(mimeType string, data []byte) bool {
		if !d.Accepts(mcpruntime.Media{MIMEType: mimeType, Data: data}) {
			return false
		}
		count, most := &documents, d.media.maxDocuments
		if isImage(mimeType) {
			count, most = &images, d.media.maxImages
		}
		*count++
		return most == 0 || *count <= most
	}}
	outcomes := make([]outcome, len(results))
	for i, res := range results {
		outcomes[i] = newOutcome(res, content.Shape(res.Content, options))
	}
	return d.wire.results(catalog, outcomes)
}

// outcome is a result as at least one part, each of which the provider takes.
type outcome struct {
	*mcpruntime.Result
	parts []part
}

// part is text, or media if it has data.
type part struct {
	text, mimeType string
	data           []byte
}

func newOutcome(res *mcpruntime.Result, blocks []mcp.Content) outcome {
	o := outcome{Result: res}
	for _, block := range blocks {
		if t, ok := block.(*mcp.TextContent); ok && strings.TrimSpace(t.Text) != "" { // blank text is refused
			o.parts = append(o.parts, part{text: t.Text})
		} else if mimeType, data, ok := content.Media(block); ok {
			if embedded, ok := block.(*mcp.EmbeddedResource); ok {
				o.parts = append(o.parts, part{text: fmt.Sprintf("[Resource %.300s]", embedded.Resource.URI)})
			}
			o.parts = append(o.parts, part{mimeType: mimeType, data: data})
		}
	}
	if len(o.parts) == 0 {
		o.parts = []part{{text: "(no output)"}}
	}
	return o
}

// flagged returns the outcome for an API that has no field for failure.
func (o outcome) flagged() outcome {
	if o.Err != nil {
		o.parts = append([]part{{text: "The call failed."}}, o.parts...)
	}
	return o
}

// split returns all the text, and the media.
func (o outcome) split() (text string, media []part) {
	var texts []string
	for _, p := range o.parts {
		if p.data == nil {
			texts = append(texts, p.text)
		} else {
			media = append(media, p)
		}
	}
	return strings.Join(texts, "\n"), media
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

func encode(objects ...object) []json.RawMessage {
	var encoded []json.RawMessage
	for _, o := range objects {
		var b bytes.Buffer
		enc := json.NewEncoder(&b)
		enc.SetEscapeHTML(false)
		if err := enc.Encode(o); err != nil {
			// Objects hold only strings, bytes, and schemas that schemaOf has checked.
			panic(err)
		}
		encoded = append(encoded, bytes.TrimSpace(b.Bytes()))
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

// text returns the string at a path, else "".
func text(v json.RawMessage, path ...string) string {
	s, _ := rawjson.String(rawjson.Get(v, path...))
	return s
}

// firstOf returns the first element of an array, else nil.
func firstOf(list json.RawMessage) json.RawMessage {
	for element := range rawjson.Elements(list) {
		return element
	}
	return nil
}
