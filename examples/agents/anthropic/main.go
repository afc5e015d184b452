// Anthropic is an agent on Anthropic's Messages API. It reads ANTHROPIC_API_KEY.
//
//	go run ./anthropic -config mcp.json "What is in this directory?"
package main

import (
	"context"
	"errors"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/mcpmoor/mcpmoor/examples/agents/internal/launch"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

const maxSteps = 25

var dialect = provider.Anthropic(nil)

func main() { launch.Main(dialect, anthropic.ModelClaudeSonnet5_5, agent) }

func agent(ctx context.Context, session *mcpruntime.Session, model, prompt string) (string, error) {
	client := anthropic.NewClient()
	request := anthropic.MessageNewParams{Model: model, MaxTokens: 4096}
	request.Messages = append(request.Messages, anthropic.NewUserMessage(anthropic.NewTextBlock(prompt)))
	for range maxSteps {
		catalog, err := session.Catalog(ctx)
		if err != nil {
			return "", err
		}
		request.Tools = nil
		for _, tool := range dialect.Tools(catalog) {
			request.Tools = append(request.Tools, param.Override[anthropic.ToolUnionParam](tool))
		}
		reply, err := client.Messages.New(ctx, request)
		if err != nil {
			return "", err
		}
		if reply.StopReason != anthropic.StopReasonToolUse {
			answer := ""
			for _, block := range reply.Content {
				answer += block.Text
			}
			return answer, nil
		}
		calls, err := dialect.Calls(catalog, []byte(reply.RawJSON()))
		if err != nil {
			return "", err
		}
		results, err := launch.CallAll(ctx, session, calls)
		if err != nil {
			return "", err
		}
		request.Messages = append(request.Messages, reply.ToParam())
		for _, message := range dialect.Results(catalog, results...) {
			request.Messages = append(request.Messages, param.Override[anthropic.MessageParam](message))
		}
	}
	return "", errors.New("the model was still calling tools at the last step")
}
