package pause

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func entryFor(id string, life time.Duration) *Entry {
	return &Entry{Tenant: "alice", ID: id, Revision: 1, Data: []byte("secret"), Expires: time.Now().Add(life)}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDirStoreWritesTheGoldenFileForItsOwnerOnly(t *testing.T) {
	golden, err := os.ReadFile("testdata/entry-v1.txt")
	check(t, err)
	dir := filepath.Join(t.TempDir(), "new")
	entry := &Entry{Tenant: "alice", ID: "pause_1", Revision: 1, Data: []byte("{}\n"), Expires: time.Date(2999, 1, 2, 3, 4, 5, 0, time.UTC)}
	check(t, NewDirStore(dir).Create(t.Context(), entry, 1))
	if got, err := os.ReadFile(filepath.Join(dir, "2bd806c97f0e00af1a1fc3328fa763a9", fileName("pause_1"))); !bytes.Equal(got, golden) {
		t.Errorf("got %s, %v", got, err)
	}
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestDirStoreLeavesWhatItCannotRead(t *testing.T) {
	for _, content := range []string{`{"version":2,"expires":0}` + "\n", "", "{\n"} {
		store, ctx := dirStore(t.TempDir()), t.Context()
		check(t, store.Create(ctx, entryFor("good", time.Hour), 2))
		path := filepath.Join(store.folder("alice"), fileName("odd"))
		check(t, os.WriteFile(path, []byte(content), 0o600))

		_, getErr := store.Get(ctx, "alice", "odd")
		swapped, swapErr := store.Swap(ctx, entryFor("odd", time.Hour))
		listed, listErr := store.List(ctx, "alice")
		if getErr == nil || errors.Is(getErr, ErrNotFound) || swapped || swapErr == nil || len(listed) != 1 || listErr == nil {
			t.Errorf("%q: Get: %v; Swap: %v, %v; List: %v, %v", content, getErr, swapped, swapErr, listed, listErr)
		}
		check(t, store.Create(ctx, entryFor("another", time.Hour), 2))
		if after, err := os.ReadFile(path); string(after) != content || err != nil {
			t.Errorf("%q became %q, %v", content, after, err)
		}
	}
}

func TestExpiredEntriesOfIdleTenantsAreRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, memory, ctx := t.TempDir(), NewMemoryStore(), t.Context()
		stores := []Store{NewDirStore(dir), memory}
		for _, store := range stores {
			ended := entryFor("ended", time.Minute)
			check(t, store.Create(ctx, entryFor("ended", time.Minute), 9))
			check(t, store.Create(ctx, entryFor("waiting", time.Minute), 9))
			ended.Revision, ended.Ended = 2, true
			_, err := store.Swap(ctx, ended)
			check(t, err)
		}
		time.Sleep(sweepEvery + time.Second)
		for _, store := range stores {
			for _, id := range []string{"1", "2", "3"} {
				check(t, store.Create(ctx, &Entry{Tenant: "bob", ID: id, Revision: 1, Expires: time.Now().Add(time.Hour)}, 9))
			}
		}
		check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte("secret")) {
				t.Errorf("%s is still there", path)
			}
			return err
		}))
		if held := len(memory.(*memoryStore).entries); held != 3 {
			t.Errorf("memory holds %d entries", held)
		}
	})
}
