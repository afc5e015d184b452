//go:build (linux && (386 || amd64 || arm || arm64 || loong64 || ppc64le || riscv64 || s390x)) || ((darwin || freebsd || windows) && (amd64 || arm64))

package engine

import (
	_ "embed" // for the JavaScript
	"encoding/base64"
	"encoding/json"
	"errors"
	"sync"
	_ "time/tzdata" // A worker can open no file.

	"github.com/nlnwa/whatwg-url/url"
	"golang.org/x/text/collate"
	"golang.org/x/text/language"
	"modernc.org/quickjs/intl"
)

//go:embed web.js
var webSource string

var webBytecode = compileOnce(webSource)

// load is the prelude's hostLoad(group), which defines the globals that few scripts use.
func (s *script) load(args []any) (any, error) {
	if len(args) == 1 && args[0] == "intl" {
		return nil, intl.Register(s.vm, intl.TimeZone("UTC"))
	}
	web, err := webBytecode()
	err = errors.Join(err, s.vm.RegisterFunc("hostURL", changeURL, false), s.vm.RegisterFunc("hostDecode", decodeUTF8, false))
	if err == nil {
		_, err = s.vm.EvalBytecode(web)
	}
	return nil, err
}

var english = sync.OnceValue(func() *collate.Collator { return collate.New(language.English) })

func compareStrings(a, b string) int { return english().CompareString(a, b) }

// decodeUTF8 leaves it to the engine to replace what is not UTF-8.
func decodeUTF8(encoded string) string {
	text, _ := base64.StdEncoding.DecodeString(encoded)
	return string(text)
}

// changeURL parses a URL, sets a part of it or resolves a "reference" against it,
// and returns its parts as JSON. It returns "" for an invalid one.
func changeURL(href, part, value string) string {
	const maxBytes = 2 << 20 // The parser's memory is not the engine's, and has no limit.
	if len(href)+len(value) > maxBytes {
		return ""
	}
	u, err := url.Parse(href)
	switch {
	case err != nil:
	case part == "reference":
		u, err = u.Parse(value)
	case part == "href":
		u, err = url.Parse(value)
	}
	if err != nil {
		return ""
	}
	if set := map[string]func(string){
		"protocol": u.SetProtocol, "username": u.SetUsername, "password": u.SetPassword, "host": u.SetHost,
		"hostname": u.SetHostname, "port": u.SetPort, "pathname": u.SetPathname, "search": u.SetSearch, "hash": u.SetHash,
	}[part]; set != nil {
		set(value)
	}
	parts, _ := json.Marshal(map[string]string{
		"href": u.Href(false), "protocol": u.Protocol(), "username": u.Username(), "password": u.Password(), "host": u.Host(),
		"hostname": u.Hostname(), "port": u.Port(), "pathname": u.Pathname(), "search": u.Search(), "hash": u.Hash(),
	})
	return string(parts)
}
