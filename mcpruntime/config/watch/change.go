package watch

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// Kind says what became of a server's entry. More may be added.
type Kind string

// The kinds of change.
const (
	Added   Kind = "added"
	Changed Kind = "changed"
	Removed Kind = "removed"
)

// Change is one server's entry that differs from the last reading.
type Change struct {
	// Name is the server's. It is empty for the host's own tools, whose Old and New
	// have only Guards: see [Options.SetHostGuards].
	Name string
	// Kind compares New with Old.
	Kind Kind
	// Old is what the Session had, and New what the files now say. One is nil if
	// the server is added or removed. They hold secrets, and must not be modified.
	Old, New *mcpruntime.Server
	// Description is New without its secrets. It is zero if New is nil or has no name.
	Description config.Description
	// Declined says that the change needed consent and did not get it. The Session
	// then keeps Old, with any restrictions that New adds.
	Declined bool
}

// String returns one printable line, which holds no secrets.
func (c Change) String() string {
	line := fmt.Sprintf("server %q %s", c.Name, c.Kind)
	if d := c.Description; c.Name == hostTools {
		line = "the rules for the host's own tools changed"
	} else if c.New != nil {
		parts := slices.Concat([]string{d.Target}, d.Settings, []string{d.Error})
		if d.Disabled {
			parts = append(parts, "disabled")
		}
		line += " in " + d.Source + ": " + strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "; ")
	}
	if c.Declined {
		line += " (declined)"
	}
	return termtext.Line(line)
}

// Target returns New's whole command line or URL, on one printable line. Unlike
// String it masks nothing: show it to the person who consents, and do not log it.
//
// What else the person consents to follows in brackets: the names of variables that
// differ from Old's, another directory, a header helper, or restrictions that are lifted.
func (c Change) Target() string {
	if c.New == nil {
		return ""
	}
	target := c.launch()
	if lifted := c.lifted(); lifted != nil {
		target += " (with " + strings.Join(lifted, ", ") + ")"
	}
	return termtext.Line(target)
}

// lifted names the kinds of restriction that are looser in New than in Old.
func (c Change) lifted() (kinds []string) {
	if c.Old == nil || c.Old.Disabled || c.Old.Err != nil {
		return nil
	}
	both, next := restricted(c.Old, c.New), c.New
	if !sameGuards(both.Guards, next.Guards) {
		kinds = append(kinds, "looser rules")
	}
	if !slices.Equal(both.BlockTools, next.BlockTools) || !reflect.DeepEqual(both.AllowTools, next.AllowTools) {
		kinds = append(kinds, "more of its tools")
	}
	if both.Approval != next.Approval || slices.ContainsFunc(slices.Collect(maps.Keys(both.Tools)), func(name string) bool { return modeOf(both, name) != modeOf(next, name) }) {
		kinds = append(kinds, "less need for approval")
	}
	if both.Stdio != nil && next.Stdio != nil && !reflect.DeepEqual(both.Stdio.Sandbox, next.Stdio.Sandbox) {
		kinds = append(kinds, "less confinement")
	}
	return kinds
}

// launch returns New's command line or URL, with what else decides which code runs.
func (c Change) launch() string {
	switch {
	case c.New.HTTP != nil && c.New.HTTP.HeaderFunc != nil:
		return c.New.HTTP.URL + " (and run its header helper, a shell command in " + c.Description.Source + ")"
	case c.New.HTTP != nil:
		return c.New.HTTP.URL
	case c.New.Stdio == nil && c.Name == hostTools:
		return "the host's own tools"
	case c.New.Stdio == nil:
		return ""
	}
	words := append([]string{c.New.Stdio.Command}, c.New.Stdio.Args...)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, ` "`) {
			words[i] = strconv.Quote(word)
		}
	}
	old := &mcpruntime.Stdio{Dir: c.New.Stdio.Dir}
	if c.Old != nil && c.Old.Stdio != nil {
		old = c.Old.Stdio
	}
	return strings.Join(append(words, launchChanges(old, c.New.Stdio)...), " ")
}

// launchChanges names variables without their values, which are often secrets.
func launchChanges(old, next *mcpruntime.Stdio) (notes []string) {
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(next.Env)), func(name string) bool {
		value, had := old.Env[name]
		return had && value == next.Env[name]
	})
	if len(changed) > 0 {
		notes = append(notes, "(with new values for "+strings.Join(changed, ", ")+")")
	}
	if next.Dir != old.Dir {
		notes = append(notes, "(now in "+cmp.Or(next.Dir, "the host's directory")+")")
	}
	return notes
}

// hostTools names the entry that holds the rules for the host's own tools, so that they
// need consent as a server's do. No server has that name.
const hostTools = ""

// servers holds servers by name.
type servers map[string]*mcpruntime.Server

func byName(list []mcpruntime.Server) servers {
	named := servers{}
	for _, s := range list {
		named[s.Name] = &s
	}
	return named
}

// set takes nil to remove the name.
func (s servers) set(name string, server *mcpruntime.Server) {
	if s[name] = server; server == nil {
		delete(s, name)
	}
}

