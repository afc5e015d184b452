package proxy

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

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

// isWebURL reports whether a client may fetch a URI by itself. Such a URI means the same
// to all servers, and with a server's name in it would lead to another site.
func isWebURL(uri string) bool {
	scheme, _ := splitScheme(uri)
	return strings.EqualFold(scheme, "https://") || strings.EqualFold(scheme, "http://")
}

func qualifyURI(server, uri string) string {
	if isWebURL(uri) {
		return uri
	}
	scheme, rest := splitScheme(uri)
	return scheme + uriTag(server) + rest
}

func unqualifyURI(server, uri string) (own string, ok bool) {
	scheme, rest := splitScheme(uri)
	rest, ok = strings.CutPrefix(rest, uriTag(server))
	return scheme + rest, ok && !isWebURL(uri)
}

// isQualified reports whether a server's own URI could pass for another server's.
func isQualified(uri string) bool {
	_, rest := splitScheme(uri)
	return strings.HasPrefix(rest, uriMark)
}

// rewriteURIs changes the URIs wherever the protocol has them: in contents, links and
// embedded resources, and those of widgets in _meta.
func rewriteURIs(value json.RawMessage, rename func(string) string) json.RawMessage {
	uri := func(quoted json.RawMessage) json.RawMessage {
		if old, ok := rawjson.String(quoted); ok {
			return rawjson.Quote(rename(old))
		}
		return quoted
	}
	resource := func(obj json.RawMessage) json.RawMessage { return edit(obj, "uri", uri) }
	block := func(obj json.RawMessage) json.RawMessage { return edit(resource(obj), "resource", resource) }
	widgets := func(obj json.RawMessage) json.RawMessage {
		for key, quoted := range rawjson.Members(obj) {
			if s, _ := rawjson.String(quoted); strings.HasPrefix(s, "ui://") {
				obj = rawjson.Set(obj, key, uri(quoted))
			}
		}
		return obj
	}
	value = editEach(editEach(value, "contents", resource), "content", block)
	value = editEach(value, "messages", func(message json.RawMessage) json.RawMessage { return edit(message, "content", block) })
	return edit(value, "_meta", func(meta json.RawMessage) json.RawMessage { return edit(widgets(meta), "ui", widgets) })
}
