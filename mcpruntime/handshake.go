package mcpruntime

import (
	"encoding/json"
	"fmt"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const tasksExtension = "io.modelcontextprotocol/tasks"

// handshake is what a Session tells servers about itself. It is part of a
// connection's key, since a server may remember it.
type handshake struct {
	capabilities json.RawMessage
	roots        json.RawMessage // the result of roots/list, or nil
}

// newHandshake advertises only what the Session can serve.
func newHandshake(opts *SessionOptions, gateway bool) (*handshake, error) {
	empty := json.RawMessage(`{}`)
	extensions := rawjson.Set(nil, tasksExtension, empty)
	for _, e := range opts.Profile.Extensions {
		settings := e.Settings
		if gateway && e.GatewaySettings != nil {
			settings = e.GatewaySettings
		}
		if settings == nil {
			continue
		}
		if !json.Valid(settings) || !rawjson.IsObject(settings) {
			return nil, fmt.Errorf("the settings of extension %q are not a JSON object", e.ID)
		}
		extensions = rawjson.Set(extensions, e.ID, rawjson.Canonical(settings))
	}

	h := &handshake{capabilities: rawjson.Set(nil, "extensions", extensions)}
	switch {
	case opts.Prompter != nil || opts.Reviewer != nil:
		h.capabilities = rawjson.Set(h.capabilities, "elicitation", []byte(`{"form":{},"url":{}}`))
	case opts.Policy.FullAccess: // It answers confirmations by itself.
		h.capabilities = rawjson.Set(h.capabilities, "elicitation", []byte(`{"form":{}}`))
	}
	if opts.Sampler != nil {
		h.capabilities = rawjson.Set(h.capabilities, "sampling", empty)
	}
	if opts.Roots != nil {
		roots, err := json.Marshal(opts.Roots)
		if err != nil {
			return nil, fmt.Errorf("encoding the roots: %w", err)
		}
		h.capabilities = rawjson.Set(h.capabilities, "roots", empty)
		h.roots = rawjson.Set(nil, "roots", roots)
	}
	return h, nil
}
