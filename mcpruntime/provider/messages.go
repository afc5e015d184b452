package provider

import (
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// What the user is made to say where an API wants the user to speak first or last.
const (
	beginning = "(The conversation begins.)"
	goOn      = "(Go on.)"
)

// User returns the user's words as a message, or nothing if they are blank.
func (d *Dialect) User(text string) []json.RawMessage {
	return d.messages([]*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: text}}})
}

// Prompt returns a server's prompt as messages to append to the conversation, as
// for a slash command. Its text shares the Session's budget for one result, and
// its media follows the rules for results.
//
// The messages begin and end with the user's, and media in the assistant's is
// given by the user, since the APIs take no other form.
func (d *Dialect) Prompt(session *mcpruntime.Session, prompt []*mcp.PromptMessage) []json.RawMessage {
	return d.messages(session.ShapeMessages(prompt))
}

// Resource returns the contents of a resource as a user's message, as for an
// @-mention, under the same budget and rules as [Dialect.Prompt].
func (d *Dialect) Resource(session *mcpruntime.Session, contents []*mcp.ResourceContents) []json.RawMessage {
	prompt := make([]*mcp.PromptMessage, len(contents))
	for i, c := range contents {
		prompt[i] = &mcp.PromptMessage{Role: "user", Content: &mcp.EmbeddedResource{Resource: c}}
	}
	return d.Prompt(session, prompt)
}

func (d *Dialect) messages(prompt []*mcp.PromptMessage) []json.RawMessage {
	turns := [][]part{nil} // the user's, the model's, the user's, and so on
	var used load
	for _, m := range prompt {
		parts := d.parts([]mcp.Content{m.Content}, &used)
		byModel := m.Role == "assistant" && !slices.ContainsFunc(parts, func(p part) bool { return p.data != nil })
		if modelIsLast := len(turns)%2 == 0; parts != nil && byModel != modelIsLast {
			turns = append(turns, nil)
		}
		turns[len(turns)-1] = append(turns[len(turns)-1], parts...)
	}
	switch {
	case turns[0] == nil && len(turns) == 1:
		return nil
	case turns[0] == nil:
		turns[0] = []part{{text: beginning}}
	}
	if len(turns)%2 == 0 {
		turns = append(turns, []part{{text: goOn}})
	}
	messages := make([]json.RawMessage, len(turns))
	for i, parts := range turns {
		messages[i] = d.wire.message([]kind{kindUser, kindModel}[i%2], parts).encode()
	}
	return messages
}
