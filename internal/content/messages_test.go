package content

import (
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestMessagesShareOneBudget(t *testing.T) {
	var messages []*mcp.PromptMessage
	for i, size := range []int{5000, 10, 700, 100} {
		role := []mcp.Role{"user", "assistant"}[i%2]
		messages = append(messages, &mcp.PromptMessage{Role: role, Content: &mcp.TextContent{Text: strings.Repeat("x", size)}})
		messages = append(messages, slices.Repeat([]*mcp.PromptMessage{{Role: role, Content: &mcp.AudioContent{Data: []byte("x")}}}, 5)...)
	}
	messages = append(messages, messages[len(messages)-1])

	var sizes []int
	media := 0
	for _, m := range ShapeMessages(messages, slices.Clone, Options{MaxBytes: 1000}) {
		if text, ok := m.Content.(*mcp.TextContent); ok {
			sizes = append(sizes, len(text.Text))
		} else {
			media++
		}
	}
	if media != maxMedia || len(sizes) != 5 || sizes[1] != 10 || sizes[3] != 100 || min(sizes[0], sizes[2]) < 390 || sizes[0]+sizes[2]+sizes[4] > 890 {
		t.Errorf("got %d sounds, and texts of %v bytes", media, sizes)
	}
}
