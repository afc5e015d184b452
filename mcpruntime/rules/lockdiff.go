package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// A Change is a tool, or a server's instructions, that differs between two locks.
type Change struct {
	// Server is the server's name. Tool is its name for the tool, or empty for its instructions.
	Server, Tool string
	// Locked and Live are the two as JSON, with invisible characters escaped.
	// Locked is empty for what is new, and Live for what is gone.
	Locked, Live string

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Diff returns how live differs from l, by server and tool. It is empty if they are the same.
func (l *Lock) Diff(live *Lock) []Change {
	var changes []Change
	for _, name := range keysOfBoth(l.servers, live.servers) {
		changes = append(changes, l.servers[name].diff(name, live.servers[name])...)
	}
	return changes
}

func (s lockedServer) diff(server string, live lockedServer) []Change {
	var changes []Change
	if s.instructions != live.instructions {
		changes = append(changes, Change{Server: server, Locked: quoteUnlessEmpty(s.instructions), Live: quoteUnlessEmpty(live.instructions)})
	}
	for _, tool := range keysOfBoth(s.tools, live.tools) {
		if s.tools[tool] != live.tools[tool] {
			changes = append(changes, Change{Server: server, Tool: tool, Locked: s.tools[tool], Live: live.tools[tool]})
		}
	}
	return changes
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func quote(text string) string { return escapeInvisible(string(rawjson.Quote(text))) }

func quoteUnlessEmpty(text string) string {
	if text == "" {
		return ""
	}
	return quote(text)
}

func (c Change) headline() string {
	what, verbs := "tool "+quote(c.Tool), [...]string{"is new", "is gone", "has changed"}
	if c.Tool == "" {
		what, verbs = "its instructions", [...]string{"are new", "are gone", "have changed"}
	}
	verb := verbs[2]
	if c.Locked == "" {
		verb = verbs[0]
	} else if c.Live == "" {
		verb = verbs[1]
	}
	return fmt.Sprintf("server %s: %s %s", quote(c.Server), what, verb)
}

// String says what changed, and then gives a line for each member that differs:
// "-" before the locked value, and "+" before the live one. It is safe to print
// on a terminal.
func (c Change) String() string {
	return strings.Join(append([]string{c.headline()}, diffJSON("", c.Locked, c.Live)...), "\n  ")
}

// diffJSON takes "" for an absent value.
func diffJSON(path, locked, live string) (lines []string) {
	if locked == live {
		return nil
	}
	was, wasObject := membersOf(locked)
	is, isObject := membersOf(live)
	if wasObject && isObject && (path == "" || locked != "" && live != "") {
		for _, key := range keysOfBoth(was, is) {
			name := quote(key)
			lines = append(lines, diffJSON(strings.TrimPrefix(path+"."+name[1:len(name)-1], "."), was[key], is[key])...)
		}
	}
	if lines != nil {
		return lines
	}
	if path != "" {
		path += ": "
	}
	if locked != "" {
		lines = append(lines, "- "+path+locked)
	}
	if live != "" {
		lines = append(lines, "+ "+path+live)
	}
	return lines
}

// membersOf fails for anything but an absent value, or an object with no repeated key.
func membersOf(value string) (map[string]string, bool) {
	members := map[string]string{}
	for key, member := range rawjson.Members(json.RawMessage(value)) {
		if members[key] != "" {
			return nil, false
		}
		members[key] = string(member)
	}
	return members, value == "" || rawjson.IsObject([]byte(value))
}
