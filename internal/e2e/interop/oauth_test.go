//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/oauth"
)

// An oidcResource is an MCP server that asks oidc-provider about each token.
type oidcResource struct {
	url, issuer string

	mu      sync.Mutex
	last    string          // the latest Authorization header that was accepted
	expired map[string]bool // headers to refuse
}

func startOIDCResource(t *testing.T) *oidcResource {
	mux := http.NewServeMux()
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	r := &oidcResource{url: site.URL + "/mcp", expired: map[string]bool{}}

	cmd := exec.Command(filepath.Join("node_modules", ".bin", "node"), "oauth_provider.mjs", r.url)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v: run npm install in internal/e2e/interop", err)
	}
	t.Cleanup(func() {
		stdin.Close()
		if err := cmd.Wait(); err != nil || t.Failed() {
			t.Errorf("oidc-provider: %v\n%s", err, &stderr)
		}
	})
	for lines := bufio.NewScanner(stdout); r.issuer == "" && lines.Scan(); {
		if issuer, ok := strings.CutPrefix(lines.Text(), "issuer "); ok {
			r.issuer = issuer
		}
	}
	if r.issuer == "" {
		t.Fatal("oidc-provider did not start")
	}

	server := mcp.NewServer(&mcp.Implementation{Name: "protected", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "ping"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
		return nil, struct{}{}, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	mux.HandleFunc("/.well-known/oauth-protected-resource/mcp", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q],"scopes_supported":["tools"]}`, r.url, r.issuer)
	})
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, req *http.Request) {
		header := req.Header.Get("Authorization")
		scheme, token, _ := strings.Cut(header, " ")
		info := r.introspect(t, token)
		r.mu.Lock()
		ok := info.Active && info.Aud == r.url && info.Scope == "tools" && info.TokenType == scheme && !r.expired[header]
		if ok {
			r.last = header
		}
		r.mu.Unlock()
		if !ok {
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, req)
	})
	return r
}

type oidcTokenInfo struct {
	Active     bool
	Aud, Scope string
	TokenType  string `json:"token_type"`
}

func (r *oidcResource) introspect(t *testing.T, token string) (info oidcTokenInfo) {
	resp, err := http.PostForm(r.issuer+"/token/introspection", url.Values{"token": {token}, "client_id": {"resource"}, "client_secret": {"resource s3cret&:"}})
	if err == nil {
		defer resp.Body.Close()
		err = json.NewDecoder(resp.Body).Decode(&info)
	}
	if err != nil {
		t.Errorf("introspection: %v", err)
	}
	return info
}

// expire makes the server refuse the token in use, and returns its header.
func (r *oidcResource) expire() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expired[r.last] = true
	return r.last
}

// ping calls the tool with go-sdk's client, over the given transport.
func (r *oidcResource) ping(ctx context.Context, transport http.RoundTripper) error {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, nil).
		Connect(ctx, &mcp.StreamableClientTransport{Endpoint: r.url, HTTPClient: &http.Client{Transport: transport}}, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "ping"})
	return err
}

// fillOIDCForms plays the person: it submits the provider's login and consent pages.
func fillOIDCForms(_ context.Context, address string) error {
	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar}
	resp, err := browser.Get(address)
	for err == nil {
		page, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		prompt := regexp.MustCompile(`name="prompt" value="(\w+)"`).FindSubmatch(page)
		switch {
		case resp.StatusCode != http.StatusOK:
			return fmt.Errorf("HTTP %d: %s", resp.StatusCode, page)
		case prompt == nil:
			return nil
		}
		resp, err = browser.PostForm(resp.Request.URL.String(), url.Values{"prompt": {string(prompt[1])}, "login": {"ann"}, "password": {"any"}})
	}
	return err
}

func TestOAuthWithOIDCProvider(t *testing.T) {
	r := startOIDCResource(t)
	for _, c := range []struct {
		name, scheme string
		config       oauth.Config
	}{
		{"login", "Bearer", oauth.Config{}},
		{"login with DPoP", "DPoP", oauth.Config{DPoP: true}},
		{"client credentials", "Bearer", oauth.Config{Grant: oauth.GrantClientCredentials, ClientID: "machine", ClientSecret: "machine s3cret&:"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, dir := t.Context(), t.TempDir()
			target := oauth.Target{Name: "protected", URL: r.url, Config: &c.config}
			restart := func() *oauth.Client {
				client := oauth.NewClient(&oauth.Options{Store: oauth.NewFileStore(dir)})
				t.Cleanup(func() { client.Close() })
				return client
			}
			if err := restart().Login(ctx, target, &oauth.LoginOptions{Open: fillOIDCForms}); err != nil {
				t.Fatal(err)
			}
			// The provider ends the grant if a rotated refresh token is used again.
			for round := range 3 {
				if round > 0 {
					r.expire()
				}
				var wg sync.WaitGroup
				for range 4 {
					transport := restart().Transport(target)
					wg.Go(func() {
						if err := r.ping(ctx, transport); err != nil {
							t.Errorf("round %d: %v", round, err)
						}
					})
				}
				wg.Wait()
			}

			files, _ := filepath.Glob(filepath.Join(dir, "*.oauth"))
			if len(files) != 1 {
				t.Fatalf("the store has the files %q", files)
			}
			stored, _ := os.ReadFile(files[0])
			tokens := regexp.MustCompile(`"(?:access|refresh)":"([^"]+)"`).FindAllSubmatch(stored, -1)
			active := func() (n int) {
				for _, token := range tokens {
					if r.introspect(t, string(token[1])).Active {
						n++
					}
				}
				return n
			}
			if header := r.expire(); !strings.HasPrefix(header, c.scheme+" ") || len(tokens) == 0 || active() != len(tokens) {
				t.Errorf("before the logout: scheme %.6s, %d of %d tokens active", header, active(), len(tokens))
			}
			if err := restart().Logout(ctx, target); err != nil || active() != 0 {
				t.Errorf("after the logout: %v, %d tokens active", err, active())
			}
			if c.config.Grant == "" {
				if err := r.ping(ctx, restart().Transport(target)); !errors.Is(err, oauth.ErrLoginRequired) {
					t.Errorf("a call after the logout: %v", err)
				}
			}
		})
	}
}
