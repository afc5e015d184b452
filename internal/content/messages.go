package content

import (
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// ShapeMessages is [Shape] for the messages of a prompt, which share one budget
// and one allowance of media. Each turn, a run of messages of one role, gets an
// even share of the text, and leaves what it does not need to the longer ones.
// Fit is given the blocks of each turn first.
func ShapeMessages(messages []*mcp.PromptMessage, fit func([]mcp.Content) []mcp.Content, o Options) []*mcp.PromptMessage {
	type turn struct {
		role   mcp.Role
		blocks []mcp.Content
	}
	var turns []*turn
	for _, m := range messages {
		if len(turns) == 0 || turns[len(turns)-1].role != m.Role {
			turns = append(turns, &turn{role: m.Role})
		}
		last := turns[len(turns)-1]
		last.blocks = append(last.blocks, m.Content)
	}

	media := 0
	accepts := func(mimeType string, data []byte) bool {
		if o.Accepts != nil && !o.Accepts(mimeType, data) {
			return false
		}
		media++
		return media <= maxMedia
	}
	for _, t := range turns {
		t.blocks = Shape(fit(t.blocks), Options{Accepts: accepts})
	}
	if left := o.MaxBytes; left > 0 {
		shortestFirst := slices.SortedStableFunc(slices.Values(turns), func(a, b *turn) int { return textSize(a.blocks) - textSize(b.blocks) })
		for i, t := range shortestFirst {
			t.blocks = Shape(t.blocks, Options{MaxBytes: max(1, left/(len(turns)-i)), Keep: o.Keep})
			left -= textSize(t.blocks)
		}
	}

	var shaped []*mcp.PromptMessage
	for _, t := range turns {
		for _, block := range t.blocks {
			shaped = append(shaped, &mcp.PromptMessage{Role: t.role, Content: block})
		}
	}
	return shaped
}
