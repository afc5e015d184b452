package proxy

import (
	"slices"
	"strings"
	"sync"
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
		listed = listed || len(l.items) > 0
		if slices.ContainsFunc(l.items, func(it item) bool { return strings.HasPrefix(it.id, scheme+":") }) {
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

// clientTemplate returns a server's template as it is, unless it could give a URI that
// leads to another server.
func (d *directory) clientTemplate(server, template string) string {
	own := item{id: template, pattern: templatePattern(template)}
	sample := own.sample()
	inOthers := func(lists []*list, match func(item) bool) bool {
		return slices.ContainsFunc(lists, func(l *list) bool { return l.server != server && slices.ContainsFunc(l.items, match) })
	}
	overlaps := func(other item) bool {
		return other.id == template || other.matches(sample) || own.matches(other.sample())
	}
	gives := func(resource item) bool { return own.matches(resource.id) }
	if d.plain || !inOthers(d.templates, overlaps) && !inOthers(d.resources, gives) && !isQualified(template) {
		return template
	}
	return qualifyURI(server, template)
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
