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
	// servers' own names. It beats AllowTools.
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

// Subagent derives a Session that uses this one's connections, profile and
// approvals with a narrower view, and starts nothing. It follows the parent's
// reloads and closes with it. What it calls counts in the parent's attribution
// too. Events about servers go to the root Session alone.
func (s *Session) Subagent(opts *SubagentOptions) (*Session, error) {
	if opts == nil {
		opts = &SubagentOptions{}
	}
	inherited := *s.opts
	inherited.ID = opts.ID
	inherited.Tools = slices.Concat(inherited.Tools, opts.Tools)
	inherited.Hooks = slices.Concat(inherited.Hooks, opts.Hooks)
	if opts.Sink != nil {
		inherited.Sink = opts.Sink
	}
	if opts.Prompter != nil {
		inherited.Prompter = opts.Prompter
	}
	if opts.Dialect != nil {
		inherited.Dialect = opts.Dialect
	}
	checked, err := inherited.checked()
	if err != nil {
		return nil, err
	}
	checked.Profile.FormInput = false

	n := &narrowing{outer: s.narrowing, servers: slices.Clone(opts.Servers), allow: slices.Clone(opts.AllowTools), block: slices.Clone(opts.BlockTools)}
	for _, t := range opts.Tools {
		n.added = append(n.added, t.Name)
	}
	child := newSession(s.m, checked, n)
	child.root, child.parent = s.root, s
	child.policy.Store(clonePointer(opts.Policy))

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return nil, ErrClosed
	}
	if s.children == nil {
		s.children = map[*Session]struct{}{}
	}
	s.children[child] = struct{}{}
	return child, nil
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

func (n *narrowing) allowsTool(t *Tool) bool {
	switch {
	case n == nil, t.Server == "" && slices.Contains(n.added, t.Name):
		return true
	case t.namedIn(n.block):
		return false
	}
	return (n.allow == nil || slices.Contains(n.allow, t.Name)) && n.outer.allowsTool(t)
}
