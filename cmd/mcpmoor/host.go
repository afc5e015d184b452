package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codex"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// host is the command's one Session, and what it runs on.
type host struct {
	*mcpruntime.Session
	config    *config.Config
	progress  *progressBar
	questions *questions
	close     func()
}

// userDir returns the command's own directory within one of the user's.
func userDir(locate func() (string, error)) (string, error) {
	dir, err := locate()
	if err != nil {
		return "", usagef("%w; pass --home and --config", err)
	}
	return filepath.Join(dir, "mcpmoor"), nil
}

// dirs returns where tokens, approvals and paused calls go, and where the cache does.
func (a *app) dirs() (state, cached string, err error) {
	if a.home != "" {
		return a.home, filepath.Join(a.home, "cache"), nil
	}
	if state, err = userDir(os.UserConfigDir); err == nil {
		cached, err = userDir(os.UserCacheDir)
	}
	return state, cached, err
}

// person returns the way to the person, which abstains without a terminal. It is
// never nil: that would change the capabilities that servers are told, and with
// them the cache's key, from one command to the next.
func (a *app) person() elicitation.Reviewer {
	if a.stdinTTY {
		return a.console
	}
	return scripted()
}

// profile lets servers that were written for Codex be tried as they are. Its ids
// are made up for each run, so every server may have them.
func profile() *mcpruntime.Profile {
	return codex.Profile(&codex.Options{
		Extensions: codex.Extensions{Form: true, Elicitation: true},
		Identify:   func(*mcpruntime.MetaRequest) bool { return true },
	})
}

// setup is what the flags and the config make of any command's Sessions.
type setup struct {
	manager *mcpruntime.Manager
	options *mcpruntime.SessionOptions
	close   func()
}

// setUp starts nothing. OnlyCode puts the tool of code mode in place of the servers'.
func (a *app) setUp(cfg *config.Config, onlyCode bool) (*setup, error) {
	state, cached, err := a.dirs()
	if err != nil {
		return nil, err
	}
	guards, err := a.guards(cfg)
	if err != nil {
		return nil, err
	}
	logger := slog.New(slog.DiscardHandler)
	if a.verbose {
		logger = slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
		for i := range cfg.Servers { // A modern server logs only when it is asked to.
			cfg.Servers[i].LogLevel = cmp.Or(cfg.Servers[i].LogLevel, "debug")
		}
	}
	logins := oauth.NewClient(&oauth.Options{
		Store:         a.tokenStore(filepath.Join(state, "tokens"), cfg.OAuth.Store),
		IdentityToken: (&idTokenFile{path: a.idTokenFile}).token,
		Logger:        logger,
	})
	manager := mcpruntime.NewManager(&mcpruntime.ManagerOptions{
		ClientVersion: version(),
		Tap:           a.tap(),
		Admit:         a.admit,
		Cache:         cache.NewDir(cached, nil),
		OAuth:         logins,
		Sandbox:       a.sandboxLauncher(state, cached),
		Logger:        logger,
	})
	tools, closeWorkers := a.codeTools(onlyCode)
	options := &mcpruntime.SessionOptions{
		Servers:   cfg.Servers,
		Policy:    mcpruntime.Policy{FullAccess: a.yes},
		Guards:    guards,
		Tools:     tools,
		Approvals: mcpruntime.NewDirApprovalStore(filepath.Join(state, "approvals")),
		Pauses:    &mcpruntime.PauseOptions{Store: pause.NewDirStore(filepath.Join(state, "paused"))},
		Dialect:   a.dialect,
	}
	return &setup{manager: manager, options: options, close: func() {
		defer closeWorkers()
		if err := manager.Close(); err != nil {
			a.notef("%v", err)
		}
		if err := logins.Close(); err != nil {
			a.notef("%v", err)
		}
	}}, nil
}

// open starts a Session on the servers of cfg. The caller closes the host.
func (a *app) open(ctx context.Context, cfg *config.Config, person elicitation.Reviewer) (*host, error) {
	base, err := a.setUp(cfg, false)
	if err != nil {
		return nil, err
	}
	h := &host{config: cfg, progress: &progressBar{out: a.stderr}, questions: &questions{others: person}, close: base.close}
	opts := base.options
	opts.Prompter, opts.Meta, opts.Profile = h.progress.hiddenDuring(h.questions), []mcpruntime.MetaFunc{h.questions.sending}, profile()
	opts.Sink = mcpruntime.SinkFunc(func(e mcpruntime.Event) {
		a.noteRefusal(e)
		if e.Kind == mcpruntime.EventCallProgress {
			h.progress.update(e.Progress)
		}
	})
	if h.Session, err = base.manager.NewSession(ctx, opts); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// openAll starts a Session on every configured server.
func (a *app) openAll(ctx context.Context) (*host, error) {
	cfg, err := a.loadForUse(ctx)
	if err != nil {
		return nil, err
	}
	return a.open(ctx, cfg, a.person())
}

// openOne starts a Session on one server, which connects only when it is used.
func (a *app) openOne(ctx context.Context, name string) (*host, error) {
	cfg, err := a.loadForServer(ctx, name)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, server := range cfg.Servers {
		if server.Name == name {
			server.Required, server.Lazy = false, true
			cfg.Servers = []mcpruntime.Server{server}
			cfg.Problems = slices.DeleteFunc(cfg.Problems, func(p config.Problem) bool { return p.Server != "" && p.Server != name })
			return a.open(ctx, cfg, a.person())
		}
		names = append(names, server.Name)
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("server %q: %w", name, mcpruntime.ErrNotFound)
	}
	return nil, fmt.Errorf("server %q: %w; the servers are %s", name, mcpruntime.ErrNotFound, strings.Join(names, ", "))
}
