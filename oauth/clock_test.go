package oauth

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

// onFakeClock runs a test in which time passes only while everything waits. A
// socket would stop that clock, so the server is its own issuer, in memory.
func onFakeClock(t *testing.T, test func(*testing.T, *lab)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{Server: &httptest.Server{URL: "http://127.0.0.1"}, routes: map[string]http.HandlerFunc{}, requests: map[string][]*http.Request{}}
		serve := func(r *http.Request) *httptest.ResponseRecorder {
			r, w := r.Clone(r.Context()), httptest.NewRecorder()
			r.Body = cmp.Or[io.ReadCloser](r.Body, http.NoBody)
			s.ServeHTTP(w, r)
			return w
		}
		l := &lab{t: t, mcp: s, store: &faultyStore{Store: NewMemoryStore()}, faked: true}
		l.target = Target{Name: "docs", URL: s.URL + "/mcp", Config: &Config{}, Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if err := r.Context().Err(); err != nil {
				return nil, err
			}
			w := serve(r)
			if err := r.Context().Err(); err != nil {
				return nil, err
			}
			return w.Result(), nil
		})}
		l.person = &LoginOptions{RedirectURL: "https://app.example/done", Paste: func(ctx context.Context, address string) (string, error) {
			return serve(httptest.NewRequestWithContext(ctx, http.MethodGet, address, nil)).Header().Get("Location"), nil
		}}
		l.trust(issuerAt(s))
		test(t, l)
	})
}

// atEdge runs a test for a wait that is just within limit, and for one just past it.
func atEdge(t *testing.T, limit time.Duration, test func(t *testing.T, l *lab, wait time.Duration, within bool)) {
	for _, wait := range []time.Duration{limit - time.Millisecond, limit + time.Millisecond} {
		t.Run(wait.String(), func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, l *lab) { test(t, l, wait, wait < limit) })
		})
	}
}

// delay holds back each response of a path, after its handler has done its work.
func (s *site) delay(path string, wait time.Duration) {
	var next http.HandlerFunc
	next = s.handle(path, func(w http.ResponseWriter, r *http.Request) {
		next(w, r)
		select {
		case <-time.After(wait):
		case <-r.Context().Done():
		}
	})
}

func TestDiscoveryHasOneDeadline(t *testing.T) {
	atEdge(t, 30*time.Second, func(t *testing.T, l *lab, wait time.Duration, within bool) {
		l.mcp.delay("/mcp", time.Second) // The probe.
		l.mcp.delay(resourcePath, 14*time.Second)
		l.mcp.delay(issuerPath, wait-15*time.Second)
		if err := l.tryLogin(); within {
			must(t, err)
		} else {
			wantIs(t, err, ErrUnavailable)
		}
	})
}

func TestIssuerHasThirtySecondsToAnswer(t *testing.T) {
	for _, path := range []string{"/register", "/token"} {
		atEdge(t, 30*time.Second, func(t *testing.T, l *lab, wait time.Duration, within bool) {
			l.issuer.delay(path, wait)
			if err := l.tryLogin(); within {
				must(t, err)
			} else {
				wantIs(t, err, ErrUnavailable)
			}
		})
	}
}

func TestPersonHasFiveMinutes(t *testing.T) {
	atEdge(t, 5*time.Minute, func(t *testing.T, l *lab, wait time.Duration, within bool) {
		c := l.client(nil)
		address, err := c.Begin(t.Context(), l.target, l.person)
		must(t, err)
		callback, _ := l.person.Paste(t.Context(), address)
		time.Sleep(wait)
		equal(t, "completed", c.Complete(t.Context(), l.target, callback) == nil, within)

		l.issuer.delay("/authorize", wait)
		slow := &LoginOptions{RedirectURL: l.person.RedirectURL, Paste: func(ctx context.Context, address string) (string, error) {
			callback, _ := l.person.Paste(ctx, address)
			return callback, ctx.Err()
		}}
		equal(t, "logged in", c.Login(t.Context(), l.target, slow) == nil, within)
	})
}

