//go:build interop

package interop

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/testing/sandboxtest"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/sandbox"
)

// confinedUser makes up a user with a key and a project, and returns the home
// and the options of that user's host.
func confinedUser(t *testing.T) (string, *mcpruntime.ManagerOptions) {
	sandboxtest.Need(t)
	home := t.TempDir()
	putFiles(t, home, map[string]string{".ssh/id": "the key", "app/readme": "the project"})
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if upper := strings.ToUpper(name); strings.HasPrefix(upper, "NPM_") || strings.HasPrefix(upper, "UV_") || strings.HasPrefix(upper, "XDG_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", home)
	return home, &mcpruntime.ManagerOptions{Sandbox: sandbox.Launcher(nil)}
}

func mapFS(files map[string]string) fs.FS {
	fsys := fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	return fsys
}

func putFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	if err := os.CopyFS(dir, mapFS(files)); err != nil {
		t.Fatal(err)
	}
}

func inProject(home, name string, stdio *mcpruntime.Stdio, policy *mcpruntime.SandboxPolicy) *mcpruntime.SessionOptions {
	stdio.Dir, stdio.Sandbox = home+"/app", policy
	return &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{{Name: name, Stdio: stdio, Required: true, StartupTimeout: 3 * time.Minute}}}
}

func TestTheFilesystemServerConfined(t *testing.T) {
	home, manager := confinedUser(t)
	for _, policy := range []*mcpruntime.SandboxPolicy{{AllowWrite: []string{"out"}}, nil} {
		// The server's own limit is the whole home.
		s := open(t, manager, inProject(home, "files", npmServer(t, "filesystem", home), policy))
		expect(t, s, "mcp__files__read_text_file", fmt.Sprintf(`{"path":"%s/app/readme"}`, home), "the project")
		expect(t, s, "mcp__files__write_file", fmt.Sprintf(`{"path":"%s/app/out/a","content":"x"}`, home), "Successfully")
		for tool, arguments := range map[string]string{"read_text_file": `{"path":"%s/.ssh/id"}`, "write_file": `{"path":"%s/app/b","content":"x"}`} {
			res, err := s.CallTool(t.Context(), &mcpruntime.Call{Name: "mcp__files__" + tool, Arguments: fmt.Appendf(nil, arguments, home)})
			if err != nil || (res.Err != nil) != (policy != nil) {
				t.Errorf("%s with the policy %v: %+v, %v", tool, policy, res, err)
			}
		}
	}
}

func TestAPythonServerConfined(t *testing.T) {
	home, manager := confinedUser(t)
	policy := &mcpruntime.SandboxPolicy{AllowRead: []string{absolute(t, "python")}, MaxMemoryBytes: 512 << 20, MaxProcesses: 64}
	listAndCallPython(t, open(t, manager, inProject(home, "py", pythonServer(t, "on_sdk.py", "stdio"), policy)))
}

// npmRegistry serves the installed packages as a registry would, and counts the archives that it sends.
func npmRegistry(t *testing.T) (string, *atomic.Int32) {
	modules, sent := os.DirFS(absolute(t, "node_modules")+"/"), new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if dir, ok := strings.CutSuffix(r.URL.Path[1:], "/-/package.tgz"); ok {
			sent.Add(1)
			if err := pack(w, modules, dir); err != nil {
				t.Error(err)
			}
			return
		}
		name, versions, latest := r.URL.Path[1:], map[string]map[string]any{}, ""
		for _, parent := range []string{"@*/*/node_modules/", "*/node_modules/", ""} {
			dirs, _ := fs.Glob(modules, parent+name)
			for _, dir := range dirs {
				var manifest map[string]any
				if data, _ := fs.ReadFile(modules, dir+"/package.json"); json.Unmarshal(data, &manifest) == nil {
					manifest["dist"] = map[string]string{"tarball": "http://" + r.Host + "/" + dir + "/-/package.tgz"}
					latest = fmt.Sprint(manifest["version"])
					versions[latest] = manifest
				}
			}
		}
		if latest == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"name": name, "versions": versions, "dist-tags": map[string]string{"latest": latest}})
	}))
	t.Cleanup(server.Close)
	return server.URL, sent
}

