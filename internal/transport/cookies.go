package transport

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
)

// The limits are the least that RFC 6265 asks of a browser.
const (
	maxCookies     = 50
	maxCookieBytes = 4096
)

// cookies holds one connection's cookies, in memory. A load balancer uses them to
// send a session's requests to one node. A nil *cookies keeps none.
type cookies struct {
	jar atomic.Pointer[cookiejar.Jar] // nil until the server sets one

	mu   sync.Mutex
	kept map[cookieID]bool
}

type cookieID struct{ name, domain, path string }

// add sets the Cookie header of a request to u.
func (c *cookies) add(u *url.URL, header http.Header) {
	if c == nil || c.jar.Load() == nil {
		return
	}
	delete(header, "Cookie") // from before a redirect
	var pairs []string
	for _, cookie := range c.jar.Load().Cookies(u) {
		value, _ := url.QueryUnescape(cookie.Value) // parseCookie escaped it.
		pairs = append(pairs, cookie.Name+"="+value)
	}
	if pairs != nil {
		header.Set("Cookie", strings.Join(pairs, "; "))
	}
}

// keep takes the cookies that a response from u sets.
func (c *cookies) keep(u *url.URL, resp *http.Response) {
	if c == nil || resp.Header["Set-Cookie"] == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kept == nil {
		jar, _ := cookiejar.New(nil) // It cannot fail.
		c.jar.Store(jar)
		c.kept = map[cookieID]bool{}
	}
	for _, line := range resp.Header["Set-Cookie"] {
		cookie, ok := parseCookie(line)
		if !ok {
			continue
		}
		id := cookieID{cookie.Name, cookie.Domain, cookie.Path}
		if c.kept[id] || len(c.kept) < maxCookies {
			c.kept[id] = true
			c.jar.Load().SetCookies(u, []*http.Cookie{cookie})
		}
	}
}

// parseCookie reads a Set-Cookie line, and escapes its value: net/http refuses
// quotes and other bytes that a browser returns as they came.
func parseCookie(line string) (*http.Cookie, bool) {
	pair, attributes, _ := strings.Cut(line, ";")
	name, value, ok := strings.Cut(pair, "=")
	value = strings.Trim(value, " \t")
	if !ok || len(line) > maxCookieBytes || strings.ContainsFunc(value, unicode.IsControl) {
		return nil, false
	}
	cookie, err := http.ParseSetCookie(name + "=" + url.QueryEscape(value) + ";" + attributes)
	return cookie, err == nil
}
