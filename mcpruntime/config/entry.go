package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// entry reads one declaration into a server.
type entry struct {
	*loader
	server mcpruntime.Server
	// src is the file being read: the declaration's, or one that restricts it.
	src *source
	// line and key are those of the member being read. The key has its parents
	// before it, as in "oauth.client_id".
	line int
	key  string

	// expanded holds the secrets that variables gave, and size is the length of
	// all their values.
	expanded []string
	size     int
	// inEnv is set while "env" is read.
	inEnv bool
	// declared holds the variables that a goose entry lists for its own use.
	declared map[string]string
	// sandbox is what the entry and its overlays say of one.
	sandbox sandboxKeys
	// local is the declaration's. disabledBy is the place and the key that switched the server off.
	local      bool
	disabledBy string
	// toolRules and serverLists hold what other hosts' files say of the server.
	toolRules   ruleList
	serverLists []*serverList
}

// field is a key and what it sets. A table of fields is read in the table's
// order, whatever the file's, so a later field overrides an earlier one.
type field struct {
	// names are its spellings, between spaces.
	names string
	// read is nil for a key that is known and has no effect. Its error continues
	// a sentence that starts with the key.
	read func(*configdoc.Value) error
	// restricts marks a key that narrows what a server may do.
	restricts bool
}

func (f field) has(key string) bool {
	return strings.Contains(f.names, key) && slices.Contains(strings.Fields(f.names), key)
}

// set returns a reader that stores a converted value.
func set[T any](target *T, convert func(*configdoc.Value) (T, error)) func(*configdoc.Value) error {
	return func(v *configdoc.Value) error {
		value, err := convert(v)
		if err == nil {
			*target = value
		}
		return err
	}
}

func (l *loader) readEntry(d *declaration) *entry {
	e := &entry{loader: l, src: d.src, line: d.Line, local: d.local, server: mcpruntime.Server{Name: d.Key, Source: d.src.origin}}
	if !d.Value.Is(configdoc.Object) {
		e.fail(fmt.Errorf("the entry %w", mustBe("an object", d.Value)))
		return e
	}
	members := flatten(d.Value.All())
	t := newTransport(e)
	policy, settings, wire := e.policyFields(), e.settingFields(), t.fields()
	e.checkKeys(members, slices.Concat(policy, settings, wire))
	// Policy is first, so that a disabled entry asks for no input.
	e.readFields(members, policy)
	e.applyOverlays(d)
	e.applyFileRestrictions()
	if d.src.dialect == Zed {
		e.at(d.src.root.Member("context_server_timeout"), e.readTimeout)
	}
	if d.src.dialect == OpenCode {
		e.nested(set(&e.server.CallTimeout, durationIn(time.Millisecond)), "experimental", "mcp_timeout")
	}
	e.readFields(members, settings)
	if t.choose(members) {
		e.readFields(t.withoutStrays(members), wire)
		t.finish(d)
		t.finishSandbox()
	}
	if e.server.Err == nil {
		e.applyAdminLists()
	}
	e.applyOwnRules()
	// One server that the runtime refuses would cost a Session all of them.
	if err := e.server.Validate(); err != nil {
		e.fail(err)
	}
	return e
}

// flatten lifts the transport out of the object that holds it in Cline's files,
// and in Zed's older ones.
func flatten(members []configdoc.Member) []configdoc.Member {
	var flat []configdoc.Member
	for _, m := range members {
		if m.Key != "transport" && m.Key != "command" || !m.Value.Is(configdoc.Object) {
			flat = append(flat, m)
			continue
		}
		for _, inner := range m.Value.Members {
			if m.Key == "command" && inner.Key == "path" {
				inner.Key = "command"
			}
			flat = append(flat, inner)
		}
	}
	return flat
}

func (e *entry) notef(kind ProblemKind, format string, args ...any) {
	e.reportf(kind, e.src, e.line, e.server.Name, format, args...)
}

// fail makes the server unusable. What a disabled server lacks in this
// environment is not worth a problem.
func (e *entry) fail(err error) {
	if e.key != "" {
		err = fmt.Errorf("%q %w", e.key, err)
	}
	if _, ok := errors.AsType[unresolved](err); !ok || !e.server.Disabled {
		e.notef(ProblemInvalid, "%v", err)
	}
	if e.server.Err == nil {
		e.server.Err = fmt.Errorf("%s: %w", place(e.src.origin, e.line), err)
	}
}

// at runs read with m as the current member. A null is as good as absent.
func (e *entry) at(m configdoc.Member, read func(*configdoc.Value) error) {
	if m.Value == nil || m.Value.Is(configdoc.Null) || read == nil {
		return
	}
	src, line, key := e.src, e.line, e.key
	e.src, e.line, e.key = cmp.Or(e.origins[m.Value], src), m.Line, strings.TrimPrefix(key+"."+shownKey(m.Key), ".")
	if err := read(m.Value); err != nil {
		e.fail(err)
	}
	e.src, e.line, e.key = src, line, key
}

// valueInKey matches the rest of a key into which a value was written as well,
// as in "Authorization: Bearer X" or "NAME=value".
var valueInKey = regexp.MustCompile(`(?is)([:=]|bearer ).+`)

// shownKey returns a key as a message may quote it.
func shownKey(key string) string { return valueInKey.ReplaceAllString(key, "${1}"+masked) }

func (e *entry) readFields(members []configdoc.Member, fields []field) {
	for _, f := range fields {
		var last configdoc.Member
		for _, m := range members {
			switch {
			case !f.has(m.Key) || m.Value.Is(configdoc.Null):
				continue
			case f.restricts: // Every one of them holds.
				e.at(m, f.read)
				continue
			case last.Value != nil && f.read != nil:
				e.reportf(ProblemIgnored, e.src, last.Line, e.server.Name, "%q is ignored, because %q follows it", last.Key, m.Key)
			}
			last = m
		}
		e.at(last, f.read)
	}
}

