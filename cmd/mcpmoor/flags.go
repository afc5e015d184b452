package main

import (
	"flag"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// flags holds the value of every flag.
type flags struct {
	configs            []string
	home, idTokenFile  string
	dialect            mcpruntime.Dialect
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

	server string // call
	raw    bool   // read

	noBrowser bool // login
	scopes    []string
	timeout   time.Duration

	direct        *config.File // declares the server of --url or -- COMMAND
	serverTimeout time.Duration

	url, dir, tokenVariable string // add, and a direct server
	env, headers            []string

	all bool // approvals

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
			f.dialect = dialect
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
	set.DurationVar(&f.timeout, "timeout", 0, "Give up after `DURATION` (default 5m)")
}

func (f *flags) forAdd(set *flag.FlagSet) {
	set.StringVar(&f.url, "url", "", "Reach the server at `URL`")
	repeated(set, &f.headers, "header", "Send the header `NAME:VALUE`. Repeatable")
	set.StringVar(&f.tokenVariable, "bearer-token-env-var", "", "Send the value of `VARIABLE` as a bearer token")
	repeated(set, &f.env, "env", "Give the command the variable `NAME=VALUE`. Repeatable")
	set.StringVar(&f.dir, "cwd", "", "Run the command in `DIR`")
}

func (f *flags) forApprovals(set *flag.FlagSet) {
	set.BoolVar(&f.all, "all", false, "With revoke, revoke every approval")
}

// parse sets the flags, which may stand anywhere before a "--", and returns the
// command with its operands. A command's own flags follow its name. The command
// is returned with an error too, if the line got that far.
func (f *flags) parse(args []string) (cmd *command, operands []string, err error) {
	set := flag.NewFlagSet("", flag.ContinueOnError)
	f.forAll(set)
	var program []string
	for onlyOperands := false; len(args) > 0; {
		arg := args[0]
		args = args[1:]
		switch {
		case !onlyOperands && arg == "--" && isProgram(cmd, operands, args):
			program, args = args, nil
		case !onlyOperands && arg == "--":
			onlyOperands = true
		case !onlyOperands && len(arg) > 1 && arg[0] == '-':
			if cmd != nil && cmd.name == "add" && len(operands) > 1 {
				// Taking the server's --yes or --verbose as ours would drop it unseen.
				return cmd, nil, usagef(`put "--" before a command that has flags, and mcpmoor's own flags before that`)
			}
			if args, err = setFlag(set, arg, args); err != nil {
				return cmd, nil, err
			}
		case cmd != nil:
			operands = append(operands, arg)
		default:
			if cmd, err = findCommand(arg); err != nil {
				return nil, nil, err
			}
			cmd.declare(f, set)
		}
	}
	if cmd == nil {
		return nil, nil, usagef("no command was given")
	}
	operands, err = f.takeDirect(cmd, operands, program)
	switch {
	case err != nil:
		return cmd, nil, err
	case len(operands) < cmd.fewest:
		return cmd, nil, usagef("%s needs %s", cmd.name, cmd.operands)
	case cmd.most >= 0 && len(operands) > cmd.most:
		return cmd, nil, usagef("too many arguments for %s", cmd.name)
	}
	return cmd, operands, nil
}

// setFlag sets one flag, whose value may be the first of rest, and returns what remains.
func setFlag(set *flag.FlagSet, arg string, rest []string) ([]string, error) {
	spelt, value, hasValue := strings.Cut(arg, "=")
	name := strings.TrimPrefix(spelt[1:], "-")
	if name == "h" || name == "help" {
		return nil, flag.ErrHelp
	}
	known := set.Lookup(name)
	if known == nil {
		if owners := commandsWith(name); owners != nil {
			return nil, usagef("%s is a flag of %s, and comes after the command's name", spelt, listOf(owners))
		}
		return nil, usagef("unknown flag %s", spelt)
	}
	placeholder, _ := flag.UnquoteUsage(known)
	if !hasValue && placeholder == "" {
		value = "true"
	} else if !hasValue && len(rest) > 0 && !strings.HasPrefix(rest[0], "--") { // A flag is no value.
		value, rest = rest[0], rest[1:]
	}
	if value == "" {
		return nil, usagef("--%s needs a value", name)
	}
	if err := set.Set(name, value); err != nil {
		// For these the flag package says only "parse error".
		if want, ok := map[string]string{"": "true or false", "N": "a whole number", "DURATION": "a duration such as 30s or 5m"}[placeholder]; ok {
			return nil, usagef("--%s takes %s", name, want)
		}
		return nil, usagef("--%s: %w", name, err)
	}
	return rest, nil
}

// commandsWith returns the commands that have a flag of their own by that name.
func commandsWith(name string) (owners []string) {
	for _, cmd := range commands() {
		set := flag.NewFlagSet("", flag.ContinueOnError)
		if cmd.declare(new(flags), set); set.Lookup(name) != nil {
			owners = append(owners, cmd.name)
		}
	}
	return owners
}

func listOf(names []string) string {
	if last := len(names) - 1; last > 1 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, " and ")
}
