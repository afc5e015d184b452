package provider

import (
	"encoding/json"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// OpenAIChatOptions configures [OpenAIChat].
type OpenAIChatOptions struct {
	// Strict offers each tool in strict mode if its schema allows. False offers none so.
	Strict bool
	// TextOnly replaces all media in results with notes. False sends images and
	// PDFs in a user message after the results.
	TextOnly bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// OpenAIChat returns the dialect of OpenAI's Chat Completions API. Nil options
// mean the defaults.
func OpenAIChat(options *OpenAIChatOptions) *Dialect {
	o := orDefault(options)
	d := openAI("openai-chat", o.Strict, o.TextOnly)
	d.info.MaxTools = 128
	d.wire = chatWire{}
	return d
}

// maxChatDescription is the longest description that every deployment takes.
const maxChatDescription = 1024

type chatWire struct{}

func (chatWire) layout() layout { return layout{} }

func (chatWire) tools(catalog *mcpruntime.Catalog) []json.RawMessage {
	var functions []object
	for _, tool := range introduced(catalog.Tools()) {
		schema := schemaOf(tool)
		description, more := content.Page(tool.Description, 0, maxChatDescription)
		if more > 0 { // the schema's own description has no limit
			rest := paragraphs(tool.Description[more:], rawjson.StringAt(schema, "description"))
			schema = rawjson.Set(schema, "description", rawjson.Quote(rest))
		}
		function := object{"name": tool.Name, "parameters": schema, "strict": tool.Strict}.described(description)
		functions = append(functions, object{"type": "function", "function": function})
	}
	return encode(functions...)
}

func (w chatWire) results(_ *mcpruntime.Catalog, outcomes []outcome) []json.RawMessage {
	var messages []object
	var moved []part
	for _, o := range outcomes {
		text, media := o.flagged().split()
		if len(media) > 0 {
			text = paragraphs(text, "[This result's attachments follow in a user message.]")
			moved = append(append(moved, part{text: attachedTo(o.CallID)}), media...)
		}
		messages = append(messages, object{"role": "tool", "tool_call_id": o.CallID, "content": text})
	}
	if len(moved) > 0 {
		messages = append(messages, w.message(kindUser, moved))
	}
	return encode(messages...)
}

func (w chatWire) message(from kind, parts []part) object { return openAIMessage(w, from, parts) }

func (chatWire) block(p part) object {
	switch {
	case p.data == nil:
		return object{"type": "text", "text": p.text}
	case isImage(p.mimeType):
		return object{"type": "image_url", "image_url": object{"url": dataURL(p)}}
	}
	return object{"type": "file", "file": object{"filename": "result.pdf", "file_data": dataURL(p)}}
}

func (chatWire) reply(body json.RawMessage) ([]json.RawMessage, ending, bool) {
	choice := firstOf(rawjson.Get(body, "choices"))
	message := rawjson.Get(choice, "message")
	if message == nil {
		return nil, ending{}, false
	}
	end := endingAt(choice, "finish_reason", map[string]endKind{
		"stop": finished, "tool_calls": finished, "function_call": finished, "content_filter": failed,
		"eos": finished, "eos_token": finished, "end_turn": finished, "tool_use": finished, "error": failed, // of compatible servers
	})
	if refusal := rawjson.StringAt(message, "refusal"); refusal != "" {
		end = ending{kind: failed, reason: "refusal", message: refusal}
	}
	// An SDK's struct encodes these even when they are empty, and the API refuses them so.
	for key, required := range map[string]string{"function_call": "name", "audio": "id"} {
		if rawjson.StringAt(message, key, required) == "" {
			message = rawjson.Set(message, key, nil)
		}
	}
	return []json.RawMessage{rawjson.Set(message, "role", rawjson.Quote("assistant"))}, end, true
}

func (w chatWire) parse(message json.RawMessage) *node {
	from := rawjson.StringAt(message, "role")
	if from == "" || rawjson.Get(message, "parts") != nil {
		return nil
	}
	n := (&node{raw: message, kind: sideOf(from), text: rawjson.StringAt(message, "content")}).holdingAt(w.parseBlock, "content")
	switch {
	case n == nil:
	case from == "tool":
		n.as(kindResult, "tool_call_id")
	case from == "assistant":
		n = (&node{raw: message, kind: kindModel, text: n.allText()}).holdingAt(w.parseCall, "tool_calls")
		if len(n.children) == 0 && rawjson.Get(message, "tool_calls") != nil { // An empty list is refused.
			n.raw = rawjson.Set(message, "tool_calls", nil)
		}
	}
	return n
}

func (chatWire) parseCall(call json.RawMessage) *node {
	n := &node{raw: call}
	if rawjson.StringAt(call, "type") == "custom" || rawjson.Get(call, "function") == nil {
		n.as(kindCall, "id")
		n.foreign = true
		return n
	}
	return n.asCall(callPaths{id: []string{"id"}, name: []string{"function", "name"}, arguments: []string{"function", "arguments"}, quoted: true})
}

func (chatWire) parseBlock(block json.RawMessage) *node {
	n := &node{raw: block}
	switch kind := rawjson.StringAt(block, "type"); {
	case kind == "text" || kind == "refusal":
		n.kind, n.text = kindText, rawjson.StringAt(block, kind)
	case kind == "image_url":
		return n.asDataURL(rawjson.StringAt(block, kind, "url"))
	case kind == "file":
		return n.asDataURL(rawjson.StringAt(block, kind, "file_data"))
	case kind == "" || kind == "image" || strings.HasPrefix(kind, "tool_"):
		return nil
	}
	return n
}
