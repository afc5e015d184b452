package atomicfile

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"
)

func TestWriteReplacesContentAndMode(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a.json")
	for _, step := range []struct {
		data string
		perm fs.FileMode
	}{{"a long first value", 0o666}, {"short", 0o600}} {
		if err := Write(path, []byte(step.data), step.perm); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(path); string(got) != step.data {
			t.Errorf("content = %q, want %q", got, step.data)
		}
		if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != step.perm {
			t.Errorf("mode = %v, want %v", info.Mode(), step.perm)
		}
	}
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("directory holds %v", files)
	}
}

func TestFailureLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	if err := Write(filepath.Join(dir, "missing", "f"), nil, 0o600); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("in a missing directory: %v", err)
	}
	if err := os.Mkdir(filepath.Join(dir, "sub"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := Write(filepath.Join(dir, "sub"), []byte("x"), 0o600); err == nil {
		t.Error("a directory was replaced")
	}
	if files, _ := os.ReadDir(dir); len(files) != 1 || !files[0].IsDir() {
		t.Errorf("directory holds %v", files)
	}
}

func TestReadersSeeWholeValues(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	const size = 64 << 10
	var wg sync.WaitGroup
	for fill := range byte(4) {
		wg.Go(func() {
			for range 10 {
				if err := Write(path, bytes.Repeat([]byte{fill}, size), 0o600); err != nil {
					t.Error(err)
				}
				if got, err := os.ReadFile(path); err == nil && (len(got) != size || bytes.Count(got, got[:1]) != size) {
					t.Errorf("read a mixture of %d bytes", len(got))
				}
			}
		})
	}
	wg.Wait()
}

func TestWriteRemovesWhatKilledWritersOfItsPathLeft(t *testing.T) {
	dir, old := t.TempDir(), time.Now().Add(-2*time.Hour)
	stays := map[string]bool{".a.json.tmp1": false, ".a.json.tmp2": true, ".b.json.tmp3": true, ".a.json.tmp": true, "a.json.tmp4": true, ".a.json.tmp5x": true}
	for name := range stays {
		path := filepath.Join(dir, name)
		err := os.WriteFile(path, nil, 0o600)
		if name != ".a.json.tmp2" { // Its writer may be alive.
			err = errors.Join(err, os.Chtimes(path, old, old))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := Write(filepath.Join(dir, "a.json"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range stays {
		if _, err := os.Stat(filepath.Join(dir, name)); (err == nil) != want {
			t.Errorf("%s: %v, want it kept: %t", name, err, want)
		}
	}
}
