package skills_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func TestMain(m *testing.M) {
	testserver.Main(map[string]*testserver.Server{"plain": {}})
	goleak.VerifyTestMain(m)
}

func open(t *testing.T, opts *mcpruntime.SessionOptions) *mcpruntime.Session {
	m := mcpruntime.NewManager(nil)
	t.Cleanup(func() { _ = m.Close() })
	return must(m.NewSession(t.Context(), opts))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
