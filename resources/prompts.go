package resources

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	maxCompletions  = 100    // the protocol's limit on the values of one completion
	maxPromptBlocks = 10_000 // as many as content.Decode takes one for one
)

// PromptRequest names a prompt to fill in.
type PromptRequest struct {
	// Server and Name are required.
	Server, Name string
	// Arguments fill the prompt's parameters. Nil means none.
	Arguments map[string]string
}

// PromptResult is a prompt, filled in.
type PromptResult struct {
	// Description may be empty.
	Description string
	// Messages are in order. Content that cannot be decoded becomes a short note,
	// and any role but "assistant" becomes "user". Past 10,000, a note counts the rest.
	Messages []*mcp.PromptMessage
	// Raw is the server's result.
	Raw json.RawMessage
}

// GetPrompt gets a prompt. It counts in the conversation's attribution.
func (c *Client) GetPrompt(ctx context.Context, req *PromptRequest) (*PromptResult, error) {
	if req == nil || req.Server == "" || req.Name == "" {
		return nil, failf(mcpruntime.ErrInvalidArguments, "getting a prompt needs a server and a name")
	}
	raw, err := c.send(ctx, req.Server, "prompts/get", &mcp.GetPromptParams{Name: req.Name, Arguments: req.Arguments})
	if err != nil {
		return nil, err
	}
	return decodePrompt(raw), nil
}

// decodePrompt decodes the blocks of all the messages at once, so that they share
// the bounds of one result.
func decodePrompt(raw json.RawMessage) *PromptResult {
	var roles []mcp.Role
	var blocks [][]byte
	others := 0
	for message := range rawjson.Elements(rawjson.Get(raw, "messages")) {
		role := mcp.Role("user")
		if text(message, "role") == "assistant" {
			role = "assistant"
		}
		list := rawjson.Get(message, "content")
		if !rawjson.IsArray(list) {
			list = fmt.Appendf(nil, "[%s]", list)
		}
		for block := range rawjson.Elements(list) {
			if len(blocks) < maxPromptBlocks {
				roles, blocks = append(roles, role), append(blocks, block)
			} else {
				others++
			}
		}
	}
	result := &PromptResult{Description: text(raw, "description"), Raw: raw}
	for i, block := range content.Decode(fmt.Appendf(nil, `{"content":[%s]}`, bytes.Join(blocks, []byte(",")))).Blocks {
		result.Messages = append(result.Messages, &mcp.PromptMessage{Role: roles[i], Content: block})
	}
	if others > 0 {
		note := fmt.Sprintf("[%d more blocks, since a prompt may have %d]", others, maxPromptBlocks)
		result.Messages = append(result.Messages, &mcp.PromptMessage{Role: "user", Content: &mcp.TextContent{Text: note}})
	}
	return result
}

// CompleteRequest asks for values that an argument could take.
type CompleteRequest struct {
	// Server is required.
	Server string
	// Prompt is a prompt's name, and Template a URI template. Exactly one is set.
	Prompt, Template string
	// Argument is the argument's name, and is required.
	Argument string
	// Value is what has been typed so far. It may be empty.
	Value string
	// Known holds the other arguments that are already chosen. Nil means none.
	Known map[string]string
}

// Completion is a server's suggestions.
type Completion struct {
	// Values holds at most 100, best first.
	Values []string
	// Total is how many there are in all. Zero means unknown.
	Total int
	// HasMore says that Values are not all of them.
	HasMore bool
}

// Complete suggests values for an argument of a prompt or a resource template. A
// server that offers no completions suggests none.
func (c *Client) Complete(ctx context.Context, req *CompleteRequest) (*Completion, error) {
	if req == nil || req.Server == "" || req.Argument == "" || (req.Prompt == "") == (req.Template == "") {
		return nil, failf(mcpruntime.ErrInvalidArguments, "a completion needs a server, an argument, and either a prompt or a template")
	}
	status, err := c.connect(ctx, req.Server)
	if err != nil {
		return nil, err
	}
	// The first protocol version has completions, but no capability for them.
	if !offers(&status, "completions") && status.ProtocolVersion != "2024-11-05" {
		return &Completion{}, nil
	}

	params := &mcp.CompleteParams{
		Ref:      &mcp.CompleteReference{Type: "ref/prompt", Name: req.Prompt},
		Argument: mcp.CompleteParamsArgument{Name: req.Argument, Value: req.Value},
	}
	if req.Template != "" {
		params.Ref = &mcp.CompleteReference{Type: "ref/resource", URI: req.Template}
	}
	if len(req.Known) > 0 {
		params.Context = &mcp.CompleteContext{Arguments: req.Known}
	}
	raw, err := c.send(ctx, req.Server, "completion/complete", params)
	if err != nil && !isUnknownMethod(err) {
		return nil, err
	}
	return decodeCompletion(rawjson.Get(raw, "completion")), nil
}

func decodeCompletion(raw json.RawMessage) *Completion {
	result := &Completion{Total: max(decodePartly[int](rawjson.Get(raw, "total")), 0)}
	result.HasMore, _ = rawjson.Bool(rawjson.Get(raw, "hasMore"))
	for element := range rawjson.Elements(rawjson.Get(raw, "values")) {
		if len(result.Values) == maxCompletions {
			result.HasMore = true
			break
		}
		if value, ok := rawjson.String(element); ok {
			result.Values = append(result.Values, value)
		}
	}
	return result
}

// send sends a request whose result is never cached.
func (c *Client) send(ctx context.Context, server, method string, params mcp.Params) (json.RawMessage, error) {
	encoded, err := json.Marshal(params)
	if err != nil {
		return nil, fmt.Errorf("encoding the parameters of %s: %w", method, err)
	}
	return c.session.Request(ctx, &mcpruntime.Request{Server: server, Method: method, Params: encoded})
}
