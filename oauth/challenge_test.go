package oauth

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

// hideMetadata moves the server's metadata to where only a challenge leads.
func (l *lab) hideMetadata() { l.mcp.handle("/where", l.mcp.handle(resourcePath, nil)) }

func TestChallengesAsServersWriteThem(t *testing.T) {
	for _, c := range []struct {
		status int
		header string
	}{
		{401, `Bearer realm="x" resource_metadata="@/where" scope="a b"`},
		{401, `Bearer resource_metadata="/where",scope="a b",`},
		{401, `Basic realm="a=\" b=", Bearer error_description="x=y, z", resource_metadata=@/where, scope="a b"`},
		{403, `Bearer resource_metadata="@/where", scope="a b"`},
	} {
		t.Run(c.header, func(t *testing.T) {
			l := newLab(t)
			l.hideMetadata()
			l.mcp.handle("/mcp", demand(c.status, strings.ReplaceAll(c.header, "@", l.mcp.URL)))
			wantIs(t, call(t.Context(), l.client(nil).Transport(l.target)), ErrLoginRequired)
			must(t, l.tryLogin())
			equal(t, "scope", l.issuer.last("/authorize").Get("scope"), "a b")
		})
	}
}

func TestForbiddenIsRefreshedOnlyForABadToken(t *testing.T) {
	for header, want := range map[string]int32{`Bearer error="invalid_token"`: 1, `Bearer resource_metadata="/where"`: 0} {
		l := newLab(t)
		tr := l.loggedIn()
		l.mcp.handle("/mcp", demand(403, header))
		wantText(t, call(t.Context(), tr), "")
		equal(t, "refreshes after "+header, l.issuer.refreshes.Load(), want)
	}
}

// challengeOnly makes the server challenge the requests that hold text, and
// open a session for any other.
func (l *lab) challengeOnly(text string) {
	l.hideMetadata()
	l.mcp.handle("/mcp", func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); {
		case strings.Contains(string(body), text):
			demand(401, `Bearer resource_metadata="`+l.mcp.URL+`/where", scope="files"`)(w, r)
		case strings.Contains(string(body), "initialize"):
			w.Header().Set(sessionHeader, "opened")
		default:
			w.WriteHeader(http.StatusBadRequest)
		}
	})
}

func TestLoginFollowsAnotherProcesssChallenge(t *testing.T) {
	l := newLab(t)
	l.challengeOnly("ping")
	wantIs(t, call(t.Context(), l.client(nil).Transport(l.target)), ErrLoginRequired)
	must(t, l.tryLogin())
	equal(t, "scope", l.issuer.last("/authorize").Get("scope"), "files")
	requests := l.mcp.seen("/mcp")
	last := requests[len(requests)-1]
	equal(t, "the probe's last request", last.Method+" "+last.Header.Get(sessionHeader), "DELETE opened")
}

func TestLoginDrawsAChallengeWithTheLegacyHandshake(t *testing.T) {
	l := newLab(t)
	l.challengeOnly("initialize")
	must(t, l.tryLogin())
	equal(t, "scope", l.issuer.last("/authorize").Get("scope"), "files")
}
