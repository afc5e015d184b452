package bedrockmcp

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// Ask returns the Ask of a [provider.Loop], which calls Converse. Each request is a
// copy of input, with the loop's messages after its own and the loop's tools before
// its own, so that a cache point among those covers them.
func Ask(client *bedrockruntime.Client, input *bedrockruntime.ConverseInput) func(context.Context, *provider.Request) ([]byte, error) {
	return func(ctx context.Context, request *provider.Request) (_ []byte, err error) {
		sent := *input
		if sent.Messages, sent.ToolConfig, err = merge(request, input.Messages, input.ToolConfig); err != nil {
			return nil, err
		}
		reply, err := client.Converse(ctx, &sent)
		if err != nil {
			return nil, err
		}
		return Body(reply)
	}
}

// AskStream is like [Ask], and calls ConverseStream. It passes each event to onEvent,
// which may be nil. Of a stream that breaks the loop keeps the text, and runs no call.
func AskStream(client *bedrockruntime.Client, input *bedrockruntime.ConverseStreamInput, onEvent func(types.ConverseStreamOutput)) func(context.Context, *provider.Request) ([]byte, error) {
	return func(ctx context.Context, request *provider.Request) (_ []byte, err error) {
		sent := *input
		if sent.Messages, sent.ToolConfig, err = merge(request, input.Messages, input.ToolConfig); err != nil {
			return nil, err
		}
		reply, err := client.ConverseStream(ctx, &sent)
		if err != nil {
			return nil, err
		}
		stream := reply.GetStream()
		defer stream.Close()
		var whole accumulator
		for event := range stream.Events() {
			whole.add(event)
			if onEvent != nil {
				onEvent(event)
			}
		}
		body, err := Body(whole.reply())
		if whole.stopReason == "" {
			err = cmp.Or(ctx.Err(), stream.Err(), err, errEndedEarly)
		}
		return body, err
	}
}

var errEndedEarly = errors.New("bedrockmcp: the stream ended before the reply did")

// merge returns the messages and tools of a request, together with the caller's own.
func merge(request *provider.Request, ownMessages []types.Message, own *types.ToolConfiguration) ([]types.Message, *types.ToolConfiguration, error) {
	messages, err := Messages(request.Messages)
	if err != nil {
		return nil, nil, err
	}
	config, err := ToolConfig(request.Tools)
	if own != nil && (config != nil || len(own.Tools) > 0) {
		config = &types.ToolConfiguration{Tools: slices.Concat(cmp.Or(config, &types.ToolConfiguration{}).Tools, own.Tools), ToolChoice: own.ToolChoice}
	}
	return slices.Concat(ownMessages, messages), config, err
}
