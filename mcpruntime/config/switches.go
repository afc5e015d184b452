package config

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// maxRules bounds a top-level list, which is read once for each server.
const maxRules = 2000

// applyFileRestrictions applies the switches that some hosts keep outside the
// entry. They reach the entries of every file of the same dialect. A generic
// file may be Gemini CLI's or Claude Code's, so its switches reach their entries too.
func (e *entry) applyFileRestrictions() {
	own, line := e.src, e.line
	if own.plugin != nil && own.dialect == Gemini {
		e.readGeminiSwitches() // An extension has an excludeTools of its own.
	}
	// A host's plugin is switched on and off by its own settings.
	switched := own.plugin == nil || own.named
	for _, e.src = range e.files {
		shared := func(host Dialect) bool {
			return own.isOf(host) && e.src.dialect == host || e.src.dialect == Generic && (own.isOf(host) || own.dialect == Generic)
		}
		if shared(Gemini) && switched {
			e.readGeminiSwitches()
		}
		if shared(ClaudeCode) && switched {
			e.readClaudeSwitches(own)
		}
		if shared(ClaudeCode) {
			e.readClaudePermissions(own)
		}
		// GitHub Copilot has these lists too.
		if shared(ClaudeCode) || shared(VSCode) || e.src == own {
			e.readServerLists()
		}
		if own.isOf(Goose) && e.src.dialect == Goose {
			e.readGoosePermissions()
		}
	}
	e.applyToolRules(e.toolRules.strictestFirst())
	e.applyToolRules(e.geminiPolicyRules(own))
	if own.isOf(OpenCode) {
		e.applyToolRules(e.openCodeRules())
	}
	e.src, e.line = own, line
	e.applyAdminLists()
}

// applyAdminLists runs twice: before the entry's command or URL is read, so that
// a server which is off by name asks for no input, and after.
func (e *entry) applyAdminLists() {
	e.applyServerLists()
	if e.isDeclared() {
		e.applyRequirements(e.src)
	}
}

// isDeclared reports whether a file has an entry of the server's name. The lists
// of servers that may run are about those, and not about what only the host's code adds.
func (e *entry) isDeclared() bool { return e.winners[e.server.Name] != nil }

// governs reports whether a file of one host's policy reaches the entries of
// own. One that was only found beside another file keeps to its host's servers.
func (src *source) governs(own *source, host Dialect) bool {
	return !src.restrictionsOnly || own.isOf(host)
}

// isOf reports whether the file's entries are a host's. A contributed server is every host's.
func (src *source) isOf(host Dialect) bool { return src.dialect == host || src.contributed }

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
	names, err := asNames(v)
	if err == nil && !slices.Contains(names, e.server.Name) {
		e.switchOffByRule("")
	}
	return err
}

// offIfListed switches the server off if a list has its name, in any case.
func (e *entry) offIfListed(v *configdoc.Value) error {
	names, err := asNames(v)
	for _, name := range names {
		if namesServer(name, e.server.Name) {
			e.switchOffByRule(name)
		}
	}
	return err
}

// namesServer judges an item of a list of servers that may not run.
func namesServer(item, server string) bool {
	matches, _ := path.Match(strings.ToLower(item), strings.ToLower(server))
	return matches || strings.EqualFold(item, server)
}

// offUnlessTrue switches the server off if a switch outside its entry is.
func (e *entry) offUnlessTrue(v *configdoc.Value) error {
	on, err := asBool(v)
	if err == nil && !on {
		e.switchOffByRule("")
	}
	return err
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
	n := naming{strings.ToLower(e.server.Name) + "__", commonUnsafe}
	read := func(decision mcpruntime.Decision, key string) {
		e.nested(eachPattern(decision, func(pattern string) { e.toolRules.add(e, decision, n, pattern) }), "user", key)
	}
	read(rules.Deny, "never_allow")
	read(rules.Ask, "ask_before")
}

func (e *entry) readGeminiSwitches() {
	if e.src.isNamed(geminiEnablement) {
		e.readGeminiEnablement()
		return
	}
	if e.isDeclared() {
		e.nested(e.offUnlessListed, "mcp", "allowed")
		e.nested(e.offUnlessListed, "allowMCPServers")
	}
	e.nested(e.offIfListed, "mcp", "excluded")
	e.nested(e.offIfListed, "excludeMCPServers")
	e.nested(e.offUnlessTrue, "admin", "mcp", "enabled")
	name := spelt(e.server.Name, geminiUnsafe)
	qualified := []naming{{name + "__", geminiUnsafe}, {"mcp_" + name + "_", geminiUnsafe}}
	// A tool may be named in either of the forms that add its server, or alone.
	exclude := eachPattern(rules.Deny, func(pattern string) {
		namings := []naming{{"", geminiUnsafe}}
		if slices.ContainsFunc(qualified, func(n naming) bool { return strings.HasPrefix(pattern, n.prefix) }) ||
			strings.ContainsAny(pattern, "*?") && (strings.HasPrefix(pattern, "mcp_") || strings.Contains(pattern, "__")) {
			namings = qualified
		}
		for _, n := range namings {
			e.toolRules.add(e, rules.Deny, n, pattern)
		}
	})
	e.nested(exclude, "tools", "exclude")
	e.nested(exclude, "excludeTools")
	allow := eachPattern(rules.Allow, func(pattern string) {
		for _, n := range qualified {
			if extent, _ := n.reachOf(pattern); extent == reachesOne || pattern == n.prefix+"*" {
				e.toolRules.add(e, rules.Allow, n, pattern)
			}
		}
	})
	e.nested(allow, "tools", "allowed")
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
}

// readClaudePermissions reads the current file's rules on an entry of own.
func (e *entry) readClaudePermissions(own *source) {
	names := []string{e.server.Name}
	if own.plugin != nil {
		names = append(names, "plugin_"+own.plugin.ID+"_"+e.server.Name)
	}
	// An "allow" must name the server as Claude Code does. A restriction may also do so as its entry does.
	exact := "mcp__" + spelt(names[len(names)-1], commonUnsafe)
	wholes := slices.Compact([]string{"mcp__" + names[0], "mcp__" + spelt(names[0], commonUnsafe), exact})
	for _, decision := range []mcpruntime.Decision{rules.Deny, rules.Ask, rules.Allow} {
		if decision == rules.Allow && !e.mayAllow() {
			continue
		}
		e.nested(eachPattern(decision, func(item string) {
			for _, whole := range wholes {
				pattern := item
				if item == whole {
					pattern += "__*"
				}
				if decision != rules.Allow || whole == exact && strings.HasPrefix(pattern, exact+"__") {
					e.toolRules.add(e, decision, naming{whole + "__", commonUnsafe}, pattern)
				}
			}
		}), "permissions", string(decision))
	}
}

// mayAllow reports whether Claude Code's administrator leaves the current file its "allow" rules.
func (e *entry) mayAllow() bool {
	managedOnly := func(src *source) bool { return src.isOn("allowManagedPermissionRulesOnly") }
	return !slices.ContainsFunc(e.files, managedOnly) || managedOnly(e.src) && e.src.isNamed(claudeManagedSettings)
}

// isOn reports whether a top-level switch is there, and is anything but off.
func (src *source) isOn(key string) bool {
	return src.root.Get(key) != nil && !isOff(src.root.Get(key))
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
	l.checkSharedSandbox(src)
}
