//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// pythonServer returns the command of a script in the directory python.
func pythonServer(t *testing.T, script string, args ...string) *mcpruntime.Stdio {
	t.Helper()
	python := os.Getenv("SDK_PYTHON")
	if python == "" {
		python, _ = filepath.Abs("../../../.ci/tools/python/bin/python")
	}
	if _, err := exec.LookPath(python); err != nil {
		t.Fatalf("%v; run .ci/install-python, or name a Python with mcp 1.28.1 and fastmcp 3.1.0 in SDK_PYTHON", err)
	}
	return &mcpruntime.Stdio{
		Command: python, Args: append([]string{"-B", absolute(t, "python", script)}, args...),
		Env: map[string]string{"FASTMCP_HOME": t.TempDir(), "FASTMCP_CHECK_FOR_UPDATES": "off"},
	}
}

// listenInPython runs a server until the test ends, and returns its endpoint.
func listenInPython(t *testing.T, script string, args ...string) *mcpruntime.HTTP {
	t.Helper()
	command := pythonServer(t, script, args...)
	cmd := exec.CommandContext(t.Context(), command.Command, command.Args...)
	for name, value := range command.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s:\n%s", script, &stderr)
		}
	})
	endpoint, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("%s did not start: %v", script, err)
	}
	return &mcpruntime.HTTP{URL: strings.TrimSpace(endpoint)}
}

func pythonSession(server mcpruntime.Server) *mcpruntime.SessionOptions {
	server.Name, server.Required, server.StartupTimeout = "py", true, 2*time.Minute
	return &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{server}}
}

func listAndCallPython(t *testing.T, s *mcpruntime.Session) {
	t.Helper()
	catalog, err := s.Catalog(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, tool := range catalog.All() {
		names = append(names, tool.Name)
	}
	if slices.Sort(names); !slices.Equal(names, []string{"mcp__py__add", "mcp__py__fail"}) {
		t.Fatalf("the tools are %q", names)
	}
	expect(t, s, "mcp__py__add", `{"a":40,"b":2}`, "42")
	res, err := s.CallTool(t.Context(), &mcpruntime.Call{Name: "mcp__py__fail"})
	if err != nil || !errors.Is(res.Err, mcpruntime.ErrTool) || !strings.Contains(res.Text(), "out of ink") {
		t.Errorf("the failing tool gave %+v, %v", res, err)
	}
}

func TestPythonServers(t *testing.T) {
	for _, script := range []string{"on_sdk.py", "on_fastmcp.py"} {
		t.Run(script+" stdio", func(t *testing.T) {
			listAndCallPython(t, open(t, nil, pythonSession(mcpruntime.Server{Stdio: pythonServer(t, script, "stdio")})))
		})
		t.Run(script+" http", func(t *testing.T) {
			listAndCallPython(t, open(t, nil, pythonSession(mcpruntime.Server{HTTP: listenInPython(t, script, "http")})))
		})
	}
}

// consent plays a browser whose user is never asked anything.
func consent(_ context.Context, address string) error {
	resp, err := http.Get(address)
	if err != nil {
		return err
	}
	if resp.Body.Close(); resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the browser ended at HTTP %d", resp.StatusCode)
	}
	return nil
}

// startUpstream runs the issuer that stands behind FastMCP's OAuthProxy.
func startUpstream(t *testing.T) string {
	mux := http.NewServeMux()
	mux.HandleFunc("/authorize", func(w http.ResponseWriter, r *http.Request) {
		back := url.Values{"code": {"code-of-ann"}, "state": {r.FormValue("state")}}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+back.Encode(), http.StatusFound)
	})
	mux.HandleFunc("/token", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"token-of-ann","token_type":"Bearer"}`)
	})
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	return site.URL
}

// registerByHand gets a client with a secret, as from an issuer's console.
func registerByHand(t *testing.T, endpoint string) *oauth.Config {
	const redirect = "https://app.example/done"
	body := `{"redirect_uris":["` + redirect + `"],"token_endpoint_auth_method":"client_secret_post"}`
	resp, err := http.Post(strings.TrimSuffix(endpoint, "mcp")+"register", "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	var client struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	if err := json.NewDecoder(resp.Body).Decode(&client); err != nil || client.Secret == "" {
		t.Fatalf("registering: HTTP %d, %v", resp.StatusCode, err)
	}
	return &oauth.Config{ClientID: client.ID, ClientSecret: client.Secret, RedirectURL: redirect}
}

// pasteRedirect returns where the issuer sends the browser, without going there.
func pasteRedirect(ctx context.Context, address string) (string, error) {
	resp, err := http.DefaultTransport.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, address, nil))
	if err != nil {
		return "", err
	}
	return resp.Header.Get("Location"), resp.Body.Close()
}

func TestOAuthWithPythonServers(t *testing.T) {
	for name, c := range map[string]struct {
		command             []string
		byHand, shortTokens bool
	}{
		"the SDK":                       {command: []string{"on_sdk.py", "oauth"}, shortTokens: true},
		"the SDK, with a client secret": {command: []string{"on_sdk.py", "oauth"}, shortTokens: true, byHand: true},
		"FastMCP":                       {command: []string{"on_fastmcp.py", "oauth"}},
		"FastMCP's proxy":               {command: []string{"on_fastmcp.py", "proxy", startUpstream(t)}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, person := t.Context(), &oauth.LoginOptions{Open: consent}
			remote := listenInPython(t, c.command[0], c.command[1:]...)
			if c.byHand {
				remote.OAuth, person = registerByHand(t, remote.URL), &oauth.LoginOptions{Paste: pasteRedirect}
			}
			logins := oauth.NewClient(nil)
			t.Cleanup(func() { logins.Close() })
			target := oauth.Target{Name: "py", URL: remote.URL, Config: remote.OAuth}
			if err := logins.Login(ctx, target, person); err != nil {
				t.Fatal(err)
			}
			s := open(t, &mcpruntime.ManagerOptions{OAuth: logins}, pythonSession(mcpruntime.Server{HTTP: remote}))
			listAndCallPython(t, s)
			if c.shortTokens {
				time.Sleep(time.Second) // An expired token is not sent, so this takes a refresh.
				listAndCallPython(t, s)
			}
			if err := s.Logout(ctx, "py"); err != nil {
				t.Fatal(err)
			}
			if res, err := s.CallTool(ctx, &mcpruntime.Call{Name: "mcp__py__add", Arguments: json.RawMessage(`{"a":1,"b":2}`)}); err != nil || !errors.Is(res.Err, mcpruntime.ErrLoginRequired) {
				t.Errorf("a call after the logout: %+v, %v", res, err)
			}
		})
	}
}
