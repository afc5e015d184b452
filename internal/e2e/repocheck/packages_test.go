package repocheck

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	module = "github.com/mcpmoor/mcpmoor"
	root   = "../../.."
)

// pkg is a part of what go list says of a package.
type pkg struct {
	ImportPath, Name, Dir, Export string
	Imports, Deps                 []string
}

// public reports whether users can import the package.
func (p pkg) public() bool {
	return strings.HasPrefix(p.ImportPath+"/", module+"/") && p.Name != "main" && !strings.Contains(p.ImportPath+"/", "/internal/")
}

func (p pkg) short() string { return strings.TrimPrefix(p.ImportPath, module+"/") }

var listed = sync.OnceValues(func() ([]pkg, error) {
	cmd := exec.Command("go", "list", "-deps", "-export", "-json=ImportPath,Name,Dir,Export,Imports,Deps", "./...")
	cmd.Dir = root
	out, err := cmd.Output()
	var pkgs []pkg
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		var p pkg
		err = decoder.Decode(&p)
		pkgs = append(pkgs, p)
	}
	return pkgs, err
})

// packages returns the module's packages and all that they import.
func packages(t *testing.T) []pkg {
	t.Helper()
	pkgs, err := listed()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	return pkgs
}

func find(t *testing.T, importPath string) pkg {
	t.Helper()
	pkgs := packages(t)
	i := slices.IndexFunc(pkgs, func(p pkg) bool { return p.ImportPath == importPath })
	if i < 0 {
		t.Fatalf("there is no package %s", importPath)
	}
	return pkgs[i]
}
