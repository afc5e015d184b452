package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestFormatIsGolden(t *testing.T) {
	golden, err := os.ReadFile("testdata/entry-v1.bin")
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) { // the clock reads 2000-01-01
		dir := t.TempDir()
		put(t, NewDir(dir, nil), "key", "value")
		got, err := os.ReadFile(filepath.Join(dir, "2c70e12b7a0646f92279f427c7b38e7334d8e5389cff167a1dc30e73f826b683.mcpcache"))
		if !bytes.Equal(got, golden) {
			t.Errorf("got %x, %v; want %x", got, err, golden)
		}
	})
}

func TestUnusableEntryIsAMissAndStaysIntact(t *testing.T) {
	d := NewDir(t.TempDir(), &Options{MaxBytes: 100})
	key, value := digestKey("k"), []byte("value")
	good := encodeEntry(key, time.Now(), value)
	newer := bytes.Clone(good)
	newer[len(magic)-1]++
	copy(newer[stampLen:], checksum(key, newer[:stampLen], value))
	bad := [][]byte{
		newer,
		append(bytes.Clone(good), 0),
		encodeEntry(digestKey("other"), time.Now(), value),
		encodeEntry(key, time.Now().Add(time.Hour), value),
		encodeEntry(key, time.Now(), make([]byte, 100)),
	}
	for i := range good {
		flipped := bytes.Clone(good)
		flipped[i] ^= 1
		bad = append(bad, flipped, good[:i])
	}
	for _, data := range bad {
		write(t, d.file(key), data)
		wantMiss(t, d, "k")
		if after, err := os.ReadFile(d.file(key)); err != nil || !bytes.Equal(after, data) {
			t.Fatalf("Get changed the file: %v", err)
		}
	}
	put(t, d, "k", "healed")
	wantValue(t, d, "k", "healed")
}

func TestFilesArePrivateAndLinksAreNotFollowed(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no permission bits")
	}
	d := NewDir(filepath.Join(t.TempDir(), "new"), nil)
	put(t, d, "secret-key", "v")
	file, target := d.file(digestKey("secret-key")), filepath.Join(t.TempDir(), "target")
	for _, path := range []string{d.path, file} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	before, _ := os.ReadFile(file)
	if strings.Contains(file+string(before), "secret-key") {
		t.Error("the key is on disk")
	}
	if err := errors.Join(os.Rename(file, target), os.Symlink(target, file)); err != nil {
		t.Fatal(err)
	}
	wantMiss(t, d, "secret-key")
	put(t, d, "secret-key", "other")
	if after, _ := os.ReadFile(target); !bytes.Equal(after, before) {
		t.Error("Put wrote through a link")
	}
}

func TestEvictionRemovesOnlyOurFiles(t *testing.T) {
	d := NewDir(t.TempDir(), &Options{MaxEntries: 2})
	name := func(key string) string { return filepath.Base(d.file(digestKey(key))) }
	others := []string{"notes.txt", "notes.mcpcache", strings.Repeat("a", 64), strings.Repeat("z", 64) + entrySuffix, name("a") + ".bak", ".notes.tmp1", "." + name("a") + ".tmpx"}
	ours := []string{name("outdated"), "." + name("abandoned") + ".tmp123"}
	writing, old := "."+name("writing")+".tmp456", time.Now().AddDate(-1, 0, 0)
	write(t, filepath.Join(d.path, writing), nil)
	for _, file := range slices.Concat(others, ours) {
		write(t, filepath.Join(d.path, file), []byte("x"))
	}
	others = append(others, name("directory"))
	err := os.Mkdir(d.file(digestKey("directory")), 0o700)
	for _, file := range slices.Concat(others, ours) {
		err = errors.Join(err, os.Chtimes(filepath.Join(d.path, file), old, old))
	}
	if err != nil {
		t.Fatal(err)
	}
	put(t, d, "k", "v")
	var got []string
	files, _ := os.ReadDir(d.path)
	for _, f := range files {
		got = append(got, f.Name())
	}
	if want := slices.Sorted(slices.Values(append(others, writing, name("k")))); !slices.Equal(got, want) {
		t.Errorf("left %q\nwant %q", got, want)
	}
	wantMiss(t, d, "directory")
}

func TestUnusableDirectory(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	write(t, file, nil)
	if err := NewDir(file, nil).Put(t.Context(), "k", nil); err == nil || !strings.Contains(err.Error(), file) {
		t.Errorf("Put under a file = %v", err)
	}
	wantMiss(t, NewDir(file, nil), "k")
	if err := NewDir("", nil).Put(t.Context(), "k", nil); err == nil || !strings.Contains(err.Error(), "empty") {
		t.Errorf("Put with no path = %v", err)
	}
}

func TestProcessesShareADirectory(t *testing.T) {
	const size = 100 << 10
	if dir := os.Getenv("CACHE_TEST_DIR"); dir != "" {
		d := NewDir(dir, nil)
		for range 20 {
			put(t, d, "k", strings.Repeat(os.Getenv("CACHE_TEST_FILL"), size))
			got, err := d.Get(context.Background(), "k")
			if err != nil && runtime.GOOS == "windows" {
				continue // a file cannot be opened while it is being replaced
			}
			if len(got) != size || bytes.Count(got, got[:1]) != size {
				t.Fatalf("read %d bytes, %v", len(got), err)
			}
		}
		return
	}
	dir := t.TempDir()
	var wg sync.WaitGroup
	for fill := range 4 {
		wg.Go(func() {
			cmd := exec.Command(os.Args[0], "-test.run=^TestProcessesShareADirectory$")
			cmd.Env = append(os.Environ(), "CACHE_TEST_DIR="+dir, fmt.Sprint("CACHE_TEST_FILL=", fill))
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	wg.Wait()
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("the directory holds %v", files)
	}
}

func FuzzDecodeEntry(f *testing.F) {
	key := digestKey("k")
	f.Add(encodeEntry(key, time.Unix(1, 2), []byte("v")))
	f.Add([]byte(magic))
	f.Fuzz(func(t *testing.T, data []byte) {
		if written, value, ok := decodeEntry(key, data); ok && !bytes.Equal(encodeEntry(key, written, value), data) {
			t.Errorf("accepted %x, which is no entry", data)
		}
		if _, value, ok := decodeEntry(key, encodeEntry(key, time.Now(), data)); !ok || !bytes.Equal(value, data) {
			t.Errorf("%x came back as %x", data, value)
		}
	})
}
