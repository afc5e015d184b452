package toolargs

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// hostlessSchemes are those whose URLs may have a host and yet never reach it.
var hostlessSchemes = []string{"file", "javascript", "vbscript", "data", "blob", "unix"}

// numericLabel ends a host that resolvers take for an address, such as 0x7f.1.
var numericLabel = regexp.MustCompile(`^(\d+|0x[0-9a-f]*)$`)

// URL parses a URL whose host every parser reads alike, and returns that host
// as [Host] spells it.
func URL(text string) (u *url.URL, host string, ok bool) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme == "" || u.Host == "" || slices.Contains(hostlessSchemes, u.Scheme) {
		return nil, "", false
	}
	authority := text[len(u.Scheme)+len("://"):]
	if end := strings.IndexAny(authority, "/?#"); end >= 0 {
		authority = authority[:end]
	}
	if strings.Count(authority, "@") > 1 { // Parsers differ on which of them ends the user's name.
		return nil, "", false
	}
	host, ok = Host(u.Hostname())
	return u, host, ok
}

// Host returns a name in lower case and without a final dot, or an address in
// its usual form. A name that is not ASCII is refused, since clients map it to
// ASCII in different ways, and so is an address in an unusual form.
func Host(name string) (string, bool) {
	name = strings.TrimSuffix(name, ".")
	if strings.Contains(name, ":") {
		return address(name)
	}
	if strings.ContainsFunc(name, func(r rune) bool { return !isHostRune(r) }) {
		return "", false
	}
	name = strings.ToLower(name)
	last := name[strings.LastIndexByte(name, '.')+1:]
	if last == "" || name[0] == '.' || strings.Contains(name, "..") {
		return "", false
	}
	if last[0] <= '9' && numericLabel.MatchString(last) {
		return address(name)
	}
	return name, true
}

func address(text string) (string, bool) {
	a, err := netip.ParseAddr(text)
	return a.Unmap().String(), err == nil && a.Zone() == ""
}

func isHostRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '-' || r == '_'
}
