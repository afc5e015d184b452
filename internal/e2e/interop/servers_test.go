//go:build interop

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func absolute(t *testing.T, path ...string) string {
	t.Helper()
	abs, err := filepath.Abs(filepath.Join(path...))
	if err == nil {
		_, err = os.Stat(abs)
	}
	if err != nil {
		t.Fatalf("%v; run 'npm install --no-package-lock' in internal/e2e/interop", err)
	}
	return abs
}

// npmServer returns the command of one of the reference servers.
func npmServer(t *testing.T, name string, args ...string) *mcpruntime.Stdio {
	t.Helper()
	script := absolute(t, "node_modules", "@modelcontextprotocol", "server-"+name, "dist", "index.js")
	return &mcpruntime.Stdio{Command: absolute(t, "node_modules", ".bin", "node"), Args: append([]string{script}, args...)}
}

// webServer is server-everything on a loopback port, which it keeps across restarts.
type webServer struct {
	transport, address string
	cmd                *exec.Cmd
}

func startWebServer(t *testing.T, transport string) *webServer {
	t.Helper()
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	w := &webServer{transport: transport, address: probe.Addr().String()}
	_ = probe.Close()
	w.start(t)
	t.Cleanup(w.kill)
	return w
}

func (w *webServer) start(t *testing.T) {
	t.Helper()
	command := npmServer(t, "everything", w.transport)
	_, port, _ := net.SplitHostPort(w.address)
	w.cmd = exec.Command(command.Command, append([]string{"--import", absolute(t, "loopback.mjs")}, command.Args...)...)
	w.cmd.Env = []string{"PORT=" + port}
	if err := w.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		conn, err := net.Dial("tcp", w.address)
		if err == nil {
			_ = conn.Close()
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("server-everything is not listening: %v", err)
		}
	}
}

func (w *webServer) kill() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
}

func open(t *testing.T, manager *mcpruntime.ManagerOptions, opts *mcpruntime.SessionOptions) *mcpruntime.Session {
	t.Helper()
	m := mcpruntime.NewManager(manager)
	t.Cleanup(func() {
		if err := m.Close(); err != nil {
			t.Error(err)
		}
	})
	opts.Policy.FullAccess = true
	s, err := m.NewSession(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	catalog, err := s.Catalog(t.Context())
	if err != nil || len(catalog.Problems()) > 0 {
		t.Fatalf("Catalog: %v, with problems %v", err, catalog.Problems())
	}
	return s
}

// expect calls a tool by its catalog name, and wants some text in a good result.
func expect(t *testing.T, s *mcpruntime.Session, name, arguments, want string) *mcpruntime.Result {
	t.Helper()
	res, err := s.CallTool(t.Context(), &mcpruntime.Call{Name: name, Arguments: json.RawMessage(arguments)})
	if err != nil {
		t.Fatal(err)
	}
	if res.Err != nil || !strings.Contains(res.Text(), want) {
		t.Fatalf("%s: got %q (%v), want %q in it", name, res.Text(), res.Err, want)
	}
	return res
}

func TestServerEverything(t *testing.T) {
	for _, transport := range []mcpruntime.TransportKind{mcpruntime.TransportStdio, mcpruntime.TransportHTTP, mcpruntime.TransportSSE} {
		t.Run(string(transport), func(t *testing.T) {
			server, manager := mcpruntime.Server{Name: "everything"}, &mcpruntime.ManagerOptions{}
			var crash func()
			if transport == mcpruntime.TransportStdio {
				pidFile := filepath.Join(t.TempDir(), "pid")
				server.Stdio = npmServer(t, "everything")
				manager.Launcher = func(ctx context.Context, req *mcpruntime.LaunchRequest) (*mcpruntime.Process, error) {
					if req.Server == "everything" {
						req.Command, req.Args = "sh", append([]string{"-c", `echo $$ >"$0"; exec "$@"`, pidFile, req.Command}, req.Args...)
					}
					return mcpruntime.LaunchLocal(ctx, req)
				}
				crash = func() { killRecorded(t, pidFile) }
			} else {
				name, path := "streamableHttp", "/mcp"
				if transport == mcpruntime.TransportSSE {
					name, path = "sse", "/sse" // Found by fallback.
				}
				web := startWebServer(t, name)
				server.HTTP = &mcpruntime.HTTP{URL: "http://" + web.address + path}
				crash = func() { web.kill(); web.start(t) }
			}

			var events mcptest.Recorder
			person := mcptest.NewReviewer(elicitation.Response{Action: elicitation.Accept, Content: json.RawMessage(`{"name":"Ada Lovelace"}`)})
			memory := npmServer(t, "memory")
			memory.Env = map[string]string{"MEMORY_FILE_PATH": filepath.Join(t.TempDir(), "memory.jsonl")}
			s := open(t, manager, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{server, {Name: "memory", Stdio: memory}}, Prompter: person, Sink: &events})
			if got := s.Status()[0]; got.Transport != transport || got.Tools < 10 {
				t.Errorf("status: %+v", got)
			}

			expect(t, s, "mcp__everything__echo", `{"message":"héllo"}`, "héllo")
			expect(t, s, "mcp__everything__get-sum", `{"a":19,"b":23}`, "42")
			image := expect(t, s, "mcp__everything__get-tiny-image", ``, "")
			if !containsPNG(image.Content) {
				t.Errorf("no PNG among %d blocks", len(image.Content))
			}
			expect(t, s, "mcp__everything__trigger-elicitation-request", ``, "Ada Lovelace")
			if asked := person.Asked(); len(asked) != 1 || asked[0].Kind != elicitation.KindForm || asked[0].Fields[0].Name != "name" {
				t.Errorf("the person was asked %+v; want one form that begins with name", asked)
			}
			task := expect(t, s, "mcp__everything__simulate-research-query", `{"topic":"mooring"}`, "mooring")
			if !bytes.Contains(task.Raw, []byte("related-task")) {
				t.Errorf("the result is not a task's: %.200s", task.Raw)
			}

			lost := make(chan *mcpruntime.Result, 1)
			go func() {
				res, _ := s.CallTool(t.Context(), &mcpruntime.Call{
					ID: "long", Name: "mcp__everything__trigger-long-running-operation", Arguments: json.RawMessage(`{"duration":600,"steps":6000}`),
				})
				lost <- res
			}()
			if _, err := events.Wait(t.Context(), mcpruntime.EventCallProgress, func(e mcpruntime.Event) bool { return e.Call.ID == "long" }); err != nil {
				t.Fatal(err)
			}
			crash()
			if res := <-lost; res == nil || !errors.Is(res.Err, mcpruntime.ErrOutcomeUnknown) || !res.MayHaveRun {
				t.Errorf("the call in flight: %+v; want an unknown outcome", res)
			}
			expect(t, s, "mcp__everything__echo", `{"message":"back"}`, "back")
			expect(t, s, "mcp__memory__read_graph", ``, "entities")
		})
	}
}

