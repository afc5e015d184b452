package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// ElicitationReviewer answers questions: approvals, forms and links. The zero
// Response abstains. It may be asked several questions at once, and should
// return when its context ends.
type ElicitationReviewer = elicitation.Reviewer

// SessionOptions configures a [Session]. Nil means the defaults.
type SessionOptions struct {
	// ID names the conversation in questions and request metadata. Empty means
	// a generated one.
	ID string
	// Tenant is whose conversation it is. Connections, logins, caches and
	// approvals never cross tenants. Empty is a tenant like any other.
	Tenant string
	// Servers are the MCP servers to use.
	Servers []Server
	// Tools are the host's own tools.
	Tools []HostTool
	// Sink receives the Session's events. Nil discards them.
	Sink ExtensionSink

	// Policy is the initial policy.
	Policy Policy
	// Prompter reaches the person. Nil means that nobody is there, so whatever
	// needs the person is refused.
	Prompter ElicitationReviewer
	// Reviewer is the automatic reviewer. It sees servers' questions before the
	// person does, and the approvals of servers with AutoReview. Nil means none.
	Reviewer ElicitationReviewer
	// ReviewTimeout bounds each asking of Reviewer. Zero means 90 s.
	ReviewTimeout time.Duration
	// Permission is the permission hook, which is asked first whenever a call needs
	// approval, even under NeverAsk. It is not asked about a call that needs none,
	// such as a read-only or a remembered one: use Guards to see every call. Nil, or
	// an abstention, passes the question on.
	Permission ElicitationReviewer
	// Guards withhold tools and judge calls, of every server and of the host's own
	// tools. Package rules has them.
	Guards []Guard
	// Approvals keeps lasting approvals. With nil, "always" is not offered.
	Approvals ApprovalStore
	// Pauses keeps paused calls. With nil, no call can pause.
	Pauses *PauseOptions

	// Hooks wrap every call, the first outermost.
	Hooks []Hook
	// Meta adds to the _meta of calls. Later functions win, and Call.Meta last.
	Meta []MetaFunc
	// Profile holds the protocol extensions. Nil means plain MCP.
	Profile *Profile
	// Files enables file arguments. Nil leaves such parameters as declared.
	Files *FileOptions
	// Roots are the directories that servers are told of. Nil advertises none.
	Roots []Root
	// Sampler serves servers' requests for a model completion. Nil advertises none.
	Sampler Sampler
	// Relay is for a proxy, whose own client answers servers. Nil is for any other host.
	Relay *Relay

	// Names names the tools. The zero value gives mcp__server__tool.
	Names toolnames.Normalizer
	// Dialect fits schemas and results to a provider. Nil leaves schemas as the
	// servers gave them, and accepts all media.
	Dialect Dialect
	// MaxResultBytes is the text budget of a result. Zero means 64 KiB.
	MaxResultBytes int
	// Deferral says when tools go behind the search tool.
	Deferral Deferral
	// Ranker ranks tool search. Nil means keyword ranking.
	Ranker Ranker
}

// Deferral says when a catalog is too big to show the model whole. Past either
// bound, or the Dialect's limit, all servers' tools are deferred.
type Deferral struct {
	// MaxTools bounds the number of servers' tools. Zero means 100, and a
	// negative value no bound.
	MaxTools int
	// MaxBytes bounds their descriptions and schemas together. Zero means no bound.
	MaxBytes int

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// applies reports whether servers' tools are too many to show. Others is how
// many more tools a request may hold.
func (d Deferral) applies(entries []*entry, providerMax, others int) bool {
	bytes := 0
	for _, e := range entries {
		bytes += len(e.tool.Description) + len(e.schema)
	}
	limit := cmp.Or(d.MaxTools, 100)
	return limit > 0 && len(entries) > limit || d.MaxBytes > 0 && bytes > d.MaxBytes ||
		providerMax > 0 && len(entries) > 0 && len(entries)+others > providerMax
}

// Root is a directory that servers may work in.
type Root struct {
	// URI is a file: URI.
	URI string `json:"uri"`
	// Name is for display. It may be empty.
	Name string `json:"name,omitempty"`
}

// Sampler answers a server's sampling/createMessage request with the JSON of its
// result. Asking the person for approval is up to it.
type Sampler func(context.Context, *ServerQuestion) (json.RawMessage, error)

var hostToolName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)

// checked returns a copy that the caller can no longer change, without Servers.
func (o SessionOptions) checked() (*SessionOptions, error) {
	errs := []error{o.Names.Validate(), validateServers(o.Servers), checkHostTools(o.Tools), checkGuards(o.Guards)}
	if f := o.Files; f != nil && (f.Root == "" || f.Upload == nil) {
		errs = append(errs, errors.New("the Files option needs a Root and an Upload function"))
	}
	if r := o.Relay; r != nil && (r.Ask == nil || r.Notify == nil || !json.Valid(r.Capabilities) || !rawjson.IsObject(r.Capabilities)) {
		errs = append(errs, errors.New("the Relay option needs Ask, Notify and an object of Capabilities"))
	}
	if p := o.Pauses; p != nil && (p.Store == nil || p.TTL < 0 || p.MaxPerTenant < 0) {
		errs = append(errs, errors.New("the Pauses option needs a Store, and no negative limit"))
	}
	if slices.ContainsFunc(o.Hooks, func(h Hook) bool { return h == nil }) || slices.ContainsFunc(o.Meta, func(f MetaFunc) bool { return f == nil }) {
		errs = append(errs, errors.New("a hook or a Meta function is nil"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("mcpruntime: %w", err)
	}

	o.Servers, o.Guards = nil, slices.Clone(o.Guards)
	o.Tools, o.Hooks, o.Meta = cloneHostTools(o.Tools), slices.Clone(o.Hooks), slices.Clone(o.Meta)
	o.Roots = slices.Clone(o.Roots)
	o.Profile, o.Files = o.Profile.clone(), clonePointer(o.Files)
	o.Pauses, o.Relay = clonePointer(o.Pauses), o.Relay.clone()
	o.ReviewTimeout = positiveOr(o.ReviewTimeout, 90*time.Second)
	o.MaxResultBytes = positiveOr(o.MaxResultBytes, 64<<10)
	return &o, nil
}

func cloneHostTools(tools []HostTool) []HostTool {
	tools = slices.Clone(tools)
	for i := range tools {
		tools[i].InputSchema, tools[i].Scripts = slices.Clone(tools[i].InputSchema), clonePointer(tools[i].Scripts)
	}
	return tools
}

func checkHostTools(tools []HostTool) error {
	var errs []error
	taken := map[string]bool{SearchToolName: true, PageToolName: true}
	for _, t := range tools {
		var problem string
		switch {
		case !hostToolName.MatchString(t.Name):
			problem = "its name does not match " + hostToolName.String()
		case taken[t.Name]:
			problem = "its name is taken"
		case t.Executor == nil:
			problem = "it has no Executor"
		case t.InputSchema != nil && (!json.Valid(t.InputSchema) || !rawjson.IsObject(t.InputSchema)):
			problem = "its InputSchema is not a JSON object"
		case !t.Settings.Approval.valid():
			problem = fmt.Sprintf("unknown approval mode %q", t.Settings.Approval)
		}
		taken[t.Name] = true
		if problem != "" {
			errs = append(errs, fmt.Errorf("host tool %q: %s", t.Name, problem))
		}
	}
	return errors.Join(errs...)
}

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
