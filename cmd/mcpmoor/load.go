package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// configFiles returns the files of --config, else the user's own, which need not exist.
func (a *app) configFiles() ([]string, error) {
	if len(a.configs) > 0 {
		return a.configs, nil
	}
	dir, err := userDir(os.UserConfigDir)
	if err != nil {
		return nil, err
	}
	return []string{filepath.Join(dir, "config.toml")}, nil
}

// load reads the config. With a nil ask, inputs take their defaults.
func (a *app) load(ask func(*config.Input) (string, error)) (*config.Config, error) {
	files, err := a.configFiles()
	if err != nil {
		return nil, err
	}
	if len(a.configs) == 0 {
		if _, err := os.Stat(files[0]); errors.Is(err, fs.ErrNotExist) {
			files = nil
		}
	}
	cfg, err := config.Load(&config.Options{Env: config.OSEnvironment(), Input: ask}, files...)
	if err != nil {
		return nil, configError{err}
	}
	return cfg, nil
}

// loadForUse reads the config for a person who is about to use its servers.
func (a *app) loadForUse(ctx context.Context) (*config.Config, error) {
	cfg, err := a.load(func(input *config.Input) (string, error) { return a.askInput(ctx, input) })
	if err != nil {
		return nil, err
	}
	a.suggestServers(cfg)
	return cfg, ctx.Err()
}

// otherHostsFiles returns the files that the user might name with --config. None is opened.
func (a *app) otherHostsFiles() []config.File {
	if len(a.configs) > 0 {
		return nil
	}
	return config.Find(config.OSEnvironment())
}

// suggestServers tells a user who has no server how to get some.
func (a *app) suggestServers(cfg *config.Config) {
	if len(cfg.Servers) > 0 {
		return
	}
	a.notef(`no servers are configured; use "mcpmoor add", or name a file with --config`)
	fmt.Fprint(a.stderr, offerFiles(a.otherHostsFiles()))
}

func offerFiles(files []config.File) string {
	if len(files) == 0 {
		return ""
	}
	var rows [][]string
	for _, file := range files {
		rows = append(rows, []string{"", "--config " + shellWord(file.Path), string(file.Dialect)})
	}
	return "Other hosts' files, which are read only if you name them:\n" + table(rows)
}

// askInput asks the person for a value that a VS Code file leaves open.
func (a *app) askInput(ctx context.Context, input *config.Input) (answer string, err error) {
	if !a.stdinTTY {
		return "", config.ErrNoAnswer
	}
	prompt := fmt.Sprintf("%s asks for %q", input.File, input.ID)
	if input.Description != "" {
		prompt += ", " + input.Description
	}
	if len(input.Choices) > 0 {
		prompt += " (" + strings.Join(input.Choices, ", ") + ")"
	}
	if input.Default != "" && !input.Password {
		prompt += " [" + input.Default + "]"
	}
	prompt = termtext.Line(prompt) + ": "
	if tty, ok := a.stdin.(*os.File); ok && input.Password {
		answer, err = a.readPassword(ctx, int(tty.Fd()), prompt)
	} else {
		answer, err = a.console.ReadLine(ctx, prompt)
	}
	if err != nil || answer == "" {
		return "", config.ErrNoAnswer
	}
	return answer, nil
}

func (a *app) readPassword(ctx context.Context, tty int, prompt string) (string, error) {
	state, err := term.GetState(tty)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(tty, state) }() // an interrupt leaves the echo off
	fmt.Fprint(a.stderr, prompt)
	defer fmt.Fprintln(a.stderr)
	secret, err := interruptibly(ctx, func() ([]byte, error) { return term.ReadPassword(tty) })
	return string(secret), err
}
