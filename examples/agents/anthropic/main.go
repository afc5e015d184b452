// Anthropic is an agent on Anthropic's Messages API. It reads ANTHROPIC_API_KEY.
//
//	go run ./anthropic -config mcp.json "What is in this directory?"
package main

import (
	"context"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/mcpmoor/mcpmoor/examples/agents/internal/launch"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

var dialect = provider.Anthropic(nil)

func main() { launch.Main(dialect, anthropic.ModelClaudeSonnet5_5, ask) }

func ask(ctx context.Context, model string, request *provider.Request) ([]byte, error) {
	params := anthropic.MessageNewParams{Model: model, MaxTokens: 4096}
	for _, tool := range request.Tools {
		params.Tools = append(params.Tools, param.Override[anthropic.ToolUnionParam](tool))
	}
	for _, message := range request.Messages {
		params.Messages = append(params.Messages, param.Override[anthropic.MessageParam](message))
	}
	client := anthropic.NewClient()
	reply, err := client.Messages.New(ctx, params)
	if err != nil {
		return nil, err
	}
	return []byte(reply.RawJSON()), nil
}
