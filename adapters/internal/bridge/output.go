package bridge

import (
	"fmt"

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"strings"
)

// Output is what the model gets of a call.
type Output struct {
	// Text is never blank, which providers refuse.
	Text   string
	Media  []mcpruntime.Media
	Failed bool
	// Paused is set if the call has paused. The model must then get nothing yet.
	Paused *mcpruntime.PausedCall
}

func outputOf(result *mcpruntime.Result) Output {
	out := Output{Text: result.Text(), Failed: result.Err != nil, Paused: result.Paused}
	for _, block := range result.Content {
		if mimeType, data, ok := content.Media(block); ok {
			out.Media = append(out.Media, mcpruntime.Media{MIMEType: mimeType, Data: data})
		}
	}
	if strings.TrimSpace(out.Text) == "" {
		out.Text = "(no text)"
	}
	return out
}

// FlaggedText returns the text for a framework that has no field for failure.
func (o Output) FlaggedText() string {
	if o.Failed {
		return "The call failed.\n" + o.Text
	}
	return o.Text
}

// MediaLabel introduces a result's media in a user message. That is the one place
// where every provider of a framework takes it.
func MediaLabel(callID string) string {
	return fmt.Sprintf("[From the result of the tool call %s, not from the user.]", callID)
}
