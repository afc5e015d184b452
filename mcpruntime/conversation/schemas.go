package conversation

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const defaultPageSize = 20

// A definition is a tool as clients see it.
type definition struct {
	name, description string
	readOnly          bool
	input, output     json.RawMessage
}

func (d definition) tool() *mcp.Tool {
	return &mcp.Tool{
		Name: d.name, Description: d.description, InputSchema: d.input, OutputSchema: d.output,
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: d.readOnly},
	}
}

func inputSchema(properties string, required ...string) json.RawMessage {
	return fmt.Appendf(nil, `{"type": "object", "properties": {%s}, "required": %s, "additionalProperties": false}`, properties, array(required))
}

// outputSchema also admits an error, because some clients check the structured content of those too.
func outputSchema(properties string, required ...string) json.RawMessage {
	return fmt.Appendf(nil, `{"type": "object", "properties": {%s,
		"error": {"type": "object", "properties": {"code": {"type": "string"}, "message": {"type": "string"}}, "required": ["code", "message"]}
	}, "anyOf": [{"required": %s}, {"required": ["error"]}]}`, properties, array(required))
}

func array[S ~string](values []S) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = `"` + string(value) + `"`
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func settingsProperties() string {
	return fmt.Sprintf(`
		"model": {"type": "string", "maxLength": 256},
		"cwd": {"type": "string", "maxLength": 4096, "description": "The agent's working directory."},
		"approvalPolicy": {"type": "string", "enum": %s, "description": "When the agent asks before acting. The host may refuse a value."},
		"sandbox": {"type": "string", "enum": %s, "description": "What the agent may touch. The host may refuse a value."},
		"config": {"type": "object", "description": "Further settings, which the agent defines."},
		"profile": {"type": "string", "maxLength": 256, "description": "A named set of the agent's settings."},
		"instructions": {"type": "string", "description": "Standing instructions for the model."}`,
		array(approvalPolicies), array(sandboxes))
}

func createTool() definition {
	return definition{
		name:        "conversationCreate",
		description: "Start a conversation with the agent. Its answers arrive through conversationStream.",
		input:       inputSchema(`"prompt": {"type": "string", "description": "A first message to send at once."},` + settingsProperties()),
		output:      outputSchema(`"conversationId": {"type": "string"}, "messageId": {"type": "string", "description": "The prompt's."}`, "conversationId"),
	}
}

func listTool() definition {
	return definition{
		name:        "conversationsList",
		description: "List your conversations, newest first.",
		readOnly:    true,
		input: inputSchema(fmt.Sprintf(`
			"limit": {"type": "integer", "minimum": 1, "maximum": 100, "default": %d},
			"cursor": {"type": "string", "description": "The nextCursor of the previous page."}`, defaultPageSize)),
		output: outputSchema(`
			"conversations": {"type": "array", "items": {"type": "object", "properties": {
				"conversationId": {"type": "string"},
				"createdAt": {"type": "string", "format": "date-time"},
				"title": {"type": "string", "description": "The start of the first message."},
				"lastMessageId": {"type": "string"},
				"lastSeq": {"type": "integer"},
				"running": {"type": "boolean"}
			}, "required": ["conversationId", "createdAt", "lastSeq", "running"]}},
			"nextCursor": {"type": "string", "description": "Absent on the last page."}`, "conversations"),
	}
}

func sendTool() definition {
	return definition{
		name: "conversationSendMessage",
		description: "Send a message. This returns at once, and the answer arrives through conversationStream. " +
			"Settings that are left out come from the parent message.",
		input: inputSchema(`
			"conversationId": {"type": "string"},
			"content": {"type": "array", "minItems": 1, "maxItems": 256, "items": {"type": "object", "properties": {
				"type": {"type": "string", "enum": ["text", "image", "file"]},
				"text": {"type": "string"},
				"url": {"type": "string", "description": "Where an image or a file is."},
				"fileId": {"type": "string", "maxLength": 1024, "description": "An uploaded image or file, in place of url."},
				"detail": {"type": "string", "enum": ["low", "high", "auto"], "description": "For an image."},
				"data": {"type": "string", "description": "A file's bytes in base64, in place of url."},
				"name": {"type": "string", "maxLength": 255, "description": "A file's name."}
			}, "required": ["type"], "additionalProperties": false}},
			"parentMessageId": {"type": "string", "description": "The message to follow, by default the last. An earlier one starts a branch."},`+
			settingsProperties(), "conversationId", "content"),
		output: outputSchema(`"messageId": {"type": "string"}, "parentMessageId": {"type": "string"}`, "messageId"),
	}
}

func streamTool() definition {
	return definition{
		name: "conversationStream",
		description: "Follow a conversation: its past events, then live ones, in the _meta of this call's progress notifications. " +
			"The call needs a progress token, and stays open until it is cancelled or another stream of the conversation begins.",
		readOnly: true,
		input: inputSchema(`
			"conversationId": {"type": "string"},
			"afterSeq": {"type": "integer", "minimum": 0, "description": "Leave out the events up to this one, to resume a stream."}`, "conversationId"),
		output: outputSchema(`
			"reason": {"type": "string", "description": "superseded, deleted, interrupted or closed."},
			"lastSeq": {"type": "integer", "description": "The last event that this stream sent."}`, "reason", "lastSeq"),
	}
}

func deleteTool() definition {
	return definition{
		name:        "conversationDelete",
		description: "Delete a conversation for good, and cancel its turns.",
		input:       inputSchema(`"conversationId": {"type": "string"}`, "conversationId"),
		output:      outputSchema(`"conversationId": {"type": "string"}`, "conversationId"),
	}
}
