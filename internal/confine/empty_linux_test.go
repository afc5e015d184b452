//go:build amd64 || arm64

package confine

import (
	"os"
	"path/filepath"
	"testing"
)

func TestMakeEmptyFollowsNoLink(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	if err := MakeEmpty(dir+"/real/a/file", false); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("real", dir+"/link"); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"/link/new", "/link/a/new", "/link/new/deeper"} {
		if MakeEmpty(dir+path, true) == nil {
			t.Errorf("made %s", path)
		}
	}
}
