package modelapi

import (
	"encoding/json"
	"regexp"
	"slices"
)

type bedrockRequest struct {
	ToolConfig *struct {
		Tools []struct {
			ToolSpec *struct {
				Name        string
				Description *string
			}
		}
	}
	Messages []struct {
		Role    string
		Content []bedrockBlock
	}
}

type bedrockBlock struct {
	Text                   *string
	JSON, ReasoningContent json.RawMessage
	Image, Document        *struct {
		Format, Name string
		Source       struct{ Bytes []byte }
	}
	ToolUse *struct {
		ToolUseID, Name string
		Input           json.RawMessage
	}
	ToolResult *struct {
		ToolUseID, Status string
		Content           []bedrockBlock
	}
}

// bedrock checks a Converse request for Claude.
func (c *checker) bedrock(req *bedrockRequest) {
	if req.ToolConfig != nil {
		c.require(len(req.ToolConfig.Tools) > 0, "toolConfig needs at least one tool")
		for _, tool := range req.ToolConfig.Tools {
			if tool.ToolSpec == nil { // a cachePoint
				continue
			}
			c.name(tool.ToolSpec.Name, 64)
			c.unique("tool name", tool.ToolSpec.Name)
			c.require(tool.ToolSpec.Description == nil || *tool.ToolSpec.Description != "", "a description is empty")
		}
	}
	c.require(len(req.Messages)%2 == 1, "a conversation must end with a user message")
	var open []string
	documents := 0
	for i, m := range req.Messages {
		c.at = i
		c.require(m.Role == []string{"user", "assistant"}[i%2], "a conversation must start with the user, and alternate between the roles")
		c.require(len(m.Content) > 0, "the content of a message is empty")
		hasText := slices.ContainsFunc(m.Content, func(b bedrockBlock) bool { return b.Text != nil })
		var calls, results []string
		for j, b := range m.Content {
			c.require(req.ToolConfig != nil || b.ToolUse == nil && b.ToolResult == nil, "toolConfig must be defined when using toolUse and toolResult")
			switch {
			case b.ToolUse != nil:
				c.name(b.ToolUse.Name, 64)
				c.unique("toolUseId", b.ToolUse.ToolUseID)
				c.object("toolUse.input", b.ToolUse.Input)
				calls = append(calls, b.ToolUse.ToolUseID)
			case b.ToolResult != nil:
				c.require(j == len(results), "toolResult blocks must come first")
				c.require(len(b.ToolResult.Content) > 0 || b.ToolResult.Status != "error", "the content cannot be empty when the status is error")
				for _, inner := range b.ToolResult.Content {
					c.require(b.ToolResult.Status != "error" || inner.Text != nil || inner.JSON != nil, "all content must be text if the status is error")
					documents += c.bedrockContent(inner)
				}
				results = append(results, b.ToolResult.ToolUseID)
			case b.ReasoningContent != nil:
				c.require(j < len(m.Content)-1, "reasoning cannot be the final block")
			default:
				c.require(b.Text != nil || m.Role == "user", "only the user's messages may hold images and documents")
				c.require(b.Document == nil || hasText, "a text block must be included when using documents")
				documents += c.bedrockContent(b)
			}
		}
		c.answers(open, results)
		open = calls
	}
	c.require(documents <= 5, "more than 5 documents in a request")
	c.require(c.images+documents <= 20, "too many images and documents: %d + %d > 20", c.images, documents)
	c.claudeImages()
}

var documentName = regexp.MustCompile(`^[\w()\[\]-]+( [\w()\[\]-]+)*$`)

// bedrockContent returns how many documents the block is.
func (c *checker) bedrockContent(b bedrockBlock) int {
	switch {
	case b.Text != nil:
		c.text(*b.Text)
	case b.Image != nil:
		c.image("image/"+b.Image.Format, b.Image.Source.Bytes, 3_750_000, "png", "jpeg", "gif", "webp")
	case b.Document != nil:
		c.unique("document name", b.Document.Name)
		c.require(documentName.MatchString(b.Document.Name) && len(b.Document.Source.Bytes) <= 4_500_000, "the document %q has a bad name or size", b.Document.Name)
		if b.Document.Format == "pdf" {
			c.pdf(b.Document.Source.Bytes)
		}
		return 1
	default:
		c.require(b.JSON != nil, "a block has none of the known keys")
	}
	return 0
}
