package mcpruntime_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func TestSavingAnApprovalSweepsAKilledWritersFile(t *testing.T) {
	dir := t.TempDir()
	store, grant := mcpruntime.NewDirApprovalStore(dir), mcpruntime.Grant{ID: strings.Repeat("a", 64)}
	noError(t, store.Save(t.Context(), grant))
	tenants, _ := filepath.Glob(filepath.Join(dir, "*"))
	left := filepath.Join(tenants[0], "."+strings.Repeat("b", 64)+".json.tmp1")
	noError(t, os.WriteFile(left, nil, 0o600))
	noError(t, os.Chtimes(left, time.Time{}, time.Now().Add(-2*time.Hour)))
	noError(t, store.Save(t.Context(), grant))
	if _, err := os.Stat(left); !os.IsNotExist(err) {
		t.Errorf("the temporary file: %v", err)
	}
}
