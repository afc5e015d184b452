package main

import (
	"embed"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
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
	mux.Handle("POST /api/calls", s.forUser(s.call))
	mux.Handle("POST /api/calls/{call}/answers/{question}", s.forUser(s.answer))
	mux.Handle("POST /api/calls/{call}/cancel", s.forUser(s.cancel))
	mux.Handle("POST /api/approvals/{approval}/revoke", s.forUser(s.revoke))
	mux.Handle("POST /api/servers/{server}/login", s.forUser(s.login))
	mux.Handle("POST /api/servers/{server}/logout", s.forUser(s.logout))
	mux.Handle("POST /api/servers/{server}/reconnect", s.forUser(s.reconnect))
	mux.HandleFunc("GET /callback/{server}", s.callback)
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

// conversationFor returns the conversation of the request's user. Nothing else
// that a browser sends has a say in whose it is.
func (s *site) conversationFor(r *http.Request) (*conversation, error) {
	tenant := tenantOf(r)
	if tenant == "" {
		return nil, errSignedOut
	}
	return s.conversationOf(r.Context(), tenant)
}

// forUser gives a handler its conversation, and puts its error in a person's words.
func (s *site) forUser(handle func(http.ResponseWriter, *http.Request, *conversation) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, err := s.conversationFor(r)
		if err == nil {
			err = handle(w, r, c)
		}
		if err == nil || r.Context().Err() != nil {
			return
		}
		shown := forPerson(err)
		if shown == errUnavailable {
			s.log.Warn("a request failed", "route", r.Pattern, "error", err)
		}
		http.Error(w, shown.message, shown.status)
	})
}

func reply[T any](w http.ResponseWriter, body T) error {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(body)
}
