// Mcpmoor tries, debugs and scripts MCP servers. Run "mcpmoor help" for its
// commands; docs/cli.md is the manual.
//
// It is a host like any other, built on the library's public API.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/mcpmoor/mcpmoor/elicitation/terminal"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	// Without a handler, a write to a broken stdout would kill the process before
	// it had ended its servers. Ignoring the signal would pass on to them.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	status := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

// app is one run of the command.
type app struct {
	flags

	stdin          io.Reader
	stdout, stderr io.Writer
	// These say which of the three is a terminal.
	stdinTTY, stdoutTTY, stderrTTY bool
	// console reads every line that a person types.
	console *terminal.Prompter

	// A command may set these before it opens a Session.
	observe  func(mcpruntime.Traffic)
	admit    func(context.Context, *mcpruntime.AdmitRequest) error
	uncached bool
}

// usageError is a command line that cannot be run.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// configError is a config file that cannot be read, or an entry that cannot go in one.
type configError struct{ error }

// errReported is a failure that the command's output has explained already.
var errReported = errors.New("failed")

// run runs one command line and returns its exit status. Every server has ended
// by then, even if ctx ended first or stdout broke.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	work, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	a := &app{
		stdin:     stdin,
		stdout:    &stream{ctx: work, w: stdout, broken: abort},
		stderr:    &stream{ctx: ctx, w: stderr},
		stdinTTY:  isTerminal(stdin),
		stdoutTTY: isTerminal(stdout),
		stderrTTY: isTerminal(stderr),
	}
	a.console = terminal.New(stdin, a.stderr)

	cmd, operands, err := a.parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(a.stdout, help(cmd))
		err = nil
	case err == nil:
		err = cmd.run(a, work, operands)
	}

	switch {
	case ctx.Err() != nil:
		if a.stderrTTY {
			fmt.Fprintln(stderr) // leaves the line of a prompt or a progress bar
		}
		if err == nil && a.serving.address != "" { // A signal is the only way to stop serve --http.
			return exitDone
		}
		return exitFailed
	case work.Err() != nil:
		// A reader that has seen enough, such as head, needs no message.
		if cause := context.Cause(work); !errors.Is(cause, syscall.EPIPE) {
			a.notef("cannot write the output: %v", cause)
		}
		return exitFailed
	}
	return a.report(cmd, err)
}

// report explains how a command ended, and returns the exit status.
func (a *app) report(cmd *command, err error) int {
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errReported):
		return exitFailed
	}
	a.notef("%s", a.explain(err))
	switch {
	case errors.As(err, new(usageError)):
		fmt.Fprint(a.stderr, shortHelp(cmd))
		return exitUsage
	case errors.As(err, new(configError)):
		return exitUsage
	}
	return exitFailed
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
