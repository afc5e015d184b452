// Gemini is an agent on Google's Gemini API. It reads GEMINI_API_KEY.
//
//	go run ./gemini -config mcp.json "What is in this directory?"
package main

import (
	"context"
	"encoding/json"

	"google.golang.org/genai"

	"github.com/mcpmoor/mcpmoor/examples/agents/internal/launch"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

var dialect = provider.Gemini(nil)

func main() { launch.Main(dialect, "gemini-3.8-flash", ask) }

func ask(ctx context.Context, model string, request *provider.Request) ([]byte, error) {
	tools, err := decode[genai.Tool](request.Tools)
	if err != nil {
		return nil, err
	}
	contents, err := decode[genai.Content](request.Messages)
	if err != nil {
		return nil, err
	}
	client, err := genai.NewClient(ctx, nil)
	if err != nil {
		return nil, err
	}
	reply, err := client.Models.GenerateContent(ctx, model, contents, &genai.GenerateContentConfig{Tools: tools})
	if err != nil {
		return nil, err
	}
	return json.Marshal(reply)
}

// decode turns wire JSON into the SDK's types.
func decode[T any](items []json.RawMessage) ([]*T, error) {
	decoded := make([]*T, len(items))
	for i, item := range items {
		if err := json.Unmarshal(item, &decoded[i]); err != nil {
			return nil, err
		}
	}
	return decoded, nil
}
