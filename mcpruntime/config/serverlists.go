package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
	"github.com/mcpmoor/mcpmoor/internal/wildcard"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// A serverList is an administrator's allowedMcpServers or deniedMcpServers.
type serverList struct {
	src      *source
	line     int
	key      string
	denies   bool
	names    []string
	commands [][]string
	urls     []string
}

// readServerLists adds the current file's lists to the entry's.
func (e *entry) readServerLists() {
	keys := []string{"deniedMcpServers"}
	if e.isDeclared() {
		keys = append(keys, "allowedMcpServers")
	}
	for _, key := range keys {
		e.nested(func(v *configdoc.Value) error {
			list := &serverList{src: e.src, line: e.line, key: key, denies: key == "deniedMcpServers"}
			err := e.readServerList(list, v)
			if err == nil {
				e.serverLists = append(e.serverLists, list)
			}
			return err
		}, key)
	}
}

func (e *entry) readServerList(list *serverList, v *configdoc.Value) (err error) {
	if !v.Is(configdoc.List) {
		list.names, err = asNames(v)
		return err
	}
	for i, item := range v.Items {
		var command []string
		var address string
		switch name, words, pattern := item.Get("serverName"), item.Get("serverCommand"), item.Get("serverUrl"); {
		case item.Scalar():
			list.names = append(list.names, strings.TrimSpace(item.Text))
		case len(item.Members) == 1 && name.Scalar():
			list.names = append(list.names, strings.TrimSpace(name.Text))
		case len(item.Members) == 1 && words.Is(configdoc.List) && len(words.Items) > 0:
			command, err = e.expandCommand(words)
			list.commands = append(list.commands, command)
		case len(item.Members) == 1 && pattern.Is(configdoc.String) && urlPattern.MatchString(pattern.Text):
			address, err = e.expand(pattern.Text)
			list.urls = append(list.urls, address)
		default:
			err = errors.New("must hold one of serverName, serverCommand as a list, and serverUrl")
		}
		// An item that is left empty matches nothing, which is safe only in the list of what is allowed.
		if _, unset := errors.AsType[unresolved](err); err != nil && (list.denies || !unset) {
			return fmt.Errorf("has an item, number %d, that %w", i+1, err)
		}
		err = nil
	}
	return nil
}

func (e *entry) expandCommand(v *configdoc.Value) ([]string, error) {
	words, err := asList(v)
	for i := 0; err == nil && i < len(words); i++ {
		if words[i], err = e.expand(words[i]); err == nil && i == 0 {
			words[i], err = e.home(words[i])
		}
	}
	if err != nil {
		return nil, err
	}
	return words, nil
}

// applyServerLists switches the server off if a list denies it, or leaves it
// out. Before the entry's command or URL has been read, it does what names decide.
//
// Claude Code joins the lists of what is allowed, so that one file can widen
// another's. Here each holds by itself, unless the host honours what they allow.
func (e *entry) applyServerLists() {
	src, line, key := e.src, e.line, e.key
	defer func() { e.src, e.line, e.key = src, line, key }()
	joins := e.opts.HonorAllowRules && !slices.ContainsFunc(e.files, func(src *source) bool { return src.isOn("allowManagedMcpServersOnly") })
	for _, list := range e.serverLists {
		e.src, e.line, e.key = list.src, list.line, list.key
		if list.denies {
			if item, found := list.denial(&e.server); found {
				e.switchOffByRule(item)
			}
			continue
		}
		allowed := *list
		for _, other := range e.serverLists {
			if joins && !other.denies && other != list {
				allowed.names, allowed.commands, allowed.urls = slices.Concat(allowed.names, other.names), slices.Concat(allowed.commands, other.commands), slices.Concat(allowed.urls, other.urls)
			}
		}
		if allowed.leavesOut(&e.server) {
			e.switchOffByRule("")
		}
	}
}

// denial returns the name, or the kind of item, that denies a server. A command
// or a URL is not quoted, since it may hold a secret.
func (l *serverList) denial(s *mcpruntime.Server) (item string, found bool) {
	if i := slices.IndexFunc(l.names, func(name string) bool { return namesServer(name, s.Name) }); i >= 0 {
		return l.names[i], true
	}
	if l.hasCommand(s) {
		return "serverCommand", true
	}
	return "serverUrl", l.hasURL(s)
}

// leavesOut ignores names for a transport that the list has a command or a URL
// for, since anybody can choose a name.
func (l *serverList) leavesOut(s *mcpruntime.Server) bool {
	switch {
	case s.Stdio != nil && len(l.commands) > 0:
		return !l.hasCommand(s)
	case s.HTTP != nil && len(l.urls) > 0:
		return !l.hasURL(s)
	case s.Stdio == nil && s.HTTP == nil && len(l.commands)+len(l.urls) > 0:
		return false
	}
	return !slices.Contains(l.names, s.Name)
}

func (l *serverList) hasCommand(s *mcpruntime.Server) bool {
	return s.Stdio != nil && slices.ContainsFunc(l.commands, func(words []string) bool {
		return len(words) > 0 && words[0] == s.Stdio.Command && slices.Equal(words[1:], s.Stdio.Args)
	})
}

func (l *serverList) hasURL(s *mcpruntime.Server) bool {
	return s.HTTP != nil && slices.ContainsFunc(l.urls, func(pattern string) bool { return matchURL(pattern, s.HTTP.URL, l.denies) })
}

// urlPattern takes a pattern apart into its scheme, host, port, and the rest.
var urlPattern = regexp.MustCompile(`^(?:([^/]*)://)?(?:[^/@]*@)?(\[[^/\]]*\]|(?:\$\{[^}]*\}|[^/:])+)(?::([^/]*))?(/.*)?$`)

// matchURL compares each part of a URL with its own part of a pattern, so that a
// "*" in the host cannot run on into the path. With no port, a host that is written
// out means the scheme's own, and one with a "*" any. No path means any.
func matchURL(pattern, address string, denies bool) bool {
	parts := urlPattern.FindStringSubmatch(pattern)
	u, host, ok := toolargs.URL(address)
	if parts == nil || !ok {
		return parts != nil && denies
	}
	wantHost, wantPort := strings.Trim(parts[2], "[]"), parts[3]
	if plain, ok := toolargs.Host(wantHost); ok {
		wantHost = plain
	}
	ownPort := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if wantPort == "" && strings.Contains(wantHost, "*") {
		wantPort = "*"
	}
	return wildcard.Match(strings.ToLower(cmp.Or(parts[1], "*")), u.Scheme) &&
		wildcard.Match(strings.TrimSuffix(strings.ToLower(wantHost), "."), host) &&
		wildcard.Match(cmp.Or(wantPort, ownPort), cmp.Or(strings.TrimLeft(u.Port(), "0"), ownPort)) &&
		(parts[4] == "" || matchURLPath(parts[4], u, denies))
}

// matchURLPath tries the path as it is sent, and as a server may decode and clean it.
func matchURLPath(pattern string, u *url.URL, denies bool) bool {
	sent, cleaned := u.RequestURI(), path.Clean("/"+u.Path)
	if denies {
		return wildcard.Match(pattern, sent) || wildcard.Match(pattern, cleaned) || wildcard.Match(pattern, cleaned+"/")
	}
	return wildcard.Match(pattern, sent) && !strings.Contains(u.Path+"/", "/../")
}
