// Package errkind has the kinds of failure that mcpruntime exports and documents,
// so that the packages below it can return them too.
package errkind

import (
	"errors"
	"fmt"
)

// The kinds.
var (
	NotFound         = errors.New("not found")
	InvalidArguments = errors.New("invalid arguments")
	Denied           = errors.New("denied")
	Tool             = errors.New("the tool reported an error")
	Server           = errors.New("server error")
	Unavailable      = errors.New("unavailable")
	LoginRequired    = errors.New("login required")
	Timeout          = errors.New("timeout")
	OutcomeUnknown   = errors.New("outcome unknown")
	TooLarge         = errors.New("too large")
	Paused           = errors.New("paused")
	Closed           = errors.New("mcpruntime: closed")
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
