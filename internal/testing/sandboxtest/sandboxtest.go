// Package sandboxtest lets tests that need the sandbox skip where it is not available.
package sandboxtest

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/confine"
)

var try = sync.OnceValue(func() error {
	p, err := confine.Start(context.Background(), &confine.Spec{})
	if err == nil {
		p.Stop()
	}
	return err
})

// Need skips the test if this machine cannot confine a program.
func Need(t testing.TB) {
	t.Helper()
	if err := try(); errors.Is(err, confine.ErrUnavailable) {
		Skip(t, err.Error())
	} else if err != nil {
		t.Fatal(err)
	}
}

// Skip skips the test, or fails it if MCPMOOR_TEST_SANDBOX is "required", as it is in CI.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("MCPMOOR_TEST_SANDBOX") == "required" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
