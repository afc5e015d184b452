package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codex"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/resources"
)

// host is the command's one Session, and what it runs on.
type host struct {
	*mcpruntime.Session
	config    *config.Config
	progress  *progressBar
	questions *questions
	resources *resources.Client
	flags     *flags
	close     func()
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

// open starts a Session on the servers of cfg. The caller closes the host.
func (a *app) open(ctx context.Context, cfg *config.Config, person elicitation.Reviewer) (*host, error) {
	base, err := a.setUp(cfg, false)
	if err != nil {
		return nil, err
	}
	h := &host{config: cfg, progress: &progressBar{out: a.stderr}, questions: &questions{others: person}, flags: &a.flags, close: base.close}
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
	listing := new(resources.Options)
	if a.serverTimeout > 0 {
		listing.ListTimeout = -1 // --timeout bounds each step, and may be longer.
	}
	h.resources = resources.NewClient(h.Session, listing)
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
	err = fmt.Errorf("server %q: %w", name, mcpruntime.ErrNotFound)
	if len(names) > 0 {
		err = fmt.Errorf("%w; the servers are %s", err, strings.Join(names, ", "))
	}
	return nil, err
}

// openNamed starts a Session on one server or, for no name, on all.
func (a *app) openNamed(ctx context.Context, name string) (*host, error) {
	if name == "" {
		return a.openAll(ctx)
	}
	return a.openOne(ctx, name)
}

// openConnected starts a Session on one server, and waits for it.
func (a *app) openConnected(ctx context.Context, name string) (*host, error) {
	h, err := a.openOne(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := h.WaitForServer(ctx, name); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}
