package oauth

import (
	"bytes"
	"context"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestRefreshesOnceAcrossGoroutinesAndClients(t *testing.T) {
	l := newLab(t)
	transports := []*Transport{l.loggedIn(), l.working(), l.working(), l.working()}
	before, err := transports[0].Account(t.Context())
	must(t, err)
	for round := range int32(3) {
		l.issuer.forget("at-")
		inParallel(t, 32, func(i int) error { return call(t.Context(), transports[i%4]) })
		equal(t, "refreshes", l.issuer.refreshes.Load(), round+1)
	}
	equal(t, "resource", l.issuer.last("/token").Get("resource"), l.target.URL)
	after, _ := transports[1].Account(t.Context())
	equal(t, "account after refreshes", after, before)
	must(t, l.tryLogin())
	if next, _ := transports[1].Account(t.Context()); next == before || next == "" || before == "" {
		t.Errorf("accounts of two logins: %q and %q", before, next)
	}
}

func TestRefreshesBeforeExpiry(t *testing.T) {
	for left, want := range map[time.Duration]int32{10 * time.Minute: 0, 30 * time.Second: 1, -time.Hour: 1} {
		l := newLab(t)
		must(t, l.tryLogin())
		l.age(left)
		sent := len(l.mcp.seen("/mcp"))
		l.working()
		equal(t, "refreshes", l.issuer.refreshes.Load(), want)
		equal(t, "requests", len(l.mcp.seen("/mcp")), sent+1)
	}
}

func TestEarlyRefreshFailsQuietlyAndOnce(t *testing.T) {
	l := newLab(t)
	must(t, l.tryLogin())
	l.age(50 * time.Second)
	l.issuer.handle("/token", answer(503, nil))
	must(t, call(t.Context(), l.working()))
	equal(t, "token requests", len(l.issuer.seen("/token")), 2)
}

func TestOnlyADefiniteRefusalEndsALogin(t *testing.T) {
	for name, c := range map[string]struct {
		handler  http.HandlerFunc
		clientID string
		want     error
		ends     bool
	}{
		"503":                  {handler: answer(503, object{"error": "invalid_grant"}), want: ErrUnavailable},
		"429":                  {handler: answer(429, nil), want: ErrUnavailable},
		"a firewall's 403":     {handler: demand(403, ""), want: ErrUnavailable},
		"200 without a token":  {handler: answer(200, nil), want: ErrUnavailable},
		"a dropped connection": {handler: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, want: ErrUnavailable},
		"server_error":         {handler: answer(400, object{"error": "server_error"}), want: ErrUnavailable},
		"slow_down":            {handler: answer(400, object{"error": "slow_down"}), want: ErrUnavailable},
		"a rate limit":         {handler: answer(400, object{"error": "rate_limit_exceeded"}), want: ErrUnavailable},
		"a gateway's 403":      {handler: answer(403, object{"error": "Forbidden"}), want: ErrUnavailable},
		"a router's 404":       {handler: answer(404, object{"error": "not_found"}), want: ErrUnavailable},
		"invalid_grant as 403": {handler: answer(403, object{"error": "invalid_grant"}), want: ErrLoginRequired, ends: true},
		"an issuer's own code": {handler: answer(400, object{"error": "token_revoked"}), want: ErrLoginRequired},
		"invalid_request":      {handler: answer(400, object{"error": "invalid_request"}), want: ErrLoginRequired},
		"a wrong secret":       {handler: answer(401, object{"error": "invalid_client"}), clientID: "mine", want: ErrLoginRequired},
		"a forgotten client":   {handler: answer(401, object{"error": "invalid_client"}), want: ErrLoginRequired, ends: true},
		"invalid_grant":        {handler: answer(400, object{"error": "invalid_grant"}), want: ErrLoginRequired, ends: true},
		"an error under 200":   {handler: answer(200, object{"error": "bad_refresh_token"}), want: ErrLoginRequired, ends: true},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.target.Config.ClientID = c.clientID
			tr := l.loggedIn()
			l.issuer.forget("at-")
			normal := l.issuer.handle("/token", c.handler)
			wantIs(t, call(t.Context(), tr), c.want)
			equal(t, "token kept", bytes.Contains(l.stored(), []byte("rt-")), !c.ends)
			l.issuer.handle("/token", normal)
			switch {
			case c.ends:
				equal(t, "state", tr.State(), StateNotLoggedIn)
			case c.want == ErrUnavailable: //nolint:errorlint // It is the table's own value.
				must(t, call(t.Context(), tr))
			default:
				l.working()
			}
		})
	}
}

func TestRefreshTokenIsKeptWhenNotRotated(t *testing.T) {
	l := newLab(t)
	must(t, l.tryLogin())
	l.age(-time.Second)
	l.issuer.handle("/token", answer(200, object{"access_token": "next", "expires_in": "60", "scope": []int{1}}))
	tr := l.client(nil).Transport(l.target)
	must(t, tr.s.prepare(t.Context()))
	got := tr.s.e.current().Token
	if got.Access != "next" || !strings.HasPrefix(got.Refresh, "rt-") || got.Expires.Sub(got.Issued) != time.Minute {
		t.Errorf("token = %+v", got)
	}
}

