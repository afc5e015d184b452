package localstore

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyAMarkThatNobodyHoldsIsAbandoned(t *testing.T) {
	dir := Presence(t.TempDir())
	left := filepath.Join(string(dir), markPrefix+"dead")
	if err := os.WriteFile(left, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	dir.Hold("released")()
	release := dir.Hold("live")
	for lease, want := range map[string]bool{"dead": true, "live": false, "released": false, "unknown": false, "x/../" + markPrefix + "dead": false} {
		if got := dir.Abandoned(lease); got != want {
			t.Errorf("Abandoned(%q) = %v", lease, got)
		}
	}
	release()

	if err := os.Chtimes(left, time.Time{}, time.Now().Add(-2*time.Hour)); err != nil {
		t.Fatal(err)
	}
	dir.Hold("next")()
	if files, _ := os.ReadDir(string(dir)); len(files) > 0 {
		t.Errorf("left behind: %v", files)
	}
}
