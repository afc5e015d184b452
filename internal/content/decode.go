// Package content turns a server's result into content blocks, and fits those
// to what a model can take.
package content

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Decoded is a tool's result. Structured and Meta point into the input.
type Decoded struct {
	// Blocks includes Structured, by [WithStructured].
	Blocks           []mcp.Content
	Structured, Meta json.RawMessage
	IsError          bool
}

// Decode reads the result of tools/call, which must be valid JSON. A block that
// cannot be understood becomes a note, and a field of the wrong type is ignored.
func Decode(result json.RawMessage) Decoded {
	var d Decoded
	var blocks, legacy json.RawMessage
	for key, value := range rawjson.Members(result) {
		if rawjson.IsNull(value) {
			continue
		}
		switch key {
		case "content":
			blocks = value
		case "structuredContent":
			d.Structured = value
		case "toolResult":
			legacy = value
		case "isError":
			d.IsError = string(value) == "1" || bytes.EqualFold(bytes.Trim(value, `"`), []byte("true"))
		case "_meta":
			if rawjson.IsObject(value) {
				d.Meta = value
			}
		}
	}
	if !rawjson.IsObject(result) && !rawjson.IsNull(result) {
		blocks = result
	}
	d.Blocks = decodeEach(blocks, (*decoder).block)
	if len(d.Blocks) == 0 && legacy != nil {
		d.addLegacy(legacy)
	}
	d.Blocks = WithStructured(d.Blocks, d.Structured)
	return d
}

// addLegacy reads toolResult, which is any JSON, and often a whole result.
func (d *Decoded) addLegacy(value json.RawMessage) {
	if blocks := rawjson.Get(value, "content"); rawjson.IsArray(blocks) {
		failed, _ := rawjson.Bool(rawjson.Get(value, "isError"))
		d.Blocks, d.IsError = decodeEach(blocks, (*decoder).block), d.IsError || failed
		return
	}
	d.Blocks = []mcp.Content{&mcp.TextContent{Text: asText(value)}}
}

// DecodeResource reads the result of resources/read as embedded resources, as
// leniently as [Decode].
func DecodeResource(result json.RawMessage) []mcp.Content {
	return decodeEach(rawjson.Get(result, "contents"), (*decoder).resource)
}

// Decoded values can be many times the size of their JSON, so their number is
// bounded. The host still has the raw result.
const (
	maxDecoded    = 10_000
	maxExtraBytes = 1 << 20 // of all the blocks' _meta, annotations and icons
)

// A decoder decodes the blocks of one result.
type decoder struct{ extraBytes int }

// decodeEach decodes a list, or a single item that should have been in one. Past
// maxDecoded it joins the text of the rest, and counts what has none.
func decodeEach(list json.RawMessage, decode func(*decoder, json.RawMessage) mcp.Content) []mcp.Content {
	if list == nil {
		return nil
	}
	d := new(decoder)
	if !rawjson.IsArray(list) {
		return []mcp.Content{decode(d, list)}
	}
	var blocks []mcp.Content
	var rest strings.Builder
	others := 0
	for item := range rawjson.Elements(list) {
		if len(blocks) < maxDecoded {
			blocks = append(blocks, decode(d, item))
		} else if text := rawjson.Get(item, "text"); text != nil {
			rest.WriteString("\n" + asText(text))
		} else {
			others++
		}
	}
	if rest.Len() > 0 {
		blocks = append(blocks, &mcp.TextContent{Text: rest.String()[1:]})
	}
	if others > 0 {
		blocks = append(blocks, note("%d more blocks, since a result may have %d", others, maxDecoded))
	}
	return blocks
}

// fields is the members that blocks and resources have. Each is nil if absent or null.
type fields struct {
	kind, text, data, blob, mimeType, resource json.RawMessage
	uri, name, title, description, size, icons json.RawMessage
	annotations, meta                          json.RawMessage
}

func (f *fields) read(object json.RawMessage) {
	for key, value := range rawjson.Members(object) {
		if rawjson.IsNull(value) {
			continue
		}
		switch key {
		case "type":
			f.kind = value
		case "text":
			f.text = value
		case "data":
			f.data = value
		case "blob":
			f.blob = value
		case "mimeType", "mime_type":
			f.mimeType = value
		case "resource":
			f.resource = value
		case "uri":
			f.uri = value
		case "name":
			f.name = value
		case "title":
			f.title = value
		case "description":
			f.description = value
		case "size":
			f.size = value
		case "icons":
			f.icons = value
		case "annotations":
			f.annotations = value
		case "_meta":
			f.meta = value
		}
	}
}

