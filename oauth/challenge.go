package oauth

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// maxScopes bounds what a server can make a login remember.
const maxScopes = 256

// A challenge is what a 401 or 403 says in WWW-Authenticate.
type challenge struct {
	metadataURL string
	scopes      []string
	code        string
	dpopOnly    bool // DPoP is offered and Bearer is not
	foreign     bool // only schemes other than OAuth's are offered
}

// quotedValue matches a parameter's quoted value, and whatever parts it from the
// next: many servers leave out the comma.
var quotedValue = regexp.MustCompile(`(=\s*"(?:[^"\\]|\\.)*")[\s,]*`)

func parseChallenge(header http.Header) *challenge {
	c := &challenge{}
	var bearer, dpop, other bool
	for _, line := range header.Values("WWW-Authenticate") {
		line = strings.TrimSuffix(quotedValue.ReplaceAllString(line, "$1, "), ", ")
		// A malformed line says nothing, and the well-known paths remain.
		parsed, _ := oauthex.ParseWWWAuthenticate([]string{line})
		for _, p := range parsed {
			switch p.Scheme {
			case "bearer":
				bearer = true
			case "dpop":
				dpop = true
			default:
				other = true
				continue
			}
			c.metadataURL = cmp.Or(c.metadataURL, p.Params["resource_metadata"])
			c.scopes = union(c.scopes, strings.Fields(p.Params["scope"]))
			c.code = cmp.Or(c.code, p.Params["error"])
		}
	}
	c.scopes = c.scopes[:min(len(c.scopes), maxScopes)]
	c.dpopOnly = dpop && !bearer
	c.foreign = other && !bearer && !dpop
	return c
}

// challengeOf returns resp's demand for OAuth, or nil if it is not one. A 403 is
// one only if it says what is wrong with the token, or where to get a first.
func challengeOf(resp *http.Response, sentToken bool) *challenge {
	if resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return nil
	}
	c := parseChallenge(resp.Header)
	if resp.StatusCode == http.StatusForbidden && sentToken && c.code == "" && !c.foreign {
		c.readScopeError(resp)
	}
	fixable := c.code == "insufficient_scope" || c.code == "invalid_token" || !sentToken && c.metadataURL != ""
	if c.foreign || resp.StatusCode == http.StatusForbidden && !fixable {
		return nil
	}
	return c
}

// maxScopeError bounds how much of a 403's body is searched for insufficient_scope.
const maxScopeError = 16 << 10

// readScopeError takes insufficient_scope from a JSON body, where some servers put
// it in place of the header. The body can still be read whole afterwards.
func (c *challenge) readScopeError(resp *http.Response) {
	if !strings.Contains(strings.ToLower(resp.Header.Get("Content-Type")), "json") {
		return
	}
	var read bytes.Buffer
	var members map[string]any
	err := json.NewDecoder(io.TeeReader(io.LimitReader(resp.Body, maxScopeError), &read)).Decode(&members)
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&read, resp.Body), resp.Body}
	if code := takeCode(members); err == nil && code == "insufficient_scope" {
		scope, _ := members["scope"].(string)
		c.code, c.scopes = code, union(c.scopes, strings.Fields(scope))
		c.scopes = c.scopes[:min(len(c.scopes), maxScopes)]
	}
}
