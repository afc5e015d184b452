package mcpruntime

import (
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// maxEventResultBytes bounds the result that an event carries.
const maxEventResultBytes = 1 << 20

// resultForEvent copies a result, since its caller may change it while the sink reads.
func resultForEvent(res *Result) (_ *Result, size int, truncated bool) {
	if size = max(len(res.Raw), contentSize(res.Full), len(res.Structured)+len(res.Meta)); size > maxEventResultBytes {
		text := termtext.Clip(res.Text(), maxEventResultBytes-len("…"))
		small := TextResult(text)
		small.CallID, small.Name, small.Err, small.MayHaveRun = res.CallID, res.Name, res.Err, res.MayHaveRun
		return small, len(text), true
	}
	c := *res
	c.Content = cloneText(res.Content)
	if c.Full = c.Content; !slices.Equal(res.Full, res.Content) {
		c.Full = cloneText(res.Full)
	}
	return &c, size, false
}

func cloneText(blocks []mcp.Content) []mcp.Content {
	blocks = slices.Clone(blocks)
	for i, block := range blocks {
		if t, ok := block.(*mcp.TextContent); ok {
			blocks[i] = clonePointer(t)
		}
	}
	return blocks
}

func contentSize(blocks []mcp.Content) (size int) {
	for _, block := range blocks {
		switch b := block.(type) {
		case *mcp.TextContent:
			size += len(b.Text)
		case *mcp.ImageContent:
			size += len(b.Data)
		case *mcp.AudioContent:
			size += len(b.Data)
		case *mcp.EmbeddedResource:
			if b.Resource != nil {
				size += len(b.Resource.Text) + len(b.Resource.Blob)
			}
		}
	}
	return size
}
