package main

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
)

// This file stands in for real authentication. A user is whoever holds a random
// cookie, and any browser is given one. The rest of the program needs only a
// tenant that is stable, and that one user cannot choose to be another's.

const userCookie = "demo_user"

// tenantOf returns "" for a request without a user. The tenant is a digest of the
// cookie, so one seen in a log or in Redis lets nobody in.
func tenantOf(r *http.Request) string {
	cookie, err := r.Cookie(userCookie)
	if err != nil || len(cookie.Value) < 26 {
		return ""
	}
	sum := sha256.Sum256([]byte(cookie.Value))
	return hex.EncodeToString(sum[:16])
}

// signIn makes a new user. The cookie is Lax because it must come back with the
// redirect from an authorization server.
func signIn(w http.ResponseWriter, secure bool) {
	http.SetCookie(w, &http.Cookie{Name: userCookie, Value: rand.Text(), Path: "/", HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode})
}
