package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// unaskedInput fails a server whose input the person has not been asked for.
type unaskedInput struct{ *config.Input }

func (unaskedInput) Error() string { return "it was not asked for" }

// loadForServer is like loadForUse, but asks only for the inputs of one server.
// It finds them one at a time, by which of them fails that server.
func (a *app) loadForServer(ctx context.Context, name string) (*config.Config, error) {
	files, err := a.readConfigs(ctx)
	if err != nil {
		return nil, err
	}
	asked := map[[2]string]func() (string, error){}
	for {
		cfg, err := a.resolve(files, func(input *config.Input) (string, error) {
			if answer := asked[[2]string{input.File, input.ID}]; answer != nil {
				return answer()
			}
			return "", unaskedInput{input}
		})
		if err != nil {
			return nil, err
		}
		var next unaskedInput
		if !slices.ContainsFunc(cfg.Servers, func(s mcpruntime.Server) bool { return s.Name == name && errors.As(s.Err, &next) }) {
			a.suggestServers(cfg)
			return cfg, ctx.Err()
		}
		answer, err := a.askInput(ctx, next.Input)
		asked[[2]string{next.File, next.ID}] = func() (string, error) { return answer, err }
	}
}

// askInput asks the person for a value that a VS Code file leaves open.
func (a *app) askInput(ctx context.Context, input *config.Input) (answer string, err error) {
	if !a.stdinTTY {
		return "", config.ErrNoAnswer
	}
	prompt := fmt.Sprintf("%s asks for %q", input.File, input.ID)
	if input.Description != "" {
		prompt += ", " + input.Description
	}
	if len(input.Choices) > 0 {
		prompt += " (" + strings.Join(input.Choices, ", ") + ")"
	}
	if input.Default != "" && !input.Password {
		prompt += " [" + input.Default + "]"
	}
	prompt = termtext.Line(prompt) + ": "
	if tty, ok := a.stdin.(*os.File); ok && input.Password {
		answer, err = a.readPassword(ctx, int(tty.Fd()), prompt)
	} else {
		answer, err = a.console.ReadLine(ctx, prompt)
	}
	if err != nil || answer == "" {
		return "", config.ErrNoAnswer
	}
	return answer, nil
}

func (a *app) readPassword(ctx context.Context, tty int, prompt string) (string, error) {
	state, err := term.GetState(tty)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(tty, state) }() // an interrupt leaves the echo off
	fmt.Fprint(a.stderr, prompt)
	defer fmt.Fprintln(a.stderr)
	secret, err := interruptibly(ctx, func() ([]byte, error) { return term.ReadPassword(tty) })
	return string(secret), err
}
