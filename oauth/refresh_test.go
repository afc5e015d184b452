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
	must(t, tr.prepare(t.Context()))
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

func TestNoRefreshWhileTheStoreIsDown(t *testing.T) {
	l := newLab(t)
	tr := l.loggedIn()
	l.store.down.Store(true)
	must(t, call(t.Context(), tr))
	l.issuer.forget("at-")
	wantIs(t, call(t.Context(), tr), ErrUnavailable)
	equal(t, "refreshes", l.issuer.refreshes.Load(), 0)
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

func TestRefreshDoesNotWidenTheGrantedScopes(t *testing.T) {
	l := newLab(t)
	l.target.Config.Scopes = []string{"read", "write"}
	l.issuer.handle("/token", answer(200, object{"access_token": "first", "refresh_token": "r", "scope": "read"}))
	must(t, l.tryLogin())
	l.age(-time.Second)
	l.issuer.handle("/token", answer(200, object{"access_token": "second"}))
	l.mcp.handle("/mcp", demand(403, `Bearer error="insufficient_scope", scope="write"`))
	wantIs(t, call(t.Context(), l.client(nil).Transport(l.target)), ErrLoginRequired)
}

func TestCorrectedSecretIsTriedAtOnce(t *testing.T) {
	for _, grant := range []Grant{GrantAuthorizationCode, GrantClientCredentials} {
		l := newLab(t)
		l.target.Config = &Config{Grant: grant, ClientID: "mine", ClientSecret: "right"}
		l.issuer.handle("/token", func(w http.ResponseWriter, r *http.Request) {
			if _, secret, _ := r.BasicAuth(); secret != "right" {
				answer(401, object{"error": "invalid_client"})(w, r)
				return
			}
			l.issuer.token(w, r)
		})
		right := l.loggedIn()
		l.issuer.forget("at-")
		l.target.Config = &Config{Grant: grant, ClientID: "mine", ClientSecret: "wrong"}
		wantText(t, call(t.Context(), right.s.c.Transport(l.target)), "invalid_client")
		must(t, call(t.Context(), right))
	}
}

// twiceStore does what a client of a database does when it loses an answer.
type twiceStore struct{ Store }

func (s twiceStore) Swap(ctx context.Context, c *Change) (bool, error) {
	_, _ = s.Store.Swap(ctx, c)
	return s.Store.Swap(ctx, c)
}

func TestLogoutRevokesThoughTheStoreLostItsAnswer(t *testing.T) {
	l := newLab(t)
	must(t, l.tryLogin())
	must(t, l.client(&Options{Store: twiceStore{l.store}}).Logout(t.Context(), l.target))
	equal(t, "revocations", len(l.issuer.seen("/revoke")), 2)
}
