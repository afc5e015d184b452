package oauth

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

func TestResponseIsAtMostOneMiB(t *testing.T) {
	for _, path := range []string{issuerPath, "/register", "/token"} {
		for _, size := range []int{1 << 20, 1<<20 + 1} {
			l := newLab(t)
			var next http.HandlerFunc
			next = l.issuer.handle(path, func(w http.ResponseWriter, r *http.Request) {
				plain := httptest.NewRecorder()
				next(plain, r)
				_, _ = io.WriteString(w, plain.Body.String()+strings.Repeat(" ", size-plain.Body.Len()))
			})
			if err := l.tryLogin(); size == 1<<20 {
				must(t, err)
			} else {
				wantText(t, err, path, "over 1048576 bytes")
			}
		}
	}
}

func TestFetchMakesAtMostTenRequests(t *testing.T) {
	for _, needed := range []int{10, 11} {
		l := newLab(t)
		var document http.HandlerFunc
		document = l.mcp.handle(resourcePath, func(w http.ResponseWriter, r *http.Request) {
			if len(l.mcp.seen(resourcePath)) < needed {
				http.Redirect(w, r, resourcePath, http.StatusFound)
				return
			}
			document(w, r)
		})
		if err := l.tryLogin(); needed == 10 {
			must(t, err)
		} else {
			wantText(t, err, "10 requests")
		}
		equal(t, "requests", len(l.mcp.seen(resourcePath)), 10)
	}
}

func TestAtMostSixteenIssuersAreTried(t *testing.T) {
	for _, place := range []int{16, 17} {
		l := newLab(t)
		var missing []string
		for i := range place - 1 {
			missing = append(missing, fmt.Sprint(l.issuer.URL, "/", i))
		}
		l.advertise(object{"authorization_servers": append(missing, l.issuer.URL)})
		if err := l.tryLogin(); place == 16 {
			must(t, err)
		} else {
			wantText(t, err, "no metadata")
			equal(t, "requests to the seventeenth", len(l.issuer.seen(issuerPath)), 0)
		}
	}
}

func TestChallengeGivesAtMost256Scopes(t *testing.T) {
	var scopes []string
	for i := range 257 {
		scopes = append(scopes, "s"+strconv.Itoa(i))
	}
	l := newLab(t)
	l.mcp.handle("/mcp", demand(401, `Bearer scope="`+strings.Join(scopes, " ")+`"`))
	must(t, l.tryLogin())
	equal(t, "scope", l.issuer.last("/authorize").Get("scope"), strings.Join(scopes[:256], " "))
}

func TestTokenRequestFollowsNoRedirect(t *testing.T) {
	l := newLab(t)
	l.issuer.handle("/moved", l.issuer.handle("/token", http.RedirectHandler("/moved", http.StatusTemporaryRedirect).ServeHTTP))
	wantText(t, l.tryLogin(), "HTTP 307")
	equal(t, "requests", len(l.issuer.seen("/moved")), 0)
}
