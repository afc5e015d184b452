package oauth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestListenerWaitsThroughStrayRequests(t *testing.T) {
	l := newLab(t)
	send := func(method, address, host string) (int, string) {
		req, _ := http.NewRequestWithContext(t.Context(), method, address, nil)
		req.Host = host
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return 0, err.Error()
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return resp.StatusCode, string(body)
	}
	must(t, l.client(nil).Login(t.Context(), l.target, &LoginOptions{Open: func(ctx context.Context, address string) error {
		good, err := callbackFor(ctx, address)
		base, query, _ := strings.Cut(good, "?")
		state, code, _ := strings.Cut(query, "&")
		for _, stray := range [][3]string{
			{"GET", base}, {"GET", base + "/x?" + query}, {"GET", base + "?" + state}, {"GET", base + "?" + code},
			{"GET", base + "?state=<b>&" + code}, {"GET", good + "&" + state}, {"GET", good + "&" + code},
			{"GET", good + "&error=x"}, {"GET", base + "?" + state + "&code="}, {"GET", good + "&%zz"},
			{"POST", good}, {"GET", good, "rebound.example"},
		} {
			if status, body := send(stray[0], stray[1], stray[2]); status != http.StatusBadRequest || strings.Contains(body, "<b>") {
				t.Errorf("%v: %d %s", stray, status, body)
			}
		}
		if status, body := send("GET", good, ""); status != http.StatusOK || !strings.Contains(body, "logged in") {
			t.Errorf("the callback: %d %s", status, body)
		}
		return err
	}}))
	l.working()
}

func TestBrowserGetsItsPageAsTheListenerCloses(t *testing.T) {
	l := newLab(t)
	var browser net.Conn
	must(t, l.client(nil).Login(t.Context(), l.target, &LoginOptions{Open: func(ctx context.Context, address string) error {
		callback, err := callbackFor(ctx, address)
		if err != nil {
			return err
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, callback, nil)
		if err != nil {
			return err
		}
		// Browsers open a spare connection, and send nothing on it.
		for range 2 {
			conn, err := net.Dial("tcp", req.URL.Host)
			if err != nil {
				return err
			}
			t.Cleanup(func() { conn.Close() })
			browser = conn
		}
		return req.Write(browser)
	}}))
	page, err := io.ReadAll(browser)
	if err != nil || !bytes.HasSuffix(page, []byte("\r\n\r\nYou are logged in. You can close this window.\n")) {
		t.Errorf("the browser got %q, %v", page, err)
	}
}

func TestLoginEnds(t *testing.T) {
	broken := errors.New("no browser")
	for name, c := range map[string]struct {
		open    func(*Client) error
		timeout time.Duration
		want    error
	}{
		"on its timeout":  {func(*Client) error { return nil }, time.Millisecond, context.DeadlineExceeded},
		"when Open fails": {func(*Client) error { return broken }, 0, broken},
		"at Close":        {func(c *Client) error { go c.Close(); return nil }, 0, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			var result LoginResult
			l.target.OnLogin = func(r LoginResult) { result = r }
			client := l.client(nil)
			wantIs(t, client.Login(t.Context(), l.target, &LoginOptions{Timeout: c.timeout, Open: func(context.Context, string) error { return c.open(client) }}), c.want)
			wantIs(t, result.Err, c.want)
		})
	}
}

func TestPaste(t *testing.T) {
	l := newLab(t)
	c := l.client(nil)
	wantText(t, c.Login(t.Context(), l.target, nil), "Open or Paste")
	wantText(t, c.Login(t.Context(), l.target, &LoginOptions{Paste: func(ctx context.Context, address string) (string, error) {
		callback, err := callbackFor(ctx, address)
		return strings.Replace(callback, "state=", "state=x", 1), err
	}}), "another login")
	must(t, c.Login(t.Context(), l.target, &LoginOptions{Open: browse, Paste: func(context.Context, string) (string, error) { return "", io.EOF }}))
	must(t, c.Login(t.Context(), l.target, &LoginOptions{Paste: callbackFor}))
	l.target.Config.RedirectURL = "https://app.example/done"
	must(t, c.Login(t.Context(), l.target, &LoginOptions{Paste: callbackFor}))
	wantText(t, l.tryLogin(), "callback_port")
}

// untilThePortStaysFree repeats a check that another program can spoil, by taking
// a port between two uses of it.
func untilThePortStaysFree(t *testing.T, check func(*lab) error) {
	var err error
	for range 10 {
		if err = check(newLab(t)); err == nil {
			return
		}
	}
	t.Fatal(err)
}

