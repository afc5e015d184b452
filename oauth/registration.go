package oauth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// The ways in which a client authenticates.
const (
	authNone  = "none"
	authBasic = "client_secret_basic"
	authPost  = "client_secret_post"
	authJWT   = "private_key_jwt"
)

// chooseRegistration returns the method by which to get a client ID.
func chooseRegistration(cfg *Config, documentURL string, m *issuerMetadata) (Registration, error) {
	forced := cfg.Registration
	switch {
	case cfg.ClientID != "":
		return RegistrationPreregistered, nil
	case forced == RegistrationMetadataDocument && documentURL == "":
		return "", errors.New("a client ID metadata document is required, but neither " + documentSetting + " nor Options.ClientMetadataURL is set")
	case forced == RegistrationMetadataDocument, forced == "" && documentURL != "" && bool(m.MetadataDocuments):
		return RegistrationMetadataDocument, nil
	case cfg.grant() == GrantWorkload && forced == "":
		return RegistrationPreregistered, nil // The assertion alone names the workload.
	case m.RegistrationEndpoint != "" && cfg.PrivateKey == nil && cfg.interactive():
		return RegistrationDynamic, nil
	}
	return "", fmt.Errorf("no client can be registered with %s automatically; register one there and set client_id (and client_secret, if it has one)", quote(m.Issuer))
}

// chooseAuth returns how a client with these credentials authenticates, given
// the methods that the issuer lists.
func chooseAuth(hasSecret, hasKey bool, supported []string) (string, error) {
	options := []string{authNone}
	switch {
	case hasKey:
		options = []string{authJWT}
	case hasSecret:
		options = []string{authBasic, authPost, authNone}
	}
	for _, method := range options {
		if len(supported) == 0 || slices.Contains(supported, method) {
			return method, nil
		}
	}
	return options[0], fmt.Errorf("the issuer takes only the client authentication methods %q; check client_secret or the private key", supported)
}

// otherSecretMethod returns the other way to send a secret, or "" if method sends none.
func otherSecretMethod(method string) string {
	return map[string]string{authBasic: authPost, authPost: authBasic}[method]
}

// mayTakeOther reports whether the other way to send a secret is worth a try, should method fail.
func mayTakeOther(method string, supported []string) bool {
	other := otherSecretMethod(method)
	return other != "" && (len(supported) == 0 || slices.Contains(supported, other))
}

// registrableMethods returns the methods to register for, best first. The form
// comes before Basic because some issuers, the Python SDK's among them, look for
// client_id in the form either way, and others refuse it beside Basic.
func registrableMethods(supported []string) []string {
	return slices.DeleteFunc([]string{authNone, authPost, authBasic}, func(method string) bool {
		return len(supported) > 0 && !slices.Contains(supported, method)
	})
}

func checkDocumentURL(address string) error {
	if u, err := parseSecure(address); err != nil || u.Scheme != "https" || len(u.Path) < 2 {
		return errors.New("the URL of a client ID metadata document (ClientMetadataURL) must be https and have a path")
	}
	return nil
}

// A registrar gets the client with which a server logs in.
type registrar struct{ *server }

// client returns the client for a new login. previous may be nil, and redirect
// is empty for the grants that have none. scopes are those that it will ask for.
func (reg registrar) client(ctx context.Context, m *issuerMetadata, previous *record, redirect string, scopes []string) (_ client, err error) {
	defer func() { err = reg.fail(StepRegistration, err) }()
	cfg := reg.Config
	document := cmp.Or(cfg.ClientMetadataURL, reg.c.opts.ClientMetadataURL)
	method, err := chooseRegistration(cfg, document, m)
	if err != nil {
		return client{}, err
	}
	c := client{Source: method, ID: cfg.ClientID, RedirectURL: redirect}
	switch method {
	case RegistrationDynamic:
		if reg.reuseClient(ctx, m, previous, redirect, scopes) {
			return previous.Client, nil
		}
		return reg.registerAny(ctx, m, redirect, scopes)
	case RegistrationMetadataDocument:
		if err := checkDocumentURL(document); err != nil {
			return client{}, err
		}
		c.ID = document
	}
	c.AuthMethod, err = chooseAuth(cfg.ClientSecret != "", cfg.PrivateKey != nil, m.AuthMethods)
	// Many issuers take public clients without listing "none". Trying is free,
	// unless it spends the user's identity token.
	if err != nil && (c.AuthMethod != authNone || cfg.grant() == GrantEnterprise) {
		return client{}, err
	}
	c.Unsettled = mayTakeOther(c.AuthMethod, m.AuthMethods)
	if c.AuthMethod == authJWT {
		c.Algorithm, err = chooseAlgorithm(cfg.PrivateKey, m.AuthAlgorithms)
		return c, err
	}
	return c, nil
}

// reuseClient reports whether the previous login's registration will do.
//
// An issuer that has forgotten a client tells only the browser. So the
// registration is marked until the login succeeds, and after one that does
// not, the next registers anew.
func (reg registrar) reuseClient(ctx context.Context, m *issuerMetadata, previous *record, redirect string, scopes []string) bool {
	if !previous.isFrom(m) {
		return false
	}
	c := previous.Client
	if c.Source != RegistrationDynamic || c.MaybeUnknown || c.RedirectURL != redirect || len(c.Scopes) > 0 && !containsAll(c.Scopes, scopes) ||
		!c.SecretExpires.IsZero() && time.Until(c.SecretExpires) < 24*time.Hour {
		return false
	}
	_, err := reg.store().update(ctx, editLogin(previous.ID, func(r *record) { r.Client.MaybeUnknown = true }))
	return err == nil
}

