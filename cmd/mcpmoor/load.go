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
	for i := range cfg.Servers {
		if s := &cfg.Servers[i]; a.serverTimeout > 0 {
			s.StartupTimeout, s.CallTimeout, s.MaxCallDuration = a.serverTimeout, a.serverTimeout, a.serverTimeout
		}
	}
	if a.direct != nil {
		return cfg, a.finishDirect(cfg)
	}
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
