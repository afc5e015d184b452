package modelapi

import "encoding/json"

// Ending is how a reply stops.
type Ending int

// The endings.
const (
	Finished   Ending = iota
	OutOfRoom         // at the limit of tokens
	Refused           // by the model or a filter
	StreamLost        // as an SDK has accumulated it, before any reason was given
)

// Reply is what a scripted model answers.
type Reply struct {
	// Thought comes first, then Text, then Calls. Each may be empty.
	Thought, Text string
	Calls         []Call
	Ending        Ending
}

// Call is a model's call of a tool.
type Call struct {
	ID, Name string
	// Arguments may be cut short. Where an API gives them as JSON they then become
	// {}, as its SDK makes them.
	Arguments string
	// Search makes it the Responses API's own item for a tool search.
	Search bool
}

func (c Call) input() json.RawMessage {
	if !json.Valid([]byte(c.Arguments)) {
		return json.RawMessage(`{}`)
	}
	return json.RawMessage(c.Arguments)
}

// list returns the blocks of a reply, given the API's form for each.
func (r Reply) list(thought, text object, call func(Call) object) []object {
	blocks := []object{}
	if r.Thought != "" && thought != nil {
		blocks = append(blocks, thought)
	}
	if r.Text != "" && text != nil {
		blocks = append(blocks, text)
	}
	for _, c := range r.Calls {
		blocks = append(blocks, call(c))
	}
	return blocks
}

// reason picks the API's word for the ending. It is nil for a lost stream.
func (r Reply) reason(answered, called, outOfRoom, refused string) *string {
	if len(r.Calls) > 0 {
		answered = called
	}
	return []*string{&answered, &outOfRoom, &refused, nil}[r.Ending]
}

// Body returns the body of the reply in an API's form.
func (r Reply) Body(api API) []byte {
	return map[API]func() object{
		Anthropic: r.anthropic, Bedrock: r.bedrock, Gemini: r.gemini, OpenAIChat: r.chat, OpenAIResponses: r.responses,
	}[api]().encode()
}

func (r Reply) anthropic() object {
	blocks := r.list(object{"type": "thinking", "thinking": r.Thought, "signature": "c2ln"}, object{"type": "text", "text": r.Text},
		func(c Call) object { return object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": c.input()} })
	return object{"type": "message", "role": "assistant", "content": blocks, "stop_reason": r.reason("end_turn", "tool_use", "max_tokens", "refusal")}
}

func (r Reply) bedrock() object {
	blocks := r.list(object{"reasoningContent": object{"reasoningText": object{"text": r.Thought, "signature": "c2ln"}}}, object{"text": r.Text},
		func(c Call) object {
			return object{"toolUse": object{"toolUseId": c.ID, "name": c.Name, "input": c.input()}}
		})
	return object{
		"output":     object{"message": object{"role": "assistant", "content": blocks}},
		"stopReason": r.reason("end_turn", "tool_use", "max_tokens", "guardrail_intervened"),
	}
}

func (r Reply) gemini() object {
	parts := r.list(object{"text": r.Thought, "thought": true}, object{"text": r.Text}, func(c Call) object {
		call := object{"name": c.Name, "args": c.input()}
		if c.ID != "" {
			call["id"] = c.ID
		}
		return object{"functionCall": call}
	})
	return object{"candidates": []object{{"content": object{"role": "model", "parts": parts}, "finishReason": r.reason("STOP", "STOP", "MAX_TOKENS", "SAFETY")}}}
}

func (r Reply) chat() object {
	message := object{"role": "assistant", "content": nil, "refusal": nil, "tool_calls": r.list(nil, nil, func(c Call) object {
		return object{"id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": c.Arguments}}
	})}
	if r.Text != "" {
		message["content"] = r.Text
	}
	return object{"choices": []object{{"message": message, "finish_reason": r.reason("stop", "tool_calls", "length", "content_filter")}}}
}

func (r Reply) responses() object {
	output := r.list(object{"type": "reasoning", "summary": []object{{"type": "summary_text", "text": r.Thought}}},
		object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": r.Text}}},
		func(c Call) object {
			if c.Search {
				return object{"type": "tool_search_call", "execution": "client", "call_id": c.ID, "arguments": c.input()}
			}
			return object{"type": "function_call", "call_id": c.ID, "name": c.Name, "arguments": c.Arguments}
		})
	body := object{"output": output, "status": []string{"completed", "incomplete", "incomplete", "in_progress"}[r.Ending], "incomplete_details": nil}
	if body["status"] == "incomplete" {
		body["incomplete_details"] = object{"reason": r.reason("", "", "max_output_tokens", "content_filter")}
	}
	return body
}
