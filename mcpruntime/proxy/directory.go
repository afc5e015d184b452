package proxy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/yosida95/uritemplate/v3"
)

// directory says which server a URI belongs to, and how the client must spell it.
type directory struct {
	resources, templates []*list // by server
	links                *links
	plain                bool
}

// owners returns the servers that list a URI or a template. Failing that it returns
// those with a template for it, and then the one that has linked to it.
func (d *directory) owners(uri string) (servers []string) {
	for _, l := range slices.Concat(d.resources, d.templates) {
		if l.ids[uri] && !slices.Contains(servers, l.server) {
			servers = append(servers, l.server)
		}
	}
	if servers != nil {
		return servers
	}
	for _, l := range d.templates {
		if slices.ContainsFunc(l.items, func(it item) bool { return it.matches(uri) }) {
			servers = append(servers, l.server)
		}
	}
	if server := d.links.server(uri); servers == nil && server != "" {
		return []string{server}
	}
	return servers
}

// mayHave reports whether a server uses a URI's scheme, or has listed nothing to tell by.
func (d *directory) mayHave(server, uri string) bool {
	scheme, _, _ := strings.Cut(uri, ":")
	listed := false
	for _, l := range slices.Concat(d.resources, d.templates) {
		if l.server != server {
			continue
		}
		if listed = listed || len(l.items) > 0; slices.ContainsFunc(l.items, func(it item) bool { return strings.HasPrefix(it.id, scheme+":") }) {
			return true
		}
	}
	return !listed
}

// clientURI returns a server's URI as it is, if that leads back to the server alone.
func (d *directory) clientURI(server, uri string) string {
	owners := d.owners(uri)
	if owners == nil {
		owners = []string{d.links.add(server, uri)}
	}
	if d.plain || slices.Equal(owners, []string{server}) && !isQualified(uri) {
		return uri
	}
	return qualifyURI(server, uri)
}

// clientTemplate returns a server's template as it is, unless another's overlaps it.
func (d *directory) clientTemplate(server, template string) string {
	own := item{id: template, pattern: templatePattern(template)}
	overlaps := func(other item) bool {
		return other.id == template || other.matches(own.sample()) || own.matches(other.sample())
	}
	clashes := slices.ContainsFunc(d.templates, func(l *list) bool { return l.server != server && slices.ContainsFunc(l.items, overlaps) })
	if d.plain || !clashes && !isQualified(template) {
		return template
	}
	return qualifyURI(server, template)
}

// templatePattern returns nil for a template that is not valid.
func templatePattern(template string) *regexp.Regexp {
	parsed, err := uritemplate.New(template)
	if err != nil {
		return nil
	}
	return parsed.Regexp()
}

func (it item) matches(uri string) bool { return it.pattern != nil && it.pattern.MatchString(uri) }

// sample returns one URI that a template gives.
func (it item) sample() string {
	parsed, err := uritemplate.New(it.id)
	if err != nil {
		return it.id
	}
	values := uritemplate.Values{}
	for _, name := range parsed.Varnames() {
		values.Set(name, uritemplate.String("x"))
	}
	uri, _ := parsed.Expand(values) // Strings fit every kind of variable.
	return uri
}

// A URI that clashes gets its server's name after the scheme, which widgets and
// clients go by: file:///a becomes file://mcpmoor.docs//a. That works for templates too.

const uriMark = "mcpmoor."

var schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*:(//)?)?`)

func splitScheme(uri string) (scheme, rest string) {
	scheme = schemePattern.FindString(uri)
	return scheme, uri[len(scheme):]
}

// uriTag spells a server's name so that no parser of URLs changes it.
func uriTag(server string) string {
	tag := []byte(uriMark)
	for _, b := range []byte(server) {
		if 'a' <= b && b <= 'z' || '0' <= b && b <= '9' && len(tag) > len(uriMark) || b == '-' {
			tag = append(tag, b)
		} else {
			tag = fmt.Appendf(tag, "_%02x", b)
		}
	}
	return string(tag) + "/"
}

func qualifyURI(server, uri string) string {
	scheme, rest := splitScheme(uri)
	return scheme + uriTag(server) + rest
}

func unqualifyURI(server, uri string) (own string, ok bool) {
	scheme, rest := splitScheme(uri)
	rest, ok = strings.CutPrefix(rest, uriTag(server))
	return scheme + rest, ok
}

// isQualified reports whether a server's own URI could pass for another server's.
func isQualified(uri string) bool {
	_, rest := splitScheme(uri)
	return strings.HasPrefix(rest, uriMark)
}

// links remembers who first gave out each URI that no list has.
type links struct {
	mu      sync.Mutex
	servers map[string]string
	bytes   int
}

// add returns the server that the URI now belongs to. Once there are too many it
// belongs to none, so the client gets it with its server's name.
func (l *links) add(server, uri string) string {
	const maxBytes, overhead = 1 << 20, 64
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.servers == nil {
		l.servers = map[string]string{}
	}
	if l.servers[uri] == "" && l.bytes+len(uri) < maxBytes {
		l.servers[uri], l.bytes = server, l.bytes+len(uri)+overhead
	}
	return l.servers[uri]
}

func (l *links) server(uri string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.servers[uri]
}
