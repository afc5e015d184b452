// Package errkind has the kinds of failure that mcpruntime exports and documents,
// so that the packages below it can return them too.
package errkind

import (
	"errors"
	"fmt"
)

// The kinds.
var (
	ErrNotFound         = errors.New("not found")
	ErrInvalidArguments = errors.New("invalid arguments")
	ErrDenied           = errors.New("denied")
	ErrTool             = errors.New("the tool reported an error")
	ErrServer           = errors.New("server error")
	ErrUnavailable      = errors.New("unavailable")
	ErrLoginRequired    = errors.New("login required")
	ErrTimeout          = errors.New("timeout")
	ErrOutcomeUnknown   = errors.New("outcome unknown")
	ErrTooLarge         = errors.New("too large")
	ErrPaused           = errors.New("paused")
	ErrClosed           = errors.New("mcpruntime: closed")
)

// Error is a message of one kind, with an optional cause.
type Error struct {
	Kind    error
	Message string
	Cause   error
}

// Errorf formats an error of the given kind. A %w verb keeps its cause.
func Errorf(kind error, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	return &Error{Kind: kind, Message: err.Error(), Cause: errors.Unwrap(err)}
}

func (e *Error) Error() string { return e.Message }

// Is matches the kind.
func (e *Error) Is(target error) bool { return target == e.Kind }

func (e *Error) Unwrap() error { return e.Cause }
