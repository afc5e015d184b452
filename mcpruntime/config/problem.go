package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// SyntaxError is a file that cannot be parsed, or is over a limit.
type SyntaxError struct {
	// File is the path as it was given.
	File string
	// Line counts from 1.
	Line int
	// Message says what is wrong, without quoting a value.
	Message string
}

// Error returns "FILE:LINE: message".
func (e *SyntaxError) Error() string {
	return termtext.Line(fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message))
}

func syntaxError(file string, err error) error {
	if e, ok := errors.AsType[*configdoc.Error](err); ok {
		return &SyntaxError{File: file, Line: e.Line, Message: e.Message}
	}
	return err
}

// ProblemKind says what a problem cost. More may be added.
type ProblemKind string

// The kinds of problem.
const (
	// ProblemInvalid means that a server, plugin or connector cannot be used.
	ProblemInvalid ProblemKind = "invalid"
	// ProblemIgnored means that a key has no effect.
	ProblemIgnored ProblemKind = "ignored"
	// ProblemAssumed means that a value had two readings, and one was taken.
	ProblemAssumed ProblemKind = "assumed"
	// ProblemConflict means that one declaration of a name replaced another.
	ProblemConflict ProblemKind = "conflict"
	// ProblemDisabled means that a rule outside a server's entry switches it off.
	ProblemDisabled ProblemKind = "disabled"
)

// Problem is something wrong in a file that could still be read. Of the file's
// values it holds only the names in a rule, so it is safe to log.
type Problem struct {
	// Kind says what it cost.
	Kind ProblemKind
	// Source is the file, plugin or contributor at fault.
	Source mcpruntime.Source
	// Line counts from 1. Zero means that there is none to point at.
	Line int
	// Server is the entry's name. Empty means that it is not about one entry.
	Server string
	// Message says what is wrong, and what came of it.
	Message string
}

// String returns one printable line: FILE:LINE: server "NAME": message.
func (p Problem) String() string {
	parts := []string{place(p.Source, p.Line)}
	if p.Server != "" {
		parts = append(parts, fmt.Sprintf("server %q", p.Server))
	}
	return termtext.Line(strings.Join(append(parts, p.Message), ": "))
}

// place names where a declaration is.
func place(s mcpruntime.Source, line int) string {
	where := s.File
	if line > 0 {
		where = fmt.Sprintf("%s:%d", where, line)
	}
	switch {
	case s.Contributor != "":
		return fmt.Sprintf("contributor %q", s.Contributor)
	case s.PluginID != "":
		return strings.TrimSuffix(fmt.Sprintf("plugin %q, %s", s.PluginID, where), ", ")
	case where == "":
		return "the host"
	}
	return where
}