func TestRedirectSettings(t *testing.T) {
	untilThePortStaysFree(t, func(l *lab) error {
		busy, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		port := busy.Addr().(*net.TCPAddr).Port
		l.target.Config = &Config{RedirectURL: "http://localhost/oauth/done", RedirectPort: port}
		wantText(t, l.tryLogin(), "callback_port")
		busy.Close()
		if err := l.tryLogin(); err != nil {
			return err
		}
		equal(t, "redirect_uri", l.issuer.last("/authorize").Get("redirect_uri"), "http://localhost:"+strconv.Itoa(port)+"/oauth/done")
		return nil
	})
}

func TestNextLoginKeepsThePortAndSoTheRegistration(t *testing.T) {
	untilThePortStaysFree(t, func(l *lab) error {
		must(t, errors.Join(l.tryLogin(), l.tryLogin()))
		if len(l.issuer.seen("/register")) != 1 {
			return errors.New("the second login registered again")
		}
		return nil
	})
}

func TestBeginAndCompleteOnDifferentReplicas(t *testing.T) {
	l := newLab(t)
	l.target.Tenant = "ann"
	a, b := l.client(nil), l.client(nil)
	_, err := a.Begin(t.Context(), l.target, nil)
	wantText(t, err, "RedirectURL")
	begin := func(timeout time.Duration) string {
		address, err := a.Begin(t.Context(), l.target, &LoginOptions{RedirectURL: "https://app.example/done", Timeout: timeout, Scopes: []string{"own"}})
		must(t, err)
		callback, err := callbackFor(t.Context(), address)
		must(t, err)
		return callback
	}
	wantText(t, b.Complete(t.Context(), l.target, begin(time.Nanosecond)), "no such login")
	callback := begin(0)
	equal(t, "scope", l.issuer.last("/authorize").Get("scope"), "own")
	for _, other := range []Target{{Tenant: "bob", Name: "docs", URL: l.target.URL}, {Tenant: "ann", Name: "other", URL: l.target.URL}} {
		wantText(t, b.Complete(t.Context(), other, callback), "no such login")
	}
	var completed, reported atomic.Int32
	l.target.OnLogin = func(LoginResult) { reported.Add(1) }
	inParallel(t, 8, func(int) error {
		if b.Complete(t.Context(), l.target, callback) == nil {
			completed.Add(1)
		}
		return nil
	})
	equal(t, "completions", completed.Load(), 1)
	equal(t, "results", reported.Load(), 1)
	equal(t, "token requests", len(l.issuer.seen("/token")), 1)
	l.working()
}

func TestIssInTheCallback(t *testing.T) {
	for _, c := range []struct {
		promised   bool
		iss, field string
		want       string
	}{
		{true, "", "code", "no iss"},
		{false, "/", "code", "from the issuer"},
		{true, "/other", "error", "from the issuer"},
	} {
		l := newLab(t)
		l.issuer.publish(object{"authorization_response_iss_parameter_supported": c.promised})
		query := url.Values{c.field: {"from-elsewhere"}}
		if c.iss != "" {
			query.Set("iss", l.issuer.URL+c.iss)
		}
		l.issuer.handle("/authorize", sendBack(query))
		err := l.tryLogin()
		wantText(t, err, c.want)
		equal(t, "shown", strings.Contains(err.Error(), "from-elsewhere"), false)
		equal(t, "token requests", len(l.issuer.seen("/token")), 0)
	}
}

func TestRegistration(t *testing.T) {
	const document = "https://app.example/client.json"
	for name, c := range map[string]struct {
		config   Config
		metadata object
		want     string // the start of the client ID, or else part of the error
	}{
		"pre-registered first": {Config{ClientID: "mine"}, object{"client_id_metadata_document_supported": true}, "mine"},
		"then the document":    {Config{}, object{"client_id_metadata_document_supported": true}, document},
		"then dynamic":         {Config{}, nil, "client-"},
		"dynamic forced":       {Config{Registration: RegistrationDynamic}, object{"client_id_metadata_document_supported": true}, "client-"},
		"document forced":      {Config{Registration: RegistrationMetadataDocument}, nil, document},
		"none possible":        {Config{}, object{"registration_endpoint": nil}, "set client_id"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.target.Config = &c.config
			l.issuer.publish(c.metadata)
			if err := l.client(&Options{ClientMetadataURL: document}).Login(t.Context(), l.target, &LoginOptions{Open: browse}); err != nil {
				wantText(t, err, "registration", c.want)
			} else if got := l.issuer.last("/token").Get("client_id"); !strings.HasPrefix(got, c.want) {
				t.Errorf("client_id = %q", got)
			}
		})
	}
}

