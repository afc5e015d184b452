// Openai is an agent on OpenAI's Responses API. It reads OPENAI_API_KEY.
//
//	go run ./openai -config mcp.json "What is in this directory?"
package main

import (
	"context"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"

	"github.com/mcpmoor/mcpmoor/examples/agents/internal/launch"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

var dialect = provider.OpenAIResponses(&provider.OpenAIResponsesOptions{Strict: true})

func main() { launch.Main(dialect, openai.ChatModelGPT6_2Sol, ask) }

func ask(ctx context.Context, model string, request *provider.Request) ([]byte, error) {
	params := responses.ResponseNewParams{Model: model}
	for _, tool := range request.Tools {
		params.Tools = append(params.Tools, param.Override[responses.ToolUnionParam](tool))
	}
	for _, item := range request.Messages {
		params.Input.OfInputItemList = append(params.Input.OfInputItemList, param.Override[responses.ResponseInputItemUnionParam](item))
	}
	client := openai.NewClient()
	reply, err := client.Responses.New(ctx, params)
	if err != nil {
		return nil, err
	}
	return []byte(reply.RawJSON()), nil
}
