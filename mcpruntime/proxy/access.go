package proxy

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
)

// caller is equal for the requests that may use each other's Sessions and calls.
type caller struct {
	id  string // for the host
	key string
}

// checkAccess lets through to next the requests whose address, Origin and token are allowed.
func checkAccess(o *Options, next http.Handler) http.Handler {
	next = requireToken(o, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := checkAddress(o, r); err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
		} else if !allowOrigin(w, r) {
			next.ServeHTTP(w, r)
		}
	})
}

// checkAddress refuses a request that a web page could have made a browser send,
// or that came from the network to a proxy which asks for no token.
func checkAddress(o *Options, r *http.Request) error {
	local, overTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	private := !overTCP || local.IP.IsLoopback()
	host := (&url.URL{Host: r.Host}).Hostname()
	origin := r.Header.Get("Origin")
	switch {
	case !private && o.Token == "" && o.Verify == nil:
		return errors.New("this proxy asks for no token, so it serves loopback addresses only")
	case (private || len(o.Hosts) > 0) && !isLoopback(host) && !containsFold(o.Hosts, host):
		return errors.New("the Host header names a host that this proxy does not serve")
	case origin != "" && !containsFold(o.Origins, origin) && !containsFold([]string{"http://" + r.Host, "https://" + r.Host}, origin):
		return errors.New("requests from this Origin are not allowed")
	}
	return nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

// isHostName reports whether a request's Host, without its port, could be s.
func isHostName(s string) bool {
	_, err := netip.ParseAddr(s)
	return err == nil || s != "" && !strings.ContainsAny(s, ":/*, ")
}

// isOrigin reports whether a browser could send s as a page's Origin.
func isOrigin(s string) bool {
	u, err := url.Parse(s)
	return err == nil && isHostName(u.Hostname()) && strings.EqualFold(s, u.Scheme+"://"+u.Host)
}

func containsFold(list []string, s string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, s) })
}

// allowOrigin lets the page of an allowed Origin read the response. It reports
// whether the request was a preflight, which it has then answered.
func allowOrigin(w http.ResponseWriter, r *http.Request) (answered bool) {
	origin, h := r.Header.Get("Origin"), w.Header()
	if origin == "" {
		return false
	}
	h.Add("Vary", "Origin")
	h.Set("Access-Control-Allow-Origin", origin)
	h.Set("Access-Control-Expose-Headers", headerSession+", WWW-Authenticate, Retry-After")
	if r.Method != http.MethodOptions {
		return false
	}
	h.Set("Access-Control-Allow-Methods", allowedMethods)
	h.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.WriteHeader(http.StatusNoContent)
	return true
}

// requireToken puts the options' check of the bearer token, if any, before next.
func requireToken(o *Options, next http.Handler) http.Handler {
	switch {
	case o.Verify != nil:
		return auth.RequireBearerToken(func(ctx context.Context, token string, r *http.Request) (*auth.TokenInfo, error) {
			info, err := o.Verify(ctx, token, r)
			if err != nil {
				return nil, err
			}
			if missing := missingFrom(info, o.VerifyOptions); missing != "" { // Clients often drop the body that says so.
				o.Logger.Warn("a token was refused, since Verify accepted it without a field", "field", missing)
				return nil, fmt.Errorf("%w: it has no %s", auth.ErrInvalidToken, missing)
			}
			return info, nil
		}, o.VerifyOptions)(next)
	case o.Token != "":
		want := sha256.Sum256([]byte(o.Token))
		return auth.RequireBearerToken(func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
			if got := sha256.Sum256([]byte(token)); subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
				return nil, auth.ErrInvalidToken
			}
			return &auth.TokenInfo{}, nil
		}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(next)
	}
	return next
}

// missingFrom names a field that a verified token needs and lacks, or returns "".
func missingFrom(info *auth.TokenInfo, o *auth.RequireBearerTokenOptions) string {
	switch {
	case info == nil || info.UserID == "": // All such callers would be one tenant.
		return "UserID"
	case info.Expiration.IsZero() && (o == nil || !o.AllowMissingExpiration):
		return "Expiration"
	}
	return ""
}

// callerOf says who sent a request that has passed requireToken. The scopes are in
// its key, since the host may have chosen a Session's servers by them.
func callerOf(r *http.Request) caller {
	info := auth.TokenInfoFromContext(r.Context())
	if info == nil || info.UserID == "" {
		return caller{}
	}
	return caller{id: info.UserID, key: fmt.Sprintf("%q%q", info.UserID, slices.Sorted(slices.Values(info.Scopes)))}
}
