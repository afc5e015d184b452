package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// How long after a conversation opens its servers are waited for.
const (
	maxHandshakeWait = 2 * time.Second // for their instructions
	maxListWait      = 4 * time.Second // for their lists
)

// A server that starts late may have any of these, so they are always offered.
const serverCapabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}}`

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

func (c *conversation) initialize(ctx context.Context, r *request) (json.RawMessage, error) {
	version := rawjson.StringAt(r.params, "protocolVersion")
	if !isLegacyVersion(version) {
		version = lastLegacyVersion
	}
	return object(text("protocolVersion", version), member{"capabilities", []byte(serverCapabilities)},
		member{"serverInfo", c.proxy.info}, c.instructions(ctx)), nil
}

func (c *conversation) discover(ctx context.Context, _ *request) (json.RawMessage, error) {
	versions, err := json.Marshal(mcp.SupportedProtocolVersions())
	return object(member{"supportedVersions", versions}, member{"capabilities", []byte(serverCapabilities)}, c.instructions(ctx)), err
}

// instructions joins the servers', and says which of them need a login.
func (c *conversation) instructions(ctx context.Context) member {
	c.waitUntil(ctx, c.opened.Add(maxHandshakeWait), func() bool { return len(c.session.PeekCatalog().Starting()) == 0 })
	var parts []string
	statuses := c.session.Status()
	for _, s := range statuses {
		switch {
		case s.State == mcpruntime.StateAuthenticationRequired:
			parts = append(parts, c.explain(ctx, s.Name, "", s.Err))
		case s.Instructions != "" && len(statuses) == 1:
			parts = append(parts, s.Instructions)
		case s.Instructions != "":
			parts = append(parts, fmt.Sprintf("From the server %q:\n%s", s.Name, s.Instructions))
		}
	}
	if parts == nil {
		return member{}
	}
	return text("instructions", strings.Join(parts, "\n\n"))
}

func (c *conversation) setLogLevel(_ context.Context, r *request) (json.RawMessage, error) {
	level := rawjson.StringAt(r.params, "level")
	if !slices.Contains(logLevels, level) {
		return nil, invalidParams("the level must be one of %s", strings.Join(logLevels, ", "))
	}
	c.peer.setLogLevel(level)
	return emptyObject, nil
}
