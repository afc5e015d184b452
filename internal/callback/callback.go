// Package callback runs a host's code, and can tell afterwards whose callback
// the current goroutine is in.
//
// Close waits for a Session's callbacks, but a callback may call Close, and must
// not wait for itself. Close takes no context that could say who is calling, and
// Go has no goroutine-local values. So a Guard spells its number on the stack, as
// one call of zero or one for each bit. That costs a few nanoseconds; the stack
// is read only by Active, which is rare.
package callback

import (
	"log/slog"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/internal/panics"
)

// Guard runs the callbacks of one owner.
type Guard struct {
	id     uint64
	logger *slog.Logger
}

// lastID keeps the Guards of different Managers apart.
var lastID atomic.Uint64

// NewGuard returns a Guard that logs panics to logger.
func NewGuard(logger *slog.Logger) Guard { return Guard{lastID.Add(1), logger} }

// Run runs f, and turns its panic into an error that names it by what.
func (g Guard) Run(what string, f func() error) error {
	return panics.Guard(g.logger, what, func() error { return mark(g.id, f) })
}

// Value is Run for a function that returns a value.
func Value[T any](g Guard, what string, f func() (T, error)) (value T, err error) {
	err = g.Run(what, func() (err error) {
		value, err = f()
		return err
	})
	return value, err
}

// mark calls f under the bits of id, lowest outermost.
func mark(id uint64, f func() error) error {
	switch {
	case id == 0:
		return enter(f)
	case id&1 == 0:
		return zero(id>>1, f)
	}
	return one(id>>1, f)
}

//go:noinline
func zero(rest uint64, f func() error) error { return mark(rest, f) }

//go:noinline
func one(rest uint64, f func() error) error { return mark(rest, f) }

//go:noinline
func enter(f func() error) error { return f() }

// Stack is the Guards whose callbacks one goroutine is in.
type Stack []uint64

// Has reports whether the goroutine is in a callback that g runs.
func (s Stack) Has(g Guard) bool { return slices.Contains(s, g.id) }

// Enter runs f as if inside the same callbacks, on a goroutine that they wait for.
func (s Stack) Enter(f func()) {
	if len(s) == 0 {
		f()
		return
	}
	_ = mark(s[0], func() error {
		s[1:].Enter(f)
		return nil
	})
}

// Active returns the Guards whose callbacks the calling goroutine is in.
func Active() Stack {
	pcs := make([]uintptr, 256)
	n := runtime.Callers(0, pcs)
	for ; n == len(pcs); n = runtime.Callers(0, pcs) {
		pcs = make([]uintptr, 4*n)
	}
	entered, zeroBit, oneBit := funcName(enter), funcName(zero), funcName(one)
	var ids Stack
	frames := runtime.CallersFrames(pcs[:n])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		switch last := len(ids) - 1; frame.Function {
		case entered:
			ids = append(ids, 0)
		case zeroBit:
			ids[last] <<= 1
		case oneBit:
			ids[last] = ids[last]<<1 | 1
		}
	}
	return ids
}

func funcName[F any](f F) string { return runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name() }
