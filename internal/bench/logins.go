package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/mcpmoor/mcpmoor/oauth"
)

// storedLogins compares the CPU time of a service's login, with its logout, in
// file stores of two sizes. The issuer is in memory, so the store's share is as
// large as it can be.
func storedLogins(ctx context.Context, r *report) error {
	const rounds, perRound = 7, 40
	root, err := os.MkdirTemp("", "mcpmoor-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)

	sizes := [...]int{100, 10_000}
	var clients [len(sizes)]*oauth.Client
	for i, size := range sizes {
		dir := filepath.Join(root, fmt.Sprint(size))
		clients[i] = oauth.NewClient(&oauth.Options{Store: oauth.NewFileStore(dir)})
		defer clients[i].Close()
		if err := fillStore(ctx, clients[i], dir, size); err != nil {
			return err
		}
	}
	var times [len(sizes)][]time.Duration
	for range rounds {
		for i, client := range clients {
			began := processCPU()
			for range perRound {
				if err := logIn(ctx, client, "visitor"); err != nil {
					return err
				}
				if err := client.Logout(ctx, loginTarget("visitor")); err != nil {
					return err
				}
			}
			times[i] = append(times[i], (processCPU()-began)/perRound)
		}
	}
	ratio := medianRatio(times[1], times[0])
	fmt.Printf("CPU of a login in the file store: %v with 100 stored, %v with 10,000: %.1fx (at most 2)\n", rounded(median(times[0])), rounded(median(times[1])), ratio)
	r.expect(ratio <= 2, "a login with 10,000 stored costs %.1fx that with 100", ratio)
	return nil
}

// fillStore logs in once, and copies that login's file under other tenants' keys.
func fillStore(ctx context.Context, client *oauth.Client, dir string, logins int) error {
	if err := logIn(ctx, client, "first"); err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(dir, "login-*.oauth"))
	if err != nil || len(files) != 1 {
		return fmt.Errorf("one login made the files %q", files)
	}
	data, err := os.ReadFile(files[0])
	for i := 1; i < logins && err == nil; i++ {
		err = os.WriteFile(filepath.Join(dir, fmt.Sprintf("login-%064x.oauth", i)), data, 0o600)
	}
	return err
}

func logIn(ctx context.Context, client *oauth.Client, tenant string) error {
	const callback = "http://127.0.0.1/callback"
	address, err := client.Begin(ctx, loginTarget(tenant), &oauth.LoginOptions{RedirectURL: callback})
	if err != nil {
		return err
	}
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	return client.Complete(ctx, loginTarget(tenant), callback+"?code=c&state="+u.Query().Get("state"))
}

func loginTarget(tenant string) oauth.Target {
	return oauth.Target{Tenant: tenant, Name: "docs", URL: "http://127.0.0.1/mcp", Config: &oauth.Config{ClientID: "bench"}, Base: memoryIssuer{}}
}

// memoryIssuer is a server of revision 2025-03-26, which is its own issuer.
type memoryIssuer struct{}

func (memoryIssuer) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	switch req.URL.Path {
	case "/mcp":
		w.WriteHeader(http.StatusUnauthorized)
	case "/token":
		fmt.Fprint(w, `{"access_token":"access","refresh_token":"refresh","expires_in":3600}`)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	return w.Result(), nil
}
