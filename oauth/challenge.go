package oauth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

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

// challengeLife is how long a request's challenge waits in the store for a login.
const challengeLife = 24 * time.Hour

// A storedChallenge tells a login in another process what a refused request was
// told. Some servers challenge only a tool call, which no probe can get.
type storedChallenge struct {
	Version     int      `json:"version"`
	MetadataURL string   `json:"resource_metadata,omitempty"`
	Scopes      []string `json:"scopes,omitempty"`
	DPoPOnly    bool     `json:"dpop_only,omitempty"`
}

func (s *server) challengeKey() string { return "challenge-" + digest(s.e.key) }

// saveChallenge keeps c for the next login. Without it that login can still
// follow the well-known paths, so a failure is only logged.
func (s *server) saveChallenge(ctx context.Context, c *challenge) {
	if c.metadataURL == "" && len(c.scopes) == 0 && !c.dpopOnly {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, s.c.timing.store)
	defer cancel()
	data, _ := json.Marshal(storedChallenge{formatVersion, c.metadataURL, c.scopes, c.dpopOnly}) // Strings always marshal.
	old, err := s.c.store.Load(ctx, s.challengeKey())
	if _, unreadable := decode[storedChallenge](old); err == nil && unreadable != nil && !errors.Is(unreadable, errCorrupt) {
		return // A newer program wrote it.
	}
	if err == nil && !bytes.Equal(old, data) {
		_, err = s.c.store.Swap(ctx, &Change{Key: s.challengeKey(), Old: old, New: data, TTL: challengeLife})
	}
	if err != nil {
		s.log.Warn("oauth: the server's challenge could not be saved", "error", err)
	}
}

// savedChallenge returns what saveChallenge kept, or nil.
func (s *server) savedChallenge(ctx context.Context) *challenge {
	data, _ := s.c.store.Load(ctx, s.challengeKey()) // On a failure there is nothing to decode.
	saved, err := decode[storedChallenge](data)
	if err != nil {
		return nil
	}
	return &challenge{metadataURL: saved.MetadataURL, scopes: saved.Scopes, dpopOnly: saved.DPoPOnly}
}
