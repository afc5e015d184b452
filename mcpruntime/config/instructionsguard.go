package config

import "github.com/mcpmoor/mcpmoor/mcpruntime"

// instructionsGuard keeps a server's instructions from the model.
type instructionsGuard struct{}

func (instructionsGuard) ID() string { return "config/no-instructions" }

func (instructionsGuard) Screen(*mcpruntime.Listing) mcpruntime.Screening {
	return mcpruntime.Screening{WithholdInstructions: true}
}

func (instructionsGuard) Problems([]mcpruntime.Listing) []mcpruntime.Problem { return nil }

// Tightens is like [toolGuard.Tightens].
func (g instructionsGuard) Tightens(old mcpruntime.Guard) bool {
	return old == nil || old.ID() == g.ID()
}
