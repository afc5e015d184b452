package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const codexRequirements = "requirements.toml"

// isRequirements reports whether the file is an administrator's requirements for
// Codex, in which mcp_servers is the list of the servers that may run.
func (src *source) isRequirements() bool {
	listed := src.root.Get("mcp_servers").All()
	return src.isNamed(codexRequirements) || src.dialect == Codex && len(listed) > 0 &&
		!slices.ContainsFunc(listed, func(m configdoc.Member) bool { return !m.Value.Has("identity") || isEntry(m.Value) })
}

// applyRequirements switches the server off unless each file of requirements has
// its name. Once its command or URL has been read, they must fit the identity too.
func (e *entry) applyRequirements(own *source) {
	src := e.src
	defer func() { e.src = src }()
	for _, e.src = range e.requirements {
		if !e.src.governs(own, Codex) && own.plugin == nil {
			continue
		}
		keys := []string{"mcp_servers"}
		// A plugin's servers have lists of their own, unless no server at all may run.
		if all := e.src.root.Get(keys...); own.plugin != nil && (all == nil || len(all.Members) > 0) {
			if !slices.ContainsFunc(e.src.root.Get("plugins").All(), func(m configdoc.Member) bool { return m.Value.Has("mcp_servers") }) {
				continue
			}
			if keys = []string{"plugins", own.plugin.ID, "mcp_servers"}; e.src.root.Get(keys...) == nil {
				e.nested(func(*configdoc.Value) error { e.switchOffByRule(""); return nil }, "plugins")
			}
		}
		e.nested(e.readRequirement, keys...)
	}
}

func (e *entry) readRequirement(listed *configdoc.Value) error {
	required := listed.Member(e.server.Name)
	if required.Value == nil {
		e.switchOffByRule("")
	}
	if e.server.Stdio == nil && e.server.HTTP == nil {
		return nil
	}
	e.at(required, func(v *configdoc.Value) error {
		fits, err := hasIdentity(&e.server, v.Get("identity"))
		if err == nil && !fits {
			e.switchOffByRule("identity")
		}
		return err
	})
	return nil
}

var errIdentity = errors.New(`needs an "identity" with a "command" or a "url" that can be understood`)

// hasIdentity takes a command alone to allow any arguments, as Codex does.
func hasIdentity(s *mcpruntime.Server, identity *configdoc.Value) (bool, error) {
	switch command, address := identity.Get("command"), identity.Get("url"); {
	case command.Is(configdoc.String):
		return s.Stdio != nil && s.Stdio.Command == command.Text, nil
	case address != nil && command == nil:
		if s.HTTP == nil {
			return false, nil
		}
		return fitsValue(address, s.HTTP.URL)
	case len(command.All()) != 2 || !command.Get("executable").Is(configdoc.String) || !command.Get("args").Is(configdoc.List):
		return false, errIdentity
	case s.Stdio == nil || s.Stdio.Command != command.Get("executable").Text || len(s.Stdio.Args) != len(command.Get("args").Items):
		return false, nil
	default:
		for i, matcher := range command.Get("args").Items {
			if fits, err := fitsValue(matcher, s.Stdio.Args[i]); !fits {
				return false, err
			}
		}
		return true, nil
	}
}

// fitsValue applies a string, or a table whose "match" is exact, prefix or regex.
func fitsValue(matcher *configdoc.Value, text string) (bool, error) {
	switch kind, value, expression := matcher.Get("match").Str(), matcher.Get("value"), matcher.Get("expression"); {
	case matcher.Is(configdoc.String):
		return text == matcher.Text, nil
	case len(matcher.Members) != 2:
	case kind == "exact" && value.Is(configdoc.String):
		return text == value.Text, nil
	case kind == "prefix" && value.Is(configdoc.String):
		return strings.HasPrefix(text, value.Text), nil
	case kind == "regex" && expression.Is(configdoc.String):
		if re, err := regexp.Compile(expression.Text); err == nil {
			re.Longest()
			return slices.Equal(re.FindStringIndex(text), []int{0, len(text)}), nil
		}
	}
	return false, errIdentity
}
