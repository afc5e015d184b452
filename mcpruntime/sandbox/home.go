package sandbox

import (
	"os"
	"path/filepath"
	"regexp"

	"github.com/mcpmoor/mcpmoor/internal/confine"
	"github.com/mcpmoor/mcpmoor/internal/digest"
)

// A home is a server's own lasting folder.
type home struct{ confine.Mount }

var unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// makeHome finds or makes the home. Two declarations share one only if they have
// the same tenant, name, command line and folders.
func makeHome(s *server) (home, error) {
	var id digest.Builder
	id.Add(s.Tenant, s.Server, s.Command, s.dir, s.workspace())
	id.Add(s.Args...)
	label := unsafeInFileName.ReplaceAllString(s.Server, "_")
	name := label[:min(len(label), 24)] + "-" + id.Sum().String()[:32]
	dir := filepath.Join(s.stateDir, name)
	err := os.MkdirAll(dir, 0o700)
	return home{confine.Mount{Kind: confine.Writable, Path: confine.OwnDir + "/" + name, Source: resolve(dir).path}}, err
}

// link makes ~/NAME lead to each of the paths, for a server that looks for them
// there. What the server has put in a link's place stays.
func (h home) link(paths map[string]string) {
	root, err := os.OpenRoot(h.Source) // The server's own links must not lead us out.
	if err != nil {
		return
	}
	defer root.Close()
	for name, path := range paths {
		if root.MkdirAll(filepath.Dir(name), 0o700) == nil {
			_ = root.Symlink(path, name)
		}
	}
}
