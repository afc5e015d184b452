package oauth

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/oauth2"
)

func TestMain(m *testing.M) {
	runChild()
	goleak.VerifyTestMain(m)
}

type object = map[string]any

// A site is a loopback server whose paths a test can replace, and whose requests it can see.
type site struct {
	*httptest.Server
	mu       sync.Mutex
	routes   map[string]http.HandlerFunc
	requests map[string][]*http.Request
}

func newSite(t testing.TB) *site {
	s := &site{routes: map[string]http.HandlerFunc{}, requests: map[string][]*http.Request{}}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm()
	s.mu.Lock()
	s.requests[r.URL.Path] = append(s.requests[r.URL.Path], r.Clone(context.Background()))
	handler := s.routes[r.URL.Path]
	s.mu.Unlock()
	if handler == nil {
		handler = http.NotFound
	}
	handler(w, r)
}

// handle sets the handler of a path, and returns the one that it had.
func (s *site) handle(path string, handler http.HandlerFunc) http.HandlerFunc {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.routes[path]
	s.routes[path] = handler
	return old
}

func (s *site) seen(path string) []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[path]
}

func (s *site) last(path string) url.Values {
	seen := s.seen(path)
	if len(seen) == 0 {
		return nil
	}
	return seen[len(seen)-1].Form
}

func answer(status int, body object) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body)
	}
}

func demand(status int, header string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", header)
		w.WriteHeader(status)
	}
}

const (
	issuerPath   = "/.well-known/oauth-authorization-server"
	resourcePath = "/.well-known/oauth-protected-resource/mcp"
)

// An issuer is an authorization server. Its refresh tokens work once, and a
// second use ends every login.
type issuer struct {
	*site
	lifetime  atomic.Int64
	refreshes atomic.Int32

	grantsMu sync.Mutex
	codes    map[string]url.Values
	scopes   map[string]string // of each live access and refresh token
}

func newIssuer(t testing.TB) *issuer { return issuerAt(newSite(t)) }

func issuerAt(s *site) *issuer {
	i := &issuer{site: s, codes: map[string]url.Values{}, scopes: map[string]string{}}
	i.lifetime.Store(3600)
	i.publish(nil)
	i.handle("/register", func(w http.ResponseWriter, r *http.Request) {
		answer(201, object{"client_id": "client-" + rand.Text()})(w, r)
	})
	i.handle("/authorize", func(w http.ResponseWriter, r *http.Request) {
		code := "code-" + rand.Text()
		i.grantsMu.Lock()
		i.codes[code] = r.Form
		i.grantsMu.Unlock()
		sendBack(url.Values{"code": {code}})(w, r)
	})
	i.handle("/token", i.token)
	i.handle("/revoke", answer(200, nil))
	return i
}

// sendBack is an authorization endpoint that answers with query.
func sendBack(query url.Values) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.Form.Get("redirect_uri")+"?state="+r.Form.Get("state")+"&"+query.Encode(), http.StatusFound)
	}
}

func (i *issuer) metadata(changes object) http.HandlerFunc {
	m := object{
		"issuer": i.URL, "authorization_endpoint": i.URL + "/authorize", "token_endpoint": i.URL + "/token",
		"registration_endpoint": i.URL + "/register", "revocation_endpoint": i.URL + "/revoke",
		"code_challenge_methods_supported": []string{"S256"},
	}
	maps.Copy(m, changes)
	return answer(200, m)
}

func (i *issuer) publish(changes object) { i.handle(issuerPath, i.metadata(changes)) }

func (i *issuer) token(w http.ResponseWriter, r *http.Request) {
	i.grantsMu.Lock()
	defer i.grantsMu.Unlock()
	f := r.Form
	scope, ok := f.Get("scope"), true
	switch f.Get("grant_type") {
	case "authorization_code":
		asked := i.codes[f.Get("code")]
		delete(i.codes, f.Get("code"))
		scope = asked.Get("scope")
		ok = asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(f.Get("code_verifier")) && asked.Get("redirect_uri") == f.Get("redirect_uri")
	case "refresh_token":
		i.refreshes.Add(1)
		scope, ok = i.scopes[f.Get("refresh_token")]
		delete(i.scopes, f.Get("refresh_token"))
	}
	if !ok {
		clear(i.scopes)
		answer(400, object{"error": "invalid_grant"})(w, r)
		return
	}
	access, refresh, kind := "at-"+rand.Text(), "rt-"+rand.Text(), "Bearer"
	i.scopes[access], i.scopes[refresh] = scope, scope
	if r.Header.Get("DPoP") != "" {
		kind = "DPoP"
	}
	answer(200, object{"access_token": access, "refresh_token": refresh, "token_type": kind, "expires_in": i.lifetime.Load()})(w, r)
}

// forget ends the tokens that begin with prefix.
func (i *issuer) forget(prefix string) {
	i.grantsMu.Lock()
	defer i.grantsMu.Unlock()
	maps.DeleteFunc(i.scopes, func(token, _ string) bool { return strings.HasPrefix(token, prefix) })
}

// A lab is an MCP endpoint and its issuer. The endpoint echoes a request's body,
// and demands the scope in its Need header.
type lab struct {
	t      testing.TB
	mcp    *site
	issuer *issuer
	store  *faultyStore
	target Target
	person *LoginOptions
	// faked says that the clock is synctest's, and so Clients have their real time limits.
	faked bool
}

