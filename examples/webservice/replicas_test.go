//go:build interop && unix

package main

import (
	"bufio"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/examples/webservice/internal/demo"
	"github.com/mcpmoor/mcpmoor/internal/testing/redistest"
)

// A fleet is two replica processes on one Redis, and a user who has signed in to
// the account server by way of both.
type fleet struct {
	t      *testing.T
	binary string
	redis  *redistest.Server
	demo   *demo.Servers
	args   []string

	refreshes     atomic.Int32           // requests, granted or not
	duringRefresh atomic.Pointer[func()] // runs once, before the issuer sees the next request

	a, b     user
	replicaA *os.Process
}

func newFleet(t *testing.T, binary string) *fleet {
	f := &fleet{t: t, binary: binary, redis: redistest.Start(t)}
	servers := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" && r.PostFormValue("grant_type") == "refresh_token" {
			f.refreshes.Add(1)
			if event := f.duringRefresh.Swap(nil); event != nil {
				(*event)()
			}
		}
		f.demo.ServeHTTP(w, r)
	}))
	f.demo = demo.New("http://" + servers.Listener.Addr().String())
	servers.Start()
	t.Cleanup(servers.Close)
	// A busy machine is no outage, and a refused connection needs no retry to be one.
	address := "redis://" + f.redis.Addr + "?read_timeout=1m&max_retries=-1"
	f.args = []string{"-addr", "127.0.0.1:0", "-redis", address, "-demo-url", servers.URL}

	var site string
	site, f.replicaA = f.startReplica()
	f.a = newUser(t, site)
	f.b = f.onNewReplica()
	f.b.expect(http.StatusSeeOther, "GET", f.a.consent("alice"), "")
	f.a.expect(http.StatusOK, "GET", "/", "")
	f.a.await("a reloaded page to show the login", func(s stateView) bool { return len(s.Servers[0].Tools) == 1 })
	f.allSignedIn("after the login", 0)
	return f
}

func (f *fleet) onNewReplica() user {
	u := f.a
	u.site, _ = f.startReplica()
	return u
}

func (f *fleet) startReplica() (site string, _ *os.Process) {
	cmd := exec.Command(f.binary, f.args...)
	cmd.Env = []string{"WEBSERVICE_KEYS=" + strings.Repeat("0123456789abcdef", 4)}
	stderr := must(cmd.StderrPipe())
	if err := cmd.Start(); err != nil {
		f.t.Fatal(err)
	}
	address, ended := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(ended)
		defer close(address)
		listening := regexp.MustCompile(`msg=listening url=(\S+)`)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			f.t.Log(cmd.Process.Pid, lines.Text())
			if match := listening.FindStringSubmatch(lines.Text()); match != nil {
				address <- match[1]
			}
		}
	}()
	f.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGCONT)
		_ = cmd.Process.Signal(syscall.SIGTERM)
		<-ended
		if err := cmd.Wait(); err != nil {
			f.t.Errorf("a replica ended with %v", err)
		}
	})
	if site = <-address; site == "" {
		f.t.Fatal("a replica did not start")
	}
	return site, cmd.Process
}

// signedIn allows for a replica that has not yet noticed that Redis is back.
func (f *fleet) signedIn(when string, u user) {
	f.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		got := u.whoami()
		if got.Text == "You are alice." {
			return
		}
		if got.Failure != "unavailable" || time.Now().After(deadline) {
			f.t.Fatalf("%s: %+v", when, got)
		}
	}
}

func (f *fleet) allSignedIn(when string, refreshes int32) {
	f.t.Helper()
	f.signedIn(when+", on the second replica", f.b)
	f.signedIn(when+", on the first replica", f.a)
	if got := f.refreshes.Load(); got != refreshes {
		f.t.Fatalf("%s: %d refreshes, want %d", when, got, refreshes)
	}
}

// book makes a booking, approves it for ever if asked, and reports whether it was.
func (f *fleet) book(u user) (asked bool) {
	f.t.Helper()
	booking := u.start(f.t.Context(), "bistro__book", `{"guests":2}`)
	q := u.question()
	if asked = q.Kind == "approval"; asked {
		u.answer(http.StatusOK, q, `"Action":"accept","Remember":"always"`)
		q = u.question()
	}
	u.answer(http.StatusOK, q, `"Action":"accept","Content":{"name":"Alice"}`)
	if got := <-booking; !strings.HasPrefix(got.Text, "Booked") {
		f.t.Fatalf("got %+v", got)
	}
	return asked
}

