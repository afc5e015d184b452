package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

// ErrNoAnswer is what [Options.Input] returns to take an input's default.
var ErrNoAnswer = errors.New("no answer")

// Input is a value that a VS Code file wants from the person. Its texts come
// from the file: escape them before showing them.
type Input struct {
	// File is the config file, and ID the input's id in it.
	File, ID string
	// Description is the prompt. It may be empty.
	Description string
	// Default is the value to offer. It may be empty.
	Default string
	// Password says not to echo what is typed.
	Password bool
	// Choices lists the values to pick from. Nil means free text.
	Choices []string
}

type answer struct {
	value string
	err   error
}

func (e *entry) input(id string) (string, error) {
	if e.server.Disabled || e.server.Err != nil {
		return "", unresolvedf("needs the input %q, which was not asked for", id)
	}
	if e.src.answers == nil {
		e.src.answers = map[string]answer{}
	}
	a, ok := e.src.answers[id]
	if !ok {
		a.value, a.err = e.ask(id)
		e.src.answers[id] = a
	}
	return a.value, a.err
}

func (e *entry) ask(id string) (string, error) {
	declared := cmp.Or(e.src.root.Get("inputs"), e.src.root.Get("mcp", "inputs"), configdoc.NewList(nil)).Items
	i := slices.IndexFunc(declared, func(v *configdoc.Value) bool { return v.Get("id").Str() == id })
	if i < 0 {
		return "", fmt.Errorf("needs the input %q, which is not among the file's inputs", id)
	}
	v := declared[i]
	if e.opts.Input != nil {
		value, err := e.opts.Input(inputOf(e.src.origin.File, v))
		if err == nil {
			return value, nil
		}
		if !errors.Is(err, ErrNoAnswer) {
			return "", unresolvedf("needs the input %q: %w", id, err)
		}
	}
	if !v.Get("default").Scalar() {
		return "", unresolvedf("needs the input %q, which has no default and was not answered", id)
	}
	return v.Get("default").Text, nil
}

func inputOf(file string, v *configdoc.Value) *Input {
	in := &Input{
		File: file, ID: v.Get("id").Str(), Description: v.Get("description").Str(), Default: v.Get("default").Str(),
		Password: v.Get("password") != nil && !isOff(v.Get("password")),
	}
	for _, option := range cmp.Or(v.Get("options"), configdoc.NewList(nil)).Items {
		in.Choices = append(in.Choices, cmp.Or(option.Get("value"), option).Str())
	}
	return in
}
