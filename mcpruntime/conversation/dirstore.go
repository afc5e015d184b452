package conversation

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/atomicfile"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/dirlock"
)

// NewDirStore returns a Store that keeps conversations in owner-only files under
// dir, which it creates when it first writes. Processes may share it. Each write
// is on disk when it returns.
func NewDirStore(dir string) Store { return dirStore(dir) }

// A dirStore has a folder for each caller, whose lock is held for each write.
// There a conversation is a log, with a record on each line, and a summary. A
// Position counts bytes. A last line with no end is a write that was cut short.
type dirStore string

const logSuffix, summarySuffix = ".jsonl", ".json"

func fileName(name string) string { return digest.Of([]byte(name)).String()[:32] }

func (d dirStore) folder(caller string) string { return filepath.Join(string(d), fileName(caller)) }

func (d dirStore) path(caller string, id ID, suffix string) string {
	return filepath.Join(d.folder(caller), fileName(string(id))+suffix)
}

func (d dirStore) lock(ctx context.Context, caller string) (unlock func(), err error) {
	if d == "" {
		return nil, errors.New("conversation: the store has no directory")
	}
	return dirlock.Lock(ctx, d.folder(caller))
}

func (d dirStore) Create(ctx context.Context, change *Change, limit int) (Position, error) {
	unlock, err := d.lock(ctx, change.Caller)
	if err != nil {
		return 0, err
	}
	defer unlock()
	switch existing, err := summaryFiles(d.folder(change.Caller)); {
	case err != nil:
		return 0, err
	case len(existing) >= limit:
		return 0, ErrTooMany
	}
	atomicfile.Sweep(d.folder(change.Caller), func(string) bool { return true })
	line := asLine(change.Record)
	if err := atomicfile.Write(d.path(change.Caller, change.ID, logSuffix), line, 0o600); err != nil {
		return 0, err
	}
	return Position(len(line)), d.writeSummary(change)
}

func asLine(record []byte) []byte { return append(slices.Clip(record), '\n') }

func (d dirStore) writeSummary(change *Change) error {
	if change.Summary == nil {
		return nil
	}
	return atomicfile.Write(d.path(change.Caller, change.ID, summarySuffix), change.Summary, 0o600)
}

func (d dirStore) Append(ctx context.Context, change *Change, at Position) (Position, error) {
	unlock, err := d.lock(ctx, change.Caller)
	if err != nil {
		return 0, err
	}
	defer unlock()
	log, err := os.OpenFile(d.path(change.Caller, change.ID, logSuffix), os.O_RDWR, 0)
	if err != nil {
		return 0, orNotFound(err)
	}
	defer log.Close()
	switch _, end, err := readLines(log, at); {
	case err != nil:
		return 0, err
	case end != at:
		return 0, ErrConflict
	}
	line := asLine(change.Record)
	if err := log.Truncate(int64(at)); err != nil {
		return 0, err
	}
	if _, err := log.WriteAt(line, int64(at)); err != nil {
		return 0, err
	}
	if err := log.Sync(); err != nil {
		return 0, err
	}
	return at + Position(len(line)), d.writeSummary(change)
}

func (d dirStore) Read(_ context.Context, caller string, id ID, after Position) ([][]byte, Position, error) {
	log, err := os.Open(d.path(caller, id, logSuffix))
	if err != nil {
		return nil, 0, orNotFound(err)
	}
	defer log.Close()
	return readLines(log, after)
}

// readLines returns the whole lines after a position, and where they end.
func readLines(log *os.File, after Position) (lines [][]byte, end Position, err error) {
	info, err := log.Stat()
	if err != nil {
		return nil, 0, err
	}
	data, err := io.ReadAll(io.NewSectionReader(log, int64(after), math.MaxInt64))
	end = min(after, Position(info.Size()))
	for line := range bytes.Lines(data) {
		if record, whole := bytes.CutSuffix(line, []byte("\n")); whole {
			lines, end = append(lines, record), end+Position(len(line))
		}
	}
	return lines, end, err
}

func orNotFound(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNotFound
	}
	return err
}

// entries lists a folder that need not exist.
func entries(folder string) ([]os.DirEntry, error) {
	list, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return list, err
}

func summaryFiles(folder string) ([]os.DirEntry, error) {
	files, err := entries(folder)
	return slices.DeleteFunc(files, func(f os.DirEntry) bool { return !strings.HasSuffix(f.Name(), summarySuffix) }), err
}

func readSummaries(folder string) (summaries [][]byte, err error) {
	files, err := summaryFiles(folder)
	for _, file := range files {
		switch data, err := os.ReadFile(filepath.Join(folder, file.Name())); {
		case err == nil:
			summaries = append(summaries, data)
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	return summaries, err
}

func (d dirStore) List(_ context.Context, caller string) ([][]byte, error) {
	return readSummaries(d.folder(caller))
}

func (d dirStore) ListAll(context.Context) (all [][]byte, err error) {
	folders, err := entries(string(d))
	for _, folder := range folders {
		if folder.IsDir() {
			summaries, err := readSummaries(filepath.Join(string(d), folder.Name()))
			if err != nil {
				return nil, err
			}
			all = append(all, summaries...)
		}
	}
	return all, err
}

// Delete removes the log first, so that a crash leaves no message that a listing does not show.
func (d dirStore) Delete(ctx context.Context, caller string, id ID) error {
	unlock, err := d.lock(ctx, caller)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.Remove(d.path(caller, id, logSuffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return orNotFound(os.Remove(d.path(caller, id, summarySuffix)))
}
