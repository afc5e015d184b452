package oauth

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
)

// say answers with body, in which ECHO stands for the secrets of the request.
func say(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, strings.ReplaceAll(body, "ECHO", r.Form.Get("code")+r.Form.Get("refresh_token")))
	}
}

func TestRefusalKeepsItsWordsAndIsNotCalledTemporary(t *testing.T) {
	const asJSON = "application/json"
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		refresh error
	}{
		"message":             {say(422, asJSON, `{"trace":"`+strings.Repeat("x", 400)+`","message":"seat is revoked: ECHO"}`), ErrLoginRequired},
		"a code and message":  {say(400, asJSON, `{"error":"bad","message":"seat is revoked"}`), ErrLoginRequired},
		"a code's first word": {say(400, asJSON, `{"error":"internal_users_only","message":"seat is revoked"}`), ErrLoginRequired},
		"a sentence as code":  {say(400, asJSON, `{"error":"seat is revoked, and unavailable to you"}`), ErrLoginRequired},
		"an object":           {say(403, asJSON, `{"error":{"code":403,"message":"seat is revoked"}}`), ErrLoginRequired},
		"a list":              {say(422, asJSON, `{"detail":[{"msg":"seat is revoked","input":{"x":"ECHO"}}]}`), ErrLoginRequired},
		"a listed reason":     {say(400, asJSON, `{"error":"invalid_request","error_description":["seat is revoked"]}`), ErrLoginRequired},
		"a key of its own":    {say(409, asJSON, `{"why":"seat is revoked"}`), ErrLoginRequired},
		"a string":            {say(400, asJSON, `"seat is revoked"`), ErrLoginRequired},
		"a form":              {say(200, formType, `error=bad&error_description=seat+is+revoked`), ErrLoginRequired},
		"text":                {say(401, "text/plain", "seat\n is revoked\x1b[2J ECHO"), ErrLoginRequired},
		"a page":              {say(403, "text/html", "<style>"+strings.Repeat("p{}", 200)+"</style><p>seat is <b>revoked</b>"), ErrUnavailable},
		"a router's":          {say(404, "text/plain", "seat is revoked"), ErrUnavailable},
		"text with 200":       {say(200, "text/plain", "seat is revoked: ECHO, access_token=rt-own rt-0ther"), ErrUnavailable},
		"text called a page":  {say(200, "text/html", "seat is revoked: ECHO"), ErrUnavailable},
		"success in name":     {say(200, asJSON, `{"ok":false,"msg":"seat is revoked","user":{"pass":"rt-own"}}`), ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			tr := l.loggedIn()
			l.issuer.forget("at-")
			l.issuer.handle("/token", c.handler)
			login, refresh := l.tryLogin(), call(t.Context(), tr)
			equal(t, "the login's error is ErrUnavailable", errors.Is(login, ErrUnavailable), false)
			wantIs(t, refresh, c.refresh)
			for _, err := range []error{login, refresh} {
				wantText(t, err, "seat is revoked")
				for _, unwanted := range []string{"temporar", "code-", "rt-", "\x1b"} {
					equal(t, err.Error()+" has "+unwanted, strings.Contains(err.Error(), unwanted), false)
				}
			}
			equal(t, "the login is kept", strings.Contains(string(l.stored()), "rt-"), true)
		})
	}
}

func TestOutageKeepsItsWords(t *testing.T) {
	for _, path := range []string{"/register", "/token"} {
		l := newLab(t)
		l.issuer.handle(path, say(503, "text/plain", "back at noon"))
		err := l.tryLogin()
		wantIs(t, err, ErrUnavailable)
		wantText(t, err, "503", "back at noon")
	}
}

func TestTokenInPlainTextIsNotRepeated(t *testing.T) {
	for _, body := range []string{"hush9Xq2", "your token is hush9Xq2.", "access_token=hush&scope=a b", `{"access_token": "hush", `, "<token> hush </token>", "bad secret hush now"} {
		_, err := parseTokenResponse(&reply{status: 200, body: []byte(body)}, []string{"hush now"})
		if err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", body, err)
		}
	}
}
