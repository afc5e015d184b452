//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode"
)

func openWithCodeMode(t *testing.T, servers ...mcpruntime.Server) *mcpruntime.Session {
	t.Helper()
	runner := codemode.NewRunner(nil)
	t.Cleanup(runner.Close)
	tool := runner.Tool(&codemode.ToolOptions{DeclarationBytes: 64 << 20, Limits: codemode.Limits{Calls: 1 << 20, OutputBytes: 64 << 20}})
	return open(t, nil, &mcpruntime.SessionOptions{Servers: servers, Tools: []mcpruntime.HostTool{tool}, MaxResultBytes: 64 << 20})
}

func runScript(t *testing.T, s *mcpruntime.Session, code string) string {
	t.Helper()
	res, err := s.CallTool(t.Context(), &mcpruntime.Call{Name: codemode.ToolName, Arguments: rawjson.Set(nil, "code", rawjson.Quote(code))})
	if err != nil || res.Err != nil {
		t.Fatalf("%v: %s", err, res.Text())
	}
	return res.Text()
}

// compileDeclarations gives tsc the declarations in run_code's description, followed by
// some code that uses them, and what describeTool says of each tool.
func compileDeclarations(t *testing.T, s *mcpruntime.Session, use string) {
	t.Helper()
	catalog, err := s.Catalog(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	tool, _ := catalog.Lookup(codemode.ToolName)
	_, all, _ := strings.Cut(tool.Description, "\n\n")
	var names, each []string
	for _, tool := range catalog.All()[1:] {
		names = append(names, tool.Name)
	}
	listed, _ := json.Marshal(names)
	if err := json.Unmarshal([]byte(runScript(t, s, fmt.Sprintf("await Promise.all(%s.map(describeTool))", listed))), &each); err != nil {
		t.Fatal(err)
	}
	if declared := strings.Count(all, "): Promise<"); declared < len(names) || len(each) != len(names) {
		t.Fatalf("of %d tools, %d are declared and %d described", len(names), declared, len(each))
	}
	source := all + use + "\n"
	for i, declaration := range each {
		source += fmt.Sprintf("namespace tool%d {\n%s}\n", i, declaration)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "tools.ts"), []byte(source+"export {};\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	tsc := exec.CommandContext(t.Context(), absolute(t, "node_modules", ".bin", "node"), absolute(t, "node_modules", "typescript", "bin", "tsc"),
		"--strict", "--noEmit", "--target", "es2022", "--module", "es2022", "--lib", "es2022", "tools.ts")
	tsc.Dir = dir
	if out, err := tsc.CombinedOutput(); err != nil {
		t.Fatalf("tsc: %v\n%s", err, out)
	}
	t.Logf("the declarations of %d tools compile", len(names))
}

func TestScriptsAndDeclarationsOnTheReferenceServers(t *testing.T) {
	dir, memory := t.TempDir(), npmServer(t, "memory")
	memory.Env = map[string]string{"MEMORY_FILE_PATH": filepath.Join(dir, "memory.jsonl")}
	s := openWithCodeMode(t,
		mcpruntime.Server{Name: "everything", Stdio: npmServer(t, "everything", "stdio")},
		mcpruntime.Server{Name: "files", Stdio: npmServer(t, "filesystem", dir)},
		mcpruntime.Server{Name: "memory", Stdio: memory})
	// The same code must both type-check and run.
	code := fmt.Sprintf(`const path = %q;
		await tools.files.write_file({path, content: String(await tools.everything.get_sum({a: 40, b: 2}))});
		const {content} = await tools.files.read_text_file({path});
		await tools.memory.create_entities({entities: [{name: 'sum', entityType: 'note', observations: [content]}]});
		(await tools.memory.read_graph()).entities[0].observations[0];`, filepath.Join(dir, "sum.txt"))
	if got := runScript(t, s, code); !strings.Contains(got, "42") {
		t.Errorf("the script gave %q", got)
	}
	compileDeclarations(t, s, code+"\n// @ts-expect-error\ntools.files.write_file({path: 1, content: ''});")
}

func listing(t *testing.T, name string, definitions []string) mcpruntime.Server {
	server := &testserver.Server{Instructions: "*/ oops", Tools: func(*testserver.Request) []string { return definitions }}
	return mcpruntime.Server{Name: name, HTTP: &mcpruntime.HTTP{URL: server.Listen(t)}}
}

func TestDeclarationsOfOddTools(t *testing.T) {
	var definitions []string
	for _, name := range []string{"new", "class", "get", "readonly", "a-b", "a.b", "2fa", "größe", "__proto__", "constructor", `q"\`} {
		definitions = append(definitions, fmt.Sprintf(`{"name":%q,"description":"*/ escaped(): void; /* \u2028 */","inputSchema":{"type":"object",`+
			`"properties":{"new":{"description":"**// @ts-nocheck","default":"*/"},"":{"enum":["\ud800","\u2029",-0,1e999,null]},`+
			`"self":{"$ref":"#"},"t":{"type":["array","null"],"prefixItems":[false,{"type":["string","null"]}],"items":{"enum":[1,2]}},`+
			`"m":{"properties":{"a":{"type":"string"}},"additionalProperties":{"type":"number"},"allOf":[{"type":"string"}]}}}}`, name))
	}
	compileDeclarations(t, openWithCodeMode(t, listing(t, "odd-one", definitions)), "tools.odd_one.new();\n// @ts-expect-error\ntools.odd_one.escaped();")
}

// TOOL_CATALOGS is a pattern for files that map servers' names to their tools/list entries.
func TestDeclarationsOfCatalogFiles(t *testing.T) {
	files, _ := filepath.Glob(os.Getenv("TOOL_CATALOGS"))
	if len(files) == 0 {
		t.Skip("TOOL_CATALOGS names no file")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			data, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			var servers []mcpruntime.Server
			for name, tools := range rawjson.Members(data) {
				var definitions []string
				for tool := range rawjson.Elements(tools) {
					definitions = append(definitions, string(tool))
				}
				servers = append(servers, listing(t, name, definitions))
			}
			compileDeclarations(t, openWithCodeMode(t, servers...), "")
		})
	}
}
