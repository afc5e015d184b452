package codex

import (
	"context"
	"encoding/json"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// GatewayName is Codex's name for its gateway server. The name grants nothing: a
// server is trusted as a gateway only if it has an [mcpruntime.Gateway].
const GatewayName = "codex_apps"

// Options configures a [Profile]. With nil, no extension is advertised, and a
// server that is not a gateway is told nothing but each call's id.
type Options struct {
	// Extensions says what the host can show or ask.
	Extensions Extensions
	// Identify reports whether a server may learn who is calling: the thread,
	// session and plugin ids, and the turn metadata. Nil tells gateways only.
	// Codex itself tells every server.
	Identify func(*mcpruntime.MetaRequest) bool
	// TurnMetadata returns a JSON object to lay over the turn metadata, which
	// otherwise holds session_id, thread_id, turn_id and model. Nil adds nothing.
	TurnMetadata CallFunc
	// SandboxState returns the JSON object, with permissionProfile and sandboxCwd,
	// for a server that advertises codex/sandbox-state. Nil sends none.
	SandboxState CallFunc
}

// CallFunc returns a JSON object about a call that is being sent, or nil. An
// error stops the turn.
type CallFunc func(context.Context, *mcpruntime.Call) (json.RawMessage, error)

// Profile returns Codex's keys and extensions, for [mcpruntime.SessionOptions].
// One Profile can serve many Sessions.
func Profile(opts *Options) *mcpruntime.Profile {
	var o Options
	if opts != nil {
		o = *opts
	}
	return &mcpruntime.Profile{
		Extensions: o.Extensions.advertised(),
		ToolKeys: mcpruntime.ToolKeys{
			ConnectorID:          []string{"connector_id"},
			ConnectorName:        []string{"connector_name", "connector_display_name"},
			ConnectorDescription: []string{"connector_description"},
			Account:              []string{"link_id"},
			Widget:               []string{"ui/resourceUri", "openai/outputTemplate"},
			FileParams:           []string{"openai/fileParams"},
		},
		Meta:         o.requestMeta,
		ReadQuestion: o.Extensions.readQuestion,
		WriteAnswer:  writeAnswer,
		ReadSignIn:   readSignIn,
		FormInput:    o.Extensions.StandardFormInput,
		Verification: o.Extensions.UserVerification,
	}
}

// FullAccess returns the policy that Codex calls "full access": nothing needs
// approval, and nobody is interrupted.
func FullAccess() mcpruntime.Policy { return mcpruntime.Policy{FullAccess: true, NeverAsk: true} }
