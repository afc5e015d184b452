package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/proc"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// newSpec describes a server to the pool. A shared connection keeps the Spec
// after its Session has closed, so nothing in it may refer to a Session.
func newSpec(m *Manager, server *Server, hello *handshake) *pool.Spec {
	spec := &pool.Spec{
		Name: server.Name, Identity: server.identity(hello), Scope: server.scope(), Disabled: server.Disabled, Err: server.Err,
		Secrets: server.secrets, Cacheable: !server.opaque(),
		Capabilities: hello.capabilities, Roots: hello.roots, ProtocolVersion: server.ProtocolVersion, LogLevel: server.LogLevel,
		AsksForRoots:   hello.relayed && hello.roots == nil,
		StartupTimeout: cmp.Or(server.StartupTimeout, 30*time.Second), CallTimeout: cmp.Or(server.CallTimeout, 300*time.Second),
	}
	spec.MaxCallDuration = cmp.Or(server.MaxCallDuration, max(time.Hour, spec.CallTimeout))
	switch h := server.HTTP; {
	case server.Stdio != nil:
		spec.Confined = server.confined()
		spec.Launch = func(ctx context.Context, tenant string, refused func(pool.Refusal)) (*proc.Process, error) {
			return launch(ctx, m, &LaunchRequest{Tenant: tenant, Server: server.Name, Stdio: *server.Stdio.clone()}, refused)
		}
	case h != nil:
		spec.HTTP = &pool.HTTP{
			URL: h.URL, Origin: server.origin(), Kind: clientKinds[h.Kind], Header: h.Header, HeaderFunc: h.HeaderFunc,
			Token: h.Token, OnUnauthorized: h.OnUnauthorized, RoundTripper: h.RoundTripper, OAuth: h.OAuth,
		}
	default:
		spec.Transport = func(ctx context.Context) (mcp.Transport, error) {
			return pool.GuardTransport(ctx, m.guard, server.Transport)
		}
	}
	if admit := m.opts.Admit; admit != nil {
		spec.Admit = func(ctx context.Context, tenant string) error {
			return admit(ctx, &AdmitRequest{Tenant: tenant, Server: *server.clone()})
		}
	}
	if m.events != nil {
		spec.Dialled = func(d pool.Dial) {
			status := serverStatus(server, d.State, d.Login, publicError(d.Err))
			m.events.push(Event{Kind: EventDial, Tenant: d.Tenant, Server: server.Name, Status: &status, Duration: d.Took, Err: status.Err}, 0)
		}
	}
	return spec
}

// clientKinds are the names that internal/client has for the HTTP transports.
var clientKinds = map[TransportKind]string{TransportHTTP: "streamable", TransportSSE: "sse"}

// handshake is what a Session tells servers about itself. It is part of a
// connection's key, since a server may remember it.
type handshake struct {
	capabilities json.RawMessage
	roots        json.RawMessage // the result of roots/list, or nil
	relayed      bool
}

// newHandshake advertises only what the Session can serve.
func newHandshake(opts *SessionOptions, gateway bool) (*handshake, error) {
	empty := json.RawMessage(`{}`)
	extensions := rawjson.Set(nil, client.TasksExtension, empty)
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
	case opts.Relay != nil:
		h.capabilities, h.relayed = opts.Relay.capabilitiesWith(extensions), true
	case opts.Prompter != nil || opts.Reviewer != nil || opts.Pauses != nil:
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
		h.capabilities = rawjson.Set(h.capabilities, "roots", []byte(`{"listChanged":true}`))
		h.roots = rawjson.Set(nil, "roots", roots)
	}
	return h, nil
}
