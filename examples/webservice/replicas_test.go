//go:build interop && unix

package main

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/examples/webservice/internal/demo"
	"github.com/mcpmoor/mcpmoor/internal/testing/redistest"
)

// A fleet is two replica processes on Redis, and a user who has signed in to
// the account server by way of both.
type fleet struct {
	t      *testing.T
	binary string
	calls  *redistest.Server // apart, so that a call can show what the other's outage does to a login
	redis  *redistest.Server
	demo   *demo.Servers
	args   []string

	refreshes     atomic.Int32           // requests, granted or not
	duringRefresh atomic.Pointer[func()] // runs once, before the issuer sees the next request

	a, b     user
	replicaA *process
}

func newFleet(t *testing.T, binary string) *fleet {
	f := &fleet{t: t, binary: binary, redis: redistest.Start(t), calls: redistest.Start(t)}
	var demoURL string
	demoURL, f.demo = startDemo(t, func(w http.ResponseWriter, r *http.Request, servers *demo.Servers) {
		if r.URL.Path == "/token" && r.PostFormValue("grant_type") == "refresh_token" {
			f.refreshes.Add(1)
			if event := f.duringRefresh.Swap(nil); event != nil {
				(*event)()
			}
		}
		servers.ServeHTTP(w, r)
	})
	f.args = []string{"-redis", redisURL(f.redis), "-calls-redis", redisURL(f.calls), "-demo-url", demoURL}

	f.replicaA = startProcess(t, binary, f.args...)
	f.a = newUser(t, "http://"+f.replicaA.addr)
	f.b = f.onNewReplica()
	if page := f.b.callback(f.a.consent("alice")); page != "/" {
		t.Fatalf("the login ended at %s", page)
	}
	f.a.expect(http.StatusOK, "GET", "/", "")
	f.a.await("a reloaded page to show the login", func(s stateView) bool { return len(s.Servers[0].Tools) == 1 })
	f.allSignedIn("after the login", 0)
	return f
}

func (f *fleet) onNewReplica() user {
	return f.a.on("http://" + startProcess(f.t, f.binary, f.args...).addr)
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
	booking := u.start("bistro__book", `{"guests":2}`)
	if asked = u.question(booking).Kind == "approval"; asked {
		u.answer(booking, always)
	}
	u.answer(booking, asAlice)
	if got := u.outcome(booking); !strings.HasPrefix(got.Text, "Booked") {
		f.t.Fatalf("got %+v", got)
	}
	return asked
}

func TestReplicas(t *testing.T) {
	binary := buildService(t)
	for name, check := range map[string]func(*testing.T, *fleet){
		"one refresh between them":        checkOneRefresh,
		"Redis is down before a refresh":  checkOutageBeforeRefresh,
		"Redis crashes during a refresh":  checkOutageDuringRefresh,
		"the holder of the lock stalls":   checkStalledHolder,
		"approvals are shared, or missed": checkApprovals,
		"a question outlasts crashes":     checkCrashes,
	} {
		t.Run(name, func(t *testing.T) { check(t, newFleet(t, binary)) })
	}
}

func checkOneRefresh(t *testing.T, f *fleet) {
	for round := range int32(5) {
		f.demo.Issuer.ExpireTokens()
		f.duringRefresh.Store(new(func() { time.Sleep(100 * time.Millisecond) })) // The other replica gets to contend.
		var calls []string
		for i := range 16 {
			calls = append(calls, []user{f.a, f.b}[i%2].start("account__whoami", "{}"))
		}
		for _, call := range calls {
			if got := f.a.outcome(call); got.Text != "You are alice." {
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
	started, frozen, release := make(chan struct{}), make(chan error, 1), make(chan struct{})
	f.duringRefresh.Store(new(func() {
		<-started
		frozen <- f.replicaA.Signal(syscall.SIGSTOP)
		select {
		case <-release:
		case <-t.Context().Done():
		}
	}))
	stalled := f.a.start("account__whoami", "{}")
	close(started)
	if err := <-frozen; err != nil {
		t.Fatal(err)
	}
	f.signedIn("on the successor", f.b)
	close(release) // The issuer refuses it now, which must not end the successor's login.
	if err := f.replicaA.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	// While it was frozen, its call showed as interrupted.
	f.a.await("the stalled call's result", func(s stateView) bool {
		return slices.ContainsFunc(s.Calls, func(c callView) bool {
			return c.ID == stalled && c.Outcome != nil && c.Outcome.Text == "You are alice."
		})
	})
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

func checkCrashes(t *testing.T, f *fleet) {
	booking := f.a.start("bistro__book", `{"guests":2}`)
	approval := f.a.question(booking)
	f.replicaA.kill()
	f.calls.Kill()
	for _, got := range []response{
		f.b.expect(http.StatusServiceUnavailable, "GET", "/api/state", ""),
		f.b.expect(http.StatusServiceUnavailable, "POST", "/api/calls", `{"Name":"mcp__bistro__menu"}`),
		f.b.expect(http.StatusServiceUnavailable, "POST", answerPath(booking, approval), accept),
	} {
		if strings.TrimSpace(got.body) != errUnavailable.message {
			t.Errorf("without Redis, the person is told %q", got.body)
		}
	}
	f.calls.Restart()
	u := f.onNewReplica()
	u.expect(http.StatusOK, "POST", answerPath(booking, approval), accept)
	u.answer(booking, asAlice)
	if got := u.outcome(booking); !strings.HasPrefix(got.Text, "Booked") {
		t.Errorf("got %+v", got)
	}
}
