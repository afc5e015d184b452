package conversation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

// ApprovalPolicy says when the agent asks before it acts. The Agent enforces it.
type ApprovalPolicy string

// The approval policies, strictest first.
const (
	ApprovalUntrusted ApprovalPolicy = "untrusted" // for everything not known to be safe
	ApprovalOnRequest ApprovalPolicy = "onRequest" // when the model asks to
	ApprovalOnFailure ApprovalPolicy = "onFailure" // when an action fails in the sandbox
	ApprovalNever     ApprovalPolicy = "never"
)

// Sandbox says what the agent may touch. The Agent enforces it.
type Sandbox string

// The sandboxes, strictest first.
const (
	SandboxReadOnly       Sandbox = "readOnly"
	SandboxWorkspaceWrite Sandbox = "workspaceWrite"
	SandboxFullAccess     Sandbox = "dangerFullAccess"
)

var (
	approvalPolicies = []ApprovalPolicy{ApprovalUntrusted, ApprovalOnRequest, ApprovalOnFailure, ApprovalNever}
	sandboxes        = []Sandbox{SandboxReadOnly, SandboxWorkspaceWrite, SandboxFullAccess}
)

// Settings say how the agent runs a turn. They come from the client, and an
// empty one leaves the choice to the Agent. A Turn's ApprovalPolicy and Sandbox
// are never empty.
type Settings struct {
	// Model names the model, and Cwd the working directory. Only [Options.Permit]
	// checks them.
	Model          string         `json:"model,omitempty"`
	Cwd            string         `json:"cwd,omitempty"`
	ApprovalPolicy ApprovalPolicy `json:"approvalPolicy,omitempty"`
	Sandbox        Sandbox        `json:"sandbox,omitempty"`
	// Config is a JSON object. An override replaces it whole.
	Config json.RawMessage `json:"config,omitempty"`
	// Profile names a set of the Agent's own settings, and Instructions are for the model.
	Profile      string `json:"profile,omitempty"`
	Instructions string `json:"instructions,omitempty"`
}

// overrides are the settings that a request names. An empty string clears one.
type overrides struct {
	Model          *string         `json:"model"`
	Cwd            *string         `json:"cwd"`
	ApprovalPolicy *ApprovalPolicy `json:"approvalPolicy"`
	Sandbox        *Sandbox        `json:"sandbox"`
	Config         json.RawMessage `json:"config"`
	Profile        *string         `json:"profile"`
	Instructions   *string         `json:"instructions"`
}

func (o *overrides) apply(s Settings) Settings {
	override(&s.Model, o.Model)
	override(&s.Cwd, o.Cwd)
	override(&s.ApprovalPolicy, o.ApprovalPolicy)
	override(&s.Sandbox, o.Sandbox)
	override(&s.Profile, o.Profile)
	override(&s.Instructions, o.Instructions)
	if o.Config != nil {
		s.Config = o.Config
	}
	return s
}

func override[T any](setting, value *T) {
	if value != nil {
		*setting = *value
	}
}

// A Proposal is a caller's wish to create a conversation or run a turn with certain settings.
type Proposal struct {
	// Caller is who asks. See [Options.Identify].
	Caller string
	// ConversationID is empty for a conversation that is being created.
	ConversationID ID
	// Settings are complete: inherited ones are included.
	Settings Settings
}

// noLooserThan is the veto of a host that gives none.
func noLooserThan(limit Settings) func(context.Context, *Proposal) error {
	return func(_ context.Context, p *Proposal) error {
		if slices.Index(sandboxes, p.Settings.Sandbox) > slices.Index(sandboxes, limit.Sandbox) {
			return fmt.Errorf("the sandbox may be no looser than %s", limit.Sandbox)
		}
		if slices.Index(approvalPolicies, p.Settings.ApprovalPolicy) > slices.Index(approvalPolicies, limit.ApprovalPolicy) {
			return fmt.Errorf("the approval policy may be no looser than %s", limit.ApprovalPolicy)
		}
		return nil
	}
}
