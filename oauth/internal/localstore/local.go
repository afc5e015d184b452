// Package localstore has what a token store on this machine can tell beyond its
// values: whether one has changed, and whether another process still lives.
package localstore

import (
	"io/fs"
	"os"
	"slices"
)

// A Store is shared only by processes that see the same directory.
type Store interface {
	Presence() Presence
	// Stamp returns a value that changes whenever the key's value does. It costs
	// so little that it can be asked for at each request.
	Stamp(key string) Stamp
}

// A Stamp tells one state of some files from the next. An element is nil for a
// file that is missing.
type Stamp []fs.FileInfo

// StampOf returns the Stamp of a file that is only ever replaced whole.
func StampOf(path string) Stamp {
	info, _ := os.Stat(path) // Reading it reports the failure.
	return Stamp{info}
}

// Equal reports whether no file has changed.
func (s Stamp) Equal(other Stamp) bool {
	return slices.EqualFunc(s, other, func(a, b fs.FileInfo) bool {
		if a == nil || b == nil {
			return a == nil && b == nil
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
	})
}

// ListSome returns names in dir, at a cost that does not grow with it, and
// reports whether they are all that it has.
func ListSome(dir string) (names []string, all bool) {
	const most = 128
	names = list(dir, most+1)
	return names, len(names) <= most
}

// ListAll returns the names in dir, or as many as can be read.
func ListAll(dir string) []string { return list(dir, -1) }

func list(dir string, n int) []string {
	d, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer d.Close()
	names, _ := d.Readdirnames(n)
	return names
}
