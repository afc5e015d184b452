package config

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	// maxRules bounds a top-level list, which is read once for each server.
	maxRules = 2000
	// maxToolRules bounds the rules of one server, which are compared with each other.
	maxToolRules = 256
)

// applyFileRestrictions applies the switches that some hosts keep outside the
// entry. They reach the entries of every file of the same dialect. A generic
// file may be Gemini CLI's or Claude Code's, so its switches reach their entries too.
func (e *entry) applyFileRestrictions() {
	own, line := e.src, e.line
	if own.plugin != nil && own.dialect == Gemini {
		e.readGeminiSwitches() // An extension has an excludeTools of its own.
	}
	if own.plugin != nil && !own.named {
		return
	}
	var rules []toolRule
	for _, e.src = range e.files {
		shared := func(host Dialect) bool {
			return own.dialect == host && e.src.dialect == host || e.src.dialect == Generic && (own.dialect == host || own.dialect == Generic)
		}
		if shared(Gemini) {
			e.readGeminiSwitches()
		}
		if shared(ClaudeCode) {
			e.readClaudeSwitches(own)
		}
		if own.dialect == Goose && e.src.dialect == Goose {
			e.readGoosePermissions()
		}
		if own.dialect == OpenCode && e.src.dialect == OpenCode {
			rules = append(rules, e.openCodeRules()...)
		}
	}
	e.applyOpenCodeRules(rules)
	e.src, e.line = own, line
}

// nested reads a top-level setting by its path.
func (e *entry) nested(read func(*configdoc.Value) error, keys ...string) {
	last := len(keys) - 1
	key := e.key
	e.key = strings.Join(keys[:last], ".")
	e.at(e.src.root.Get(keys[:last]...).Member(keys[last]), func(v *configdoc.Value) error {
		if len(v.Items)+len(v.Members) > maxRules || len(v.Text) > maxRules {
			return errors.New("is too long to apply to each server")
		}
		return read(v)
	})
	e.key = key
}

// offUnlessListed switches the server off unless a list has its name.
func (e *entry) offUnlessListed(v *configdoc.Value) error {
	names, err := asServerNames(v)
	if err == nil && !slices.Contains(names, e.server.Name) {
		e.switchOffByRule("")
	}
	return err
}

// offIfListed switches the server off if a list has its name, in any case.
func (e *entry) offIfListed(v *configdoc.Value) error {
	names, err := asServerNames(v)
	for _, name := range names {
		if matches, _ := path.Match(strings.ToLower(name), strings.ToLower(e.server.Name)); matches || strings.EqualFold(name, e.server.Name) {
			e.switchOffByRule(name)
		}
	}
	return err
}

// offUnlessTrue switches the server off if a switch outside its entry is.
func (e *entry) offUnlessTrue(v *configdoc.Value) error {
	on, err := asBool(v)
	if err == nil && !on {
		e.switchOffByRule("")
	}
	return err
}

// asServerNames also takes a name as {"serverName": NAME}.
func asServerNames(v *configdoc.Value) ([]string, error) {
	plain := *v
	plain.Items = slices.Clone(v.Items)
	for i, item := range plain.Items {
		if name := item.Get("serverName"); name != nil && len(item.Members) == 1 {
			plain.Items[i] = name
		}
	}
	return asNames(&plain)
}

// readGeminiEnablement reads the file of "gemini mcp disable", whose keys are
// servers' names in lower case. An extension's may be written ext:EXTENSION:NAME.
func (e *entry) readGeminiEnablement() {
	for _, m := range e.src.root.All() {
		name := strings.TrimSpace(m.Key)
		if strings.HasPrefix(name, "ext:") {
			name = name[strings.LastIndexByte(name, ':')+1:]
		}
		if strings.EqualFold(name, strings.TrimSpace(e.server.Name)) {
			e.at(m, e.object(field{names: "enabled", read: e.offUnlessTrue, restricts: true}))
		}
	}
}

func (e *entry) readGoosePermissions() {
	prefix := strings.ToLower(e.server.Name) + "__"
	rule := func(apply func(pattern, prefix string) error) func(*configdoc.Value) error {
		return e.eachRule(func(tool string) error { return apply(tool, prefix) })
	}
	e.nested(rule(e.denyTools), "user", "never_allow")
	e.nested(rule(e.askForTools), "user", "ask_before")
}