// sorted leaves out hostTools.
func (s servers) sorted() (list []mcpruntime.Server) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if name != hostTools {
			list = append(list, *s[name])
		}
	}
	return list
}

// diff lists the entries of cfg that differ from those seen before. A declined
// entry counts as seen, so that nobody is asked about it twice.
func diff(seen, applied, declared servers, cfg *config.Config) (changes []Change) {
	if !same(seen[hostTools], declared[hostTools]) {
		changes = append(changes, Change{Kind: Changed, Old: applied[hostTools], New: declared[hostTools]})
	}
	for _, name := range slices.Sorted(maps.Keys(applied)) {
		if declared[name] == nil {
			changes = append(changes, Change{Name: name, Kind: Removed, Old: applied[name]})
		}
	}
	for i, description := range cfg.Describe() {
		name := cfg.Servers[i].Name
		if same(seen[name], declared[name]) {
			continue
		}
		change := Change{Name: name, Kind: Changed, Old: applied[name], New: declared[name], Description: description}
		if change.Old == nil {
			change.Kind = Added
		}
		changes = append(changes, change)
	}
	return changes
}

// withoutConsent returns as much of the change as needs no consent, and whether
// that is all of it. Nil means no server.
func (c Change) withoutConsent() (_ *mcpruntime.Server, whole bool) {
	switch {
	case c.New == nil || c.New.Disabled || c.New.Err != nil:
		return c.New, true
	case c.Old == nil || c.Old.Disabled || c.Old.Err != nil:
		return c.Old, false
	}
	s := restricted(c.Old, c.New)
	return s, same(s, c.New)
}

// restricted returns old with next's timing, and with the restrictions of both.
// A difference in any field that it does not name needs consent.
func restricted(old, next *mcpruntime.Server) *mcpruntime.Server {
	s := *old
	s.Required, s.Lazy, s.StartupTimeout, s.CallTimeout = next.Required, next.Lazy, next.StartupTimeout, next.CallTimeout

	if old.Stdio != nil && next.Stdio != nil {
		s.Stdio = new(*old.Stdio)
		s.Stdio.Sandbox = stricterSandbox(old.Stdio.Sandbox, next.Stdio.Sandbox)
	}
	s.BlockTools = slices.Concat(next.BlockTools, without(old.BlockTools, next.BlockTools))
	switch {
	case old.AllowTools == nil:
		s.AllowTools = next.AllowTools
	case next.AllowTools != nil:
		s.AllowTools = without(next.AllowTools, without(next.AllowTools, old.AllowTools))
	}

	s.Guards = stricterGuards(old.Name, old.Guards, next.Guards)

	s.Approval, s.Tools = stricter(old.Approval, next.Approval), nil
	for _, name := range slices.Concat(slices.Collect(maps.Keys(old.Tools)), slices.Collect(maps.Keys(next.Tools))) {
		tool := next.Tools[name]
		if mode := stricter(modeOf(old, name), modeOf(next, name)); tool.Approval != "" || mode != s.Approval {
			tool.Approval = mode
		}
		if tool.Approval != "" || tool.MaxResultBytes != 0 {
			if s.Tools == nil {
				s.Tools = map[string]mcpruntime.ToolSettings{}
			}
			s.Tools[name] = tool
		}
	}
	return &s
}

// without returns a copy of names, less the others. It is nil only if names is.
func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func modeOf(s *mcpruntime.Server, tool string) mcpruntime.ApprovalMode {
	if mode := s.Tools[tool].Approval; mode != "" {
		return mode
	}
	return s.Approval
}

// strictness orders the modes by how often they ask. Auto and empty are 0.
var strictness = map[mcpruntime.ApprovalMode]int{mcpruntime.ApprovalApprove: -1, mcpruntime.ApprovalWrites: 1, mcpruntime.ApprovalPrompt: 2}

func stricter(old, next mcpruntime.ApprovalMode) mcpruntime.ApprovalMode {
	switch {
	case strictness[next] >= strictness[old]:
		return next
	case old == "":
		return mcpruntime.ApprovalAuto
	}
	return old
}

// same reports whether two servers from files are equal, wherever they were declared.
func same(a, b *mcpruntime.Server) bool {
	if a == nil || b == nil {
		return a == b
	}
	return fmt.Sprint(a.Err) == fmt.Sprint(b.Err) && sameGuards(a.Guards, b.Guards) && reflect.DeepEqual(plainData(*a), plainData(*b))
}

// plainData drops what cannot be compared. Identity stands for the functions.
func plainData(s mcpruntime.Server) mcpruntime.Server {
	s.Err, s.Source, s.Guards = nil, mcpruntime.Source{}, nil
	if s.HTTP != nil {
		s.HTTP = new(*s.HTTP)
		s.HTTP.HeaderFunc, s.HTTP.OnUnauthorized = nil, nil
	}
	return s
}

// sameSettings compares what two configs hold beside their servers.
func sameSettings(a, b config.Config) bool {
	guards := sameGuards(a.HostGuards, b.HostGuards)
	a.Servers, a.Paths, a.HostGuards, b.Servers, b.Paths, b.HostGuards = nil, nil, nil, nil, nil, nil
	return guards && reflect.DeepEqual(a, b)
}
