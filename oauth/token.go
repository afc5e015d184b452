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
	Access     string  `json:"access_token"`
	Refresh    string  `json:"refresh_token"`
	Type       string  `json:"token_type"`
	IssuedType string  `json:"issued_token_type"`
	ExpiresIn  seconds `json:"expires_in"`
	Scope      string  `json:"scope"`
}

const formType = "application/x-www-form-urlencoded"

// tokenResponseOfForm reads the answer of an issuer from before the standard.
func tokenResponseOfForm(body string) tokenResponse {
	form, _ := url.ParseQuery(strings.TrimSpace(body)) // What is well formed still counts.
	t := tokenResponse{
		Access: form.Get("access_token"), Refresh: form.Get("refresh_token"), Type: form.Get("token_type"),
		Scope: form.Get("scope"),
	}
	_ = t.ExpiresIn.UnmarshalJSON([]byte(form.Get("expires_in"))) // It never fails.
	return t
}

// parseTokenResponse sorts a reply into a token, ErrUnavailable or a refusal.
func parseTokenResponse(r *reply, secrets []string) (*tokenResponse, error) {
	var t tokenResponse
	if strings.HasPrefix(r.header.Get("Content-Type"), formType) && !json.Valid(r.body) {
		t = tokenResponseOfForm(string(r.body))
	} else {
		_ = json.Unmarshal(r.body, &t) // A field of the wrong type is skipped, and the rest still counts.
	}
	switch said := refusalIn(r, secrets...); {
	case said.code == "" && r.status/100 == 2 && t.Access != "" && !strings.ContainsFunc(t.Access, func(r rune) bool { return r < ' ' || r > '~' }):
		return &t, nil
	case said.passing():
		return nil, unavailable(errors.New(said.Error())) // As text only: this is no refusal to act on.
	default:
		return nil, said
	}
}

// A tokenClient makes the requests of an issuer's token and revocation endpoints.
type tokenClient struct{ *server }

// post sends a form to one of rec's endpoints as rec's client, whose secret is
// the one given unless it has its own. It returns the secrets that it sent.
func (tc tokenClient) post(ctx context.Context, endpoint string, rec *record, secret string, fields url.Values) (*reply, []string, error) {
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
		assertion, err := clientAssertion(tc.Config, c, rec.Issuer)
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
		nonce, _ := tc.e.issuerNonce.Load().(string)
		if err := prove(req, prover, "", nonce); err != nil {
			return nil, nil, err
		}
	}
	r, err := tc.fetcher().do(req)
	if err == nil && r.header.Get("DPoP-Nonce") != "" {
		tc.e.issuerNonce.Store(r.header.Get("DPoP-Nonce"))
	}
	return r, secrets, err
}

// exchange makes one request of rec's token endpoint, and a second if the issuer
// wants a DPoP nonce.
func (tc tokenClient) exchange(ctx context.Context, rec *record, secret string, form url.Values) (*tokenResponse, error) {
	ctx, cancel := withRunningTimeout(ctx, tc.c.timing.request)
	defer cancel()
	if rec.Resource != "" {
		form.Set("resource", rec.Resource)
	}
	for try := 0; ; try++ {
		r, secrets, err := tc.post(ctx, rec.TokenEndpoint, rec, secret, form)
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

// exchangeEitherWay is exchange with the configured secret. For a first token, when
// rec is not yet shared, it also settles where rec's client puts its secret: an
// issuer lists the methods of all its clients, and each takes only one.
func (tc tokenClient) exchangeEitherWay(ctx context.Context, rec *record, form url.Values) (*tokenResponse, error) {
	c := &rec.Client
	r, first := tc.exchange(ctx, rec, tc.Config.ClientSecret, form)
	if !c.Unsettled {
		return r, first
	}
	c.Unsettled = false
	if !refusesClient(first) || form.Has("assertion") { // An assertion may work only once.
		return r, first
	}
	tried := c.AuthMethod
	c.AuthMethod = otherSecretMethod(tried)
	r, err := tc.exchange(ctx, rec, tc.Config.ClientSecret, form)
	if err != nil && err.Error() != first.Error() {
		err = fmt.Errorf("%w (with %s; with %s, %s)", err, c.AuthMethod, tried, first.Error())
	}
	return r, err
}

// adviseOnClient adds what to check when the issuer refuses a client that the user set up.
func (tc tokenClient) adviseOnClient(rec *record, err error) error {
	switch {
	case !refusesClient(err) || rec.Client.Source == RegistrationDynamic:
		return advise(err)
	case rec.Client.AuthMethod == authJWT && tc.Config.ClientAssertionAudience == "":
		return fmt.Errorf("%w; check client_id and its key, or put %s in %s", err, quote(rec.TokenEndpoint), audienceSetting)
	}
	return fmt.Errorf("%w; check client_id and its secret or key", advise(err))
}

// request gets an access token for rec.
func (tc tokenClient) request(ctx context.Context, rec *record, form url.Values) (*token, error) {
	issued := time.Now().UTC()
	r, err := tc.exchangeEitherWay(ctx, rec, form)
	if err != nil {
		return nil, tc.adviseOnClient(rec, err)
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
func (tc tokenClient) revoke(ctx context.Context, rec *record, t *token) {
	if rec.RevocationEndpoint == "" || t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, tc.c.timing.request/3)
	defer cancel()
	for _, item := range [][2]string{{"refresh_token", t.Refresh}, {"access_token", t.Access}} {
		if item[1] == "" {
			continue
		}
		form := url.Values{"token_type_hint": {item[0]}, "token": {item[1]}}
		r, _, err := tc.post(ctx, rec.RevocationEndpoint, rec, tc.Config.ClientSecret, form)
		if err == nil && r.status/100 != 2 {
			err = fmt.Errorf("HTTP %d", r.status)
		}
		if err != nil {
			tc.log.Warn("oauth: a token could not be revoked", "kind", item[0], "error", err)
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
