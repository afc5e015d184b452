package main

import (
	"cmp"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
	"github.com/mcpmoor/mcpmoor/oauth"
	"github.com/mcpmoor/mcpmoor/oauth/keyring"
)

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
	managerOptions := &mcpruntime.ManagerOptions{
		ClientVersion: version(),
		Tap:           a.tap(),
		Admit:         a.admit,
		OAuth:         logins,
		Sandbox:       a.sandboxLauncher(state, cached),
		Logger:        logger,
	}
	if !a.uncached {
		managerOptions.Cache = cache.NewDir(cached, nil)
	}
	manager := mcpruntime.NewManager(managerOptions)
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

// tokenStore returns the store that the config file wants, in dir.
func (a *app) tokenStore(dir, wanted string) oauth.Store {
	switch {
	case a.home != "" || wanted == "file":
		return oauth.NewFileStore(dir)
	case wanted == "keyring":
		return keyring.New(dir, nil)
	}
	return keyring.Auto(dir, &keyring.Options{OnFallback: func(cause error) {
		a.notef("the login is kept in an unencrypted file in %s, because %v", dir, cause)
	}})
}