func (d *decoder) block(block json.RawMessage) mcp.Content {
	if rawjson.IsNull(block) {
		return note("a null block")
	}
	if !rawjson.IsObject(block) {
		return &mcp.TextContent{Text: asText(block)}
	}
	var f fields
	f.read(block)
	meta, annotations := optional[mcp.Meta](d, f.meta), optional[*mcp.Annotations](d, f.annotations)
	kind := "text"
	if string(f.kind) != `"text"` {
		kind = str(f.kind)
	}
	switch kind {
	case "image", "audio":
		data, mimeType, ok := decodeBytes(f.data, str(f.mimeType))
		if !ok {
			return note("an %s block%.100s whose data is not base64", kind, bracketed(mimeType))
		}
		if kind == "audio" {
			return &mcp.AudioContent{Data: data, MIMEType: mimeType, Meta: meta, Annotations: annotations}
		}
		return &mcp.ImageContent{Data: data, MIMEType: mimeType, Meta: meta, Annotations: annotations}
	case "resource":
		if f.resource == nil {
			f.resource = block // some servers put the resource's fields in the block
		}
		decoded := d.resource(f.resource)
		if embedded, ok := decoded.(*mcp.EmbeddedResource); ok {
			embedded.Meta, embedded.Annotations = meta, annotations
		}
		return decoded
	case "resource_link":
		link := &mcp.ResourceLink{
			URI: str(f.uri), Name: str(f.name), Title: str(f.title), Description: str(f.description),
			MIMEType: str(f.mimeType), Icons: optional[[]mcp.Icon](d, f.icons), Meta: meta, Annotations: annotations,
		}
		if size, err := strconv.ParseInt(string(f.size), 10, 64); err == nil {
			link.Size = &size
		}
		if link.URI == "" {
			return note("a resource link%.100s with no URI", bracketed(link.Name))
		}
		return link
	}
	switch {
	case f.text != nil:
		return &mcp.TextContent{Text: asText(f.text), Meta: meta, Annotations: annotations}
	case kind == "":
		return &mcp.TextContent{Text: string(block)} // data that was put where blocks belong
	case kind == "text":
		return note("a text block with no text")
	}
	return note("a block of the unknown type %.100q", kind)
}

func (d *decoder) resource(resource json.RawMessage) mcp.Content {
	if text, ok := rawjson.String(resource); ok {
		return &mcp.TextContent{Text: text}
	}
	var f fields
	f.read(resource)
	r := &mcp.ResourceContents{URI: str(f.uri), MIMEType: str(f.mimeType), Text: asText(f.text), Meta: optional[mcp.Meta](d, f.meta)}
	if f.text == nil && f.blob == nil {
		return note("a resource%.300s with no content", bracketed(r.URI))
	}
	if f.blob != nil && r.Text == "" {
		var ok bool
		if r.Blob, r.MIMEType, ok = decodeBytes(f.blob, r.MIMEType); !ok {
			return note("a resource%.300s whose blob is not base64", bracketed(r.URI))
		}
	}
	return &mcp.EmbeddedResource{Resource: r}
}

func str(value json.RawMessage) string {
	s, _ := rawjson.String(value)
	return s
}

// asText returns the text of a string, and the JSON of anything else.
func asText(value json.RawMessage) string {
	if s, ok := rawjson.String(value); ok {
		return s
	}
	return string(value)
}

// optional decodes a field that is not worth failing for.
func optional[T any](d *decoder, value json.RawMessage) (zero T) {
	if value == nil || d.extraBytes+len(value) > maxExtraBytes {
		return zero
	}
	d.extraBytes += len(value)
	var decoded T
	dec := json.NewDecoder(bytes.NewReader(value))
	dec.UseNumber()
	if dec.Decode(&decoded) != nil {
		return zero
	}
	return decoded
}

// decodeBytes reads a JSON string of base64 in either alphabet, padded or not,
// or a data URL, whose type stands in for a missing one.
func decodeBytes(value json.RawMessage, declared string) (data []byte, mimeType string, ok bool) {
	text, ok := rawjson.String(value)
	if !ok {
		return nil, declared, false
	}
	if rest, isURL := strings.CutPrefix(text, "data:"); isURL {
		header, body, found := strings.Cut(rest, ";base64,")
		if !found {
			return nil, declared, false
		}
		if text = body; declared == "" {
			declared = strings.Clone(header)
		}
	}
	text = strings.ReplaceAll(strings.TrimRight(text, "= \r\n"), " ", "")
	data, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		data, err = base64.RawURLEncoding.DecodeString(text)
	}
	return data, declared, err == nil
}
