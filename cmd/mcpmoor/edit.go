package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// editJSON is what add and remove did.
type editJSON struct {
	Server string `json:"server"`
	File   string `json:"file"`
}

// entry returns the server that the arguments of add describe.
func (f *flags) entry(name string, command []string) (entry config.Entry, err error) {
	// The user typed these values, so they may refer to the user's variables.
	entry = config.Entry{Name: name, URL: f.url, Dir: f.dir, BearerTokenEnvVar: f.tokenVariable, Variables: true, Sandbox: f.sandbox}
	switch {
	case (f.url == "") == (len(command) == 0):
		return entry, usagef("add needs either --url or a command")
	case f.url != "" && (f.dir != "" || f.env != nil || f.sandbox):
		return entry, usagef("--sandbox, --env and --cwd go with a command, not with --url")
	case f.url == "" && (f.tokenVariable != "" || f.headers != nil):
		return entry, usagef("--header and --bearer-token-env-var go with --url, not with a command")
	case f.url == "" && strings.Contains(command[0], "://"):
		return entry, usagef("a server's address goes after --url")
	case f.url == "":
		entry.Command, entry.Args = command[0], command[1:]
	}
	if entry.Env, err = pairs("--env", f.env, "="); err != nil {
		return entry, err
	}
	entry.Headers, err = pairs("--header", f.headers, ":")
	for name, value := range entry.Headers {
		entry.Headers[name] = strings.TrimSpace(value)
	}
	return entry, err
}

// add writes to the last file, whose entries win.
func (a *app) add(ctx context.Context, operands []string) error {
	entry, err := a.entry(operands[0], operands[1:])
	if err != nil {
		return err
	}
	files, err := a.configFiles()
	if err != nil {
		return err
	}
	file := files[len(files)-1]
	switch err := config.Add(ctx, file, entry); {
	case errors.Is(err, config.ErrExists), errors.As(err, new(syscall.Errno)):
		return err
	case err != nil: // the entry or the file is invalid
		return configError{err}
	}
	a.noteEntryProblems(file, entry.Name)
	if a.json {
		return a.printJSON(editJSON{entry.Name, file})
	}
	a.printf("Added %s to %s.", entry.Name, file)
	return nil
}

// noteEntryProblems says at once what reading a new entry will find, such as a
// variable that its file does not expand.
func (a *app) noteEntryProblems(file, name string) {
	cfg, err := config.Load(&config.Options{Env: config.OSEnvironment()}, file)
	if err != nil {
		a.notef("%v", err)
		return
	}
	for _, problem := range cfg.Problems {
		if problem.Server == name {
			a.notef("%s", problem)
		}
	}
}

// remove deletes the entry that wins: the one in the last file that has the name.
func (a *app) remove(ctx context.Context, operands []string) error {
	name := operands[0]
	files, err := a.configFiles()
	if err != nil {
		return err
	}
	cfg, err := a.load(ctx, nil)
	if err != nil {
		return err
	}
	for _, file := range slices.Backward(files) {
		switch err := config.Remove(ctx, file, name); {
		case errors.Is(err, config.ErrNotFound), errors.Is(err, os.ErrNotExist):
			continue
		case err != nil:
			return err
		case a.json:
			return a.printJSON(editJSON{name, file})
		}
		a.printf("Removed %s from %s.", name, file)
		return nil
	}
	for _, server := range cfg.Servers {
		if server.Name == name { // as under "projects" in Claude Code's file
			return fmt.Errorf("%s declares %q outside its own list of servers; edit it by hand", server.Source.File, name)
		}
	}
	return fmt.Errorf("there is no server %q in %s", name, strings.Join(files, ", "))
}
