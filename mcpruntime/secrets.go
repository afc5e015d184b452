package mcpruntime

import (
	"cmp"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const (
	// A shorter value under an innocent name is taken for a setting, since
	// masking "true" or "8080" would garble every message.
	minSecret      = 8
	minNamedSecret = 4
	maxRotating    = 16
)

// secrets masks a server's credentials in text that the server or the network
// hands back, before it reaches an error or a log.
type secrets struct {
	mu       sync.Mutex
	fixed    []string
	rotating []string // the latest values of the host's functions
}

func (s *secrets) learn(server *Server) {
	keep := func(name, value string) {
		if len(value) >= minNamedSecret && looksSecret(name) || len(value) >= minSecret && !filepath.IsAbs(value) {
			s.fixed = append(s.fixed, value)
		}
	}
	keepFromURL := func(raw string) {
		u, err := url.Parse(raw)
		if err != nil || u.Host == "" {
			return
		}
		password, _ := u.User.Password()
		keep("password", password)
		for name, values := range u.Query() {
			for _, v := range values {
				keep(name, v)
				keep(name, url.QueryEscape(v))
			}
		}
	}
	if p := server.Stdio; p != nil {
		for name, value := range p.Env {
			keep(name, value)
			keepFromURL(value)
		}
		for i, arg := range p.Args {
			keepFromURL(arg)
			if name, value, ok := strings.Cut(arg, "="); ok && looksSecret(name) {
				keep(name, value)
			} else if name, value, ok := strings.Cut(arg, ":"); ok && looksSecret(name) && !strings.Contains(name, "/") {
				keep(name, credentialOf(value)) // A header, as a proxy such as mcp-remote takes it.
			} else if i > 0 && strings.HasPrefix(p.Args[i-1], "-") && looksSecret(p.Args[i-1]) {
				keep(p.Args[i-1], arg)
			}
		}
	}
	if h := server.HTTP; h != nil {
		keepFromURL(h.URL)
		for name, values := range h.Header {
			for _, v := range values {
				keep(name, credentialOf(v))
				if cookies, err := http.ParseCookie(v); err == nil && http.CanonicalHeaderKey(name) == "Cookie" {
					for _, cookie := range cookies {
						keep(cookie.Name, cookie.Value)
					}
				}
			}
		}
	}
}

// credentialOf strips a scheme such as "Bearer " from a header's value.
func credentialOf(value string) string { return value[strings.LastIndexByte(value, ' ')+1:] }

func looksSecret(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"key", "token", "secret", "pass", "auth", "credential", "cookie"},
		func(word string) bool { return strings.Contains(name, word) })
}

func (s *secrets) learnHeader(header http.Header) {
	for _, values := range header {
		for _, v := range values {
			s.add(credentialOf(v))
		}
	}
}

func (s *secrets) add(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(value) >= minSecret { // A value that is still in use moves to the end, and so is never dropped.
		s.rotating = slices.DeleteFunc(s.rotating, func(v string) bool { return v == value })
		s.rotating = append(s.rotating[max(0, len(s.rotating)+1-maxRotating):], value)
	}
}

func (s *secrets) mask(text string) string {
	s.mu.Lock()
	values := slices.Concat(s.fixed, s.rotating)
	s.mu.Unlock()
	// Longest first, so that a secret which contains another is masked whole.
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, v := range values {
		text = strings.ReplaceAll(text, v, "[redacted]")
	}
	return text
}
