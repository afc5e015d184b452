package oauth

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func FuzzParseCallback(f *testing.F) {
	f.Add("state=s&code=c&iss=i")
	f.Add("state=s&error=%1b[2J&error_description=%0a")
	f.Add("state=s&code=&error=e")
	f.Fuzz(func(t *testing.T, query string) {
		cb, err := parseCallback(query)
		if err == nil {
			if cb.state == "" || (cb.code == "") == (cb.errorCode == "") {
				t.Errorf("accepted %+v", cb)
			}
			err = cb.check("i", false)
		}
		if err != nil && strings.ContainsAny(err.Error(), "\x1b\r\n") {
			t.Errorf("control characters in %q", err)
		}
	})
}

func FuzzParseChallenge(f *testing.F) {
	f.Add(`Basic realm="x", Bearer scope="a b", error="insufficient_scope"`)
	f.Add(`DPoP resource_metadata="`)
	f.Fuzz(func(t *testing.T, header string) {
		c := parseChallenge(http.Header{"Www-Authenticate": {header}})
		if c.foreign && (c.dpopOnly || c.metadataURL != "" || c.scopes != nil) {
			t.Errorf("a foreign challenge gave %+v", c)
		}
	})
}

func FuzzReadProbeAnswer(f *testing.F) {
	f.Add(`{"error":{"code":-32601}}`)
	f.Add(`{"result":{}}`)
	f.Add("data: {\n\ndata:{}")
	f.Fuzz(func(t *testing.T, body string) {
		readProbeAnswer("text/event-stream", strings.NewReader(body))
		var line bytes.Buffer
		if json.Compact(&line, []byte(body)) != nil {
			return
		}
		plain := readProbeAnswer("application/json", strings.NewReader(body))
		streamed := readProbeAnswer("text/event-stream", strings.NewReader("data: "+line.String()+"\r\n\r\n"))
		if plain.isLegacyRejection() != streamed.isLegacyRejection() || (plain.Result == nil) != (streamed.Result == nil) {
			t.Errorf("as JSON %+v, as a stream %+v", plain, streamed)
		}
	})
}

func FuzzParseResponses(f *testing.F) {
	f.Add(200, `{"access_token":"a","expires_in":"1e99","client_id":"c","client_secret":"s"}`)
	f.Add(200, `{"access_token":"a\r\nX: y"}`)
	f.Add(400, `{"error":"invalid_grant"}`)
	f.Fuzz(func(t *testing.T, status int, body string) {
		r := &reply{status: status, body: []byte(body)}
		if got, err := parseTokenResponse(r, nil); err == nil && (status/100 != 2 || got.Access == "" || strings.ContainsAny(got.Access, "\r\n") || got.ExpiresIn < 0) {
			t.Errorf("accepted the token %+v", got)
		}
		if got, err := parseRegistration(r, authNone, nil); err == nil && (got.ID == "" || got.Secret == "" && got.AuthMethod != authNone) {
			t.Errorf("accepted the client %+v", got)
		}
	})
}

func FuzzParseStored(f *testing.F) {
	f.Add([]byte(`{"version":1,"token":{"serial":"s"}}`))
	f.Add([]byte("mcpmoor-oauth 1 5\nx"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _, _ = parseStoreFile(data)
		if got, _, err := parseStoreFile(append(fmt.Appendf(nil, fileHeader, 1, 0), data...)); len(data) > 0 && (err != nil || !bytes.Equal(got, data)) {
			t.Errorf("read back %q, %v", got, err)
		}
		if rec, err := decode[record](data); err == nil && rec.Version != formatVersion {
			t.Errorf("accepted version %d", rec.Version)
		}
	})
}

func FuzzCovers(f *testing.F) {
	f.Add("https://MCP.example:443/a/")
	f.Add("https://mcp.example@other.example/a")
	endpoint, _ := url.Parse("https://mcp.example/a/b?x=1")
	f.Fuzz(func(t *testing.T, resource string) {
		if u, _ := url.Parse(resource); covers(resource, endpoint) && (!strings.EqualFold(u.Hostname(), "mcp.example") || !strings.HasPrefix("/a/b/", u.Path)) {
			t.Errorf("%q covers %v", resource, endpoint)
		}
	})
}
