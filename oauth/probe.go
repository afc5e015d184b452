package oauth

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	probeVersion        = "2026-07-28"
	legacyProbeVersion  = "2025-11-25"
	enterpriseExtension = "io.modelcontextprotocol/enterprise-managed-authorization"
	sessionHeader       = "Mcp-Session-Id"
)

// A prober sends a server requests without a token, to get its challenge.
type prober struct{ *server }

// probe sends a request to get the server's challenge. It returns nil if the server makes none.
func (p prober) probe(ctx context.Context) (*challenge, error) {
	capabilities := `{}`
	if p.Config.grant() == GrantEnterprise {
		capabilities = `{"extensions":{"` + enterpriseExtension + `":{}}}`
	}
	body := `{"jsonrpc":"2.0","id":1,"method":"server/discover","params":{"_meta":{` +
		`"io.modelcontextprotocol/protocolVersion":"` + probeVersion + `",` +
		`"io.modelcontextprotocol/clientInfo":` + p.clientInfo() + `,` +
		`"io.modelcontextprotocol/clientCapabilities":` + capabilities + `}}}`
	resp, err := p.send(ctx, http.MethodPost, body, "Mcp-Protocol-Version", probeVersion, "Mcp-Method", "server/discover")
	if err != nil {
		return nil, unavailable(fmt.Errorf("%s: %w", display(p.url), err))
	}
	defer resp.Body.Close()
	if c := challengeOf(resp, false); c != nil {
		return c, nil
	}
	answer := readProbeAnswer(resp.Header.Get("Content-Type"), resp.Body)
	switch {
	case answer.Result != nil:
		return nil, nil
	case transient(resp.StatusCode) && !answer.isLegacyRejection():
		return nil, unavailable(fmt.Errorf("%s answered HTTP %d", display(p.url), resp.StatusCode))
	}
	// A server of an older revision may look at credentials only in a request that it understands.
	c := p.probeLegacy(ctx, http.MethodGet, "")
	if c == nil && p.Config.grant() != GrantEnterprise {
		c = p.probeLegacy(ctx, http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{`+
			`"protocolVersion":"`+legacyProbeVersion+`","capabilities":{},"clientInfo":`+p.clientInfo()+`}}`)
	}
	return c, nil
}

func (p prober) clientInfo() string {
	name, _ := json.Marshal(p.c.opts.ClientName) // A string always marshals.
	return `{"name":` + string(name) + `,"version":"0"}`
}

// probeLegacy makes a request that needs no session, and ends any that it opens.
// Its failure leaves the well-known paths.
func (p prober) probeLegacy(ctx context.Context, method, body string) *challenge {
	// Some servers hold back the headers of a stream until its first event.
	ctx, cancel := context.WithTimeout(ctx, p.c.timing.discovery/10)
	defer cancel()
	resp, err := p.send(ctx, method, body)
	if err != nil {
		return nil
	}
	resp.Body.Close()
	if session := resp.Header.Get(sessionHeader); session != "" {
		if ended, err := p.send(ctx, http.MethodDelete, "", sessionHeader, session); err == nil {
			ended.Body.Close()
		}
	}
	return challengeOf(resp, false)
}

// send sends the server a request with no token. headers are pairs of a
// name and a value.
func (p prober) send(ctx context.Context, method, body string, headers ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, p.url.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "text/event-stream")
	if body != "" {
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
	}
	for i := 0; i+1 < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	return p.Base.RoundTrip(req)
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