// object returns a reader for a nested object with known keys.
func (e *entry) object(fields ...field) func(*configdoc.Value) error {
	return func(v *configdoc.Value) error {
		if !v.Is(configdoc.Object) {
			return mustBe("an object", v)
		}
		e.checkKeys(v.Members, fields)
		e.readFields(v.Members, fields)
		return nil
	}
}

// each returns a reader for an object whose keys are the user's.
func (e *entry) each(read func(key string, v *configdoc.Value) error) func(*configdoc.Value) error {
	return func(v *configdoc.Value) error {
		if !v.Is(configdoc.Object) && (!v.Is(configdoc.List) || len(v.Items) > 0) {
			return mustBe("an object", v)
		}
		for _, m := range v.Members {
			e.at(m, func(v *configdoc.Value) error { return read(m.Key, v) })
		}
		return nil
	}
}

// restrictive matches the folded names of keys that some host may use to narrow
// what a server does.
var restrictive = regexp.MustCompile(`disable|exclude|block|deny|denied|forbid|restrict|sandbox|readonly|approval|confirm|permission|^rules?$|` +
	`(white|black|allow)list|^allow(ed)?$|(allow|allowed|include|included|enable|enabled|only|hidden)tools|tools?filter`)

// checkKeys reports unknown keys. One that may be a restriction fails the entry,
// which would otherwise run with more freedom than its author gave it.
func (e *entry) checkKeys(members []configdoc.Member, fields []field) {
	var names []string
	restricts := map[string]bool{}
	for _, f := range fields {
		for name := range strings.FieldsSeq(f.names) {
			names, restricts[name] = append(names, name), f.restricts
		}
	}
	for _, m := range members {
		if _, known := restricts[m.Key]; known || isNote(m.Key) {
			continue
		}
		e.at(m, func(v *configdoc.Value) error {
			if len(e.config.Problems) >= maxProblems {
				return errors.New("is unknown, and there are too many problems to look into it")
			}
			guess := likely(m.Key, names)
			if mayRestrict(m.Key, guess, restricts[guess], v) {
				return fmt.Errorf("is an unknown key that looks like a restriction, so nothing runs without it%s", didYouMean(guess))
			}
			e.notef(ProblemIgnored, "unknown key %q%s", e.key, didYouMean(guess))
			return nil
		})
	}
}

// mayRestrict judges an unknown key, given the known key that it resembles.
func mayRestrict(key, guess string, guessRestricts bool, v *configdoc.Value) bool {
	switch on, _ := asBool(v); {
	case strings.HasSuffix(guess, "enabled") && guessRestricts:
		return !on
	case allowList.has(guess) || v.Is(configdoc.List) && strings.Contains(fold(key), "allow") && guess == "":
		return true // An empty allow list allows nothing.
	}
	return (guessRestricts || restrictive.MatchString(fold(key))) && !isOff(v)
}

func (e *entry) settingFields() []field {
	s := &e.server
	return []field{
		{names: "required", read: set(&s.Required, asBool)},
		{names: "lazy", read: set(&s.Lazy, asBool)},
		{names: "protocol_version", read: set(&s.ProtocolVersion, asProtocolVersion)},
		{names: "supports_parallel_tool_calls", read: set(&s.ParallelCalls, asBool)},
		{names: "startup_timeout_ms", read: set(&s.StartupTimeout, durationIn(time.Millisecond))},
		{names: "startup_timeout_sec", read: set(&s.StartupTimeout, durationIn(time.Second))},
		{names: "timeout", read: e.readTimeout},
		{names: "tool_timeout_sec", read: set(&s.CallTimeout, durationIn(time.Second))},
		{names: "trust", read: e.readTrust},
		{names: "autoApprove alwaysAllow", read: e.readTrust},
		{names: "description name title source settings metadata dev gallery version alwaysLoad remote"},
	}
}

func asProtocolVersion(v *configdoc.Value) (string, error) {
	return asChoice(v, mcp.SupportedProtocolVersions()...)
}

// defaultStartupTimeout is what a zero Server.StartupTimeout means.
const defaultStartupTimeout = 30 * time.Second

// readTimeout reads the key whose unit and meaning differ from host to host.
func (e *entry) readTimeout(v *configdoc.Value) (err error) {
	n, err := asPositive(v)
	unit := dialects[e.src.dialect].unit
	switch {
	case v.Text == "0" || e.src.dialect == ClaudeCode && err == nil && n < 1000:
		e.notef(ProblemIgnored, `"timeout" is too short, and is ignored; write tool_timeout_sec for seconds`)
		return nil
	case err != nil:
		return err
	case unit == 0:
		name := "seconds"
		if unit = time.Second; n >= 1000 {
			name, unit = "milliseconds", time.Millisecond
		}
		e.notef(ProblemAssumed, `"timeout" has no unit in this kind of file, and is taken as %s; write tool_timeout_sec to be sure`, name)
	}
	timeout, err := asDuration(v, unit)
	switch s := &e.server; e.src.dialect {
	case Crush: // There it bounds connecting alone.
		s.StartupTimeout = cmp.Or(s.StartupTimeout, timeout)
	case OpenCode, Goose: // There it bounds connecting too.
		if s.CallTimeout = timeout; timeout > defaultStartupTimeout {
			s.StartupTimeout = cmp.Or(s.StartupTimeout, timeout)
		}
	default:
		s.CallTimeout = timeout
	}
	return err
}
