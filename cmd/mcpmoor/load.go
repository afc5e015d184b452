package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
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

// readFile reads a file or a pipe of at most limit bytes.
func readFile(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if len(data) > limit {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fmt.Errorf("it is larger than %d MiB", limit>>20)}
	}
	return data, err
}

// readConfigs reads each file once. It may be a pipe, which must not hold up an interrupt.
func (a *app) readConfigs(ctx context.Context) (files []config.File, _ error) {
	if a.direct != nil {
		return []config.File{*a.direct}, nil
	}
	paths, err := a.configFiles()
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		data, err := interruptibly(ctx, func() ([]byte, error) { return readFile(path, maxInputBytes) })
		switch {
		case err == nil:
			files = append(files, config.File{Path: path, Data: data})
		case len(a.configs) > 0 || !errors.Is(err, fs.ErrNotExist):
			return nil, configError{err}
		}
	}
	return files, nil
}

// resolve also applies what the hosts of the files keep beside them.
func (a *app) resolve(files []config.File, ask func(*config.Input) (string, error)) (*config.Config, error) {
	env := config.OSEnvironment()
	if a.direct == nil {
		files = slices.Concat(files, config.RestrictionFiles(env, files...))
	}
	cfg, err := config.Resolve(&config.Options{Env: env, Input: ask, Sandbox: a.sandbox, HonorAllowRules: a.honorAllow}, config.Layers{Files: files})
	if err != nil {
		return nil, configError{err}
	}
	a.applyTimeout(cfg)
	return cfg, nil
}

// load reads the config. With a nil ask, inputs take their defaults.
func (a *app) load(ctx context.Context, ask func(*config.Input) (string, error)) (*config.Config, error) {
	files, err := a.readConfigs(ctx)
	if err != nil {
		return nil, err
	}
	return a.resolve(files, ask)
}

// loadForUse reads the config for a person who is about to use its servers.
func (a *app) loadForUse(ctx context.Context) (*config.Config, error) {
	cfg, err := a.load(ctx, func(input *config.Input) (string, error) { return a.askInput(ctx, input) })
	if err != nil {
		return nil, err
	}
	a.suggestServers(cfg)
	return cfg, ctx.Err()
}

// unaskedInput fails a server whose input the person has not been asked for.
type unaskedInput struct{ *config.Input }

func (unaskedInput) Error() string { return "it was not asked for" }

// loadForServer is like loadForUse, but asks only for the inputs of one server.
// It finds them one at a time, by which of them fails that server.
func (a *app) loadForServer(ctx context.Context, name string) (*config.Config, error) {
	files, err := a.readConfigs(ctx)
	if err != nil {
		return nil, err
	}
	asked := map[[2]string]func() (string, error){}
	for {
		cfg, err := a.resolve(files, func(input *config.Input) (string, error) {
			if answer := asked[[2]string{input.File, input.ID}]; answer != nil {
				return answer()
			}
			return "", unaskedInput{input}
		})
		if err != nil {
			return nil, err
		}
		var next unaskedInput
		if !slices.ContainsFunc(cfg.Servers, func(s mcpruntime.Server) bool { return s.Name == name && errors.As(s.Err, &next) }) {
			a.suggestServers(cfg)
			return cfg, ctx.Err()
		}
		answer, err := a.askInput(ctx, next.Input)
		asked[[2]string{next.File, next.ID}] = func() (string, error) { return answer, err }
	}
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
		row := []string{"", "--config " + shellWord(file.Path), string(file.Dialect)}
		if file.RestrictionsOnly {
			row[1], row[2] = "with "+shellWord(file.Path), row[2]+" restrictions"
		}
		rows = append(rows, row)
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
