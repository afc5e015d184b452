package fantasymcp

import (
	"context"

	"charm.land/fantasy"
)

// Model wraps a model so that the tools learn how its reply ended, and so that it
// gets all of their media. [PrepareStep] does this for the agent's model. Use it on
// a model that you put in that one's place, such as with a call's ModelProvider.
func Model(m fantasy.LanguageModel) fantasy.LanguageModel {
	if _, ok := m.(model); ok {
		return m
	}
	return model{m}
}

type model struct{ fantasy.LanguageModel }

func (m model) Generate(ctx context.Context, call fantasy.Call) (*fantasy.Response, error) {
	call.Prompt = withAttachments(call.Prompt)
	reply, err := m.LanguageModel.Generate(ctx, call)
	if s := stepOf(ctx); s != nil && err == nil {
		s.said = &response{provider: m.Provider(), finish: reply.FinishReason}
		for _, c := range reply.Content.ToolCalls() {
			s.said.calls = append(s.said.calls, fantasy.ToolCall{ID: c.ToolCallID, Name: c.ToolName, Input: c.Input})
		}
	}
	return reply, err
}

func (m model) Stream(ctx context.Context, call fantasy.Call) (fantasy.StreamResponse, error) {
	call.Prompt = withAttachments(call.Prompt)
	stream, err := m.LanguageModel.Stream(ctx, call)
	s := stepOf(ctx)
	if s == nil || err != nil {
		return stream, err
	}
	return func(yield func(fantasy.StreamPart) bool) {
		s.said = &response{provider: m.Provider(), finish: fantasy.FinishReasonUnknown}
		// Fantasy asks whether a call is parallel as it arrives, and that depends on
		// the later ones. So whole calls, and the finish, wait for the stream's end.
		var held []fantasy.StreamPart
		for part := range stream {
			switch {
			case part.Type == fantasy.StreamPartTypeToolCall && !part.ProviderExecuted:
				s.said.calls = append(s.said.calls, fantasy.ToolCall{ID: part.ID, Name: part.ToolCallName, Input: part.ToolCallInput})
				held = append(held, part)
			case part.Type == fantasy.StreamPartTypeFinish:
				s.said.finish = part.FinishReason
				held = append(held, part)
			case !yield(part):
				return
			}
		}
		for _, part := range held {
			if !yield(part) {
				return
			}
		}
	}, nil
}
