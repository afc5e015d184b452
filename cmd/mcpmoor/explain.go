package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
	"github.com/mcpmoor/mcpmoor/oauth/keyring"
)

var (
	// timeoutSetting is how the library's errors name a timeout that could be longer.
	timeoutSetting = regexp.MustCompile(`(?:StartupTimeout|CallTimeout|MaxCallDuration|start-up time) \([^()]*_timeout_sec[^()]*\)`)
	// fileSetting is their advice to set what has no flag.
	fileSetting = regexp.MustCompile(`(?:set|check) client_(?:id|secret)|raise sandbox\.`)
	// secretInURL finds where a key could be: a query, a user, or a long part of the path.
	secretInURL = regexp.MustCompile(`[?#@]|[^/]/[^/]{20}`)
)

// explain returns an error's text, followed by what the command's user can do
// about it.
func (f *flags) explain(err error) string {
	if required, ok := errors.AsType[*mcpruntime.RequiredError](err); ok {
		var lines []string
		if f.direct == nil {
			lines = append(lines, "required servers did not start:")
		}
		for _, status := range required.Servers {
			lines = append(lines, f.explain(status.Err))
		}
		return strings.Join(lines, "\n")
	}
	text := f.reword(err.Error())
	if advice := f.advise(err); advice != "" {
		return fmt.Sprintf("%s (%s)", text, advice)
	}
	return text
}

// reword names --timeout in an error's text, if no config's key would help.
func (f *flags) reword(text string) string {
	if f.direct == nil && f.serverTimeout == 0 {
		return text
	}
	return timeoutSetting.ReplaceAllString(text, "--timeout")
}

func (f *flags) advise(err error) string {
	var denied *mcpruntime.DeniedError
	var login *oauth.Error // A server that refuses a configured token gives none, and no login helps it.
	switch {
	case errors.Is(err, keyring.ErrLocked):
		return `to keep logins in unencrypted files instead, set mcp_oauth_credentials_store = "file" in config.toml`
	case errors.Is(err, oauth.ErrLoginRequired) && errors.As(err, &login) && login.Step == oauth.StepToken:
		// Only the enterprise grant needs a person at this step.
		return "put a current ID token in a file, and pass --id-token-file FILE"
	case errors.Is(err, mcpruntime.ErrLoginRequired) && errors.As(err, &login):
		if f.direct != nil {
			return "run: " + f.commandLine("login")
		}
		return "run: " + f.commandLine("login", login.Server)
	case errors.As(err, &denied) && denied.Denial == mcpruntime.DeniedNobodyToAsk:
		if denied.Reason != "" { // The server wants a link visited, which --yes does not answer.
			return "run it at a terminal"
		}
		return "approve it at a terminal, or pass --yes"
	case f.direct != nil && fileSetting.MatchString(err.Error()):
		return `that setting needs an entry in a config file, which "mcpmoor add" writes`
	}
	return ""
}

// commandLine returns another command on the servers and stores of this one, which
// works in any directory. What may hold a secret is left as a placeholder.
func (f *flags) commandLine(words ...string) string {
	line := "mcpmoor"
	for _, word := range words {
		line += " " + shellWord(word)
	}
	addPath := func(flagName, path string) {
		if abs, err := filepath.Abs(path); err == nil {
			path = abs
		}
		line += " " + flagName + " " + shellWord(path)
	}
	for _, path := range f.configs {
		addPath("--config", path)
	}
	if f.home != "" {
		addPath("--home", f.home)
	}
	switch {
	case f.direct == nil:
		return line
	case f.url == "":
		if f.dir != "" {
			addPath("--cwd", f.dir)
		}
		for _, variable := range f.env {
			name, _, _ := strings.Cut(variable, "=")
			line += " --env " + shellWord(name+"=VALUE")
		}
		return line + " -- COMMAND"
	case secretInURL.MatchString(f.url):
		line += " --url URL"
	default:
		line += " --url " + shellWord(f.url)
	}
	if f.tokenVariable != "" {
		line += " --bearer-token-env-var " + shellWord(f.tokenVariable)
	}
	for _, header := range f.headers {
		name, _, _ := strings.Cut(header, ":")
		line += " --header " + shellWord(name+":VALUE")
	}
	return line
}

var plainWord = regexp.MustCompile(`^[\w@+=:,./-]+$`)

// shellWord quotes a word of a command that the user may paste into a shell.
func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
