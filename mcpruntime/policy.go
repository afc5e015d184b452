package mcpruntime

import (
	"fmt"

	"github.com/mcpmoor/mcpmoor/internal/tooldef"
)

// Policy holds a Session's three independent switches. The zero Policy asks for
// approval where a tool needs it, and lets servers ask questions.
type Policy struct {
	// FullAccess runs every tool without approval, and accepts a server's
	// yes/no confirmations.
	FullAccess bool
	// NeverAsk interrupts nobody: whatever would need a reviewer or the person
	// is refused. An unattended run sets it.
	NeverAsk bool
	// NoElicitation declines servers' questions.
	NoElicitation bool
}

// PolicyOverride replaces parts of a [Policy] for one server. A nil field keeps
// the Session's value.
type PolicyOverride struct {
	FullAccess, NeverAsk, NoElicitation *bool
}

func (p Policy) overriddenBy(o PolicyOverride) Policy {
	return Policy{
		FullAccess:    valueOr(o.FullAccess, p.FullAccess),
		NeverAsk:      valueOr(o.NeverAsk, p.NeverAsk),
		NoElicitation: valueOr(o.NoElicitation, p.NoElicitation),
	}
}

// narrowedBy allows only what both policies allow.
func (p Policy) narrowedBy(o Policy) Policy {
	return Policy{
		FullAccess:    p.FullAccess && o.FullAccess,
		NeverAsk:      p.NeverAsk || o.NeverAsk,
		NoElicitation: p.NoElicitation || o.NoElicitation,
	}
}

func valueOr(p *bool, fallback bool) bool {
	if p == nil {
		return fallback
	}
	return *p
}

// ApprovalMode says when a tool's calls need approval.
type ApprovalMode string

// The approval modes.
const (
	// ApprovalAuto goes by the tool's annotations. A destructive tool asks; a
	// read-only one does not, nor does one that is explicitly neither
	// destructive nor open-world; any other asks. Only this mode's approvals
	// can be remembered.
	ApprovalAuto ApprovalMode = "auto"
	// ApprovalWrites asks unless the tool is read-only.
	ApprovalWrites ApprovalMode = "writes"
	// ApprovalPrompt always asks.
	ApprovalPrompt ApprovalMode = "prompt"
	// ApprovalApprove never asks.
	ApprovalApprove ApprovalMode = "approve"
)

func (m ApprovalMode) valid() bool {
	switch m {
	case "", ApprovalAuto, ApprovalWrites, ApprovalPrompt, ApprovalApprove:
		return true
	}
	return false
}

// clearance is what a call needs before it may run.
type clearance int

const (
	cleared         clearance = iota // nothing
	clearedByRule                    // nothing, since a rule stands in for approval
	needsGrantOrYes                  // a remembered approval, or else a yes that can be remembered
	needsYes                         // a yes, each time
	neverCleared                     // it is refused
)

// clearanceOf is the whole decision on a call, given what the rules say of it.
func clearanceOf(rule Decision, mode ApprovalMode, h tooldef.Hints, p Policy) clearance {
	switch {
	case rule.strength() >= DecisionDeny.strength():
		return neverCleared
	case rule == DecisionAsk && !p.FullAccess:
		return needsYes
	case !needsApproval(mode, h, p):
		return cleared
	case mode != ApprovalAuto:
		return needsYes
	case rule == DecisionAllow:
		return clearedByRule
	}
	return needsGrantOrYes
}

// why words what clearanceOf decided.
func (c clearance) why(ruling Ruling, mode ApprovalMode, policy Policy) string {
	switch {
	case c == neverCleared || c == clearedByRule || c == needsYes && ruling.Decision == DecisionAsk:
		return ruling.String()
	case c == cleared && policy.FullAccess:
		return "full access needs no approval"
	case c == cleared && mode == ApprovalApprove:
		return `the approval mode is "approve"`
	case c == cleared:
		return "the tool's annotations say that it needs no approval"
	case c == needsYes:
		return fmt.Sprintf("the approval mode %q asks each time", mode)
	}
	return "the tool needs approval, which no rule or remembered approval gives"
}

// needsApproval is the table of approval modes.
func needsApproval(mode ApprovalMode, h tooldef.Hints, p Policy) bool {
	switch {
	case p.FullAccess || mode == ApprovalApprove:
		return false
	case mode == ApprovalPrompt:
		return true
	case mode == ApprovalWrites:
		return !h.OnlyReads()
	case h.Destructive == tooldef.True:
		return true
	case h.ReadOnly == tooldef.True:
		return false
	}
	return h.Destructive != tooldef.False || h.OpenWorld != tooldef.False
}
