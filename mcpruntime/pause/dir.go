package pause

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/atomicfile"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/dirlock"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// NewDirStore returns a Store that keeps each paused call in an owner-only file
// under dir, which it creates when it first writes. The processes of one machine
// may share it. Expired files are removed when a call is paused, at most once an
// hour. A file of a newer format is never changed or removed.
func NewDirStore(dir string) Store { return dirStore(dir) }

// A dirStore has a folder for each tenant, whose lock is held for each write. A
// file is a line of JSON, the header, and then the entry's data. Once it has
// ended it moves to a folder of its own, so that it is no longer counted.
type dirStore string

const (
	dirFormat   = 1
	endedFolder = "ended"
	sweepMarker = ".swept"
	sweepEvery  = time.Hour
)

var errNewerFormat = errors.New("it was written by a newer version of mcpmoor")

type fileHeader struct {
	Version  int       `json:"version"`
	ID       []byte    `json:"id"`
	Revision int64     `json:"revision"`
	Ended    bool      `json:"ended,omitempty"`
	Expires  time.Time `json:"expires"`
}

func fileName(name string) string { return digest.Of([]byte(name)).String()[:32] }

// Dir returns the folder, so that a sandbox can hide it.
func (d dirStore) Dir() string { return string(d) }

func (d dirStore) folder(tenant string) string { return filepath.Join(string(d), fileName(tenant)) }

func (d dirStore) lock(ctx context.Context, tenant string) (unlock func(), err error) {
	if d == "" {
		return nil, errors.New("the store of paused calls has no directory")
	}
	return dirlock.Lock(ctx, d.folder(tenant))
}

func (d dirStore) Create(ctx context.Context, entry *Entry, limit int) error {
	defer d.sweepIfDue(ctx)
	unlock, err := d.lock(ctx, entry.Tenant)
	if err != nil {
		return err
	}
	defer unlock()
	folder := d.folder(entry.Tenant)
	paths, err := entryFiles(folder)
	if err != nil {
		return err
	}
	if len(paths) >= limit && sweep(paths) >= limit {
		return ErrTooMany
	}
	return writeEntry(folder, entry)
}

func (d dirStore) Get(_ context.Context, tenant, id string) (*Entry, error) {
	// In this order, a file that moves meanwhile is not missed.
	entry, err := readEntry(filepath.Join(d.folder(tenant), fileName(id)), true)
	if errors.Is(err, fs.ErrNotExist) {
		entry, err = readEntry(filepath.Join(d.folder(tenant), endedFolder, fileName(id)), true)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && entry.expired():
		return nil, ErrNotFound
	case err != nil:
		return nil, err
	}
	entry.Tenant = tenant
	return entry, nil
}

func (d dirStore) Swap(ctx context.Context, entry *Entry) (bool, error) {
	unlock, err := d.lock(ctx, entry.Tenant)
	if err != nil {
		return false, err
	}
	defer unlock()
	switch old, err := d.Get(ctx, entry.Tenant, entry.ID); {
	case errors.Is(err, ErrNotFound) || err == nil && old.Revision != entry.Revision-1:
		return false, nil
	case err != nil:
		return false, err
	}
	err = writeEntry(d.folder(entry.Tenant), entry)
	return err == nil, err
}

func (d dirStore) List(_ context.Context, tenant string) (entries []*Entry, err error) {
	paths, err := entryFiles(d.folder(tenant))
	for _, path := range paths {
		switch entry, failed := readEntry(path, true); {
		case errors.Is(failed, fs.ErrNotExist):
		case failed != nil:
			err = errors.Join(err, failed)
		case !entry.Ended && !entry.expired():
			entry.Tenant = tenant
			entries = append(entries, entry)
		}
	}
	return entries, err
}

// sweepIfDue does what it can: a file that it leaves is refused all the same.
func (d dirStore) sweepIfDue(ctx context.Context) {
	marker, now := filepath.Join(string(d), sweepMarker), time.Now()
	if info, err := os.Stat(marker); d == "" || err == nil && now.Sub(info.ModTime()).Abs() < sweepEvery {
		return
	}
	if os.WriteFile(marker, nil, 0o600) != nil || os.Chtimes(marker, now, now) != nil {
		return
	}
	tenants, _ := os.ReadDir(string(d))
	for _, tenant := range tenants {
		if !tenant.IsDir() || !isEntryName(tenant.Name()) {
			continue
		}
		folder := filepath.Join(string(d), tenant.Name())
		if unlock, err := dirlock.Lock(ctx, folder); err == nil {
			open, _ := entryFiles(folder)
			ended, _ := entryFiles(filepath.Join(folder, endedFolder))
			sweep(slices.Concat(open, ended))
			atomicfile.Sweep(folder, isEntryName)
			unlock()
		}
	}
}

// sweep removes the files that have expired, and counts those that have not ended.
func sweep(paths []string) (open int) {
	for _, path := range paths {
		switch entry, err := readEntry(path, false); {
		case err != nil:
		case entry.expired():
			_ = os.Remove(path)
		case !entry.Ended:
			open++
		}
	}
	return open
}

func isEntryName(name string) bool {
	return len(name) == len(fileName("")) && strings.Trim(name, "0123456789abcdef") == ""
}

func entryFiles(folder string) (paths []string, err error) {
	files, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if isEntryName(file.Name()) {
			paths = append(paths, filepath.Join(folder, file.Name()))
		}
	}
	return paths, err
}

// readEntry leaves Tenant empty.
func readEntry(path string, withData bool) (*Entry, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := bufio.NewReader(file)
	line, err := reader.ReadBytes('\n')
	var h fileHeader
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case rawjson.IntAt(line, "version") > dirFormat:
		return nil, fmt.Errorf("%s: %w", path, errNewerFormat)
	case err != nil || json.Unmarshal(line, &h) != nil || h.Version < 1 || fileName(string(h.ID)) != filepath.Base(path):
		return nil, fmt.Errorf("%s: it is damaged, or not the paused call that its name says", path)
	}
	entry := &Entry{ID: string(h.ID), Revision: h.Revision, Ended: h.Ended, Expires: h.Expires}
	if withData {
		entry.Data, err = io.ReadAll(reader)
	}
	return entry, err
}

// writeEntry writes an entry that has ended in its old place first, so that a
// crash cannot leave both it and the entry before.
func writeEntry(folder string, e *Entry) error {
	line, err := json.Marshal(fileHeader{dirFormat, []byte(e.ID), e.Revision, e.Ended, e.Expires.UTC()})
	if err != nil {
		return err
	}
	path := filepath.Join(folder, fileName(e.ID))
	if err := atomicfile.Write(path, slices.Concat(line, []byte("\n"), e.Data), 0o600); err != nil {
		return err
	}
	if ended := filepath.Join(folder, endedFolder); e.Ended && os.MkdirAll(ended, 0o700) == nil {
		_ = os.Rename(path, filepath.Join(ended, fileName(e.ID))) // It counts as ended in either place.
	}
	return nil
}
