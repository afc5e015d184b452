package main

import (
	"embed"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

//go:embed static
var static embed.FS

// contentPolicy allows only the site's own files. With Trusted Types the browser
// also refuses to turn a string into markup, should the script ever try.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

type site struct {
	*host
	public *url.URL
}

func newSite(h *host, public *url.URL) http.Handler {
	s := &site{h, public}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.page)
	mux.Handle("GET /static/{file}", http.FileServerFS(static))
	mux.Handle("GET /api/state", s.forUser(s.state))
	mux.Handle("POST /api/call", s.forUser(s.call))
	mux.Handle("POST /api/answer", s.forUser(s.answer))
	mux.Handle("POST /api/approvals/{id}/revoke", s.forUser(s.revoke))
	mux.Handle("POST /api/servers/{server}/login", s.forUser(s.login))
	mux.Handle("POST /api/servers/{server}/logout", s.forUser(s.logout))
	mux.Handle("POST /api/servers/{server}/reconnect", s.forUser(s.reconnect))
	mux.Handle("GET /callback/{server}", s.forUser(s.callback))
	return s.guard(http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, 1<<20)))
}

// guard sets the security headers, and answers under one name only, so that
// another site cannot reach the service by pointing its own name at it.
func (s *site) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		if !strings.EqualFold(r.Host, s.public.Host) {
			http.Error(w, "This service is at "+s.public.String()+". To give it another name, start it with -url.", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *site) page(w http.ResponseWriter, r *http.Request) {
	if tenantOf(r) == "" {
		signIn(w, s.public.Scheme == "https")
	}
	http.ServeFileFS(w, r, static, "static/index.html")
}

// forUser gives a handler the conversation of the request's user. Nothing else
// that a browser sends has a say in whose it is.
func (s *site) forUser(handle func(http.ResponseWriter, *http.Request, *conversation) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tenant := tenantOf(r)
		if tenant == "" {
			http.Error(w, "You are not signed in. Reload the page.", http.StatusUnauthorized)
			return
		}
		c, err := s.conversationOf(r.Context(), tenant)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else if err := handle(w, r, c); err != nil {
			http.Error(w, err.Error(), statusOf(err))
		}
	})
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, mcpruntime.ErrNotFound), errors.Is(err, elicitation.ErrNotOpen):
		return http.StatusNotFound
	case errors.Is(err, mcpruntime.ErrClosed), errors.Is(err, mcpruntime.ErrUnavailable):
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

func reply[T any](w http.ResponseWriter, body T) error {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(body)
}
