package mcpruntime

import "slices"

// SubagentOptions narrows a Session for a subagent. Nil inherits everything.
type SubagentOptions struct {
	// ID names the subagent's conversation. Empty means a generated one.
	ID string
	// Servers lists the parent's servers that it may use. Nil means all. A
	// name that the parent lacks has no effect until a reload adds it.
	Servers []string
	// AllowTools lists the parent's tools that it may use, by catalog name. Nil
	// means all.
	AllowTools []string
	// BlockTools lists tools that it may not use, by catalog name or by their
	// servers' own names, with patterns as in [Server]. It beats AllowTools.
	BlockTools []string
	// Tools are added to the parent's host tools.
	Tools []HostTool
	// Hooks run inside the parent's.
	Hooks []Hook
	// Policy narrows the parent's, and never widens it. Nil follows the parent's.
	Policy *Policy
	// Sink, Prompter and Dialect replace the parent's. Nil keeps them.
	Sink     ExtensionSink
	Prompter ElicitationReviewer
	Dialect  Dialect
}

// inherit returns the subagent's options, given its parent's.
func (o *SubagentOptions) inherit(opts SessionOptions) (*SessionOptions, error) {
	opts.ID = o.ID
	opts.Tools = slices.Concat(opts.Tools, o.Tools)
	opts.Hooks = slices.Concat(opts.Hooks, o.Hooks)
	if o.Sink != nil {
		opts.Sink = o.Sink
	}
	if o.Prompter != nil {
		opts.Prompter = o.Prompter
	}
	if o.Dialect != nil {
		opts.Dialect = o.Dialect
	}
	checked, err := opts.checked()
	if err != nil {
		return nil, err
	}
	checked.Profile.FormInput = false
	return checked, nil
}

// narrow returns the subagent's filter, given its parent's.
func (o *SubagentOptions) narrow(outer *narrowing) *narrowing {
	n := &narrowing{outer: outer, servers: slices.Clone(o.Servers), allow: slices.Clone(o.AllowTools), block: slices.Clone(o.BlockTools)}
	for _, t := range o.Tools {
		n.added = append(n.added, t.Name)
	}
	return n
}

// narrowing is a subagent's filter, within its parent's. Nil allows everything.
type narrowing struct {
	outer                 *narrowing
	servers, allow, block []string
	added                 []string // the subagent's own host tools
}

func (n *narrowing) allowsServer(name string) bool {
	return n == nil || (n.servers == nil || slices.Contains(n.servers, name)) && n.outer.allowsServer(name)
}

// filter returns the bindings that it allows. Do not change the slice.
func (n *narrowing) filter(all []*binding) []*binding {
	if n == nil {
		return all
	}
	return slices.DeleteFunc(slices.Clone(all), func(b *binding) bool { return !n.allowsServer(b.server.Name) })
}

func (n *narrowing) allowsTool(t *Tool) bool {
	switch {
	case n == nil, t.Server == "" && slices.Contains(n.added, t.Name):
		return true
	case t.namedIn(n.block):
		return false
	}
	return (n.allow == nil || slices.Contains(n.allow, t.Name)) && n.outer.allowsTool(t)
}