func (e *entry) readGeminiSwitches() {
	if e.src.isNamed(geminiEnablement) {
		e.readGeminiEnablement()
		return
	}
	e.nested(e.offUnlessListed, "mcp", "allowed")
	e.nested(e.offUnlessListed, "allowMCPServers")
	e.nested(e.offIfListed, "mcp", "excluded")
	e.nested(e.offIfListed, "excludeMCPServers")
	e.nested(e.offUnlessTrue, "admin", "mcp", "enabled")
	// A tool may be named alone, or in either of the forms that add its server.
	exclude := e.eachRule(func(pattern string) error {
		name := spelt(e.server.Name, geminiUnsafe)
		for _, prefix := range []string{name + "__", "mcp_" + name + "_"} {
			if strings.HasPrefix(pattern, prefix) {
				return e.denyTools(pattern, prefix)
			}
		}
		if strings.ContainsAny(pattern, "*?") && (strings.HasPrefix(pattern, "mcp_") || strings.Contains(pattern, "__")) {
			return cmp.Or(e.denyTools(pattern, name+"__"), e.denyTools(pattern, "mcp_"+name+"_"))
		}
		return e.denyTools(pattern, "")
	})
	e.nested(exclude, "tools", "exclude")
	e.nested(exclude, "excludeTools")
}

// readClaudeSwitches applies the current file's switches to an entry of own.
func (e *entry) readClaudeSwitches(own *source) {
	keys := []string{"disabledMcpServers", "disabledMcpjsonServers"}
	if e.local { // People reject a project's entry in order to use their own.
		keys = keys[:1]
	}
	for _, key := range keys {
		e.nested(e.offIfListed, key)
		for _, dir := range slices.Compact([]string{e.opts.Env.Dir, own.workspace}) {
			e.at(e.src.project(dir).Member(key), e.offIfListed)
		}
	}
	e.nested(e.offIfListed, "deniedMcpServers")
	e.nested(e.offUnlessListed, "allowedMcpServers")
	e.readClaudePermissions(e.server.Name)
	if own.plugin != nil {
		e.readClaudePermissions("plugin_" + own.plugin.ID + "_" + e.server.Name)
	}
}

// readClaudePermissions applies the rules on a server that Claude Code knows by name.
func (e *entry) readClaudePermissions(name string) {
	whole := "mcp__" + spelt(name, commonUnsafe)
	rule := func(apply func(pattern, prefix string) error) func(*configdoc.Value) error {
		return e.eachRule(func(pattern string) error {
			if pattern == whole {
				pattern += "__*"
			}
			return apply(pattern, whole+"__")
		})
	}
	e.nested(rule(e.denyTools), "permissions", "deny")
	e.nested(rule(e.askForTools), "permissions", "ask")
}

// eachRule returns a reader for a list of rules on tools. A rule on a tool's
// arguments, TOOL(ARGS), counts for the whole tool.
func (e *entry) eachRule(apply func(pattern string) error) func(*configdoc.Value) error {
	return func(v *configdoc.Value) error {
		rules, err := asNames(v)
		for _, rule := range rules {
			if pattern, _, _ := strings.Cut(rule, "("); err == nil && pattern != "" {
				err = apply(pattern)
			}
		}
		return err
	}
}

// The characters that hosts replace when they put a server's name in a tool's.
var (
	commonUnsafe = regexp.MustCompile(`[^\w-]`)
	geminiUnsafe = regexp.MustCompile(`[^\w.-]`)
)

func spelt(server string, unsafe *regexp.Regexp) string { return unsafe.ReplaceAllString(server, "_") }

// A reach says which of a server's tools a pattern names.
type reach int

const (
	reachesNone reach = iota
	reachesOne
	reachesSome
	reachesAll
)

// reachOf judges a pattern of "*" and "?" against names that start with prefix.
func reachOf(pattern, prefix string) (_ reach, tool string) {
	literal := pattern[:strings.IndexAny(pattern+"*", "*?")]
	tool, within := strings.CutPrefix(pattern, prefix)
	switch whole, _ := path.Match(pattern, prefix); {
	case literal == pattern && within:
		return reachesOne, tool
	case literal == pattern || !within && !strings.HasPrefix(prefix, literal):
		return reachesNone, ""
	case whole && strings.HasSuffix(pattern, "*"):
		return reachesAll, ""
	}
	return reachesSome, ""
}

func (e *entry) denyTools(pattern, prefix string) error {
	switch extent, tool := reachOf(pattern, prefix); extent {
	case reachesOne:
		e.server.BlockTools = append(e.server.BlockTools, tool)
	case reachesSome:
		return errors.New("may switch off some of the server's tools by a pattern; list them in the entry's disabled_tools instead")
	case reachesAll:
		e.switchOffByRule(pattern)
	case reachesNone:
	}
	return nil
}

