package resources

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// ReadResult is the content of a resource.
type ReadResult struct {
	// Contents holds its parts, usually one, each with Text or Blob.
	Contents []*mcp.ResourceContents
	// Unreadable counts the parts that could not be decoded, and are only in Raw.
	Unreadable int
	// Raw is the server's result.
	Raw json.RawMessage
}

// Read reads a resource. It counts in the conversation's attribution.
func (c *Client) Read(ctx context.Context, server, uri string) (*ReadResult, error) {
	raw, err := c.read(ctx, server, uri)
	if err != nil {
		return nil, err
	}
	result := &ReadResult{Raw: slices.Clone(raw)}
	for _, block := range content.DecodeResource(result.Raw) {
		if part, ok := block.(*mcp.EmbeddedResource); ok && part.Resource != nil {
			result.Contents = append(result.Contents, part.Resource)
		} else {
			result.Unreadable++
		}
	}
	return result, nil
}

func (c *Client) read(ctx context.Context, server, uri string) (json.RawMessage, error) {
	if strings.TrimSpace(server) == "" || strings.TrimSpace(uri) == "" {
		return nil, failf(mcpruntime.ErrInvalidArguments, "reading a resource needs a server and a uri")
	}
	return c.fetch(ctx, server, "resources/read", rawjson.Set(nil, "uri", rawjson.Quote(uri)))
}
