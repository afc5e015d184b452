package einomcp

import (
	"encoding/base64"
	"strings"

	"github.com/cloudwego/eino/schema"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
)

// toolResult returns a result in eino's form: its text, and then its media.
func toolResult(out bridge.Output) *schema.ToolResult {
	parts := []schema.ToolOutputPart{{Type: schema.ToolPartTypeText, Text: out.FlaggedText()}}
	for _, media := range out.Media {
		common := schema.MessagePartCommon{MIMEType: media.MIMEType, Base64Data: new(base64.StdEncoding.EncodeToString(media.Data))}
		part := schema.ToolOutputPart{Type: schema.ToolPartTypeFile, File: &schema.ToolOutputFile{MessagePartCommon: common}}
		switch kind, _, _ := strings.Cut(media.MIMEType, "/"); kind {
		case "image":
			part = schema.ToolOutputPart{Type: schema.ToolPartTypeImage, Image: &schema.ToolOutputImage{MessagePartCommon: common}}
		case "audio":
			part = schema.ToolOutputPart{Type: schema.ToolPartTypeAudio, Audio: &schema.ToolOutputAudio{MessagePartCommon: common}}
		}
		parts = append(parts, part)
	}
	return &schema.ToolResult{Parts: parts}
}

// withMediaMoved returns the messages with each result as plain text, and the media
// of each run of results in a user message after it. Chat Completions, which most of
// eino's models speak, takes none in a result. It leaves the results of the agent's
// own tools as they are.
func withMediaMoved(messages []*schema.Message, own map[string]bool) []*schema.Message {
	var moved []*schema.Message
	var media []schema.MessageInputPart
	for i, message := range messages {
		if message.Role == schema.Tool && len(message.UserInputMultiContent) > 0 && !own[message.ToolName] {
			var parts []schema.MessageInputPart
			message, parts = split(message)
			media = append(media, parts...)
		}
		moved = append(moved, message)
		if len(media) > 0 && (i+1 == len(messages) || messages[i+1].Role != schema.Tool) {
			moved, media = append(moved, &schema.Message{Role: schema.User, UserInputMultiContent: media}), nil
		}
	}
	return moved
}

// split returns a copy of a result that has only its text, and its media with a label.
func split(result *schema.Message) (*schema.Message, []schema.MessageInputPart) {
	var texts []string
	media := []schema.MessageInputPart{{Type: schema.ChatMessagePartTypeText, Text: bridge.MediaLabel(result.ToolCallID)}}
	for _, part := range result.UserInputMultiContent {
		if part.Type == schema.ChatMessagePartTypeText {
			texts = append(texts, part.Text)
		} else {
			media = append(media, part)
		}
	}
	plain := *result
	plain.Content, plain.UserInputMultiContent = strings.Join(texts, "\n"), nil
	if len(media) == 1 {
		return &plain, nil
	}
	return &plain, media
}
