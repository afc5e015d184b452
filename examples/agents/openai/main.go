// Openai is an agent on OpenAI's Responses API. It reads OPENAI_API_KEY.
//
//	go run ./openai -config mcp.json "What is in this directory?"
package main

import (
	"context"
	"errors"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"

	"github.com/mcpmoor/mcpmoor/examples/agents/internal/launch"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

const maxSteps = 25

var dialect = provider.OpenAIResponses(&provider.OpenAIResponsesOptions{Strict: true})

func main() { launch.Main(dialect, openai.ChatModelGPT6_2Sol, agent) }

func agent(ctx context.Context, session *mcpruntime.Session, model, prompt string) (string, error) {
	client := openai.NewClient()
	request := responses.ResponseNewParams{Model: model}
	request.Input.OfString = openai.String(prompt)
	for range maxSteps {
		catalog, err := session.Catalog(ctx)
		if err != nil {
			return "", err
		}
		request.Tools = nil
		for _, tool := range dialect.Tools(catalog) {
			request.Tools = append(request.Tools, param.Override[responses.ToolUnionParam](tool))
		}
		reply, err := client.Responses.New(ctx, request)
		if err != nil {
			return "", err
		}
		calls, err := dialect.Calls(catalog, []byte(reply.RawJSON()))
		if err != nil || len(calls) == 0 {
			return reply.OutputText(), err
		}
		results, err := launch.CallAll(ctx, session, calls)
		if err != nil {
			return "", err
		}
		var input responses.ResponseInputParam
		for _, item := range dialect.Results(catalog, results...) {
			input = append(input, param.Override[responses.ResponseInputItemUnionParam](item))
		}
		request.PreviousResponseID = openai.String(reply.ID)
		request.Input = responses.ResponseNewParamsInputUnion{OfInputItemList: input}
	}
	return "", errors.New("the model was still calling tools at the last step")
}
