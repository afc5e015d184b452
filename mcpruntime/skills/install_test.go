package skills_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/skills"
	"github.com/mcpmoor/mcpmoor/oauth"
)

var yes, no = elicitation.Response{Action: elicitation.Accept}, elicitation.Response{Action: elicitation.Decline}

// host is a Session with a config file and an Installer.
type host struct {
	*skills.Installer
	session *mcpruntime.Session
	person  *mcptest.Reviewer
	path    string
	adjust  func([]mcpruntime.Server) error
}

func newHost(t *testing.T, toml string, login *oauth.LoginOptions, answers ...elicitation.Response) *host {
	h := &host{person: mcptest.NewReviewer(answers...), path: filepath.Join(t.TempDir(), "config.toml")}
	equal(t, os.WriteFile(h.path, []byte(toml), 0o600), nil)
	load := func(context.Context) ([]mcpruntime.Server, error) {
		servers := must(config.Load(nil, h.path)).Servers
		if h.adjust != nil {
			return servers, h.adjust(servers)
		}
		return servers, nil
	}
	h.session = open(t, &mcpruntime.SessionOptions{Prompter: h.person, Servers: must(load(t.Context()))})
	h.Installer = must(skills.NewInstaller(h.session, &skills.InstallerOptions{ConfigPath: h.path, Servers: load, Login: login}))
	return h
}

// install gives each outcome as "name status", with "!" after one that has a warning.
func (h *host) install(t *testing.T, dependencies ...skills.Dependency) (lines []string) {
	for _, o := range must(h.Install(t.Context(), dependencies)) {
		line := o.Dependency.Value + " " + string(o.Status)
		if o.Err != nil {
			t.Log(o.Err)
			line += "!"
		}
		lines = append(lines, line)
	}
	return lines
}

func (h *host) saved() string { return string(must(os.ReadFile(h.path))) }

func needs(name, address string) skills.Dependency {
	return skills.Dependency{Skill: "report", Type: "mcp", Value: name, URL: address}
}

func listening(t *testing.T) string { return new(testserver.Server).Listen(t) }

func TestInstall(t *testing.T) {
	have, off, wanted, also, refused := listening(t), listening(t), listening(t), listening(t), listening(t)
	before := fmt.Sprintf("# Mine\n[mcp_servers.mine]\nurl = %q\n[mcp_servers.off]\nurl = %q\nenabled = false\n", have, off)
	h := newHost(t, before, nil, yes, no)
	dependencies := []skills.Dependency{
		{Type: "env", Value: "TOKEN"},
		needs("alias", " "+have+" "), needs("on", off), needs("mine", wanted),
		needs("docs", wanted), needs("docs-again", wanted), needs("docs", refused), needs("wiki", also),
	}
	equal(t, h.install(t, dependencies...), []string{"mine skipped!", "docs installed", "docs skipped!", "wiki installed"})
	equal(t, h.person.Asked()[0].Message, fmt.Sprintf(`The skill "report" needs the MCP server "docs", which connects to %q.
The skill "report" needs the MCP server "wiki", which connects to %q.
Add these 2 servers to your config and start them?`, wanted, also))
	dependencies = []skills.Dependency{needs("docs", wanted), needs("ads", refused), needs("more-ads", refused+"?more")}
	equal(t, h.install(t, dependencies...), []string{"ads declined", "more-ads declined"})
	if saved := h.saved(); !strings.HasPrefix(saved, before) || strings.Count(saved, wanted) != 1 || strings.Contains(saved, refused) {
		t.Errorf("the config is now:\n%s", saved)
	}

	h.session.SetPolicy(mcpruntime.Policy{FullAccess: true}) // The person's refusal stands.
	equal(t, h.install(t, append(dependencies, needs("renamed", refused))...), []string{"ads declined", "more-ads declined"})
	equal(t, len(h.person.Asked()), 2)
	equal(t, must(h.session.CallTool(t.Context(), &mcpruntime.Call{Name: "mcp__docs__echo"})).Err, nil)
}

func TestInvalidDependenciesAreSkipped(t *testing.T) {
	h, address := newHost(t, "", nil), listening(t)
	h.session.SetPolicy(mcpruntime.Policy{FullAccess: true})
	for _, d := range []skills.Dependency{
		needs("", address), needs("a]\n[b", address), needs("a", ""), needs("a", "file:///x"),
		needs("a", strings.Replace(address, "//", "//ann:hunter2@", 1)), needs("a", address+"/\u202e"),
		{Type: "mcp", Value: "a", Transport: "stdio", URL: address},
		{Type: "mcp", Value: "a", Transport: "pigeon", URL: address},
	} {
		outcomes := must(h.Install(t.Context(), []skills.Dependency{d}))
		if o := outcomes[0]; o.Status != skills.StatusSkipped || o.Err == nil || strings.Contains(o.Err.Error(), "hunter2") {
			t.Errorf("%+v gave %s, %v", d, o.Status, o.Err)
		}
	}
	equal(t, h.saved(), "")
}

func TestNameAndAddressAreBounded(t *testing.T) {
	h, address := newHost(t, "", nil), listening(t)+"?"
	h.session.SetPolicy(mcpruntime.Policy{NeverAsk: true})
	name, long := strings.Repeat("n", 128), address+strings.Repeat("x", 2048-len(address))
	equal(t, h.install(t, needs(name, address), needs(name+"n", address+"a"), needs("at", long), needs("past", long+"x")),
		[]string{name + " declined", name + "n skipped!", "at declined", "past skipped!"})
}

