package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

// browse is a browser whose user always consents.
func browse(address string) int {
	response, err := http.Get(address)
	if err != nil {
		return 1
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return 0
}

// callback is where the authorization server sends the browser.
func callback(authorization *url.URL) string {
	query := authorization.Query()
	return query.Get("redirect_uri") + "?" + url.Values{"code": {"c"}, "state": {query.Get("state")}}.Encode()
}

// protectedServer runs a server that is its own authorization server, and returns its URL.
func protectedServer(t *testing.T) string { return registeringServer(t, "") }

// registeringServer is a protectedServer at which clients register at a path, unless that is empty.
func registeringServer(t *testing.T, registration string) string {
	server := &testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		base := "http://" + x.R.Host
		send := func(status int, body object) bool { return x.Send(status, "application/json", marshal(body)) }
		switch path := x.R.URL.Path; {
		case strings.HasPrefix(path, "/.well-known/oauth-protected-resource"):
			return send(http.StatusOK, object{"resource": base + "/mcp", "authorization_servers": []string{base}})
		case path == "/.well-known/oauth-authorization-server":
			metadata := object{
				"issuer": base, "authorization_endpoint": base + "/authorize", "token_endpoint": base + "/token",
				"response_types_supported": []string{"code"}, "code_challenge_methods_supported": []string{"S256"},
				"client_id_metadata_document_supported": true,
			}
			if registration != "" {
				metadata["registration_endpoint"] = base + registration
			}
			return send(http.StatusOK, metadata)
		case path == registration:
			return send(http.StatusCreated, object{"client_id": "registered"})
		case path == "/authorize":
			http.Redirect(x.W, x.R, callback(x.R.URL), http.StatusFound)
			return true
		case path == "/token":
			return send(http.StatusOK, object{"access_token": "hush-token", "token_type": "Bearer", "expires_in": 3600})
		case x.R.Header.Get("Authorization") != "Bearer hush-token":
			x.W.Header().Set("WWW-Authenticate", "Bearer")
			return x.Send(http.StatusUnauthorized, "text/plain", "")
		}
		return false
	}}
	return server.Listen(t)
}

// protectedLab has a protected server, s. Another, which is required and broken,
// must not stand in the way of logging in.
func protectedLab(t *testing.T) (l *lab, onlyS func()) {
	l = newLab(t, nil)
	s := object{"url": protectedServer(t), "oauth": object{"client_id": "mine"}}
	l.configure(object{"s": s, "gone": object{"command": "no-such-program", "required": true}})
	return l, func() { l.configure(object{"s": s}) }
}

func TestLoginLastsUntilLogout(t *testing.T) {
	l, onlyS := protectedLab(t)
	l.env = []string{"BROWSER=" + self()}
	out, errs := l.run(0, "login", "s", "--scope", "read", "--verbose")
	equal(t, out, "Logged in to s.\n")
	contains(t, errs, "/authorize?", "scope=read")
	lacks(t, errs, "hush")

	onlyS()
	l.run(0, "call", "mcp__s__echo", "--yes")
	out, _ = l.run(0, "logout", "s", "--json")
	equal(t, out, `{"server":"s","loggedIn":false}`+"\n")
	_, errs = l.run(exitFailed, "call", "mcp__s__echo", "--yes")
	contains(t, errs, "mcpmoor login s")
	out, _ = l.run(0, "status")
	contains(t, out, "authentication_required", "not_logged_in", "mcpmoor login s")
}

func TestRefusedTokenGetsNoAdviceToLogIn(t *testing.T) {
	server := &testserver.Server{HTTP: func(x *testserver.Exchange) bool { return x.Send(http.StatusUnauthorized, "text/plain", "") }}
	l := newLab(t, object{"s": object{"url": server.Listen(t), "headers": object{"Authorization": "Bearer stale"}}})
	out, _ := l.run(0, "status")
	contains(t, out, "authentication_required", "check its token")
	lacks(t, out, "mcpmoor login")
}

func TestLoginByPasting(t *testing.T) {
	l, _ := protectedLab(t)
	l.env = []string{"BROWSER=no-such-browser"}
	cmd := l.command("login", "s")
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if address, err := url.Parse(strings.TrimSpace(lines.Text())); err == nil && address.Path == "/authorize" {
			fmt.Fprintf(stdin, "\noops\n%s\n", callback(address))
		}
	}
	equal(t, exitStatus(t, cmd.Wait()), 0)
	l.run(0, "call", "echo", "--server", "s", "--yes")
}

func TestLoginFails(t *testing.T) {
	l, _ := protectedLab(t)
	l.env = []string{"BROWSER=" + self()}
	l.run(exitFailed, "login", "s", "--no-browser", "--timeout", "200ms")
	_, errs := l.run(exitFailed, "login", "gone")
	contains(t, errs, "does not use OAuth")
}

func TestBrowserCommand(t *testing.T) {
	const address = "https://example.com/?a=1&b=$(x) y"
	exists := func(program string) bool { return slices.Contains([]string{"fox", "/my apps/fox"}, program) }
	for _, c := range []struct {
		setting, goos string
		want          []string
	}{
		{"", "linux", []string{"xdg-open", address}},
		{"", "darwin", []string{"open", address}},
		{"", "windows", []string{"rundll32", "url.dll,FileProtocolHandler", address}},
		{"/my apps/fox", "linux", []string{"/my apps/fox", address}},
		{"fox --private", "linux", []string{"fox", "--private", address}},
		{"gone" + string(os.PathListSeparator) + "fox %s --new", "linux", []string{"fox", address, "--new"}},
		{"gone", "linux", []string{"gone", address}},
	} {
		equal(t, browserCommand(c.setting, c.goos, address, exists), c.want)
	}
}

func TestConfigFileChoosesTheGrantAndTheClient(t *testing.T) {
	const document = "https://app.example/client.json"
	l, address := newLab(t, nil), protectedServer(t)
	l.env = []string{"BROWSER=" + self(), "SECRET=hush-secret"}
	l.configure(object{"s": object{"url": address, "oauth": object{"grant": "client_credentials", "client_id": "job", "client_secret_env_var": "SECRET"}}})
	l.run(0, "call", "mcp__s__echo", "--yes")
	out, _ := l.run(0, "config")
	contains(t, out, "client_credentials")
	lacks(t, out, "hush")

	l.configure(object{"s": object{"url": address, "oauth": object{"client_metadata_url": document, "authorization_params": object{"audience": "api"}}}})
	_, errs := l.run(0, "login", "s")
	contains(t, errs, "client_id="+url.QueryEscape(document), "audience=api")
	l.run(0, "call", "mcp__s__echo", "--yes")
}
