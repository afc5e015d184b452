package oauth_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/mcpmoor/mcpmoor/oauth"
)

func ExampleClient_Transport() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()

	client := oauth.NewClient(nil)
	defer client.Close()
	transport := client.Transport(oauth.Target{Name: "docs", URL: server.URL})
	resp, err := (&http.Client{Transport: transport}).Get(server.URL)
	if err == nil {
		resp.Body.Close()
	}
	fmt.Println(errors.Is(err, oauth.ErrLoginRequired), transport.State())
	// Output: true not_logged_in
}

func ExampleClient_Login() {
	ctx, dir := context.Background(), "tokens"

	client := oauth.NewClient(&oauth.Options{Store: oauth.NewFileStore(dir), ClientName: "My Agent"})
	defer client.Close()
	target := oauth.Target{Name: "docs", URL: "https://mcp.example.com/mcp"}
	err := client.Login(ctx, target, &oauth.LoginOptions{
		Open: func(_ context.Context, url string) error {
			fmt.Println("Log in at", url)
			return nil
		},
	})
	if err != nil {
		log.Print(err)
	}
}

func ExampleClient_Begin() {
	client := oauth.NewClient(nil)
	defer client.Close()
	userOf := func(*http.Request) string { return "the user of the request's session cookie" }
	mux := http.NewServeMux()

	target := func(r *http.Request) oauth.Target {
		return oauth.Target{Tenant: userOf(r), Name: "docs", URL: "https://mcp.example.com/mcp"}
	}
	mux.HandleFunc("POST /login/docs", func(w http.ResponseWriter, r *http.Request) {
		url, err := client.Begin(r.Context(), target(r), &oauth.LoginOptions{
			RedirectURL: "https://app.example.com/callback/docs",
		})
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		http.Redirect(w, r, url, http.StatusSeeOther)
	})
	mux.HandleFunc("GET /callback/docs", func(w http.ResponseWriter, r *http.Request) {
		if err := client.Complete(r.Context(), target(r), r.URL.String()); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		http.Redirect(w, r, "/", http.StatusSeeOther)
	})
}

func ExampleConfig_workload() {
	config := &oauth.Config{
		Grant:  oauth.GrantWorkload,
		Issuer: "https://auth.example.com",
		Assertion: func(context.Context, *oauth.AssertionRequest) (string, error) {
			jwt, err := os.ReadFile("/var/run/secrets/tokens/mcp")
			return string(jwt), err
		},
	}
	fmt.Println(config.Validate())
	// Output: <nil>
}
