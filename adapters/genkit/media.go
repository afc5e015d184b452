package genkitmcp

import (
	"encoding/base64"
	"slices"

	"github.com/firebase/genkit/go/ai"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
)

// toolResponse returns a result in Genkit's form, which has no field for failure.
// The text is in an object because Genkit takes no other response to an interrupt.
func toolResponse(out bridge.Output) *ai.MultipartToolResponse {
	response := &ai.MultipartToolResponse{Output: map[string]any{"output": out.FlaggedText()}}
	for _, media := range out.Media {
		url := "data:" + media.MIMEType + ";base64," + base64.StdEncoding.EncodeToString(media.Data)
		response.Content = append(response.Content, ai.NewMediaPart(media.MIMEType, url))
	}
	return response
}

// withImagesMoved returns the messages with the images of each message of results in
// a user message after it. Only the Google plugin sends the media of a result, and
// the others would take a document for an image. It leaves the results of the agent's
// own tools as they are.
func withImagesMoved(messages []*ai.Message, own map[string]bool) []*ai.Message {
	var moved []*ai.Message
	for _, message := range messages {
		var images []*ai.Part
		results := *message
		results.Content = slices.Clone(message.Content)
		for i, part := range message.Content {
			if r := part.ToolResponse; r != nil && !own[r.Name] && slices.ContainsFunc(r.Content, (*ai.Part).IsImage) {
				images = append(images, ai.NewTextPart(bridge.MediaLabel(r.Ref)))
				images = append(images, slices.DeleteFunc(slices.Clone(r.Content), func(p *ai.Part) bool { return !p.IsImage() })...)
				rest := *r
				rest.Content = slices.DeleteFunc(slices.Clone(r.Content), (*ai.Part).IsImage)
				results.Content[i] = new(*part)
				results.Content[i].ToolResponse = &rest
			}
		}
		moved = append(moved, &results)
		if len(images) > 0 {
			moved = append(moved, ai.NewUserMessage(images...))
		}
	}
	return moved
}