func TestReplicas(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "webservice")
	if out, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for name, check := range map[string]func(*testing.T, *fleet){
		"one refresh between them":        checkOneRefresh,
		"Redis is down before a refresh":  checkOutageBeforeRefresh,
		"Redis crashes during a refresh":  checkOutageDuringRefresh,
		"the holder of the lock stalls":   checkStalledHolder,
		"approvals are shared, or missed": checkApprovals,
	} {
		t.Run(name, func(t *testing.T) { check(t, newFleet(t, binary)) })
	}
}

func checkOneRefresh(t *testing.T, f *fleet) {
	for round := range int32(5) {
		f.demo.Issuer.ExpireTokens()
		f.duringRefresh.Store(new(func() { time.Sleep(100 * time.Millisecond) })) // The other replica gets to contend.
		var calls []<-chan resultView
		for i := range 16 {
			calls = append(calls, []user{f.a, f.b}[i%2].start(t.Context(), "account__whoami", "{}"))
		}
		for _, call := range calls {
			if got := <-call; got.Text != "You are alice." {
				t.Errorf("got %+v", got)
			}
		}
		f.allSignedIn("after concurrent calls", round+1)
	}
	if got := newUser(t, f.b.site).whoami(); got.Failure != "login_required" {
		t.Errorf("another user got %+v", got)
	}
}

func checkOutageBeforeRefresh(t *testing.T, f *fleet) {
	f.redis.Kill()
	f.allSignedIn("while the token lasts", 0)
	f.demo.Issuer.ExpireTokens()
	for _, u := range []user{f.a, f.b} {
		if got := u.whoami(); got.Failure != "unavailable" || f.refreshes.Load() != 0 {
			t.Errorf("without the lock: %+v after %d refreshes", got, f.refreshes.Load())
		}
	}
	f.redis.Restart()
	f.allSignedIn("once Redis is back", 1)
}

// The old refresh token is spent, and the only copy of the new one is in one replica's memory.
func checkOutageDuringRefresh(t *testing.T, f *fleet) {
	f.demo.Issuer.ExpireTokens()
	killed := make(chan struct{})
	f.duringRefresh.Store(new(func() { f.redis.Kill(); close(killed) }))
	f.signedIn("on the replica that refreshed", f.a)
	<-killed
	if got := f.b.whoami(); got.Failure != "unavailable" {
		t.Errorf("on the other replica: %+v", got)
	}
	f.redis.Restart()
	f.allSignedIn("once Redis is back", 1)
	f.demo.Issuer.ExpireTokens()
	f.signedIn("on a new replica, with the saved refresh token", f.onNewReplica())
	f.allSignedIn("after the next refresh", 2)
}

// The first replica freezes with the lock, and its request is held up on the way.
// The second takes over after the lease, so this takes ten seconds.
func checkStalledHolder(t *testing.T, f *fleet) {
	f.demo.Issuer.ExpireTokens()
	frozen, release := make(chan error, 1), make(chan struct{})
	f.duringRefresh.Store(new(func() {
		frozen <- f.replicaA.Signal(syscall.SIGSTOP)
		select {
		case <-release:
		case <-t.Context().Done():
		}
	}))
	stalled := f.a.start(t.Context(), "account__whoami", "{}")
	if err := <-frozen; err != nil {
		t.Fatal(err)
	}
	f.signedIn("on the successor", f.b)
	close(release) // The issuer refuses it now, which must not end the successor's login.
	if err := f.replicaA.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	if got := <-stalled; got.Text != "You are alice." {
		t.Errorf("the stalled call: %+v", got)
	}
	f.demo.Issuer.ExpireTokens()
	f.allSignedIn("after the next refresh", 3)
}

func checkApprovals(t *testing.T, f *fleet) {
	if !f.book(f.a) || f.book(f.b) || !f.book(newUser(t, f.b.site)) {
		t.Error("want one approval for each user, across replicas")
	}
	f.redis.Kill()
	if !f.book(f.onNewReplica()) {
		t.Error("approved unasked without Redis")
	}
	f.redis.Restart()
	if f.book(f.onNewReplica()) {
		t.Error("the approval did not outlast the crash")
	}
}
