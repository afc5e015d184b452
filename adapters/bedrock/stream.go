package bedrockmcp

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
)

// accumulator joins a stream's text, reasoning and tool calls into one reply.
type accumulator struct {
	blocks     map[int32]*block
	stopReason types.StopReason
	usage      *types.TokenUsage
}

type block struct {
	text, reasoning, signature, input strings.Builder
	redacted                          []byte
	call                              *types.ToolUseBlockStart
}

func (a *accumulator) block(index *int32) *block {
	if a.blocks == nil {
		a.blocks = map[int32]*block{}
	}
	i := aws.ToInt32(index)
	if a.blocks[i] == nil {
		a.blocks[i] = &block{}
	}
	return a.blocks[i]
}

func (a *accumulator) add(event types.ConverseStreamOutput) {
	switch event := event.(type) {
	case *types.ConverseStreamOutputMemberContentBlockStart:
		// The service runs a tool of its own by itself, and that needs no answer.
		if start, ok := event.Value.Start.(*types.ContentBlockStartMemberToolUse); ok && start.Value.Type != types.ToolUseTypeServerToolUse {
			a.block(event.Value.ContentBlockIndex).call = &start.Value
		}
	case *types.ConverseStreamOutputMemberContentBlockDelta:
		a.block(event.Value.ContentBlockIndex).add(event.Value.Delta)
	case *types.ConverseStreamOutputMemberMessageStop:
		a.stopReason = event.Value.StopReason
	case *types.ConverseStreamOutputMemberMetadata:
		a.usage = event.Value.Usage
	}
}

func (a *accumulator) reply() *bedrockruntime.ConverseOutput {
	reply := &bedrockruntime.ConverseOutput{StopReason: a.stopReason, Usage: a.usage}
	message := types.Message{Role: types.ConversationRoleAssistant, Content: []types.ContentBlock{}}
	for _, i := range slices.Sorted(maps.Keys(a.blocks)) {
		content, whole := a.blocks[i].content()
		if content != nil {
			message.Content = append(message.Content, content)
		}
		if !whole && reply.StopReason == types.StopReasonToolUse {
			reply.StopReason = types.StopReasonMalformedToolUse
		}
	}
	reply.Output = &types.ConverseOutputMemberMessage{Value: message}
	return reply
}

func (b *block) add(delta types.ContentBlockDelta) {
	switch delta := delta.(type) {
	case *types.ContentBlockDeltaMemberText:
		b.text.WriteString(delta.Value)
	case *types.ContentBlockDeltaMemberToolUse:
		b.input.WriteString(aws.ToString(delta.Value.Input))
	case *types.ContentBlockDeltaMemberReasoningContent:
		switch reasoning := delta.Value.(type) {
		case *types.ReasoningContentBlockDeltaMemberText:
			b.reasoning.WriteString(reasoning.Value)
		case *types.ReasoningContentBlockDeltaMemberSignature:
			b.signature.WriteString(reasoning.Value)
		case *types.ReasoningContentBlockDeltaMemberRedactedContent:
			b.redacted = append(b.redacted, reasoning.Value...)
		}
	}
}

// content returns the block, or nil if it is empty or of another kind. A call whose
// input is not JSON gets an empty one, and is not whole.
func (b *block) content() (content types.ContentBlock, whole bool) {
	switch {
	case b.call != nil:
		input := json.RawMessage(cmp.Or(b.input.String(), "{}"))
		if whole = json.Valid(input); !whole {
			input = json.RawMessage("{}")
		}
		return &types.ContentBlockMemberToolUse{Value: types.ToolUseBlock{ToolUseId: b.call.ToolUseId, Name: b.call.Name, Input: documentOf(input)}}, whole
	case b.redacted != nil:
		content = &types.ContentBlockMemberReasoningContent{Value: &types.ReasoningContentBlockMemberRedactedContent{Value: b.redacted}}
	case b.reasoning.Len()+b.signature.Len() > 0:
		text := types.ReasoningTextBlock{Text: new(b.reasoning.String())}
		if b.signature.Len() > 0 {
			text.Signature = new(b.signature.String())
		}
		content = &types.ContentBlockMemberReasoningContent{Value: &types.ReasoningContentBlockMemberReasoningText{Value: text}}
	case b.text.Len() > 0:
		content = &types.ContentBlockMemberText{Value: b.text.String()}
	}
	return content, true
}
