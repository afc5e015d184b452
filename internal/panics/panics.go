// Package panics keeps a panic in a host's code from ending the program. Much of
// that code runs on our goroutines, where the host could not recover for itself.
package panics

import (
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Guard runs f, and turns its panic into an error that names it by what. The
// stack goes to logger, which may be nil.
func Guard(logger *slog.Logger, what string, f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			if logger != nil {
				logger.Error("a host callback panicked", "callback", what, "panic", p, "stack", string(debug.Stack()))
			}
			err = fmt.Errorf("%s panicked: %v", what, p)
		}
	}()
	return f()
}

// GuardValue is Guard for a function that returns a value.
func GuardValue[T any](logger *slog.Logger, what string, f func() (T, error)) (value T, err error) {
	err = Guard(logger, what, func() (err error) {
		value, err = f()
		return err
	})
	return value, err
}
