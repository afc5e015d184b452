package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// These bound one server's list.
const (
	maxListPages = 1000
	maxListBytes = 32 << 20
)

// listKind is one of the lists that a server has besides its tools.
type listKind struct {
	method, capability string
	member, id         string // of the result, and of each item
	changed            string // the notification
}

var (
	promptList   = &listKind{"prompts/list", "prompts", "prompts", "name", promptsChanged}
	resourceList = &listKind{"resources/list", "resources", "resources", "uri", resourcesChanged}
	templateList = &listKind{"resources/templates/list", "resources", "resourceTemplates", "uriTemplate", resourcesChanged}
)

// list is one server's list of one kind. It does not change.
type list struct {
	server string
	items  []item
	ids    map[string]bool
}

// fill reads every page. What came before a failure stays.
func (l *list) fill(ctx context.Context, s *mcpruntime.Session, kind *listKind) error {
	var params json.RawMessage
	cursors, size := map[string]bool{}, 0
	for len(cursors) < maxListPages && size < maxListBytes {
		page, err := s.Request(ctx, &mcpruntime.Request{Server: l.server, Method: kind.method, Params: params})
		if err != nil {
			return err
		}
		for raw := range rawjson.Elements(rawjson.Get(page, kind.member)) {
			if next := (item{id: rawjson.StringAt(raw, kind.id), raw: raw}); next.id != "" && !l.ids[next.id] {
				if kind == templateList {
					next.pattern = templatePattern(next.id)
				}
				l.items, l.ids[next.id] = append(l.items, next), true
			}
		}
		cursor := rawjson.StringAt(page, "nextCursor")
		if cursor == "" || cursors[cursor] {
			return nil
		}
		cursors[cursor], size, params = true, size+len(page), object(text("cursor", cursor))
	}
	return fmt.Errorf("server %q: %s has more than %d pages or %d MiB", l.server, kind.method, maxListPages, maxListBytes>>20)
}

// item is one prompt, resource or template.
type item struct {
	id      string
	raw     json.RawMessage
	pattern *regexp.Regexp // what a template matches, or nil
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
