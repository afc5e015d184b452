package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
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

// await asks for the state, as the page does, until it is as wanted.
func (u user) await(what string, wanted func(stateView) bool) (state stateView) {
	u.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if state = u.state(); wanted(state) {
			return state
		}
	}
	u.t.Fatalf("still waiting for %s: %+v", what, state)
	return state
}

func (u user) state() stateView {
	u.t.Helper()
	return parse[stateView](u.expect(http.StatusOK, "GET", "/api/state", ""))
}

// on returns the same user at another replica.
func (u user) on(site string) user {
	u.site = site
	return u
}

// start begins a call, and returns its id.
func (u user) start(tool, arguments string) string {
	u.t.Helper()
	return parse[callView](u.expect(http.StatusOK, "POST", "/api/calls", fmt.Sprintf(`{"Name":"mcp__%s","Arguments":%s}`, tool, arguments))).ID
}

// settled waits until a call has a question or an outcome.
func (u user) settled(id string) callView {
	u.t.Helper()
	isSettled := func(c callView) bool { return c.ID == id && (c.Questions != nil || c.Outcome != nil) }
	calls := u.await("a call to settle", func(s stateView) bool { return slices.ContainsFunc(s.Calls, isSettled) }).Calls
	return calls[slices.IndexFunc(calls, isSettled)]
}

func (u user) question(id string) questionView {
	u.t.Helper()
	call := u.settled(id)
	if call.Outcome != nil {
		u.t.Fatalf("want a question, got %+v", call.Outcome)
	}
	return call.Questions[0]
}

func (u user) outcome(id string) outcome {
	u.t.Helper()
	call := u.settled(id)
	if call.Outcome == nil {
		u.t.Fatalf("want an outcome, got %+v", call)
	}
	return *call.Outcome
}

const (
	accept  = `{"Action":"accept"}`
	decline = `{"Action":"decline"}`
	always  = `{"Action":"accept","Always":true}`
	asAlice = `{"Action":"accept","Content":{"name":"Alice"}}`
)

func answerPath(id string, q questionView) string { return "/api/calls/" + id + "/answers/" + q.ID }

// answer waits for a call's next question, answers it, and returns it.
func (u user) answer(id, answer string) questionView {
	u.t.Helper()
	q := u.question(id)
	u.expect(http.StatusOK, "POST", answerPath(id, q), answer)
	return q
}

func (u user) cancel(id string) {
	u.t.Helper()
	u.expect(http.StatusOK, "POST", "/api/calls/"+id+"/cancel", "")
}

func (u user) whoami() outcome {
	u.t.Helper()
	return u.outcome(u.start("account__whoami", "{}"))
}

// callback comes back from the issuer, and returns where the browser is sent.
func (u user) callback(path string) string {
	u.t.Helper()
	return u.expect(http.StatusSeeOther, "GET", path, "").header.Get("Location")
}

// consent begins a login, signs in at the issuer, and returns the callback's path and query.
func (u user) consent(name string) string {
	u.t.Helper()
	address := parse[struct{ URL string }](u.expect(http.StatusOK, "POST", "/api/servers/account/login", "")).URL
	req := must(http.NewRequest(http.MethodPost, address, strings.NewReader("user="+name)))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return must(url.Parse(u.send(req).header.Get("Location"))).RequestURI()
}
