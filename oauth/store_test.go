package oauth_test

import (
	"testing"

	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/oauth"
)

func TestMemoryStore(t *testing.T) {
	t.Parallel()
	store := oauth.NewMemoryStore()
	mcptest.TestTokenStore(t, func() oauth.Store { return store })
}

func TestFileStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	mcptest.TestTokenStore(t, func() oauth.Store { return oauth.NewFileStore(dir) })
	for _, key := range []string{"", "../outside", "a/b"} {
		if _, err := oauth.NewFileStore(dir).Swap(t.Context(), &oauth.Change{Key: key, New: []byte("x")}); err == nil {
			t.Errorf("the key %q was accepted", key)
		}
	}
}
