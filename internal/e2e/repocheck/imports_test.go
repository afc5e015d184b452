package repocheck

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestImportsRunOneWay(t *testing.T) {
	const core = module + "/mcpruntime"
	for _, below := range []string{"elicitation", "oauth", "oauth/keyring", "toolnames", "cache", "mcpruntime/history", "mcpruntime/pause"} {
		if slices.Contains(find(t, module+"/"+below).Deps, core) {
			t.Errorf("%s imports mcpruntime, and must be useful without it", below)
		}
	}
	for _, above := range []string{
		"mcpruntime/config", "mcpruntime/rules", "mcpruntime/provider", "mcpruntime/skills", "mcpruntime/codex", "mcpruntime/conversation",
		"mcpruntime/otelmcp", "mcpruntime/codemode", "mcpruntime/sandbox", "mcpruntime/mcptest", "resources", "cache/redisstore", "oauth/keyring",
	} {
		if slices.Contains(find(t, core).Deps, find(t, module+"/"+above).ImportPath) {
			t.Errorf("mcpruntime imports %s", above)
		}
	}
}

func TestTheCoreLinksFewModules(t *testing.T) {
	allowed := []string{
		module, "github.com/modelcontextprotocol/go-sdk", "golang.org/x",
		// What go-sdk brings.
		"github.com/google/jsonschema-go", "github.com/segmentio", "github.com/yosida95/uritemplate",
		// Validation, signed assertions, file locks and stemming.
		"github.com/santhosh-tekuri/jsonschema", "github.com/go-jose/go-jose", "github.com/gofrs/flock", "github.com/kljensen/snowball",
	}
	for _, dep := range find(t, module+"/mcpruntime").Deps {
		host, _, _ := strings.Cut(dep, "/")
		if strings.Contains(host, ".") && !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(dep+"/", prefix+"/") }) {
			t.Errorf("a program that imports only mcpruntime links %s", dep)
		}
	}
}

func TestConfigLinksNoFileWatcher(t *testing.T) {
	if slices.Contains(find(t, module+"/mcpruntime/config").Deps, "github.com/fsnotify/fsnotify") {
		t.Error("a program that imports only mcpruntime/config links fsnotify")
	}
}

// These prove that the public API is enough to build a host and a profile.
func TestHostsUseOnlyThePublicAPI(t *testing.T) {
	for _, p := range packages(t) {
		name := p.short()
		if name != "mcpruntime/codex" && name != "internal/conformance" && name != "cmd/mcpmoor" && !strings.HasPrefix(name, "examples/") {
			continue
		}
		for _, imported := range p.Imports {
			escaping := name == "cmd/mcpmoor" && imported == module+"/internal/termtext"
			if strings.HasPrefix(imported, module+"/internal/") && !escaping {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
}

func TestNoVendorIsNamedInTheCore(t *testing.T) {
	vendor := regexp.MustCompile(`(?i)codex|openai|anthropic|claude|gemini|bedrock`)
	for _, dir := range []string{"mcpruntime", "elicitation"} {
		files, _ := filepath.Glob(filepath.Join(find(t, module+"/"+dir).Dir, "*.go"))
		for _, file := range files {
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			if name := vendor.Find(source); name != nil && !strings.HasSuffix(file, "_test.go") {
				t.Errorf("%s/%s names %s", dir, filepath.Base(file), name)
			}
		}
	}
}
