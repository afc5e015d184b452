package codex

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// ConfirmationPolicies is the key, in [mcpruntime.Model]'s Settings, of the
// model's policies for browser and computer use: a JSON object with browser_use,
// computer_use or both. They go to the servers node_repl and cua_repl, and to a
// gateway's browser connector.
const ConfirmationPolicies = "openai/confirmation_policies"

const (
	keyCallID       = "callId"
	keyApps         = "_codex_apps"
	keyTurnMetadata = "x-codex-turn-metadata"
)

func (o *Options) requestMeta(ctx context.Context, req *mcpruntime.MetaRequest) (map[string]json.RawMessage, error) {
	meta := object{}
	meta.setText(keyCallID, req.Call.ID) // A nested approval names its call by this.
	if req.Gateway {
		echo := parseObject(req.ToolMeta).child(keyApps).clone()
		echo.setText("call_id", req.Call.ID)
		meta[keyApps] = echo.encode()
	}
	if o.Identify == nil && req.Gateway || o.Identify != nil && o.Identify(req) {
		if err := o.addIdentity(ctx, meta, req.Call); err != nil {
			return nil, err
		}
	}
	if err := o.addSandboxState(ctx, meta, req); err != nil {
		return nil, err
	}
	return meta, addConfirmationPolicies(meta, req.Call)
}

// addIdentity names the conversation as the thread, and its root as the session.
func (o *Options) addIdentity(ctx context.Context, meta object, call *mcpruntime.Call) error {
	thread := call.Session()
	root := thread
	for root.Parent() != nil {
		root = root.Parent()
	}
	meta.setText("threadId", thread.ID())
	meta.setText("sessionId", root.ID())
	meta.setText("plugin_id", call.Target().Source.PluginID)

	turn := object{}
	turn.setText("session_id", root.ID())
	turn.setText("thread_id", thread.ID())
	turn.setText("turn_id", call.TurnID)
	turn.setText("model", call.Model.Name)
	extra, err := o.TurnMetadata.ask(ctx, call, "TurnMetadata")
	maps.Copy(turn, extra)
	meta[keyTurnMetadata] = turn.encode()
	return err
}

func (o *Options) addSandboxState(ctx context.Context, meta object, req *mcpruntime.MetaRequest) error {
	for _, key := range []string{"codex/sandbox-state", "codex/sandbox-state-meta"} {
		if !req.Advertises(key) {
			continue
		}
		state, err := o.SandboxState.ask(ctx, req.Call, "SandboxState")
		if state == nil {
			return err
		}
		meta[key] = state.encode()
	}
	return nil
}

func (f CallFunc) ask(ctx context.Context, call *mcpruntime.Call, name string) (object, error) {
	if f == nil {
		return nil, nil
	}
	data, err := f(ctx, call)
	if err != nil {
		return nil, fmt.Errorf("codex: %s: %w", name, err)
	}
	return hostObject(data, name)
}

// hostObject parses an optional object that the host supplied.
func hostObject(data json.RawMessage, name string) (object, error) {
	var o object
	if len(data) > 0 && json.Unmarshal(data, &o) != nil {
		return nil, fmt.Errorf("codex: %s is not a JSON object", name)
	}
	return o, nil
}

// addConfirmationPolicies reads the call's own copy of the model's settings, so a
// change of model while the call waited makes no difference.
func addConfirmationPolicies(meta object, call *mcpruntime.Call) error {
	if t := call.Target(); t.Server != "node_repl" && t.Server != "cua_repl" && t.Connector.ID != "connector_openai_browser" {
		return nil
	}
	given, err := hostObject(call.Model.Settings[ConfirmationPolicies], "the model's setting "+ConfirmationPolicies)
	policies := object{}
	for _, key := range []string{"browser_use", "computer_use"} {
		if given.has(key) {
			policies[key] = given[key]
		}
	}
	meta[ConfirmationPolicies] = policies.encode()
	return err
}
