package oauth

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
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

func parseChallenge(header http.Header) *challenge {
	c := &challenge{}
	var bearer, dpop, other bool
	for _, line := range header.Values("WWW-Authenticate") {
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

const (
	probeVersion        = "2026-07-28"
	enterpriseExtension = "io.modelcontextprotocol/enterprise-managed-authorization"
)

// probe draws a challenge from the server without opening a session. It returns
// nil if the server makes none.
func (s *server) probe(ctx context.Context) (*challenge, error) {
	capabilities := `{}`
	if s.Config.grant() == GrantEnterprise {
		capabilities = `{"extensions":{"` + enterpriseExtension + `":{}}}`
	}
	name, _ := json.Marshal(s.c.opts.ClientName) // A string always marshals.
	body := `{"jsonrpc":"2.0","id":1,"method":"server/discover","params":{"_meta":{` +
		`"io.modelcontextprotocol/protocolVersion":"` + probeVersion + `",` +
		`"io.modelcontextprotocol/clientInfo":{"name":` + string(name) + `,"version":"0"},` +
		`"io.modelcontextprotocol/clientCapabilities":` + capabilities + `}}}`
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	req.Header.Set("Mcp-Protocol-Version", probeVersion)
	req.Header.Set("Mcp-Method", "server/discover")
	resp, err := s.Base.RoundTrip(req)
	if err != nil {
		return nil, unavailable(fmt.Errorf("%s: %w", display(s.url), err))
	}
	defer resp.Body.Close()
	if c := challengeOf(resp); c != nil {
		return c, nil
	}
	answer := readProbeAnswer(resp.Header.Get("Content-Type"), resp.Body)
	switch {
	case answer.Result != nil:
		return nil, nil
	case transient(resp.StatusCode) && !answer.isLegacyRejection():
		return nil, unavailable(fmt.Errorf("%s answered HTTP %d", display(s.url), resp.StatusCode))
	}
	return s.probeLegacy(ctx), nil
}

// probeLegacy tries the one request that servers of every older revision take
// without a session. Its failure leaves the well-known paths.
func (s *server) probeLegacy(ctx context.Context) *challenge {
	// Some servers hold back the headers of a stream until its first event.
	ctx, cancel := context.WithTimeout(ctx, s.c.timing.discovery/10)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url.String(), nil)
	if err != nil {
		return nil
	}
	req.Header.Set("Accept", "text/event-stream")
	resp, err := s.Base.RoundTrip(req)
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	return challengeOf(resp)
}

// challengeOf returns resp's demand for OAuth, or nil if it is not one.
func challengeOf(resp *http.Response) *challenge {
	if resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return nil
	}
	c := parseChallenge(resp.Header)
	if c.foreign || resp.StatusCode == http.StatusForbidden && c.code != "insufficient_scope" {
		return nil
	}
	return c
}

// A probeAnswer is a JSON-RPC response, or zero if there was none.
type probeAnswer struct {
	Result json.RawMessage `json:"result"`
	Error  *struct {
		Code int `json:"code"`
	} `json:"error"`
}

// isLegacyRejection reports whether the server does not know the method or the
// protocol version, or wants a session first.
func (a probeAnswer) isLegacyRejection() bool {
	if a.Error == nil {
		return false
	}
	switch a.Error.Code {
	case -32000, -32022, -32600, -32601, -32602:
		return true
	}
	return false
}

// readProbeAnswer reads up to the first response in a JSON or SSE body.
func readProbeAnswer(contentType string, body io.Reader) probeAnswer {
	body = io.LimitReader(body, maxBody)
	if !strings.HasPrefix(strings.ToLower(contentType), "text/event-stream") {
		var a probeAnswer
		if json.NewDecoder(body).Decode(&a) != nil {
			return probeAnswer{}
		}
		return a
	}
	var data []byte
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxBody)
	for more := true; more; {
		more = lines.Scan()
		if rest, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok && more {
			data = append(append(data, rest...), '\n')
		} else if !more || len(lines.Bytes()) == 0 {
			var a probeAnswer
			if json.Unmarshal(data, &a) == nil && (a.Result != nil || a.Error != nil) {
				return a
			}
			data = data[:0]
		}
	}
	return probeAnswer{}
}
