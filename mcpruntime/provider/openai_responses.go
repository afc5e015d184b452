package provider

import (
	"cmp"
	"encoding/json"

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
		media: mediaRules{maxBytes: imagesAndPDF(15_000_000, 30_000_000)}.unless(textOnly),
	}
	if strict {
		d.strict = schemafit.OpenAIStrict
	}
	return d
}

type responsesWire struct{ native bool }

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

func (responsesWire) calls(catalog *mcpruntime.Catalog, reply json.RawMessage) ([]*mcpruntime.Call, bool) {
	output := rawjson.Get(reply, "output")
	var calls []*mcpruntime.Call
	for item := range rawjson.Elements(output) {
		call := &mcpruntime.Call{ID: text(item, "call_id"), Arguments: openAIArguments(item)}
		switch kind := text(item, "type"); {
		case kind == "function_call":
			call.Name = catalogName(catalog, text(item, "namespace"), text(item, "name"))
		case kind == "tool_search_call" && text(item, "execution") == "client":
			call.Name = mcpruntime.SearchToolName
		default:
			continue
		}
		calls = append(calls, call)
	}
	return calls, rawjson.IsArray(output)
}

// openAIArguments reads arguments, which are mostly JSON inside a string.
func openAIArguments(call json.RawMessage) json.RawMessage {
	arguments := rawjson.Get(call, "arguments")
	if inner, ok := rawjson.String(arguments); ok {
		return json.RawMessage(inner)
	}
	return arguments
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
			items = append(items, object{"type": "function_call_output", "call_id": o.CallID, "output": responsesOutput(o.flagged())})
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

// responsesOutput is a string, or a list if there is media.
func responsesOutput(o outcome) any {
	if text, media := o.split(); len(media) == 0 {
		return text
	}
	output := make([]object, len(o.parts))
	for i, p := range o.parts {
		switch {
		case p.data == nil:
			output[i] = object{"type": "input_text", "text": p.text}
		case isImage(p.mimeType):
			output[i] = object{"type": "input_image", "image_url": dataURL(p)}
		default:
			output[i] = object{"type": "input_file", "filename": "result.pdf", "file_data": dataURL(p)}
		}
	}
	return output
}
