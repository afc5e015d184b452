package main

import (
	"context"
	"flag"
	"fmt"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

func (a *app) showHelp(_ context.Context, operands []string) (err error) {
	var cmd *command
	if len(operands) > 0 {
		if cmd, err = findCommand(operands[0]); err != nil {
			return err
		}
	}
	_, err = fmt.Fprint(a.stdout, help(cmd))
	return err
}

func (c *command) synopsis() string { return strings.TrimSpace(c.name + " " + c.operands) }

// help returns the help text of a command, or of the program for nil.
func help(cmd *command) string {
	var b strings.Builder
	if cmd == nil {
		b.WriteString("mcpmoor tries, debugs and scripts MCP servers.\n\nUsage: mcpmoor COMMAND [FLAGS]\n\nCommands:\n")
		var rows [][]string
		for _, c := range commands() {
			rows = append(rows, []string{"", c.synopsis(), c.summary})
		}
		b.WriteString(table(rows))
		b.WriteString("\nTo use a server with no config file, leave out SERVER, and end with --url URL or -- COMMAND.\n")
	} else {
		fmt.Fprintf(&b, "%s.\n\nUsage: mcpmoor %s [FLAGS]\n", cmd.summary, cmd.synopsis())
		if cmd.flags != nil || cmd.usesServers {
			fmt.Fprintf(&b, "\nFlags of %s:\n%s", cmd.name, flagTable(cmd.declare))
		}
	}
	fmt.Fprintf(&b, "\nFlags of every command:\n%s", flagTable((*flags).forAll))
	fmt.Fprintf(&b, "\nProviders: %s\n", strings.Join(provider.Names(), ", "))
	return b.String()
}

// shortHelp returns what follows a usage error.
func shortHelp(cmd *command) string {
	if cmd == nil {
		return "\n" + help(nil)
	}
	return fmt.Sprintf("Usage: mcpmoor %s [FLAGS]\nRun \"mcpmoor help %s\" for the flags.\n", cmd.synopsis(), cmd.name)
}

func flagTable(declare func(*flags, *flag.FlagSet)) string {
	set := flag.NewFlagSet("", flag.ContinueOnError)
	declare(new(flags), set)
	var rows [][]string
	set.VisitAll(func(f *flag.Flag) {
		placeholder, usage := flag.UnquoteUsage(f)
		rows = append(rows, []string{"", "--" + f.Name + " " + placeholder, usage})
	})
	return table(rows)
}