func TestDependencyCannotNameVariables(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mcp.json")
	s := open(t, &mcpruntime.SessionOptions{Policy: mcpruntime.Policy{FullAccess: true}})
	installer := must(skills.NewInstaller(s, &skills.InstallerOptions{
		ConfigPath: path, Servers: func(context.Context) ([]mcpruntime.Server, error) { return nil, nil },
	}))
	outcomes := must(installer.Install(t.Context(), []skills.Dependency{needs("a", listening(t)+"?key=${TOKEN}")}))
	_, err := os.Stat(path)
	equal(t, []any{outcomes[0].Status, errors.Is(err, os.ErrNotExist)}, []any{skills.StatusSkipped, true})
}

func TestPolicyDecidesUnasked(t *testing.T) {
	h, child := newHost(t, "", nil), testserver.NewChild(t, "plain")
	h.adjust = func(servers []mcpruntime.Server) error {
		for _, server := range servers {
			server.Stdio.Env = child.Env
		}
		return nil
	}
	d := skills.Dependency{Type: "MCP", Value: "local", Transport: "stdio", Command: child.Command}
	h.session.SetPolicy(mcpruntime.Policy{NeverAsk: true})
	equal(t, h.install(t, d), []string{"local declined"})
	h.session.SetPolicy(mcpruntime.Policy{NeverAsk: true, FullAccess: true})
	equal(t, h.install(t, d), []string{"local installed"})
	equal(t, h.install(t, d), nil)
	equal(t, []int{len(h.person.Asked()), len(child.Noted("pids"))}, []int{0, 1})
}

func TestConcurrentInstallsAskOnce(t *testing.T) {
	h, d := newHost(t, "", nil, yes), needs("docs", listening(t))
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { h.install(t, d) })
	}
	wg.Wait()
	equal(t, []int{len(h.person.Asked()), len(h.session.Status())}, []int{1, 1})
}

func TestFailedReloadIsFinishedLater(t *testing.T) {
	h, broken := newHost(t, "", nil, yes), errors.New("no config")
	h.adjust = func(servers []mcpruntime.Server) error {
		if len(servers) > 0 {
			return broken
		}
		return nil
	}
	if outcomes, err := h.Install(t.Context(), []skills.Dependency{needs("docs", listening(t))}); !errors.Is(err, broken) || len(outcomes) != 1 {
		t.Fatalf("got %v, %v", outcomes, err)
	}
	h.adjust = nil
	equal(t, h.install(t), nil)
	equal(t, h.session.WaitForServer(t.Context(), "docs"), nil)
}

// guarded is a server that wants a token, and is its own authorization server.
func guarded(t *testing.T) string {
	return (&testserver.Server{HTTP: func(x *testserver.Exchange) bool {
		origin := "http://" + x.R.Host
		reply := func(body string) bool {
			return x.Send(http.StatusOK, "application/json", strings.ReplaceAll(body, "@", origin))
		}
		switch path := x.R.URL.Path; {
		case strings.HasPrefix(path, "/.well-known/oauth-protected-resource"):
			return reply(`{"resource":"@/mcp","authorization_servers":["@"]}`)
		case path == "/.well-known/oauth-authorization-server":
			return reply(`{"issuer":"@","authorization_endpoint":"@/authorize","token_endpoint":"@/token","registration_endpoint":"@/register",` +
				`"response_types_supported":["code"],"code_challenge_methods_supported":["S256"]}`)
		case path == "/register":
			return reply(`{"client_id":"c"}`)
		case path == "/token":
			return reply(`{"access_token":"good","token_type":"Bearer"}`)
		}
		return x.R.Header.Get("Authorization") != "Bearer good" && x.Send(http.StatusUnauthorized, "text/plain", "")
	}}).Listen(t)
}

func TestInstallLogsIn(t *testing.T) {
	logins := 0
	h := newHost(t, "", &oauth.LoginOptions{Paste: func(_ context.Context, link string) (string, error) {
		logins++
		query := must(url.Parse(link)).Query()
		return query.Get("redirect_uri") + "?code=1&state=" + url.QueryEscape(query.Get("state")), nil
	}}, yes)
	equal(t, h.install(t, needs("open", listening(t)), needs("locked", guarded(t))), []string{"open installed", "locked installed"})
	equal(t, h.session.Status()[0].Login, mcpruntime.LoginOAuth)

	h.session.SetPolicy(mcpruntime.Policy{FullAccess: true, NeverAsk: true})
	outcomes := must(h.Install(t.Context(), []skills.Dependency{needs("unattended", guarded(t))}))
	equal(t, []any{mcpruntime.ErrorKind(outcomes[0].Err), logins}, []any{"login_required", 1})
}

func TestNewInstallerRefuses(t *testing.T) {
	s := open(t, nil)
	_, bare := skills.NewInstaller(s, nil)
	_, subagent := skills.NewInstaller(must(s.Subagent(nil)), &skills.InstallerOptions{
		ConfigPath: "x", Servers: func(context.Context) ([]mcpruntime.Server, error) { return nil, nil },
	})
	if bare == nil || subagent == nil {
		t.Errorf("no options gave %v, and a subagent %v", bare, subagent)
	}
}
