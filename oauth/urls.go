package oauth

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// parseHTTP parses an absolute http or https URL. Its errors do not repeat the
// text, which may hold a key.
func parseHTTP(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil {
		return nil, errors.New("the URL is malformed")
	}
	if u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("the URL is not an absolute http or https one")
	}
	return u, nil
}

// endsInNumber matches a host that browsers and proxies read as an IPv4 address,
// such as 127.1. The address rule would take it for a name.
var endsInNumber = regexp.MustCompile(`(?i)(^|\.)(\d+|0x[0-9a-f]*)\.?$`)

// parseSecure parses a URL that takes part in a login.
func parseSecure(raw string) (*url.URL, error) {
	u, err := parseHTTP(raw)
	if err != nil {
		return nil, err
	}
	if u.User != nil || u.Fragment != "" {
		return nil, fmt.Errorf("%s has a user name or a fragment", display(u))
	}
	if _, literal := literalAddress(u.Hostname()); !literal && endsInNumber.MatchString(u.Hostname()) {
		return nil, fmt.Errorf("%s must give its address in the standard form", display(u))
	}
	return u, checkSecure(u)
}

func checkSecure(u *url.URL) error {
	if u.Scheme == "https" || u.Scheme == "http" && isLoopbackHost(u.Hostname()) {
		return nil
	}
	return fmt.Errorf("%s must use https: plain http is allowed on loopback only", display(u))
}

func isLoopbackHost(host string) bool {
	addr, ok := literalAddress(host)
	return ok && addr.IsLoopback()
}

// literalAddress returns the address that host stands for without a lookup.
func literalAddress(host string) (netip.Addr, bool) {
	if name := strings.ToLower(host); name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	addr, err := netip.ParseAddr(host)
	return addr.Unmap(), err == nil
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && (a.Host == b.Host || strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b))
}

// shareOrigin is sameOrigin for URLs that may be malformed.
func shareOrigin(a, b string) bool {
	first, errFirst := parseHTTP(a)
	second, errSecond := parseHTTP(b)
	return errFirst == nil && errSecond == nil && sameOrigin(first, second)
}

func port(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "https":
		return "443"
	}
	return "80"
}

func origin(u *url.URL) string { return u.Scheme + "://" + u.Host }

// bare returns u without its user, query and fragment, any of which may hold a key.
func bare(u *url.URL) string { return origin(u) + u.EscapedPath() }

func display(u *url.URL) string { return quote(bare(u)) }

// covers reports whether a resource identifier names the endpoint, or a whole
// path segment above it on the same origin.
func covers(resource string, endpoint *url.URL) bool {
	r, err := parseHTTP(resource)
	if err != nil || r.User != nil || r.Fragment != "" || !sameOrigin(r, endpoint) {
		return false
	}
	if r.RawQuery != "" && r.RawQuery != endpoint.RawQuery {
		return false
	}
	return strings.HasPrefix(endpoint.EscapedPath()+"/", strings.TrimSuffix(r.EscapedPath(), "/")+"/")
}

// resourceMetadataURLs lists where a server's metadata may be, best first.
func resourceMetadataURLs(endpoint *url.URL) []string {
	root := origin(endpoint) + "/.well-known/oauth-protected-resource"
	path := endpoint.EscapedPath()
	trimmed := strings.TrimSuffix(path, "/")
	var query string
	if endpoint.RawQuery != "" {
		query = "?" + endpoint.RawQuery
	}
	if trimmed == "" {
		return union([]string{root + query, root})
	}
	return union([]string{root + path + query, root + trimmed + query, root + query, root})
}

// issuerMetadataURLs lists where an issuer's metadata may be, best first.
func issuerMetadataURLs(issuer *url.URL) []string {
	root, path := origin(issuer), strings.TrimSuffix(issuer.EscapedPath(), "/")
	return union([]string{
		root + "/.well-known/oauth-authorization-server" + path,
		root + "/.well-known/openid-configuration" + path,
		root + path + "/.well-known/openid-configuration",
	})
}

// union joins lists in order, without repeats or empty strings.
func union(lists ...[]string) []string {
	var all []string
	seen := map[string]bool{"": true}
	for _, list := range lists {
		for _, s := range list {
			if !seen[s] {
				seen[s] = true
				all = append(all, s)
			}
		}
	}
	return all
}