func newLab(t testing.TB) *lab {
	l := &lab{t: t, mcp: newSite(t), store: &faultyStore{Store: NewMemoryStore()}, person: &LoginOptions{Open: browse}}
	l.target = Target{Name: "docs", URL: l.mcp.URL + "/mcp", Config: &Config{}}
	l.trust(newIssuer(t))
	return l
}

func (l *lab) advertise(changes object) {
	m := object{"resource": l.mcp.URL + "/mcp", "authorization_servers": []string{l.issuer.URL}}
	maps.Copy(m, changes)
	l.mcp.handle(resourcePath, answer(200, m))
}

func (l *lab) trust(i *issuer) {
	l.issuer = i
	l.advertise(nil)
	l.mcp.handle("/mcp", func(w http.ResponseWriter, r *http.Request) {
		_, access, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		i.grantsMu.Lock()
		scope, ok := i.scopes[access]
		i.grantsMu.Unlock()
		switch need := r.Header.Get("Need"); {
		case !ok:
			demand(401, "Bearer")(w, r)
		case !containsAll(strings.Fields(scope), strings.Fields(need)):
			demand(403, fmt.Sprintf(`Bearer error="insufficient_scope", scope=%q`, need))(w, r)
		default:
			_, _ = io.Copy(w, r.Body)
		}
	})
}

// client returns a Client on the lab's store, as another process would have.
func (l *lab) client(opts *Options) *Client {
	if opts == nil {
		opts = &Options{}
	}
	if opts.Store == nil {
		opts.Store = l.store
	}
	c := NewClient(opts)
	if !l.faked {
		bePatient(c)
	}
	l.t.Cleanup(func() { c.Close() })
	return c
}

// bePatient keeps a busy machine from looking like an outage.
func bePatient(c *Client) {
	const long = 10 * time.Minute
	c.timing = timing{discovery: long, request: long, store: long, firstLoad: long, recheck: long, coolDown: long, lease: time.Minute}
}

// pasteOnly gives every login the same redirect URL. A port may be taken between two.
func (l *lab) pasteOnly() {
	l.person = &LoginOptions{Paste: callbackFor, RedirectURL: "https://app.example/done"}
}

func browse(_ context.Context, address string) error {
	resp, err := http.Get(address)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func automatic() *Options {
	return &Options{AutoLogin: func(Target) *LoginOptions { return &LoginOptions{Open: browse} }}
}

// callbackFor returns where the issuer sends the browser.
func callbackFor(ctx context.Context, address string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return "", err
	}
	return resp.Header.Get("Location"), resp.Body.Close()
}

func (l *lab) tryLogin() error {
	return l.client(nil).Login(l.t.Context(), l.target, l.person)
}

// loggedIn logs in, and returns a working transport of another Client.
func (l *lab) loggedIn() *Transport {
	l.t.Helper()
	must(l.t, l.tryLogin())
	return l.working()
}

func (l *lab) working() *Transport {
	l.t.Helper()
	tr := l.client(nil).Transport(l.target)
	must(l.t, call(l.t.Context(), tr))
	return tr
}

// call makes a request that needs the given scopes, and checks that its body arrived.
func call(ctx context.Context, tr *Transport, need ...string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, tr.s.URL, strings.NewReader("ping"))
	if err != nil {
		return err
	}
	req.Header.Set("Need", strings.Join(need, " "))
	resp, err := tr.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); string(body) != "ping" {
		return fmt.Errorf("HTTP %d: %s", resp.StatusCode, body)
	}
	return nil
}

// faultyStore counts reads, and fails while it is down. While it is full, only writes fail.
type faultyStore struct {
	Store
	down, full atomic.Bool
	loads      atomic.Int32
}

var errStoreDown = errors.New("the store is down")

func (s *faultyStore) Load(ctx context.Context, key string) ([]byte, error) {
	s.loads.Add(1)
	if s.down.Load() {
		return nil, errStoreDown
	}
	return s.Store.Load(ctx, key)
}

func (s *faultyStore) Swap(ctx context.Context, c *Change) (bool, error) {
	if s.down.Load() || s.full.Load() {
		return false, errStoreDown
	}
	return s.Store.Swap(ctx, c)
}

func (l *lab) stored() []byte {
	data, err := l.store.Store.Load(l.t.Context(), NewClient(nil).Transport(l.target).s.e.key)
	must(l.t, err)
	return data
}

// age rewrites the stored token as if it had only the given time left of an hour.
func (l *lab) age(left time.Duration) {
	_, err := l.client(nil).Transport(l.target).s.store().update(l.t.Context(), func(r *record) *record {
		next, t := *r, *r.Token
		t.Expires = time.Now().Add(left)
		t.Issued, next.Token = t.Expires.Add(-time.Hour), &t
		return &next
	})
	must(l.t, err)
}

// gate holds the next requests of the token endpoint, after it has done its
// work, until release is called.
func (i *issuer) gate() (reached <-chan struct{}, release func()) {
	arrived, open := make(chan struct{}, 100), make(chan struct{})
	i.handle("/token", func(w http.ResponseWriter, r *http.Request) {
		i.token(w, r) // The response is buffered until the handler returns.
		arrived <- struct{}{}
		<-open
	})
	return arrived, sync.OnceFunc(func() { close(open) })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func wantIs(t testing.TB, err, want error) {
	t.Helper()
	var unsent interface{ NotSent() bool }
	if !errors.Is(err, want) || !errors.As(err, &unsent) || !unsent.NotSent() {
		t.Fatalf("got %v, want an unsent %v", err, want)
	}
}

func wantText(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func inParallel(t testing.TB, n int, f func(i int) error) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if err := f(i); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}