func TestRegistrationNamesItsScopes(t *testing.T) {
	for _, choosable := range []bool{true, false} {
		l := newLab(t)
		l.pasteOnly()
		l.target.Config.Scopes = []string{"read"}
		asked := make(chan string, 4)
		l.issuer.handle("/register", func(w http.ResponseWriter, r *http.Request) {
			var body struct{ Scope string }
			_ = json.NewDecoder(r.Body).Decode(&body)
			if asked <- body.Scope; body.Scope != "" && !choosable {
				answer(403, object{"error": "insufficient_scope"})(w, r)
				return
			}
			answer(201, object{"client_id": "c", "scope": body.Scope})(w, r)
		})
		must(t, l.tryLogin())
		wantIs(t, call(t.Context(), l.loggedIn(), "write"), ErrLoginRequired)
		must(t, l.tryLogin())
		equal(t, "registrations", len(asked), 2)
		equal(t, "the first's scope", <-asked, "read")
		equal(t, "the second's scope", <-asked, map[bool]string{true: "read write", false: ""}[choosable])
	}
}

func TestRegistrationRefusalIsShown(t *testing.T) {
	l := newLab(t)
	l.issuer.handle("/register", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "Not \x1b[1mlisted", http.StatusForbidden) })
	err := l.tryLogin()
	wantText(t, err, "403", `Not \x1b[1mlisted`, "client_id")
	if e, ok := errors.AsType[*Error](err); !ok || e.Step != StepRegistration {
		t.Errorf("error = %#v", err)
	}
}

func TestRegistrationIsReplacedAfterALoginThatNeverReturns(t *testing.T) {
	l := newLab(t)
	l.pasteOnly()
	must(t, l.tryLogin())
	_, err := l.client(nil).Begin(t.Context(), l.target, l.person)
	must(t, err)
	equal(t, "registrations", len(l.issuer.seen("/register")), 1)
	l.working()
	must(t, l.tryLogin())
	equal(t, "registrations", len(l.issuer.seen("/register")), 2)
}

func TestSecretsStayOutOfStoreLogsAndErrors(t *testing.T) {
	l := newLab(t)
	l.target.URL += "?key=hush-key"
	l.target.Config = &Config{ClientID: "mine", ClientSecret: "hush secret"}
	l.issuer.publish(object{"token_endpoint_auth_methods_supported": []string{"client_secret_post"}})
	must(t, l.tryLogin())
	equal(t, "secret sent", l.issuer.last("/token").Get("client_secret"), "hush secret")
	equal(t, "secret stored", bytes.Contains(l.stored(), []byte("hush")), false)

	parrot := func(w http.ResponseWriter, r *http.Request) {
		answer(400, object{"error": "invalid_request", "error_description": r.Form.Encode()})(w, r)
	}
	l.issuer.handle("/token", parrot)
	l.issuer.handle("/revoke", parrot)
	l.issuer.forget("at-")
	var log bytes.Buffer
	logger := slog.New(slog.NewJSONHandler(&log, nil))
	c := l.client(&Options{Logger: logger})
	refused := call(t.Context(), c.Transport(l.target))
	wantText(t, refused, "[redacted]")
	must(t, c.Logout(t.Context(), l.target))
	l.mcp.handle("/mcp", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	logger.Info("all", "config", l.target.Config, "refresh", refused, "login", l.tryLogin())
	for _, secret := range []string{"hush", "rt-", "at-"} {
		if strings.Contains(log.String(), secret) {
			t.Errorf("%q is in %s", secret, &log)
		}
	}
}

func TestEchoedQueryStaysOutOfErrors(t *testing.T) {
	const query = "?key=hush%2Fkey"
	refusal := "No such resource: /mcp" + query
	for name, spoil := range map[string]func(*lab){
		"metadata":     func(l *lab) { l.advertise(object{"resource": "https://inside.example/mcp" + query}) },
		"registration": func(l *lab) { l.issuer.handle("/register", answer(403, object{"page": url.QueryEscape(refusal)})) },
		"callback": func(l *lab) {
			l.issuer.handle("/authorize", sendBack(url.Values{"error": {"invalid_target"}, "error_description": {refusal}}))
		},
		"token": func(l *lab) {
			l.issuer.handle("/token", answer(400, object{"error": "invalid_target", "error_description": refusal}))
		},
	} {
		l := newLab(t)
		l.target.URL += query
		spoil(l)
		if err := l.tryLogin(); err == nil || strings.Contains(err.Error(), "hush") || !strings.Contains(err.Error(), "[redacted]") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestStatus(t *testing.T) {
	l := newLab(t)
	check := func(want State) {
		t.Helper()
		got, err := l.client(nil).Status(t.Context(), l.target)
		must(t, err)
		equal(t, "status", got, want)
	}
	check(StateNotLoggedIn)
	must(t, l.tryLogin())
	check(StateLoggedIn)
	l.target.URL = l.mcp.URL + "/open"
	l.mcp.handle("/open", answer(200, object{"result": object{}}))
	check(StateUnsupported)
	wantText(t, l.tryLogin(), "asks for no login")
}