func killRecorded(t *testing.T, pidFile string) {
	t.Helper()
	data, err := os.ReadFile(pidFile)
	var pid int
	if err == nil {
		_, err = fmt.Sscan(string(data), &pid)
	}
	var process *os.Process
	if err == nil {
		process, err = os.FindProcess(pid)
	}
	if err == nil {
		err = process.Kill()
	}
	if err != nil {
		t.Fatal(err)
	}
}

func containsPNG(blocks []mcp.Content) bool {
	for _, block := range blocks {
		if image, ok := block.(*mcp.ImageContent); ok && bytes.HasPrefix(image.Data, []byte("\x89PNG")) {
			return true
		}
	}
	return false
}

func TestFilesystemMemoryAndGoSDKInOneCatalog(t *testing.T) {
	type subject struct {
		Name string `json:"name"`
	}
	greeter := mcp.NewServer(&mcp.Implementation{Name: "greeter", Version: "1"}, nil)
	mcp.AddTool(greeter, &mcp.Tool{Name: "greet"}, func(_ context.Context, _ *mcp.CallToolRequest, in subject) (*mcp.CallToolResult, subject, error) {
		return nil, subject{"dear " + in.Name}, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return greeter }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(web.Close)

	dir := t.TempDir()
	memory := npmServer(t, "memory")
	memory.Env = map[string]string{"MEMORY_FILE_PATH": filepath.Join(dir, "memory.jsonl")}
	s := open(t, nil, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{
		{Name: "fs", Stdio: npmServer(t, "filesystem", dir)},
		{Name: "go", HTTP: &mcpruntime.HTTP{URL: web.URL}},
		{Name: "memory", Stdio: memory},
	}})
	for i, want := range []string{"2025-11-25", "2026-07-28", "2025-11-25"} {
		if got := s.Status()[i]; got.ProtocolVersion != want {
			t.Errorf("%s speaks %s, want %s", got.Name, got.ProtocolVersion, want)
		}
	}

	path := filepath.Join(dir, "note.txt")
	expect(t, s, "mcp__fs__write_file", fmt.Sprintf(`{"path":%q,"content":"写入\n"}`, path), "")
	if data, err := os.ReadFile(path); err != nil || string(data) != "写入\n" {
		t.Errorf("the file holds %q (%v)", data, err)
	}
	expect(t, s, "mcp__fs__read_text_file", fmt.Sprintf(`{"path":%q}`, path), "写入")
	expect(t, s, "mcp__memory__create_entities", `{"entities":[{"name":"Oslo","entityType":"city","observations":["has a harbour"]}]}`, "Oslo")
	expect(t, s, "mcp__memory__search_nodes", `{"query":"harbour"}`, "Oslo")
	expect(t, s, "mcp__go__greet", `{"name":"Ada"}`, "dear Ada")
}
