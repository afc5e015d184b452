package transport

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"sync"
	"sync/atomic"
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
	req := http.Request{Header: header}
	for _, cookie := range c.jar.Load().Cookies(u) {
		req.AddCookie(cookie)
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
	for _, cookie := range resp.Cookies() {
		id := cookieID{cookie.Name, cookie.Domain, cookie.Path}
		if len(cookie.Raw) <= maxCookieBytes && (c.kept[id] || len(c.kept) < maxCookies) {
			c.kept[id] = true
			c.jar.Load().SetCookies(u, []*http.Cookie{cookie})
		}
	}
}