func TestCancellationAndCloseKeepARotatedToken(t *testing.T) {
	l := newLab(t)
	tr := l.loggedIn()
	l.issuer.forget("at-")
	reached, release := l.issuer.gate()
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-reached; cancel() }()
	wantIs(t, call(ctx, tr), context.Canceled)
	go func() { <-tr.s.c.ctx.Done(); release() }()
	tr.s.c.Close()
	l.working()
	equal(t, "refreshes", l.issuer.refreshes.Load(), 1)
}

func TestStoreOutageBetweenRefreshAndSave(t *testing.T) {
	l := newLab(t)
	a, b := l.loggedIn(), l.working()
	l.issuer.forget("at-")
	reached, release := l.issuer.gate()
	go func() { <-reached; l.store.down.Store(true); release() }()
	must(t, call(t.Context(), a))
	wantIs(t, call(t.Context(), b), ErrUnavailable)
	l.store.down.Store(false)
	must(t, call(t.Context(), b))
	equal(t, "refreshes", l.issuer.refreshes.Load(), 1)
}

func TestCloseReportsAnUnsavedLogin(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	must(t, l.loggedIn().s.c.Close())
	c := l.client(nil)
	c.timing.store = 500 * time.Millisecond
	l.issuer.forget("at-")
	reached, release := l.issuer.gate()
	go func() { <-reached; l.store.down.Store(true); release() }()
	must(t, call(t.Context(), c.Transport(l.target)))
	wantIs(t, c.Close(), ErrUnavailable)
}

func TestNoRefreshWhileTheStoreIsDown(t *testing.T) {
	l := newLab(t)
	tr := l.loggedIn()
	l.store.down.Store(true)
	must(t, call(t.Context(), tr))
	l.issuer.forget("at-")
	wantIs(t, call(t.Context(), tr), ErrUnavailable)
	equal(t, "refreshes", l.issuer.refreshes.Load(), 0)
}

func TestDeadLeaseHolderIsSucceeded(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	dead := l.loggedIn()
	if _, taken, err := dead.s.takeLease(dead.s.e.current().serial(), "DEAD"); !taken {
		t.Fatal("no lease:", err)
	}
	l.issuer.forget("at-")
	l.working()
	equal(t, "refreshes", l.issuer.refreshes.Load(), 1)
}

func TestSlowLeaseHolderIsNotSucceeded(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	transports := []*Transport{l.loggedIn(), l.working()}
	l.issuer.forget("at-")
	_, release := l.issuer.gate()
	defer time.AfterFunc(transports[0].s.c.timing.lease*3/2, release).Stop()
	inParallel(t, 2, func(i int) error { return call(t.Context(), transports[i]) })
	equal(t, "refreshes", l.issuer.refreshes.Load(), 1)
}

// A holder that is cut off for longer than the lease has its successor refused.
// Its own token is the good one, and must win when it comes back.
func TestStalledLeaseHolderKeepsTheLogin(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	b := l.loggedIn()
	link := &faultyStore{Store: l.store}
	a := l.client(&Options{Store: link}).Transport(l.target)
	l.issuer.forget("at-")
	l.issuer.handle("/token", func(w http.ResponseWriter, r *http.Request) {
		link.down.Store(true)
		l.issuer.handle("/token", answer(400, object{"error": "invalid_grant"}))
		l.issuer.token(w, r)
	})
	must(t, call(t.Context(), a))
	wantIs(t, call(t.Context(), b), ErrLoginRequired)
	link.down.Store(false)
	a.s.c.Close()
	must(t, call(t.Context(), b))
}

func TestLogoutDuringARefreshStands(t *testing.T) {
	l := newLab(t)
	tr := l.loggedIn()
	l.issuer.forget("at-")
	reached, release := l.issuer.gate()
	other := l.client(nil)
	go func() {
		defer release()
		<-reached
		if err := other.Logout(t.Context(), l.target); err != nil {
			t.Error(err)
		}
	}()
	wantIs(t, call(t.Context(), tr), ErrLoginRequired)
	equal(t, "stored", string(l.stored()), "")
	equal(t, "revocations, of the old tokens and the new", len(l.issuer.seen("/revoke")), 4)
}

func TestRefusedTokenIsNotRefreshedForEachCall(t *testing.T) {
	l := newLab(t)
	tr := l.loggedIn()
	normal := l.mcp.handle("/mcp", demand(401, "Bearer"))
	for range 3 {
		wantIs(t, call(t.Context(), tr), ErrLoginRequired)
	}
	equal(t, "refreshes", l.issuer.refreshes.Load(), 1)
	equal(t, "state", tr.State(), StateNotLoggedIn)
	l.mcp.handle("/mcp", normal)
	must(t, call(t.Context(), tr))
	equal(t, "state", tr.State(), StateLoggedIn)
}
