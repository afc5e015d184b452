package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A user does over HTTP what the page does.
type user struct {
	t      *testing.T
	client *http.Client
	site   string
}

func newUser(t *testing.T, site string) user {
	u := user{t: t, site: site, client: &http.Client{
		Jar: must(cookiejar.New(nil)), Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	u.expect(http.StatusOK, "GET", "/", "")
	return u
}

type response struct {
	status int
	header http.Header
	body   string
}

func (u user) request(ctx context.Context, method, path, body string) *http.Request {
	return must(http.NewRequestWithContext(ctx, method, u.site+path, strings.NewReader(body)))
}

func (u user) send(req *http.Request) response {
	resp, err := u.client.Do(req)
	if err != nil {
		return response{body: err.Error()}
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, string(body)}
}

func (u user) expect(status int, method, path, body string) response {
	u.t.Helper()
	resp := u.send(u.request(u.t.Context(), method, path, body))
	if resp.status != status {
		u.t.Fatalf("%s %s: %d %s, want %d", method, path, resp.status, resp.body, status)
	}
	return resp
}

func parse[T any](resp response) (value T) {
	_ = json.Unmarshal([]byte(resp.body), &value) // The caller checks the value.
	return value
}

// await follows the state, as the page does, until it is as wanted.
func (u user) await(what string, wanted func(stateView) bool) stateView {
	u.t.Helper()
	var state stateView
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); {
		state = parse[stateView](u.expect(http.StatusOK, "GET", "/api/state?after="+state.Version, ""))
		if wanted(state) && time.Now().Before(deadline) {
			return state
		}
	}
	u.t.Fatalf("still waiting for %s: %+v", what, state)
	return state
}

func (u user) question() questionView {
	u.t.Helper()
	return u.await("a question", func(s stateView) bool { return len(s.Questions) > 0 }).Questions[0]
}

func (u user) answer(status int, q questionView, rest string) response {
	u.t.Helper()
	return u.expect(status, "POST", "/api/answer", fmt.Sprintf(`{"ID":%q,%s}`, q.ID, rest))
}

// start begins a call. A failure to get a result comes back as one.
func (u user) start(ctx context.Context, tool, arguments string) <-chan resultView {
	done := make(chan resultView, 1)
	go func() {
		resp := u.send(u.request(ctx, "POST", "/api/call", fmt.Sprintf(`{"Name":"mcp__%s","Arguments":%s}`, tool, arguments)))
		if resp.status != http.StatusOK {
			done <- resultView{Text: resp.body, Failure: fmt.Sprint(resp.status)}
			return
		}
		done <- parse[resultView](resp)
	}()
	return done
}

func (u user) whoami() resultView { return <-u.start(u.t.Context(), "account__whoami", "{}") }

// consent begins a login, signs in at the issuer, and returns the callback's path and query.
func (u user) consent(name string) string {
	u.t.Helper()
	address := parse[struct{ URL string }](u.expect(http.StatusOK, "POST", "/api/servers/account/login", "")).URL
	req := must(http.NewRequest(http.MethodPost, address, strings.NewReader("user="+name)))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return must(url.Parse(u.send(req).header.Get("Location"))).RequestURI()
}
