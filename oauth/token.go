package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// seconds is a count that issuers send as a number or a string. Anything else
// reads as zero: an odd lifetime is no reason to drop a rotated token.
type seconds int64

func (n *seconds) UnmarshalJSON(data []byte) error {
	if f, err := strconv.ParseFloat(strings.Trim(string(data), `"`), 64); err == nil && f > 0 {
		*n = seconds(min(f, 1<<33))
	}
	return nil
}

type tokenResponse struct {
	Access      string  `json:"access_token"`
	Refresh     string  `json:"refresh_token"`
	Type        string  `json:"token_type"`
	IssuedType  string  `json:"issued_token_type"`
	ExpiresIn   seconds `json:"expires_in"`
	Scope       string  `json:"scope"`
	Error       string  `json:"error"`
	Description string  `json:"error_description"`
}

const formType = "application/x-www-form-urlencoded"

// tokenResponseOfForm reads the answer of an issuer from before the standard.
func tokenResponseOfForm(body string) tokenResponse {
	form, _ := url.ParseQuery(strings.TrimSpace(body)) // What is well formed still counts.
	t := tokenResponse{
		Access: form.Get("access_token"), Refresh: form.Get("refresh_token"), Type: form.Get("token_type"),
		Scope: form.Get("scope"), Error: form.Get("error"), Description: form.Get("error_description"),
	}
	_ = t.ExpiresIn.UnmarshalJSON([]byte(form.Get("expires_in"))) // It never fails.
	return t
}

var (
	passingCode = regexp.MustCompile(`(?i)temporar|unavailable|server.?error|internal|slow.?down|rate.?limit|too.?many|time.?out|try.?again`)
	oauthCode   = regexp.MustCompile(`^(invalid|unauthorized|unsupported)_|^access_denied$|_required$|_token$|_nonce$`)
)

// isDecision reports whether an error response is the issuer's verdict on the
// request, and not a passing trouble or the word of a gateway in front of it.
func isDecision(status int, code string) bool {
	if transient(status) || passingCode.MatchString(code) {
		return false
	}
	return status/100 == 2 || status == http.StatusBadRequest || status == http.StatusUnauthorized || oauthCode.MatchString(code)
}

// parseTokenResponse sorts a reply into a token, a refusal, or ErrUnavailable
// for anything that is not plainly the issuer's decision.
func parseTokenResponse(r *reply, secrets []string) (*tokenResponse, error) {
	var t tokenResponse
	if strings.HasPrefix(r.header.Get("Content-Type"), formType) && !json.Valid(r.body) {
		t = tokenResponseOfForm(string(r.body))
	} else {
		_ = json.Unmarshal(r.body, &t) // A field of the wrong type is skipped, and the rest still counts.
	}
	switch {
	case t.Error != "" && isDecision(r.status, t.Error):
		return nil, newRefusal(t.Error, t.Description, secrets...)
	case t.Error != "":
		// As text only: this is no refusal for anyone to act on.
		return nil, unavailable(fmt.Errorf("%s (HTTP %d)", newRefusal(t.Error, t.Description, secrets...).Error(), r.status))
	case r.status/100 == 2 && t.Access != "" && !strings.ContainsFunc(t.Access, func(r rune) bool { return r < ' ' || r > '~' }):
		return &t, nil
	}
	return nil, unavailable(fmt.Errorf("the token endpoint answered HTTP %d, with no usable token", r.status))
}

// post sends a form to one of rec's endpoints as rec's client, whose secret is
// the one given unless it has its own. It returns the secrets that it sent.
func (s *server) post(ctx context.Context, endpoint string, rec *record, secret string, fields url.Values) (*reply, []string, error) {
	c := &rec.Client
	secret = cmp.Or(c.Secret, secret)
	form := maps.Clone(fields)
	var basic string
	switch c.AuthMethod {
	case authBasic:
		basic = base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(c.ID) + ":" + url.QueryEscape(secret)))
	case authPost:
		form.Set("client_secret", secret)
	case authJWT:
		assertion, err := clientAssertion(s.Config, c, rec.Issuer)
		if err != nil {
			return nil, nil, err
		}
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion)
	}
	if secret == "" && (c.AuthMethod == authBasic || c.AuthMethod == authPost) {
		return nil, nil, errors.New("the login was made with a client_secret, and none is set now")
	}
	if basic == "" && c.ID != "" {
		form.Set("client_id", c.ID)
	}
	secrets := []string{secret, basic}
	for _, name := range []string{"code", "code_verifier", "refresh_token", "token", "assertion", "subject_token", "client_assertion"} {
		secrets = append(secrets, form.Get(name))
	}

	u, err := parseSecure(endpoint)
	if err != nil {
		return nil, nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, u.String(), strings.NewReader(form.Encode()))
	if err != nil {
		return nil, nil, err
	}
	req.Header.Set("Content-Type", formType)
	if basic != "" {
		req.Header.Set("Authorization", "Basic "+basic)
	}
	if rec.DPoPKey != nil && form.Has("grant_type") {
		prover, err := newProver(rec.DPoPKey)
		if err != nil {
			return nil, nil, err
		}
		nonce, _ := s.e.issuerNonce.Load().(string)
		if err := prove(req, prover, "", nonce); err != nil {
			return nil, nil, err
		}
	}
	r, err := s.do(req)
	if err == nil && r.header.Get("DPoP-Nonce") != "" {
		s.e.issuerNonce.Store(r.header.Get("DPoP-Nonce"))
	}
	return r, secrets, err
}

