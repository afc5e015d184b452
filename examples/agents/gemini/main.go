// Gemini is an agent on Google's Gemini API. It reads GEMINI_API_KEY.
//
//	go run ./gemini -config mcp.json "What is in this directory?"
package main

import (
	"context"
	"encoding/json"
	"errors"

	"google.golang.org/genai"

	"github.com/mcpmoor/mcpmoor/examples/agents/internal/launch"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

const maxSteps = 25

var dialect = provider.Gemini(nil)

func main() { launch.Main(dialect, "gemini-3.8-flash", agent) }

func agent(ctx context.Context, session *mcpruntime.Session, model, prompt string) (string, error) {
	client, err := genai.NewClient(ctx, nil)
	if err != nil {
		return "", err
	}
	history := genai.Text(prompt)
	for range maxSteps {
		catalog, err := session.Catalog(ctx)
		if err != nil {
			return "", err
		}
		tools, err := decode[genai.Tool](dialect.Tools(catalog))
		if err != nil {
			return "", err
		}
		reply, err := client.Models.GenerateContent(ctx, model, history, &genai.GenerateContentConfig{Tools: tools})
		if err != nil {
			return "", err
		}
		body, err := json.Marshal(reply)
		if err != nil {
			return "", err
		}
		calls, err := dialect.Calls(catalog, body)
		if err != nil || len(calls) == 0 {
			return reply.Text(), err
		}
		results, err := launch.CallAll(ctx, session, calls)
		if err != nil {
			return "", err
		}
		messages, err := decode[genai.Content](dialect.Results(catalog, results...))
		if err != nil {
			return "", err
		}
		// The model's own message goes back whole, with its thought signatures.
		history = append(append(history, reply.Candidates[0].Content), messages...)
	}
	return "", errors.New("the model was still calling tools at the last step")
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
