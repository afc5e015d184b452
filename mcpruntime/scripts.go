package mcpruntime

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mcpmoor/mcpmoor/internal/callback"
)

// ScriptOptions marks a [HostTool] that calls other tools on the model's behalf, as
// package codemode's does. It makes those calls with [Call.Parent] set. While it runs,
// the Prompter gets one question at a time.
type ScriptOptions struct {
	// Describe returns what is added to the tool's Description. It is given the other
	// tools that the model may call, as [Catalog.Unadapted] has them, and must not
	// change them. Nil adds nothing.
	Describe func(tools []Tool) string
	// DescribeKey stands for all else that Describe depends on. Sessions that agree on
	// it, and on their tools, share the result.
	DescribeKey string
	// Exclusive leaves servers' tools out of [Catalog.Tools].
	Exclusive bool

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// describeScriptTools completes the entries of the host's tools that run scripts.
func (b *viewBuilder) describeScriptTools(host, shown []*entry) {
	for _, e := range host {
		if e.scripts == nil {
			continue
		}
		b.view.scriptsOnly = b.view.scriptsOnly || e.scripts.Exclusive
		if e.scripts.Describe == nil {
			continue
		}
		var tools []Tool
		for _, other := range slices.Concat(host, shown) {
			if other.scripts == nil {
				tools = append(tools, other.tool)
			}
		}
		more, err := callback.Value(b.guard, "Describe", func() (string, error) { return e.scripts.Describe(tools), nil })
		if err != nil {
			b.view.problems = append(b.view.problems, Problem{Err: fmt.Errorf("host tool %q: %w", e.tool.Name, err)})
		}
		e.tool.Description = strings.TrimSpace(e.tool.Description + "\n\n" + more)
	}
}

// script returns the run of the call's Parent, or nil.
func (c *Call) script() *run {
	if c.Parent == nil {
		return nil
	}
	return c.Parent.run
}

// scriptGrants are the tools that the person has allowed for the rest of one script.
type scriptGrants struct {
	mu  sync.Mutex
	ids []string
}

func (g *scriptGrants) add(ids ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ids = append(g.ids, ids...)
}

func (g *scriptGrants) list() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.ids)
}
