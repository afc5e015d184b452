package client

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Check is the server's side of Header: it reports a call whose headers do not
// mirror its arguments. p may be nil.
func (p *ParamHeaders) Check(header http.Header, arguments json.RawMessage) error {
	if p == nil {
		return nil
	}
	for _, param := range p.params {
		value := rawjson.Get(arguments, param.path...)
		want, mirrored := headerText(value)
		got, present := HeaderValue(header, param.header)
		if n, err := strconv.ParseFloat(got, 64); err == nil && rawjson.IsNumber(value) {
			got = strconv.FormatFloat(n, 'f', -1, 64)
		}
		if mirrored && (!present || got != want) || !mirrored && header[param.header] != nil {
			return fmt.Errorf("the header %s does not match the argument %q", param.header, strings.Join(param.path, "."))
		}
	}
	return nil
}

// HeaderValue decodes one of the protocol's headers. It reports false for one that
// is absent, repeated or badly encoded.
func HeaderValue(header http.Header, name string) (string, bool) {
	values := header.Values(name)
	if len(values) != 1 || strings.ContainsFunc(values[0], func(r rune) bool { return r > '~' }) {
		return "", false
	}
	rest, opened := strings.CutPrefix(values[0], "=?base64?")
	encoded, closed := strings.CutSuffix(rest, "?=")
	if !opened || !closed {
		return values[0], true
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	return string(decoded), err == nil
}