// exchange makes one request of rec's token endpoint, and a second if the issuer
// wants a DPoP nonce.
func (s *server) exchange(ctx context.Context, rec *record, secret string, form url.Values) (*tokenResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, s.c.timing.request)
	defer cancel()
	if rec.Resource != "" {
		form.Set("resource", rec.Resource)
	}
	for try := 0; ; try++ {
		r, secrets, err := s.post(ctx, rec.TokenEndpoint, rec, secret, form)
		if err != nil {
			return nil, err
		}
		t, err := parseTokenResponse(r, secrets)
		if refusalCode(err) != "use_dpop_nonce" || rec.DPoPKey == nil {
			return t, err
		}
		if try > 0 {
			return nil, unavailable(err)
		}
	}
}

// requestToken gets an access token for rec. For a first token, when rec is not
// yet shared, it also settles how rec's client authenticates.
func (s *server) requestToken(ctx context.Context, rec *record, form url.Values) (*token, error) {
	issued := time.Now().UTC()
	r, err := s.exchange(ctx, rec, s.Config.ClientSecret, form)
	if c := &rec.Client; c.MayPost {
		// An issuer lists the methods of all its clients, and each takes only one.
		// An assertion may work only once, so it gets no second try.
		c.MayPost = false
		if refusalCode(err) == "invalid_client" && !form.Has("assertion") {
			c.AuthMethod = authPost
			r, err = s.exchange(ctx, rec, s.Config.ClientSecret, form)
		}
	}
	if refusalCode(err) == "invalid_client" && rec.Client.Source == RegistrationPreregistered {
		err = fmt.Errorf("%w; check client_id and its secret or key", err)
	}
	if err != nil {
		return nil, advise(err)
	}
	t := &token{
		Serial:  rand.Text(),
		Access:  r.Access,
		Refresh: r.Refresh,
		DPoP:    rec.DPoPKey != nil && strings.EqualFold(r.Type, "DPoP"),
		Scopes:  strings.Fields(r.Scope),
		Issued:  issued,
	}
	switch {
	case len(t.Scopes) > 0:
	case rec.Token != nil:
		t.Scopes = rec.Token.Scopes
	default:
		t.Scopes = rec.Scopes
	}
	if r.ExpiresIn > 0 {
		t.Expires = issued.Add(time.Duration(r.ExpiresIn) * time.Second)
	}
	return t, nil
}

// revoke tells rec's issuer to forget t, if it has a way to be told.
func (s *server) revoke(ctx context.Context, rec *record, t *token) {
	if rec.RevocationEndpoint == "" || t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, s.c.timing.request/3)
	defer cancel()
	for _, item := range [][2]string{{"refresh_token", t.Refresh}, {"access_token", t.Access}} {
		if item[1] == "" {
			continue
		}
		form := url.Values{"token_type_hint": {item[0]}, "token": {item[1]}}
		r, _, err := s.post(ctx, rec.RevocationEndpoint, rec, s.Config.ClientSecret, form)
		if err == nil && r.status/100 != 2 {
			err = fmt.Errorf("HTTP %d", r.status)
		}
		if err != nil {
			s.log.Warn("oauth: a token could not be revoked", "kind", item[0], "error", err)
		}
	}
}

// newRecord returns a login that lacks only its token.
func newRecord(d *discovery, c client, scopes []string) (*record, error) {
	rec := &record{
		Version:            formatVersion,
		ID:                 rand.Text(),
		Issuer:             d.issuer.Issuer,
		Advertised:         d.advertised,
		TokenEndpoint:      d.issuer.TokenEndpoint,
		RevocationEndpoint: d.issuer.RevocationEndpoint,
		Resource:           d.resource,
		Client:             c,
		Scopes:             scopes,
	}
	var err error
	if d.dpop {
		rec.DPoPKey, err = newDPoPKey(d.issuer.DPoPAlgorithms)
	}
	return rec, err
}