// registerAny registers a client, giving way on what the issuer objects to. Some
// issuers grant only the scopes that a client was registered with, and others let
// no client choose its own. Some take no public client, and do not say so before.
func (reg registrar) registerAny(ctx context.Context, m *issuerMetadata, redirect string, scopes []string) (client, error) {
	methods := registrableMethods(m.AuthMethods)
	if len(methods) == 0 {
		return client{}, fmt.Errorf("the issuer takes only the client authentication methods %q; register a client there, and set client_id and its private key", m.AuthMethods)
	}
	for {
		c, err := reg.register(ctx, m, redirect, methods[0], scopes)
		switch {
		case len(scopes) > 0 && refusalMentions(err, "scope"):
			scopes = nil
		case len(methods) > 1 && refusesMethod(err, methods[0]):
			methods = methods[1:]
		default:
			return c, err
		}
	}
}

// refusesMethod reports whether a registration may have failed for its way of
// authenticating. An issuer that takes no public client need not say what is invalid.
func refusesMethod(err error, method string) bool {
	return refusalMentions(err, "auth_method", "auth method", "authentication method", "public client", "confidential") ||
		method == authNone && refusalMentions(err, "invalid_client_metadata", "secret")
}

// register performs dynamic client registration.
func (reg registrar) register(ctx context.Context, m *issuerMetadata, redirect, method string, scopes []string) (client, error) {
	endpoint, err := parseSecure(m.RegistrationEndpoint)
	if err != nil {
		return client{}, fmt.Errorf("the registration_endpoint: %w", err)
	}
	asked := oauthex.ClientRegistrationMetadata{
		ClientName:              reg.c.opts.ClientName,
		RedirectURIs:            []string{redirect},
		GrantTypes:              []string{"authorization_code"},
		ResponseTypes:           []string{"code"},
		ApplicationType:         "web",
		Scope:                   strings.Join(scopes, " "),
		TokenEndpointAuthMethod: method,
	}
	if len(m.Grants) == 0 || slices.Contains(m.Grants, "refresh_token") {
		asked.GrantTypes = append(asked.GrantTypes, "refresh_token")
	}
	if u, err := parseHTTP(redirect); err == nil && isLoopbackHost(u.Hostname()) {
		asked.ApplicationType = "native"
	}
	body, err := json.Marshal(&asked)
	if err != nil {
		return client{}, err
	}
	ctx, cancel := withRunningTimeout(ctx, reg.c.timing.request)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return client{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	r, err := reg.fetcher().do(req)
	if err != nil {
		return client{}, err
	}
	c, err := parseRegistration(r, method, m.AuthMethods)
	if err != nil && !errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("%s did not register the client %q: %w; register one there and set client_id", display(endpoint), asked.ClientName, err)
	}
	c.RedirectURL = redirect
	return c, err
}

// parseRegistration reads the answer to a request for the method asked.
func parseRegistration(r *reply, asked string, supported []string) (client, error) {
	var got struct {
		ID         string          `json:"client_id"`
		Secret     string          `json:"client_secret"`
		Expires    seconds         `json:"client_secret_expires_at"`
		AuthMethod string          `json:"token_endpoint_auth_method"`
		Scope      json.RawMessage `json:"scope"`
	}
	malformed := json.Unmarshal(r.body, &got) != nil
	switch said := refusalIn(r); {
	case transient(r.status):
		return client{}, unavailable(errors.New(said.Error())) // As text only: this is no refusal to act on.
	case said.code != "" || r.status/100 != 2:
		return client{}, advise(said)
	case malformed || got.ID == "":
		return client{}, errors.New("the response is malformed or has no client_id")
	}
	// Without a word from the issuer, the request decides, or the secret's presence.
	guess := asked
	if asked == authNone {
		guess, _ = chooseAuth(got.Secret != "", false, supported)
	}
	c := client{Source: RegistrationDynamic, ID: got.ID, Secret: got.Secret, AuthMethod: cmp.Or(got.AuthMethod, guess)}
	// Some issuers repeat whatever was asked for, and take only Basic, which is the default.
	c.Unsettled = got.Secret != "" && got.AuthMethod != authBasic && mayTakeOther(c.AuthMethod, supported)
	var scope string
	if json.Unmarshal(got.Scope, &scope) == nil && scope != "" { // In any other shape it says nothing.
		c.Scopes = strings.Fields(scope)
	}
	if got.Secret == "" {
		c.AuthMethod = authNone
	} else if got.Expires > 0 {
		c.SecretExpires = time.Unix(int64(got.Expires), 0).UTC()
	}
	if !slices.Contains([]string{authNone, authBasic, authPost}, c.AuthMethod) {
		return client{}, fmt.Errorf("it assigned the authentication method %s", quote(c.AuthMethod))
	}
	return c, nil
}
