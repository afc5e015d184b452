package mcpruntime

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	anyObjectSchema  = `{"type":"object"}`
	maxToolNameBytes = 1024
	maxListProblems  = 100
)

// toolDef is one tool as its server listed it. It is immutable, and shared by
// every Session on the connection.
type toolDef struct {
	name, title, description       string
	raw, schema, annotations, meta json.RawMessage
	hints                          hints
	needsTask                      bool // execution.taskSupport is "required"
	headers                        *client.ParamHeaders

	digestOnce sync.Once
	digest     digest
}

// sum digests the definition: whatever its key order and spacing, unless it is huge.
func (d *toolDef) sum() digest {
	d.digestOnce.Do(func() {
		if len(d.raw) > rawjson.CanonicalLimit {
			d.digest = digester(d.raw).sum()
		} else {
			d.digest = digester(rawjson.Canonical(d.raw)).sum()
		}
	})
	return d.digest
}

// toolList is a server's tools, sorted by name. It is immutable once published.
type toolList struct {
	serial   uint64 // stands for tools and problems in a view's key
	tools    []*toolDef
	problems []string
	fetched  time.Time
	ttl      time.Duration
	partial  bool // a page could not be read
}

// orSame returns a list that shares old's identity if nothing changed, so that
// catalogs built from old stay valid.
func (l *toolList) orSame(old *toolList) *toolList {
	if old != nil && slices.Equal(l.problems, old.problems) &&
		slices.EqualFunc(l.tools, old.tools, func(a, b *toolDef) bool {
			return bytes.Equal(a.raw, b.raw) && (a.headers == nil) == (b.headers == nil) // Only a modern HTTP server's have headers.
		}) {
		l.serial, l.tools = old.serial, old.tools
	}
	return l
}

// listBuilder gathers the pages of a tool list.
type listBuilder struct {
	list     toolList
	seen     map[string]struct{}
	maxTools int
	full     bool
	overHTTP bool // x-mcp-header applies
}

// addPage adds a JSON array of tools, and sets full if they did not all fit.
func (b *listBuilder) addPage(tools *rawjson.Reader) {
	if b.seen == nil {
		b.seen = map[string]struct{}{}
	}
	for range tools.Elements() {
		if b.full {
			continue
		}
		def, err := parseTool(tools, b.overHTTP)
		if _, repeated := b.seen[def.name]; repeated {
			continue
		}
		switch {
		case err != nil && def.name == "":
			b.problem("a tool was left out: %v", err)
		case err != nil:
			b.problem("tool %q was left out: %v", def.name, err)
		case len(b.list.tools) == b.maxTools:
			b.list.problems = append(b.list.problems, fmt.Sprintf("only its first %d tools were read; raise Limits.Tools", b.maxTools))
			b.full = true
		default:
			b.seen[def.name] = struct{}{}
			b.list.tools = append(b.list.tools, def)
		}
	}
}

func (b *listBuilder) problem(format string, args ...any) {
	if len(b.list.problems) < maxListProblems {
		b.list.problems = append(b.list.problems, fmt.Sprintf(format, args...))
	}
}

func (b *listBuilder) finish(serial uint64) *toolList {
	list := b.list
	list.serial, list.fetched = serial, time.Now()
	slices.SortFunc(list.tools, func(a, b *toolDef) int { return cmp.Compare(a.name, b.name) })
	return &list
}

// parseTool reads one definition. A null field counts as absent. The name is
// set, if there is a usable one, even when the tool is refused.
func parseTool(r *rawjson.Reader, overHTTP bool) (*toolDef, error) {
	def := &toolDef{}
	var err error
	text := func(key string, value json.RawMessage) string {
		s, ok := rawjson.String(value)
		if !ok {
			err = fmt.Errorf("its %s is not a string", key)
		}
		return s
	}
	object := func(key string, value json.RawMessage) json.RawMessage {
		if !rawjson.IsObject(value) {
			err = fmt.Errorf("its %s is not an object", key)
		}
		return value
	}
	field := func(key string, value json.RawMessage) {
		switch key {
		case "name":
			def.name = text(key, value)
		case "title":
			def.title = text(key, value)
		case "description":
			def.description = text(key, value)
		case "inputSchema":
			def.schema = object(key, value)
		case "annotations":
			def.annotations = object(key, value)
		case "_meta":
			def.meta = object(key, value)
		case "execution":
			def.needsTask = stringAt(value, "taskSupport") == "required"
		}
	}
	def.raw = r.Read(func() {
		for key := range r.Members() {
			if value := r.Value(); !rawjson.IsNull(value) {
				field(key, value)
			}
		}
	})
	switch {
	case len(def.name) > maxToolNameBytes:
		def.name = ""
		return def, fmt.Errorf("its name is longer than %d bytes", maxToolNameBytes)
	case err != nil:
		return def, err
	case def.name == "":
		return def, errors.New("it has no name")
	case def.schema == nil:
		def.schema = json.RawMessage(anyObjectSchema)
	}
	if def.annotations != nil {
		def.hints = readHints(def.annotations)
		if def.title == "" {
			def.title = stringAt(def.annotations, "title")
		}
	}
	if overHTTP {
		def.headers, err = client.ParseParamHeaders(def.schema)
	}
	return def, err
}

// stringAt returns the string at a path, or "".
func stringAt(obj json.RawMessage, path ...string) string {
	s, _ := rawjson.String(rawjson.Get(obj, path...))
	return s
}

// boolAt reports whether the value at a path is true.
func boolAt(obj json.RawMessage, path ...string) bool {
	b, _ := rawjson.Bool(rawjson.Get(obj, path...))
	return b
}

// millis reads a JSON number of milliseconds, up to a day. Anything else is zero.
func millis(value json.RawMessage) time.Duration {
	var ms float64
	if value == nil || json.Unmarshal(value, &ms) != nil || ms <= 0 {
		return 0
	}
	return time.Duration(min(ms, 24*3600*1000) * float64(time.Millisecond))
}
