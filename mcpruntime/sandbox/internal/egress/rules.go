package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/netreach"
)

// A destination is a host in its one spelling, and a port. As a pattern its host
// may be "*" or "*.NAME", and port 0 is any.
type destination struct {
	host string
	port uint16
}

// A name's last label begins with a letter, so no resolver takes it for a number.
// It is matched before it is put in lower case, which turns some other letters into ASCII.
var hostName = regexp.MustCompile(`^([\w-]+\.)*[A-Za-z_][\w-]*$`)

const maxNameBytes = 253

var errNoHost = errors.New(`write HOST, HOST:PORT or *.HOST, with no scheme or path, and an international name in its "xn--" form`)

func parse(s string, pattern bool) (d destination, err error) {
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(s, "["), "]")
	} else if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return d, errNoHost
	} else {
		d.port = uint16(n)
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		d.host = addr.Unmap().String()
		return d, nil
	}
	host = strings.TrimSuffix(host, ".")
	wildcard := host == "*" || hostName.MatchString(strings.TrimPrefix(host, "*."))
	if valid := hostName.MatchString(host) || pattern && wildcard; !valid || len(host) > maxNameBytes {
		return d, errNoHost
	}
	d.host = strings.ToLower(host)
	return d, nil
}

// destinationOf returns where an http or https URL leads.
func destinationOf(u *url.URL) (destination, error) {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return parse(net.JoinHostPort(u.Hostname(), port), false)
}

func (d destination) String() string { return net.JoinHostPort(d.host, strconv.Itoa(int(d.port))) }

func (d destination) matches(pattern destination) bool {
	suffix, wild := strings.CutPrefix(pattern.host, "*")
	return (pattern.port == 0 || pattern.port == d.port) && (pattern.host == d.host || wild && strings.HasSuffix(d.host, suffix))
}

// Rules say where a server may connect.
type Rules struct {
	allowed, denied []destination
	// anyAddress holds the names that are allowed whatever they resolve to.
	anyAddress []destination
}

// NewRules reads patterns: HOST, HOST:PORT, *.HOST for its subdomains, or *.
func NewRules(allowed, denied []string) (*Rules, error) {
	var r Rules
	var allowErr, denyErr error
	r.allowed, allowErr = parseAll("allowedDomains", allowed)
	r.denied, denyErr = parseAll("deniedDomains", denied)
	return &r, errors.Join(allowErr, denyErr)
}

func parseAll(key string, patterns []string) (list []destination, _ error) {
	for i, pattern := range patterns {
		d, err := parse(strings.TrimSpace(pattern), true)
		if err != nil { // A URL may hold a password, so it is not quoted.
			return nil, fmt.Errorf("item %d of sandbox.network.%s: %w", i+1, key, err)
		}
		list = append(list, d)
	}
	return list, nil
}

// AllowRegistry adds the host and port of a URL, if it has them, at any address.
// A denial still beats it.
func (r *Rules) AllowRegistry(u *url.URL) {
	if d, err := destinationOf(u); err == nil {
		r.allowed, r.anyAddress = append(r.allowed, d), append(r.anyAddress, d)
	}
}

// A Refusal is a connection that the rules do not allow.
type Refusal struct {
	// Address is HOST:PORT. It holds only letters, digits and "._-:[]".
	Address string
	// Advice says why, and names the key that would allow it.
	Advice string
}

func (r *Refusal) Error() string { return "the sandbox refused " + r.Address + ": " + r.Advice }

// checkName decides before any lookup, since a lookup alone can carry data out.
func (r *Rules) checkName(d destination) error {
	switch {
	case slices.ContainsFunc(r.denied, d.matches):
		return &Refusal{d.String(), "to allow it, take it out of sandbox.network.deniedDomains"}
	case slices.ContainsFunc(r.allowed, d.matches):
		return nil
	case d.host == "localhost": // The name alone would be refused again, for its address.
		return &Refusal{d.String(), fmt.Sprintf("to allow it, add %q and %q to sandbox.network.allowedDomains", d, destination{"127.0.0.1", d.port})}
	}
	return &Refusal{d.String(), fmt.Sprintf("to allow it, add %q to sandbox.network.allowedDomains", d)}
}

// checkAddress decides on an address that an allowed name resolved to.
func (r *Rules) checkAddress(d destination, addr netip.Addr) error {
	resolved := destination{addr.Unmap().WithZone("").String(), d.port}
	exact := func(pattern destination) bool { return pattern.host == resolved.host && resolved.matches(pattern) }
	switch {
	case slices.ContainsFunc(r.denied, exact):
		return &Refusal{d.String(), fmt.Sprintf("it is at %s; to allow it, take that out of sandbox.network.deniedDomains", resolved.host)}
	case netreach.Of(addr) != netreach.Public && !slices.ContainsFunc(r.allowed, exact) && !slices.Contains(r.anyAddress, d):
		return &Refusal{d.String(), fmt.Sprintf("it is at a private address; to allow it, add %q to sandbox.network.allowedDomains", resolved)}
	}
	return nil
}
