package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/rules"
)

// bytesPerToken turns output_token_limit into a size.
const bytesPerToken = 4

var allowList = field{names: "enabled_tools includeTools enabledTools available_tools"}

// policyFields are the keys that say whether a server and its tools may run.
// They are also all that a user's overlay can set on a plugin's server.
func (e *entry) policyFields() []field {
	return []field{
		{names: "enabled", read: e.switchOffAt(false), restricts: true},
		{names: "disabled", read: e.switchOffAt(true), restricts: true},
		{names: allowList.names, read: e.readEntryAllowList, restricts: true},
		{names: "disabled_tools excludeTools disabledTools", read: e.readBlockList, restricts: true},
		{names: "default_tools_approval_mode", read: e.mode(&e.server.Approval), restricts: true},
		{names: "tools", read: e.readTools, restricts: true},
		{names: "sandbox", read: e.keepSandbox, restricts: true},
		{names: "sandboxEnabled", read: e.readSandboxEnabled, restricts: true},
	}
}

// refuse returns a reader for a key that can only be off.
func refuse(reason string) func(*configdoc.Value) error {
	return func(v *configdoc.Value) error {
		if isOff(v) {
			return nil
		}
		return errors.New(reason)
	}
}

func (e *entry) switchOffAt(off bool) func(*configdoc.Value) error {
	return func(v *configdoc.Value) error {
		value, err := asBool(v)
		if err == nil && value == off {
			e.switchOff(strconv.Quote(e.key))
		}
		return err
	}
}

// switchOff disables the server, and notes the first cause.
func (e *entry) switchOff(cause string) {
	if !e.server.Disabled {
		e.server.Disabled, e.disabledBy = true, cause+" in "+place(e.src.origin, e.line)
	}
}

// switchOffByRule is switchOff for a key outside the entry, where the user would
// not look. item is the part of the key's value that names the server, or "".
func (e *entry) switchOffByRule(item string) {
	cause := strconv.Quote(e.key)
	if item != "" && !strings.HasSuffix(e.key, "."+item) {
		cause = fmt.Sprintf("%q under %s", item, cause)
	}
	if !e.server.Disabled {
		e.notef(ProblemDisabled, "is switched off by %s", cause)
	}
	e.switchOff(cause)
}

// readEntryAllowList knows the hosts in which an empty list allows every tool.
func (e *entry) readEntryAllowList(v *configdoc.Value) error {
	if v.Is(configdoc.List) && len(v.Items) == 0 && (e.key == "available_tools" || e.src.dialect == Crush) {
		return nil
	}
	return e.readAllowList(v)
}

func isPattern(name string) bool {
	return strings.ContainsAny(name, "*?[(") || placeholder.MatchString(name)
}

func (e *entry) readAllowList(v *configdoc.Value) error {
	names, err := asNames(v)
	if err != nil || slices.Contains(names, "*") {
		return err
	}
	if slices.ContainsFunc(names, isPattern) {
		e.notef(ProblemIgnored, "%q takes exact names, so a pattern in it allows nothing", e.key)
	}
	if e.server.AllowTools != nil {
		earlier := slices.Sorted(slices.Values(e.server.AllowTools))
		names = slices.DeleteFunc(names, func(name string) bool {
			_, allowed := slices.BinarySearch(earlier, name)
			return !allowed
		})
	}
	e.server.AllowTools = names
	return nil
}

func (e *entry) readBlockList(v *configdoc.Value) error {
	names, err := asNames(v)
	for _, name := range names {
		switch {
		case strings.ContainsAny(name, "[(") || placeholder.MatchString(name):
			return errors.New(`takes names, and patterns with "*" or "?"; it cannot block by anything else`)
		case isPattern(name):
			n := naming{unsafe: commonUnsafe}
			if strings.HasPrefix(name, "mcp__") { // It is for catalog names.
				n.prefix = "mcp__" + spelt(e.server.Name, commonUnsafe) + "__"
			}
			e.toolRules.add(e, rules.Deny, n, name)
		default:
			e.server.BlockTools = append(e.server.BlockTools, name)
		}
	}
	return err
}

// mode returns a reader of an approval mode, which a plugin can only tighten.
func (e *entry) mode(target *mcpruntime.ApprovalMode) func(*configdoc.Value) error {
	return func(v *configdoc.Value) error {
		mode, err := asMode(v)
		if mode == mcpruntime.ApprovalApprove && e.src.plugin != nil {
			e.notef(ProblemIgnored, "%q is ignored: a plugin cannot skip approval", e.key)
		} else if err == nil {
			*target = mode
		}
		return err
	}
}

