package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
	"github.com/mcpmoor/mcpmoor/oauth/keyring"
)

// explain returns an error's text, followed by what the command's user can do
// about it.
func explain(err error) string {
	var required *mcpruntime.RequiredError
	if errors.As(err, &required) {
		lines := []string{"required servers did not start:"}
		for _, status := range required.Servers {
			lines = append(lines, explain(status.Err))
		}
		return strings.Join(lines, "\n")
	}
	if advice := advise(err); advice != "" {
		return fmt.Sprintf("%v (%s)", err, advice)
	}
	return err.Error()
}

func advise(err error) string {
	var denied *mcpruntime.DeniedError
	var login *oauth.Error // A server that refuses a configured token gives none, and no login helps it.
	switch {
	case errors.Is(err, keyring.ErrLocked):
		return `to keep logins in unencrypted files instead, set mcp_oauth_credentials_store = "file" in config.toml`
	case errors.Is(err, oauth.ErrLoginRequired) && errors.As(err, &login) && login.Step == oauth.StepToken:
		// Only the enterprise grant needs a person at this step.
		return "put a current ID token in a file, and pass --id-token-file FILE"
	case errors.Is(err, mcpruntime.ErrLoginRequired) && errors.As(err, &login):
		return "run: mcpmoor login " + shellWord(login.Server)
	case errors.As(err, &denied) && denied.Denial == mcpruntime.DeniedNobodyToAsk:
		if denied.Reason != "" { // The server wants a link visited, which --yes does not answer.
			return "run it at a terminal"
		}
		return "approve it at a terminal, or pass --yes"
	}
	return ""
}

var plainWord = regexp.MustCompile(`^[\w@+=:,./-]+$`)

// shellWord quotes a word of a command that the user may paste into a shell.
func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
