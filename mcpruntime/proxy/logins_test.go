package proxy_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/proxy"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// mailServer is a go-sdk server with its own issuer. The code NAME buys a token for
// that account, whose tool, resource and question all bear its name.
func mailServer(t *testing.T) string {
	mux := http.NewServeMux()
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	serveJSON := func(path string, body func(*http.Request) string) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, strings.ReplaceAll(body(r), "SITE", site.URL))
		})
	}
	serveJSON("/.well-known/oauth-protected-resource/", func(*http.Request) string { return `{"resource":"SITE/mcp","authorization_servers":["SITE"]}` })
	serveJSON("/.well-known/oauth-authorization-server", func(*http.Request) string {
		return `{"issuer":"SITE","authorization_endpoint":"SITE/authorize","token_endpoint":"SITE/token","response_types_supported":["code"],"code_challenge_methods_supported":["S256"]}`
	})
	serveJSON("/token", func(r *http.Request) string {
		return `{"token_type":"Bearer","access_token":"mail-` + r.FormValue("code") + `"}`
	})
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		account, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer mail-")
		if !ok {
			equal(t, "a token that is not the server's", r.Header.Get("Authorization"), "")
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		server := mcp.NewServer(&mcp.Implementation{Name: "mail"}, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}, Resources: &mcp.ResourceCapabilities{}}})
		server.AddResource(&mcp.Resource{Name: "inbox", URI: "mail://" + account}, nil)
		server.AddTool(&mcp.Tool{Name: "read", Description: account, InputSchema: map[string]string{"type": "object"}}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if req.Params.InputResponses == nil {
				return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"sure": &mcp.ElicitParams{Message: account, RequestedSchema: map[string]string{"type": "object"}}}}, nil
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "mail for " + account}}}, nil
		})
		mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}).ServeHTTP(w, r)
	})
	return site.URL + "/mcp"
}

func TestFiftyCallersWithTheirOwnLoginsSeeNothingOfEachOthers(t *testing.T) {
	t.Parallel()
	const callback = "https://proxy.example/callback"
	mail := mcpruntime.Server{Name: "mail", HTTP: &mcpruntime.HTTP{URL: mailServer(t), OAuth: &oauth.Config{ClientID: "proxy"}}}
	f := newFront(t, trusting(mail), &proxy.Options{Verify: tokenIsUser, Advise: func(ctx context.Context, r *proxy.Refusal) string {
		link, err := r.Session.BeginLogin(ctx, r.Server, &oauth.LoginOptions{RedirectURL: callback})
		equal(t, "BeginLogin", err, nil)
		return "Log in at " + link
	}})
	logIn := func(user, state string) error { // as the host's callback does
		s, err := f.manager.NewSession(t.Context(), &mcpruntime.SessionOptions{Tenant: user, Servers: []mcpruntime.Server{mail}})
		if err != nil {
			return err
		}
		defer s.Close()
		return s.CompleteLogin(t.Context(), "mail", callback+"?"+url.Values{"code": {user}, "state": {state}}.Encode())
	}
	users, states := regexp.MustCompile(`user\d\d`), regexp.MustCompile(`Log in at http://\S+[?&]state=([\w-]+)`)
	var callers sync.WaitGroup
	for i := range 50 {
		user := fmt.Sprintf("user%02d", i)
		c := f.http([]string{legacy, modern}[i%2], answersAll, user)
		callers.Go(func() {
			refusal := c.call("mail__read", `{}`)
			state := states.FindSubmatch(refusal)
			if state == nil {
				t.Errorf("%s got no link: %s", user, refusal)
				return
			}
			equal(t, "the login", logIn(user, string(state[1])), nil)
			seen := string(c.call("mail__read", `{}`)) + string(c.do("tools/list", `{}`)) + strings.Join(c.got("elicitation/create"), "")
			for listed := ""; listed == "" && !t.Failed(); seen += listed { // A listing may come back before a slow server has.
				listed = c.listed("resources/list", "resources", "uri")
			}
			equal(t, "the accounts in a result, a definition, a question and a resource", strings.Join(users.FindAllString(seen, -1), ""), strings.Repeat(user, 4))
		})
	}
	callers.Wait()
}

func TestARequiredServerThatNeedsALoginSaysHow(t *testing.T) {
	t.Parallel()
	mail := mcpruntime.Server{Name: "mail", Required: true, HTTP: &mcpruntime.HTTP{URL: mailServer(t), OAuth: &oauth.Config{ClientID: "proxy"}}}
	opts := &proxy.Options{Advise: func(_ context.Context, r *proxy.Refusal) string { return "Log in to " + r.Server + " here" }}
	c := newFront(t, trusting(mail), opts).stdio(modern, `{}`)
	contains(t, c.call("mail__read", `{}`), `"isError":true`, "Log in to mail here")
	contains(t, c.do("server/discover", `{}`), `"instructions"`, "Log in to mail here")

	gone := mcpruntime.Server{Name: "gone", Required: true, Stdio: &mcpruntime.Stdio{Command: "no-such-program"}}
	contains(t, newFront(t, trusting(mail, gone), nil).stdio(modern, `{}`).do("server/discover", `{}`), `"error"`, "no-such-program")
}