// readTools reads Codex's table of settings, or Copilot's allow list.
func (e *entry) readTools(v *configdoc.Value) error {
	if !v.Is(configdoc.Object) {
		return e.readAllowList(v)
	}
	return e.each(func(name string, v *configdoc.Value) error {
		if isPattern(name) {
			return errors.New("must be a tool's exact name, not a pattern")
		}
		settings := e.server.Tools[name]
		err := e.object(
			field{names: "approval_mode", read: e.mode(&settings.Approval), restricts: true},
			field{names: "output_token_limit", read: set(&settings.MaxResultBytes, asTokenBytes), restricts: true},
			field{names: "enabled", restricts: true, read: func(v *configdoc.Value) error {
				on, err := asBool(v)
				if !on {
					e.server.BlockTools = append(e.server.BlockTools, name)
				}
				return err
			}},
		)(v)
		e.setTool(name, settings)
		return err
	})(v)
}

func asTokenBytes(v *configdoc.Value) (int, error) {
	tokens, err := asPositive(v)
	return int(min(math.Ceil(tokens)*bytesPerToken, math.MaxInt32)), err
}

func (e *entry) setTool(name string, settings mcpruntime.ToolSettings) {
	if settings.Approval == "" && settings.MaxResultBytes == 0 {
		delete(e.server.Tools, name)
		return
	}
	if e.server.Tools == nil {
		e.server.Tools = map[string]mcpruntime.ToolSettings{}
	}
	e.server.Tools[name] = settings
}

// readTrust reads another host's leave to skip approval: true, or a list of tools.
// An approval mode that the entry spells out is stronger.
func (e *entry) readTrust(v *configdoc.Value) error {
	all, _ := asBool(v)
	names, err := asList(v)
	switch {
	case isOff(v):
	case !e.opts.HonorTrust || e.src.plugin != nil || !all && err != nil || e.server.Approval != "":
		e.notef(ProblemIgnored, "%q is not honoured: the server's tools need approval as usual", e.key)
	case all || slices.Contains(names, "*"):
		e.server.Approval = mcpruntime.ApprovalApprove
	default:
		for _, name := range names {
			if settings := e.server.Tools[name]; settings.Approval == "" {
				settings.Approval = mcpruntime.ApprovalApprove
				e.setTool(name, settings)
			}
		}
	}
	return nil
}

// applyOverlays applies the user's plugins.ID.mcp_servers.NAME settings.
func (e *entry) applyOverlays(d *declaration) {
	for i, overlay := range e.overlays(d) {
		e.src, e.line = overlay.src, overlay.Line
		v := overlay.Value
		if v.Get("enabled") != nil || v.Get("disabled") != nil {
			e.server.Disabled, e.disabledBy = false, ""
		}
		if slices.ContainsFunc(v.All(), func(m configdoc.Member) bool { return allowList.has(m.Key) && !m.Value.Is(configdoc.Null) }) {
			e.server.AllowTools = nil
		}
		if i == 0 {
			e.dropLooseToolModes()
		}
		fields := e.policyFields()
		for _, f := range slices.Concat(e.settingFields(), newTransport(e).fields()) {
			fields = append(fields, field{names: f.names, read: func(*configdoc.Value) error {
				e.notef(ProblemIgnored, "%q is ignored: only switches, tool filters and approval modes apply to a plugin's server", e.key)
				return nil
			}})
		}
		if err := e.object(fields...)(v); err != nil {
			e.fail(fmt.Errorf("the settings for a server of a plugin %w", err))
		}
	}
	e.src, e.line = d.src, d.Line
}

// dropLooseToolModes keeps a plugin's mode for one tool from undercutting the
// mode that the user sets for the whole server.
func (e *entry) dropLooseToolModes() {
	for name, settings := range e.server.Tools {
		if settings.Approval == mcpruntime.ApprovalAuto || settings.Approval == mcpruntime.ApprovalWrites && e.overlayPrompts() {
			settings.Approval = ""
			e.setTool(name, settings)
		}
	}
}

func (e *entry) overlayPrompts() bool {
	return slices.ContainsFunc(e.overlays(e.winners[e.server.Name]), func(d *declaration) bool {
		return strings.EqualFold(strings.TrimSpace(d.Value.Get("default_tools_approval_mode").Str()), string(mcpruntime.ApprovalPrompt))
	})
}
