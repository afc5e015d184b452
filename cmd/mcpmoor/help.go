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

// usage returns a command's forms. Flags come before "--", since the rest is the server's.
func usage(cmd *command) string {
	const server = " (--url URL | -- COMMAND...)"
	synopsis, describesServer := strings.CutSuffix(cmd.synopsis(), server)
	text := "Usage: mcpmoor " + synopsis + " [FLAGS]"
	direct := "\n       mcpmoor " + strings.TrimSpace(cmd.name+" "+cmd.directOperands()) + " [FLAGS]"
	switch {
	case describesServer:
		text += server
	case cmd.direct == directLogin || cmd.direct == directURL:
		text += direct + " --url URL"
	case cmd.direct == directAny:
		text += direct + server
	}
	return text + "\n"
}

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
		b.WriteString("\nTo use a server with no config file, leave out SERVER, and end with --url URL or -- COMMAND...\n" +
			"For a command's own flags, such as --timeout, run \"mcpmoor help COMMAND\".\n")
	} else {
		fmt.Fprintf(&b, "%s.\n\n%s", cmd.summary, usage(cmd))
		if own := flagTable(cmd.declareOwn); own != "" {
			fmt.Fprintf(&b, "\nFlags of %s:\n%s", cmd.name, own)
		}
		if cmd.direct != noDirect {
			fmt.Fprintf(&b, "\nFlags for a server with no config file:\n%s", flagTable(cmd.direct.declare))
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
	return fmt.Sprintf("%sRun \"mcpmoor help %s\" for the flags.\n", usage(cmd), cmd.name)
}

func flagTable(declare func(*flags, *flag.FlagSet)) string {
	set := flag.NewFlagSet("", flag.ContinueOnError)
	declare(new(flags), set)
	var rows [][]string
	set.VisitAll(func(f *flag.Flag) {
		placeholder, text := flag.UnquoteUsage(f)
		rows = append(rows, []string{"", "--" + f.Name + " " + placeholder, text})
	})
	return table(rows)
}
