package modelapi

import (
	"encoding/json"
	"slices"
)

type anthropicRequest struct {
	Tools []struct {
		Name         string
		DeferLoading bool            `json:"defer_loading"`
		InputSchema  json.RawMessage `json:"input_schema"`
	}
	Messages []struct {
		Role    string
		Content content[anthropicBlock]
	}
}

type anthropicBlock struct {
	Type, Text, ID, Name, Signature string
	ToolUseID                       string `json:"tool_use_id"`
	ToolName                        string `json:"tool_name"`
	IsError                         bool   `json:"is_error"`
	Input                           json.RawMessage
	Content                         content[anthropicBlock]
	Source                          struct {
		MediaType string `json:"media_type"`
		Data      []byte
	}
}

func (c *checker) anthropic(req *anthropicRequest) {
	var declared, open []string
	loaded := len(req.Tools) == 0
	for _, tool := range req.Tools {
		c.name(tool.Name, 128)
		c.unique("tool name", tool.Name)
		c.object("input_schema", tool.InputSchema)
		declared, loaded = append(declared, tool.Name), loaded || !tool.DeferLoading
	}
	c.require(loaded, "all tools have defer_loading set")
	c.require(len(req.Messages) > 0 && req.Messages[len(req.Messages)-1].Role == "user", "the conversation must end with a user message")
	for i, m := range req.Messages {
		c.at = i
		if m.Content.text != nil {
			m.Content.blocks = []anthropicBlock{{Type: "text", Text: *m.Content.text}}
		}
		c.require(m.Role == "user" || m.Role == "assistant", "unexpected role %q", m.Role)
		c.require(len(m.Content.blocks) > 0, "all messages must have non-empty content")
		var calls, results []string
		for j, b := range m.Content.blocks {
			switch b.Type {
			case "tool_use":
				c.require(m.Role == "assistant" && len(req.Tools) > 0, "tool_use needs the assistant's role, and tools")
				c.unique("tool_use id", b.ID)
				c.name(b.ID, 256)
				c.object("tool_use.input", b.Input)
				calls = append(calls, b.ID)
			case "tool_result":
				c.require(m.Role == "user" && j == len(results), "tool_result blocks must come first in a user message")
				c.anthropicResult(b, declared)
				results = append(results, b.ToolUseID)
			case "thinking":
				c.require(b.Signature != "" && j < len(m.Content.blocks)-1, "thinking needs a signature, and cannot be the final block")
			default:
				c.require(b.Type == "text" || m.Role == "user", "%s blocks are not permitted in assistant turns", b.Type)
				c.anthropicContent(b)
			}
		}
		c.answers(open, results)
		open = calls
	}
	c.claudeImages()
}

func (c *checker) anthropicResult(result anthropicBlock, declared []string) {
	blocks := result.Content.blocks
	for _, b := range blocks {
		c.require(b.Type == "text" || !result.IsError, "all content must be type text if is_error is true")
		c.require((b.Type == "tool_reference") == (blocks[0].Type == "tool_reference"), "tool references cannot be mixed with other content")
		if b.Type == "tool_reference" {
			c.require(slices.Contains(declared, b.ToolName), "tool reference %q not found in available tools", b.ToolName)
		} else {
			c.anthropicContent(b)
		}
	}
}

func (c *checker) anthropicContent(b anthropicBlock) {
	switch b.Type {
	case "text":
		c.text(b.Text)
	case "image":
		c.image(b.Source.MediaType, b.Source.Data, 5<<20*3/4, "png", "jpeg", "gif", "webp")
	case "document":
		c.pdf(b.Source.Data)
	default:
		c.require(false, "unknown block type %q", b.Type)
	}
}