// pack writes a package's archive, without the packages installed below it.
func pack(w http.ResponseWriter, modules fs.FS, dir string) error {
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
	defer zipped.Close()
	archive := tar.NewWriter(zipped)
	defer archive.Close()
	return fs.WalkDir(modules, dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err == nil && path == dir+"/node_modules":
			return fs.SkipDir
		case err != nil || !entry.Type().IsRegular():
			return err
		}
		data, readErr := fs.ReadFile(modules, path)
		headerErr := archive.WriteHeader(&tar.Header{Name: "package" + path[len(dir):], Mode: 0o755, Size: int64(len(data))})
		_, err = archive.Write(data)
		return cmp.Or(readErr, headerErr, err)
	})
}

func TestTheMemoryServerConfinedThroughNpx(t *testing.T) {
	home, manager := confinedUser(t)
	registry, sent := npmRegistry(t)
	putFiles(t, home, map[string]string{".npmrc": "registry=" + registry})
	start := func() *mcpruntime.Session {
		npx := &mcpruntime.Stdio{Command: "npx", Args: []string{"-y", "@modelcontextprotocol/server-memory"}}
		return open(t, manager, inProject(home, "memory", npx, &mcpruntime.SandboxPolicy{}))
	}
	s := start()
	expect(t, s, "mcp__memory__create_entities", `{"entities":[{"name":"Ada","entityType":"person","observations":[]}]}`, "Ada")
	if refusals := s.Status()[0].RefusedConnections; s.Close() != nil || sent.Swap(0) == 0 || len(refusals) > 0 {
		t.Fatalf("nothing was fetched, or connections were refused: %v", refusals)
	}
	expect(t, start(), "mcp__memory__read_graph", `{}`, "Ada")
	if _, err := os.Stat(home + "/.npm"); err == nil || sent.Load() > 0 {
		t.Errorf("it used the user's cache, or fetched %d packages again", sent.Load())
	}
}

func TestAPythonServerConfinedThroughUvx(t *testing.T) {
	home, manager := confinedUser(t)
	uvx, err := exec.LookPath("uvx")
	if err != nil {
		if uvx, _ = filepath.Abs("../../../.ci/tools/uv/bin/uvx"); exec.Command(uvx, "--version").Run() != nil {
			t.Fatal("there is no uvx; run .ci/install-uv")
		}
	}
	// The package hands over to the SDK's server, so the index needs no other.
	python := pythonServer(t, "on_sdk.py", "stdio")
	argv, _ := json.Marshal(append([]string{python.Command}, python.Args...))
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	if err := cmp.Or(archive.AddFS(mapFS(map[string]string{
		"served.py":                             fmt.Sprintf("import os\ndef main():\n    argv = %s\n    os.execv(argv[0], argv)\n", argv),
		"served-1.0.dist-info/METADATA":         "Metadata-Version: 2.1\nName: served\nVersion: 1.0\n",
		"served-1.0.dist-info/WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"served-1.0.dist-info/entry_points.txt": "[console_scripts]\nserved = served:main\n",
		"served-1.0.dist-info/RECORD":           "",
	})), archive.Close()); err != nil {
		t.Fatal(err)
	}
	index := httptest.NewServer(http.FileServerFS(mapFS(map[string]string{"served/served-1.0-py3-none-any.whl": wheel.String()})))
	defer index.Close()
	putFiles(t, home, map[string]string{".config/uv/uv.toml": fmt.Sprintf("index-url = %q", index.URL)})

	stdio := &mcpruntime.Stdio{Command: uvx, Args: []string{"served"}, Env: map[string]string{"PATH": filepath.Dir(python.Command) + ":/usr/bin:/bin"}}
	listAndCallPython(t, open(t, manager, inProject(home, "py", stdio, &mcpruntime.SandboxPolicy{AllowRead: []string{absolute(t, "python")}})))
}