func TestRefreshComesInTheLastMinuteOrQuarter(t *testing.T) {
	for life, quiet := range map[int64]time.Duration{3600: 59 * time.Minute, 40: 30 * time.Second} {
		atEdge(t, quiet, func(t *testing.T, l *lab, wait time.Duration, within bool) {
			l.issuer.lifetime.Store(life)
			tr := l.loggedIn()
			sent := len(l.mcp.seen("/mcp"))
			time.Sleep(wait)
			must(t, call(t.Context(), tr))
			equal(t, "refreshed", l.issuer.refreshes.Load() == 1, !within)
			equal(t, "requests", len(l.mcp.seen("/mcp")), sent+1)
		})
	}
}

func TestExpiredTokenIsNotSent(t *testing.T) {
	onFakeClock(t, func(t *testing.T, l *lab) {
		must(t, l.tryLogin())
		time.Sleep(2 * time.Hour)
		l.issuer.forget("at-")
		l.issuer.delay("/token", 20*time.Second)
		sent := len(l.mcp.seen("/mcp"))
		l.working()
		equal(t, "requests", len(l.mcp.seen("/mcp")), sent+1)
	})
}

func TestEarlyRefreshBarelyHoldsUpARequest(t *testing.T) {
	onFakeClock(t, func(t *testing.T, l *lab) {
		must(t, l.tryLogin())
		l.age(50 * time.Second)
		l.issuer.delay("/token", 20*time.Second)
		began := time.Now()
		l.working()
		equal(t, "the wait", time.Since(began), 2*time.Second)
	})
}

func TestWhatWasRefusedRestsForThirtySeconds(t *testing.T) {
	for name, spoil := range map[string]func(*lab){
		"an early refresh": func(l *lab) {
			l.age(50 * time.Second)
			l.issuer.handle("/token", answer(503, nil))
		},
		"a new token": func(l *lab) { l.mcp.handle("/mcp", demand(401, "Bearer")) },
		"a grant": func(l *lab) {
			l.target.Config = &Config{Grant: GrantClientCredentials, ClientID: "id", ClientSecret: "secret"}
			l.issuer.handle("/token", answer(400, object{"error": "invalid_scope"}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			atEdge(t, 30*time.Second, func(t *testing.T, l *lab, wait time.Duration, within bool) {
				must(t, l.tryLogin())
				spoil(l)
				tr := l.client(nil).Transport(l.target)
				for _, pause := range []time.Duration{wait, 0} {
					equal(t, "the call works", call(t.Context(), tr) == nil, name == "an early refresh")
					time.Sleep(pause)
				}
				equal(t, "token requests", len(l.issuer.seen("/token")), map[bool]int{true: 2, false: 3}[within])
			})
		})
	}
}

func TestLogoutHoldsThoughTheTokenStillWorks(t *testing.T) {
	atEdge(t, time.Minute, func(t *testing.T, l *lab, wait time.Duration, within bool) {
		here, there := l.loggedIn(), l.working()
		l.issuer.handle("/revoke", answer(503, nil))
		must(t, here.s.c.Logout(t.Context(), l.target))
		equal(t, "state", here.State(), StateNotLoggedIn)
		wantIs(t, call(t.Context(), here), ErrLoginRequired)

		time.Sleep(wait)
		must(t, there.prepare(t.Context()))
		synctest.Wait()
		equal(t, "another client's call works", call(t.Context(), there) == nil, within)
	})
}

func TestChallengeIsKeptForADay(t *testing.T) {
	atEdge(t, 24*time.Hour, func(t *testing.T, l *lab, wait time.Duration, within bool) {
		l.challengeOnly("ping")
		wantIs(t, call(t.Context(), l.client(nil).Transport(l.target)), ErrLoginRequired)
		time.Sleep(wait)
		must(t, l.tryLogin())
		equal(t, "its scope was asked for", l.issuer.last("/authorize").Get("scope") == "files", within)
	})
}
