package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// A server that starts late may have any of these, so they are always offered.
const serverCapabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}}`

// handshake tells a client of either era about the proxy.
type handshake struct {
	upstream   *upstream
	serverInfo json.RawMessage
}

func (h *handshake) initialize(ctx context.Context, r *request) (json.RawMessage, error) {
	version := rawjson.StringAt(r.params, "protocolVersion")
	if !isLegacyVersion(version) {
		version = lastLegacyVersion
	}
	return object(text("protocolVersion", version), member{"capabilities", []byte(serverCapabilities)},
		member{"serverInfo", h.serverInfo}, h.instructions(ctx)), nil
}

func (h *handshake) discover(ctx context.Context, _ *request) (json.RawMessage, error) {
	versions, err := json.Marshal(mcp.SupportedProtocolVersions())
	return object(member{"supportedVersions", versions}, member{"capabilities", []byte(serverCapabilities)}, h.instructions(ctx)), err
}

// instructions joins the servers', and says which of them need a login.
func (h *handshake) instructions(ctx context.Context) member {
	u := h.upstream
	u.waitWhileYoung(ctx, maxHandshakeWait, func() bool { return len(u.session.PeekCatalog().Starting()) == 0 })
	var parts []string
	statuses := u.session.Status()
	for _, s := range statuses {
		switch {
		case needsLogin(s):
			parts = append(parts, u.explain(ctx, s.Name, "", s.Err))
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

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

func setLogLevel(_ context.Context, r *request) (json.RawMessage, error) {
	level := rawjson.StringAt(r.params, "level")
	if !slices.Contains(logLevels, level) {
		return nil, invalidParams("the level must be one of %s", strings.Join(logLevels, ", "))
	}
	r.peer.setLogLevel(level)
	return emptyObject, nil
}
