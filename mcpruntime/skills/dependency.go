package skills

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// maxAddressBytes keeps an address short enough to show the person whole.
const maxAddressBytes = 2048

var serverNamePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)

// Dependency is one entry of a skill's dependencies, as its author wrote it.
type Dependency struct {
	// Skill names the skill that has it, for the person. It may be empty.
	Skill string `json:"-" yaml:"-"`
	// Type is "mcp" for a server. Any other entry is ignored.
	Type string `json:"type" yaml:"type"`
	// Value is the name to give the server.
	Value string `json:"value" yaml:"value"`
	// Transport is "streamable_http" or "stdio". Empty means the first.
	Transport string `json:"transport,omitempty" yaml:"transport,omitempty"`
	// URL is required for HTTP, and Command for stdio. Command is one program: no
	// shell splits it.
	URL     string `json:"url,omitempty" yaml:"url,omitempty"`
	Command string `json:"command,omitempty" yaml:"command,omitempty"`
}

// address identifies a server, whatever its name. One field is set.
type address struct{ url, command string }

func addressOf(server *mcpruntime.Server) (a address) {
	if server.HTTP != nil {
		a.url = strings.TrimSpace(server.HTTP.URL)
	} else if server.Stdio != nil {
		a.command = strings.TrimSpace(server.Stdio.Command)
	}
	return a
}

// entry returns what would be saved for the dependency. Its error quotes no
// address, which may hold a secret.
func (d *Dependency) entry() (config.Entry, error) {
	e := config.Entry{Name: strings.TrimSpace(d.Value)}
	if !serverNamePattern.MatchString(e.Name) {
		return e, errors.New("its name is not 1 to 128 letters, digits, dots, hyphens and underscores")
	}
	switch strings.ToLower(strings.TrimSpace(d.Transport)) {
	case "", "streamable_http":
		e.URL = strings.TrimSpace(d.URL)
		if u, err := url.Parse(e.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
			return e, errors.New("it needs an http or https url, with no user name")
		}
	case "stdio":
		if e.Command = strings.TrimSpace(d.Command); e.Command == "" {
			return e, errors.New("it needs a command")
		}
	default:
		return e, fmt.Errorf("its transport %.40q is neither streamable_http nor stdio", d.Transport)
	}
	if shown := e.URL + e.Command; len(shown) > maxAddressBytes || strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return e, errors.New("its address is too long, or holds invisible characters")
	}
	return e, nil
}

func (d *Dependency) describe(e *config.Entry) string {
	who, what := "A skill", fmt.Sprintf("connects to %q", e.URL)
	if d.Skill != "" {
		who = fmt.Sprintf("The skill %.64q", d.Skill)
	}
	if e.Command != "" {
		what = fmt.Sprintf("runs the program %q on this machine", e.Command)
	}
	return fmt.Sprintf("%s needs the MCP server %q, which %s.", who, e.Name, what)
}