// askForTools widens a pattern to the whole server, since asking more is safe.
func (e *entry) askForTools(pattern, prefix string) error {
	extent, tool := reachOf(pattern, prefix)
	if extent == reachesNone {
		return nil
	}
	names := []string{tool}
	if extent != reachesOne {
		e.server.Approval, names = mcpruntime.ApprovalPrompt, slices.Collect(maps.Keys(e.server.Tools))
	}
	for _, name := range names {
		settings := e.server.Tools[name]
		settings.Approval = mcpruntime.ApprovalPrompt
		e.setTool(name, settings)
	}
	return nil
}

// A toolRule is one of opencode's rules, whose pattern is matched against SERVER_TOOL.
type toolRule struct {
	src     *source
	section string
	// Member has the pattern as its key.
	configdoc.Member
}

func (r toolRule) allows() bool {
	on, _ := asBool(r.Value)
	return on || r.Value.Text == "allow"
}

func (e *entry) openCodeRules() (rules []toolRule) {
	for _, section := range []string{"tools", "permission"} {
		e.nested(func(v *configdoc.Value) error {
			members := v.Members
			if v.Scalar() {
				members = []configdoc.Member{{Key: "*", Value: v, Line: e.line}}
			} else if !v.Is(configdoc.Object) && !isOff(v) {
				return mustBe("an object", v)
			}
			for _, m := range members {
				rules = append(rules, toolRule{e.src, section, m})
			}
			return nil
		}, section)
	}
	return rules
}

// applyOpenCodeRules lets a rule lift a denial of the whole server only if it is
// both later and no shorter, since opencode's versions differ on which of the two
// decides. A narrower denial is lifted only by the same pattern. No rule skips approval.
func (e *entry) applyOpenCodeRules(rules []toolRule) {
	prefix := spelt(e.server.Name, commonUnsafe) + "_"
	rules = slices.DeleteFunc(rules, func(r toolRule) bool {
		extent, _ := reachOf(r.Key, prefix)
		return extent == reachesNone || r.Value.Is(configdoc.Null)
	})
	if len(rules) > maxToolRules {
		e.src, e.line = rules[maxToolRules].src, rules[maxToolRules].Line
		e.fail(errors.New("too many rules are about the server's tools"))
		return
	}
	for i, r := range rules {
		e.src, e.key = r.src, r.section
		e.at(r.Member, func(v *configdoc.Value) error {
			if r.allows() {
				return nil
			}
			if v.Text == "ask" {
				return e.askForTools(r.Key, prefix)
			}
			lifted, spared := r.exceptions(rules[i+1:], prefix)
			if len(spared) > 0 && !lifted {
				return e.readAllowList(configdoc.NewList(spared))
			}
			if lifted {
				return nil
			}
			return e.denyTools(r.Key, prefix)
		})
	}
	e.key = ""
}

// exceptions reports whether later rules lift a denial, or else which tools they spare.
func (r toolRule) exceptions(later []toolRule, prefix string) (lifted bool, spared []string) {
	own, _ := reachOf(r.Key, prefix)
	for _, next := range later {
		switch extent, tool := reachOf(next.Key, prefix); {
		case !next.allows() && next.Value.Text != "ask":
		case next.Key == r.Key && next.section == r.section:
			return true, nil
		case own != reachesAll || len(next.Key) < len(r.Key) || next.section != r.section:
		case extent == reachesAll:
			return true, nil
		case extent == reachesOne:
			spared = append(spared, tool)
		}
	}
	return false, spared
}

// checkUnread reports the top-level settings that bear on servers and have no effect here.
func (l *loader) checkUnread(src *source) {
	if src.plugin != nil {
		return
	}
	for _, m := range []configdoc.Member{src.root.Get("mcp").Member("serverCommand"), src.root.Member("mcpServerCommand")} {
		if m.Value.Str() != "" {
			l.reportf(ProblemIgnored, src, m.Line, "", "%q is not run; declare it as a server under %q", m.Key, commonRoot)
		}
	}
	for _, m := range []configdoc.Member{src.root.Member("sandbox"), src.root.Get("mcp").Member("sandbox")} {
		if src.dialect == VSCode && m.Value != nil && !isOff(m.Value) {
			l.reportf(ProblemIgnored, src, m.Line, "", `"sandbox" is not enforced: a server with sandboxEnabled does not start, and the others have no sandbox`)
		}
	}
}
