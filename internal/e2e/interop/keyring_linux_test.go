//go:build interop

package interop

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
)

// privateBus starts no service by itself, so nothing can show a prompt.
const privateBus = `<busconfig><type>session</type><listen>unix:dir=%s</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`

// A desktop is a home directory with a session bus of its own, and a config for
// the command with one server, s, that wants a login.
type desktop struct {
	*testing.T
	home, program string
	env           []string
	bus           *dbus.Conn
}

func (d *desktop) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func newDesktop(t *testing.T, program string) *desktop {
	home, err := os.MkdirTemp("", "desktop") // The path of a socket must be short.
	d := &desktop{T: t, home: home, program: program}
	d.must(err)
	t.Cleanup(func() { os.RemoveAll(home) })
	d.env = []string{"HOME=" + home, "XDG_RUNTIME_DIR=" + home, "PATH=" + os.Getenv("PATH")}
	d.must(os.WriteFile(filepath.Join(home, "bus.conf"), fmt.Appendf(nil, privateBus, home), 0o600))
	daemon := d.command("dbus-daemon", "--config-file=bus.conf", "--print-address")
	stdout, _ := daemon.StdoutPipe()
	d.start(daemon)
	address, err := bufio.NewReader(stdout).ReadString('\n')
	d.must(err)
	address = strings.TrimSpace(address)
	d.env = append(d.env, "DBUS_SESSION_BUS_ADDRESS="+address)
	d.bus, err = dbus.Connect(address)
	d.must(err)
	t.Cleanup(func() { d.bus.Close() })

	config := fmt.Sprintf(`{"mcpServers":{"s":{"url":%q,"oauth":{"client_id":"mine"}}}}`, startClosedServer(t))
	d.must(os.WriteFile(filepath.Join(home, "mcp.json"), []byte(config), 0o600))
	return d
}

// startClosedServer runs an issuer, and a server whose error shows whether it was sent the token.
func startClosedServer(t *testing.T) string {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch origin := "http://" + r.Host; {
		case r.URL.Path == "/.well-known/oauth-authorization-server":
			fmt.Fprintf(w, `{"issuer":"%[1]s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token","code_challenge_methods_supported":["S256"]}`, origin)
		case r.URL.Path == "/token":
			fmt.Fprint(w, `{"access_token":"token-of-ann"}`)
		case r.URL.Path != "/mcp":
			http.NotFound(w, r)
		case r.Header.Get("Authorization") == "Bearer token-of-ann":
			http.Error(w, "hello, Ann", http.StatusTeapot)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(site.Close)
	return site.URL + "/mcp"
}

func (d *desktop) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.Context(), name, args...)
	cmd.Dir, cmd.Env = d.home, d.env
	return cmd
}

func (d *desktop) start(cmd *exec.Cmd) {
	d.Helper()
	if err := cmd.Start(); err != nil {
		d.Fatalf("this test needs Debian's dbus-daemon and gnome-keyring: %v", err)
	}
	d.Cleanup(func() { _ = cmd.Wait() })
}

func (d *desktop) waitFor(what string, done func() bool) {
	d.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatalf("still waiting for %s", what)
		}
	}
}

const loginCollection dbus.ObjectPath = "/org/freedesktop/secrets/collection/login"

func (d *desktop) hasSecretService() (has bool) {
	d.must(d.bus.BusObject().Call("org.freedesktop.DBus.NameHasOwner", 0, "org.freedesktop.secrets").Store(&has))
	return has
}

// startKeyring runs gnome-keyring. With a password it unlocks the login
// collection, or creates it.
func (d *desktop) startKeyring(password string) (stop func()) {
	cmd := d.command("gnome-keyring-daemon", "--foreground", "--components=secrets")
	if password != "" {
		cmd.Args, cmd.Stdin = append(cmd.Args, "--unlock"), strings.NewReader(password)
	}
	d.start(cmd)
	d.waitFor("gnome-keyring", d.hasSecretService)
	return func() {
		d.must(cmd.Process.Kill())
		d.waitFor("gnome-keyring to leave", func() bool { return !d.hasSecretService() })
	}
}

func (d *desktop) lockKeyring() {
	service := d.bus.Object("org.freedesktop.secrets", "/org/freedesktop/secrets")
	d.must(service.Call("org.freedesktop.Secret.Service.Lock", 0, []dbus.ObjectPath{loginCollection}).Err)
}

// run runs the command, and checks that what it prints has want. If it shows a
// login's address, the browser comes back at once.
func (d *desktop) run(want string, args ...string) (said string) {
	d.Helper()
	cmd := d.command(d.program, append(args, "--config", "mcp.json")...)
	output, _ := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	d.must(cmd.Start())
	for lines := bufio.NewScanner(output); lines.Scan(); said += lines.Text() + "\n" {
		if address, err := url.Parse(strings.TrimSpace(lines.Text())); err == nil && address.Path == "/authorize" {
			d.must(consent(d.Context(), address.Query().Get("redirect_uri")+"?code=c&state="+address.Query().Get("state")))
		}
	}
	if _ = cmd.Wait(); !strings.Contains(said, want) {
		d.Errorf("%s said:\n%swant %q in it", args, said, want)
	}
	return said
}

func (d *desktop) wantLoginFiles(want int) {
	d.Helper()
	if files, _ := filepath.Glob(filepath.Join(d.home, ".config/mcpmoor/tokens/login-*")); len(files) != want {
		d.Errorf("the logins in files are %q, want %d", files, want)
	}
}

func TestGnomeKeyring(t *testing.T) {
	program := filepath.Join(t.TempDir(), "mcpmoor")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../../cmd/mcpmoor").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	login, loggedIn := []string{"login", "s", "--no-browser"}, "hello, Ann"

	t.Run("locked", func(t *testing.T) {
		d := newDesktop(t, program)
		stop := d.startKeyring("sesame")
		if said := d.run("Logged in", login...); strings.Contains(said, "unencrypted") {
			t.Errorf("with a keyring, login said:\n%s", said)
		}
		d.run(loggedIn, "status")

		d.lockKeyring()
		for _, args := range [][]string{{"status"}, login, {"logout", "s"}} {
			d.run("keyring is locked", args...)
		}
		stop()
		stop = d.startKeyring("") // As after a boot with an automatic sign-in.
		d.run("keyring is locked", login...)
		d.wantLoginFiles(0)

		stop()
		d.startKeyring("sesame")
		d.run(loggedIn, "status")
		d.run("Logged out", "logout", "s")
		d.run("mcpmoor login s", "status")
	})

	for cause, arrange := range map[string]func(*desktop){
		"no Secret Service":     func(*desktop) {},
		"no default collection": func(d *desktop) { d.startKeyring("") },
		"no session bus":        func(d *desktop) { d.env = append(d.env, "DBUS_SESSION_BUS_ADDRESS=unix:path="+d.home+"/gone") },
	} {
		t.Run(cause, func(t *testing.T) {
			d := newDesktop(t, program)
			arrange(d)
			if said := d.run("unencrypted file", login...); !strings.Contains(said, cause) {
				t.Errorf("login said:\n%s", said)
			}
			d.wantLoginFiles(1)
			d.run(loggedIn, "status")
		})
	}
}
