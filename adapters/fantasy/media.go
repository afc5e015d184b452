package fantasymcp

import (
	"encoding/json"
	"strings"

	"charm.land/fantasy"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
)

// attachments is the metadata of a result: the media that the result itself
// cannot hold. Hosts store it with their messages, so its JSON must not change.
type attachments struct {
	Files []attachment `json:"mcpmoor_media_v1"`
}

type attachment struct {
	MIMEType string `json:"mime_type"`
	Data     []byte `json:"data"`
}

// toolResponse returns a result in fantasy's form, which holds one image unless it is
// an error. The Google provider leaves out a result that has one.
func toolResponse(out bridge.Output, provider string) fantasy.ToolResponse {
	result, media := fantasy.NewTextResponse(out.Text), out.Media
	if len(media) > 0 && strings.HasPrefix(media[0].MIMEType, "image/") && !out.Failed && provider != "google" {
		result, media = fantasy.NewImageResponse(media[0].Data, media[0].MIMEType), media[1:]
	}
	result.Content, result.IsError = out.Text, out.Failed
	if len(media) == 0 {
		return result
	}
	var rest attachments
	for _, m := range media {
		rest.Files = append(rest.Files, attachment{m.MIMEType, m.Data})
	}
	return fantasy.WithResponseMetadata(result, rest)
}

// withAttachments returns the prompt with a user message after each run of results
// that has attachments.
func withAttachments(prompt fantasy.Prompt) fantasy.Prompt {
	var sent fantasy.Prompt
	var parts []fantasy.MessagePart
	for i, message := range prompt {
		sent = append(sent, message)
		for _, part := range message.Content {
			if result, ok := fantasy.AsMessagePart[fantasy.ToolResultPart](part); ok {
				parts = append(parts, attached(result)...)
			}
		}
		if len(parts) > 0 && (i+1 == len(prompt) || prompt[i+1].Role != fantasy.MessageRoleTool) {
			sent, parts = append(sent, fantasy.Message{Role: fantasy.MessageRoleUser, Content: parts}), nil
		}
	}
	return sent
}

func attached(result fantasy.ToolResultPart) []fantasy.MessagePart {
	var rest attachments
	if json.Unmarshal([]byte(result.ClientMetadata), &rest) != nil || len(rest.Files) == 0 {
		return nil // no metadata, or that of another tool
	}
	parts := []fantasy.MessagePart{fantasy.TextPart{Text: bridge.MediaLabel(result.ToolCallID)}}
	for _, file := range rest.Files {
		parts = append(parts, fantasy.FilePart{MediaType: file.MIMEType, Data: file.Data})
	}
	return parts
}
