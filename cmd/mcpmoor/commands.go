package main

import (
	"context"
	"flag"
	"fmt"
	"runtime/debug"
	"strings"
)

// command is one verb of the command line.
type command struct {
	name     string
	operands string // as shown in the usage line
	summary  string
	// fewest and most bound the operands. A negative most is no bound.
	fewest, most int
	// flags declares the command's own flags. It may be nil.
	flags func(*flags, *flag.FlagSet)
	run   func(*app, context.Context, []string) error
	// direct says how it takes a server with no config file.
	direct directKind
}

// declare declares the flags that follow the command's name.
func (c *command) declare(f *flags, set *flag.FlagSet) {
	c.declareOwn(f, set)
	c.direct.declare(f, set)
}

// declareOwn declares those of them that do not describe a direct server.
func (c *command) declareOwn(f *flags, set *flag.FlagSet) {
	if c.flags != nil {
		c.flags(f, set)
	}
	if c.direct == directURL || c.direct == directAny {
		f.forTimeout(set)
	}
}

// directOperands returns the operands that remain with a direct server.
func (c *command) directOperands() string {
	if !c.takesServer() {
		return c.operands
	}
	_, rest, _ := strings.Cut(c.operands, " ")
	return rest
}

// takesServer reports whether the first operand is a server's name.
func (c *command) takesServer() bool {
	return strings.HasPrefix(strings.TrimPrefix(c.operands, "["), "SERVER")
}

// commands lists the commands in the order of the help text.
func commands() []*command {
	return []*command{
		{name: "status", summary: "Connect to the servers and show how each is doing", run: (*app).status, direct: directAny},
		{name: "tools", summary: "List the catalog, and what was left out of it", flags: (*flags).forTools, run: (*app).tools, direct: directAny},
		{name: "tool", operands: "NAME", summary: "Show a tool's schemas, and what each provider's rewrite loses", fewest: 1, most: 1, flags: (*flags).forTool, run: (*app).showTool, direct: directAny},
		{name: "search", operands: "QUERY", summary: "Find tools as the model would", fewest: 1, most: -1, flags: (*flags).forSearch, run: (*app).search, direct: directURL},
		{name: "call", operands: "NAME [JSON | KEY=VALUE...]", summary: "Call a tool; - as JSON reads standard input", fewest: 1, most: -1, flags: (*flags).forCall, run: (*app).call, direct: directAny},
		{name: "resources", operands: "[SERVER]", summary: "List resources and resource templates", most: 1, run: (*app).listResources, direct: directAny},
		{name: "read", operands: "SERVER URI", summary: "Print a resource", fewest: 2, most: 2, flags: (*flags).forRead, run: (*app).read, direct: directAny},
		{name: "prompts", operands: "[SERVER]", summary: "List prompts", most: 1, run: (*app).listPrompts, direct: directAny},
		{name: "prompt", operands: "SERVER NAME [KEY=VALUE...]", summary: "Get a prompt", fewest: 2, most: -1, run: (*app).getPrompt, direct: directAny},
		{name: "server", operands: "SERVER", summary: "Show a server's version, capabilities and instructions", fewest: 1, most: 1, run: (*app).showServer, direct: directAny},
		{name: "ping", operands: "SERVER", summary: "Time one round trip to a server", fewest: 1, most: 1, run: (*app).ping, direct: directAny},
		{name: "check", operands: "SERVER", summary: "Check a server's messages, schemas and size; exit with 1 on an error", fewest: 1, most: 1, flags: (*flags).forCheck, run: (*app).checkServer, direct: directAny},
		{name: "login", operands: "SERVER", summary: "Log in with OAuth", fewest: 1, most: 1, flags: (*flags).forLogin, run: (*app).login, direct: directLogin},
		{name: "logout", operands: "SERVER", summary: "Forget a login, and revoke it if possible", fewest: 1, most: 1, run: (*app).logout, direct: directLogin},
		{name: "config", summary: "Show the resolved servers and every problem, starting nothing", run: (*app).showConfig},
		{name: "add", operands: "NAME (--url URL | -- COMMAND...)", summary: "Add a server to the config file", fewest: 1, most: -1, flags: (*flags).forAdd, run: (*app).add},
		{name: "remove", operands: "NAME", summary: "Remove a server from the config file", fewest: 1, most: 1, run: (*app).remove},
		{name: "approvals", operands: "[revoke ID...]", summary: "List or revoke lasting approvals", most: -1, flags: (*flags).forApprovals, run: (*app).approvals},
		{name: "paused", operands: "[ID... | cancel ID...]", summary: "List, look up or cancel paused calls", most: -1, flags: (*flags).forPaused, run: (*app).paused},
		{name: "lock", summary: "Write the tools' definitions to the file of --lock, or check them against it", flags: (*flags).forLock, run: (*app).lock, direct: directAny},
		{name: "batch", summary: "Answer JSON lines with JSON lines, over one session", run: (*app).batch, direct: directAny},
		{name: "serve", summary: "Serve all the servers as one MCP server, on stdio or HTTP", flags: (*flags).forServe, run: (*app).serve, direct: directAny},
		{name: "completion", operands: "SHELL", summary: "Print the completion script for bash, zsh or fish", fewest: 1, most: -1, run: (*app).completion},
		{name: "version", summary: "Show the version", run: (*app).showVersion},
		{name: "help", operands: "[COMMAND]", summary: "Show this text, or a command's flags", most: 1, run: (*app).showHelp},
	}
}

func findCommand(name string) (*command, error) {
	for _, cmd := range commands() {
		if cmd.name == name {
			return cmd, nil
		}
	}
	return nil, usagef("unknown command %q", name)
}

// version is the module's version, as far as the build recorded one.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) showVersion(context.Context, []string) error {
	if a.json {
		return a.printJSON(map[string]string{"version": version()})
	}
	_, err := fmt.Fprintln(a.stdout, "mcpmoor", version())
	return err
}
