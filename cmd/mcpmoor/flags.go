package main

import (
	"flag"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// flags holds the value of every flag.
type flags struct {
	configs            []string
	home, idTokenFile  string
	provider           string
	dialect            mcpruntime.Dialect // the provider's
	yes, json, verbose bool
	codeFlags
	trafficFlags
	checkFlags
	sandbox bool

	lockFile     string
	nextLockFile string // what the command lock is about to write or check
	honorAllow   bool

	check  bool // lock
	dryRun bool // call

	refresh bool // tools, search
	limit   int  // search

	server string // call, tool
	raw    bool   // read

	noBrowser    bool // login
	scopes       []string
	loginTimeout time.Duration

	direct        *config.File // declares the server of --url or -- COMMAND
	serverTimeout time.Duration

	url, dir, tokenVariable string // add, and a direct server
	env, headers            []string

	all bool // approvals, paused

	serving serveFlags
}

// repeated is a flag that may be given many times.
func repeated(set *flag.FlagSet, values *[]string, name, usage string) {
	set.Func(name, usage, func(value string) error {
		*values = append(*values, value)
		return nil
	})
}

func (f *flags) forAll(set *flag.FlagSet) {
	repeated(set, &f.configs, "config", "Read servers from `FILE`, and trust it. Repeatable; later files win")
	set.StringVar(&f.home, "home", "", "Keep the cache, tokens, lasting approvals and paused calls in `DIR`")
	set.BoolVar(&f.yes, "yes", false, "Full access: ask for no approval, and accept yes/no confirmations")
	set.StringVar(&f.lockFile, "lock", "", "Withhold the tools that are new or changed since the lock `FILE` was written")
	set.BoolVar(&f.honorAllow, "honor-allow-rules", false, "Let what other hosts' rules allow skip approval")
	set.BoolVar(&f.sandbox, "sandbox", false, "Confine every stdio server; with add, write that into the entry")
	set.Func("provider", "Fit schemas and results to provider `P`", func(name string) error {
		dialect, err := provider.Named(name)
		if err == nil {
			f.provider, f.dialect = name, dialect
		}
		return err
	})
	set.StringVar(&f.idTokenFile, "id-token-file", "", "Read the OpenID Connect ID token for ema_auth from `FILE`")
	f.forCodeMode(set)
	f.forTraffic(set)
	set.BoolVar(&f.json, "json", false, "Write machine-readable output")
	set.BoolVar(&f.verbose, "verbose", false, "Write diagnostics and servers' log messages to standard error")
}

func (f *flags) forTools(set *flag.FlagSet) {
	set.BoolVar(&f.refresh, "refresh", false, "Wait for each server's own list, even if one is cached")
}

func (f *flags) forSearch(set *flag.FlagSet) {
	f.forTools(set)
	set.IntVar(&f.limit, "limit", 0, "Show at most `N` tools (default 8)")
}

func (f *flags) forCall(set *flag.FlagSet) {
	set.BoolVar(&f.dryRun, "dry-run", false, "Say what would happen to the call, and why, without making it")
	set.StringVar(&f.server, "server", "", "Take NAME and JSON as `SERVER` defines them, and start no other server")
}

func (f *flags) forRead(set *flag.FlagSet) {
	set.BoolVar(&f.raw, "raw", false, "Write the exact bytes, to a file or a pipe")
}

func (f *flags) forLogin(set *flag.FlagSet) {
	set.BoolVar(&f.noBrowser, "no-browser", false, "Print the URL without opening it")
	repeated(set, &f.scopes, "scope", "Ask for `SCOPE` in place of the usual ones. Repeatable")
	set.DurationVar(&f.loginTimeout, "timeout", 0, "Give up after `DURATION` (default 5m)")
}

func (f *flags) forTimeout(set *flag.FlagSet) {
	set.DurationVar(&f.serverTimeout, "timeout", 0, "Give a server `DURATION` to start, and as long for each request")
}

func (f *flags) forURL(set *flag.FlagSet) {
	set.StringVar(&f.url, "url", "", "Reach the server at `URL`")
	repeated(set, &f.headers, "header", "Send the header `NAME:VALUE`. Repeatable")
}

func (f *flags) forHTTP(set *flag.FlagSet) {
	f.forURL(set)
	set.StringVar(&f.tokenVariable, "bearer-token-env-var", "", "Send the value of `VARIABLE` as a bearer token")
}

func (f *flags) forAdd(set *flag.FlagSet) {
	f.forHTTP(set)
	repeated(set, &f.env, "env", "Give the command the variable `NAME=VALUE`. Repeatable")
	set.StringVar(&f.dir, "cwd", "", "Run the command in `DIR`")
}

func (f *flags) forApprovals(set *flag.FlagSet) {
	set.BoolVar(&f.all, "all", false, "With revoke, revoke every approval")
}
