package provider

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/schemafit"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// OpenAIResponsesOptions configures [OpenAIResponses].
type OpenAIResponsesOptions struct {
	// Strict offers each tool in strict mode if its schema allows. False offers none so.
	Strict bool
	// TextOnly replaces all media in results with notes. False sends images and PDFs.
	TextOnly bool
	// NoNativeDeferral offers only plain functions, the search tool among them,
	// for models and compatible servers that have no namespaces or tool search.
	// False uses both.
	NoNativeDeferral bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// OpenAIResponses returns the dialect of OpenAI's Responses API. Nil options
// mean the defaults.
func OpenAIResponses(options *OpenAIResponsesOptions) *Dialect {
	o := orDefault(options)
	d := openAI("openai", o.Strict, o.TextOnly)
	d.info.Name += when(o.NoNativeDeferral, "+no-native-deferral")
	d.wire = responsesWire{native: !o.NoNativeDeferral}
	if !o.NoNativeDeferral {
		d.names.maxLocalBytes = 128
	}
	return d
}

// openAI is what OpenAI's two APIs have in common.
func openAI(name string, strict, textOnly bool) *Dialect {
	d := &Dialect{
		info:  mcpruntime.DialectInfo{Name: name + when(strict, "-strict") + when(textOnly, "+text-only")},
		rules: schemafit.OpenAI,
		names: nameRules{maxBytes: 64},
		media: mediaRules{
			maxBytes: imagesAndPDF(15_000_000, 30_000_000), stillGIF: true,
			request: load{attachments: 500, bytes: 32_000_000},
		}.unless(textOnly),
	}
	if strict {
		d.strict = schemafit.OpenAIStrict
	}
	return d
}

// openAIMessage gives text alone as a string, which every role may hold.
func openAIMessage(w wire, from kind, parts []part) object {
	if text, media := (outcome{parts: parts}).split(); len(media) == 0 {
		return object{"role": role(from), "content": text}
	}
	return object{"role": role(from), "content": blocksOf(w, parts)}
}

type responsesWire struct{ native bool }

func (responsesWire) layout() layout { return layout{} }

// responsesFunction always gives strict: without it the API would try strict
// mode, and make every argument required.
func responsesFunction(name string, tool mcpruntime.Tool) object {
	return object{"type": "function", "name": name, "parameters": schemaOf(tool), "strict": tool.Strict}.described(tool.Description)
}

func (w responsesWire) tools(catalog *mcpruntime.Catalog) []json.RawMessage {
	if w.native {
		// A found tool enters through its search's output, so the list never changes.
		return encode(inNamespaces(loaded(catalog))...)
	}
	var functions []object
	for _, tool := range introduced(catalog.Tools()) {
		functions = append(functions, responsesFunction(tool.Name, tool))
	}
	return encode(functions...)
}

func inNamespaces(tools []mcpruntime.Tool) []object {
	entries := []object{}
	members := map[string]*[]object{}
	for _, tool := range tools {
		switch {
		case tool.Name == mcpruntime.SearchToolName:
			entries = append(entries,
				object{"type": "tool_search", "execution": "client", "parameters": schemaOf(tool)}.described(tool.Description))
		case tool.Namespace == "":
			entries = append(entries, responsesFunction(tool.Name, tool))
		default:
			list := members[tool.Namespace]
			if list == nil {
				list = new([]object)
				members[tool.Namespace] = list
				description := cmp.Or(instructions(tool), "The tools of "+tool.Namespace+".")
				entries = append(entries, object{"type": "namespace", "name": tool.Namespace, "description": description, "tools": list})
			}
			*list = append(*list, responsesFunction(tool.LocalName, tool).with(tool.Deferred, "defer_loading", true))
		}
	}
	return entries
}

func catalogName(catalog *mcpruntime.Catalog, namespace, name string) string {
	if namespace == "" {
		return name
	}
	joined := namespace + "__" + name
	if tool, ok := catalog.Lookup(joined); ok && tool.Namespace == namespace {
		return joined
	}
	for _, tool := range catalog.All() { // another naming scheme may join them otherwise
		if tool.Namespace == namespace && tool.LocalName == name {
			return tool.Name
		}
	}
	return joined
}

func (w responsesWire) results(catalog *mcpruntime.Catalog, outcomes []outcome) []json.RawMessage {
	var items, remarks []object
	for _, o := range outcomes {
		if !w.native || o.Name != mcpruntime.SearchToolName {
			o = o.flagged()
			text, media := o.split()
			items = append(items, object{"type": "function_call_output", "call_id": o.CallID, "output": text}.
				with(media != nil, "output", blocksOf(w, o.parts)))
			continue
		}
		items = append(items, object{
			"type": "tool_search_output", "execution": "client", "status": "completed",
			"call_id": o.CallID, "tools": inNamespaces(found(catalog, o)),
		})
		if o.Err != nil { // a search's output has no place for text
			why, _ := o.split()
			remarks = append(remarks, object{"role": "user", "content": "The tool search " + o.CallID + " failed: " + why})
		}
	}
	return encode(append(items, remarks...)...)
}

func (w responsesWire) message(from kind, parts []part) object {
	message := openAIMessage(w, from, parts)
	blocks, _ := message["content"].([]object)
	for _, block := range blocks {
		block.with(block["type"] == "input_image", "detail", "auto") // A message requires it, unlike a result.
	}
	return message
}

func (responsesWire) block(p part) object {
	switch {
	case p.data == nil:
		return object{"type": "input_text", "text": p.text}
	case isImage(p.mimeType):
		return object{"type": "input_image", "image_url": dataURL(p)}
	}
	return object{"type": "input_file", "filename": "result.pdf", "file_data": dataURL(p)}
}

func (responsesWire) reply(body json.RawMessage) ([]json.RawMessage, ending, bool) {
	end := endingAt(body, "status", map[string]endKind{"completed": finished, "failed": failed, "cancelled": failed})
	if reason := rawjson.StringAt(body, "incomplete_details", "reason"); reason != "" {
		end = ending{kind: cutOff, reason: reason}
	}
	if end.message = rawjson.StringAt(body, "error", "message"); end.reason == "content_filter" {
		end.kind = failed
	}
	items := elementsAt(body, "output")
	for _, item := range items {
		for _, block := range elementsAt(item, "content") {
			if refusal := rawjson.StringAt(block, "refusal"); refusal != "" {
				end = ending{kind: failed, reason: "refusal", message: refusal}
			}
		}
	}
	return items, end, rawjson.IsArray(rawjson.Get(body, "output")) || end.kind == failed
}

func (w responsesWire) parse(item json.RawMessage) *node {
	n := &node{raw: item}
	status := rawjson.StringAt(item, "status")
	n.unfinished = status == "incomplete" || status == "in_progress"
	switch kind, from := rawjson.StringAt(item, "type"), rawjson.StringAt(item, "role"); {
	case kind == "" || kind == "message":
		if from == "" || from == "tool" || rawjson.Get(item, "parts") != nil || rawjson.Get(item, "tool_calls") != nil {
			return nil
		}
		n.kind, n.text = sideOf(from), rawjson.StringAt(item, "content")
		return n.holdingAt(w.parseBlock, "content")
	case kind == "reasoning":
		n.kind = kindThought
	case kind == "function_call":
		n.namespace = rawjson.StringAt(item, "namespace")
		return n.asCall(callPaths{id: []string{"call_id"}, name: []string{"name"}, arguments: []string{"arguments"}, quoted: true})
	case kind == "function_call_output":
		n.as(kindResult, "call_id")
		n.text = rawjson.StringAt(item, "output")
		return n.holdingAt(w.parseBlock, "output")
	case kind == "tool_search_call" && rawjson.StringAt(item, "execution") == "client":
		n.as(kindCall, "call_id")
		n.name, n.search, n.arguments = mcpruntime.SearchToolName, true, unquoted(rawjson.Get(item, "arguments"))
	case kind == "tool_search_output" && rawjson.StringAt(item, "execution") == "client":
		n.as(kindResult, "call_id")
		n.search = true
	}
	return n
}

func (responsesWire) parseBlock(block json.RawMessage) *node {
	n := &node{raw: block}
	switch kind := rawjson.StringAt(block, "type"); {
	case kind == "input_text" || kind == "output_text":
		n.kind, n.text = kindText, rawjson.StringAt(block, "text")
	case kind == "input_image":
		return n.asDataURL(rawjson.StringAt(block, "image_url"))
	case kind == "input_file":
		return n.asDataURL(rawjson.StringAt(block, "file_data"))
	case kind == "" || kind == "image" || strings.HasPrefix(kind, "tool_"):
		return nil
	}
	return n
}
