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
		return "", errors.New("a client ID metadata document is required, but Options.ClientMetadataURL is not set")
	case forced == RegistrationMetadataDocument, forced == "" && documentURL != "" && m.MetadataDocuments:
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

// mayPost reports whether the form is worth a try, should a guessed method fail.
func mayPost(guess string, supported []string) bool {
	return guess == authBasic && (len(supported) == 0 || slices.Contains(supported, authPost))
}

// client returns the client for a new login. previous may be nil, and redirect
// is empty for the grants that have none. scopes are those that it will ask for.
func (s *server) client(ctx context.Context, m *issuerMetadata, previous *record, redirect string, scopes []string) (_ client, err error) {
	defer func() { err = s.fail(StepRegistration, err) }()
	cfg := s.Config
	method, err := chooseRegistration(cfg, s.c.opts.ClientMetadataURL, m)
	if err != nil {
		return client{}, err
	}
	c := client{Source: method, ID: cfg.ClientID, RedirectURL: redirect}
	switch method {
	case RegistrationDynamic:
		if s.reuseClient(ctx, m, previous, redirect, scopes) {
			return previous.Client, nil
		}
		// Some issuers grant only the scopes that a client was registered with.
		// Others let no client choose its own.
		c, err = s.register(ctx, m, redirect, scopes)
		if r, ok := errors.AsType[*refusal](err); ok && len(scopes) > 0 && strings.Contains(strings.ToLower(r.code+r.description), "scope") {
			return s.register(ctx, m, redirect, nil)
		}
		return c, err
	case RegistrationMetadataDocument:
		c.ID = s.c.opts.ClientMetadataURL
		if u, err := parseSecure(c.ID); err != nil || u.Scheme != "https" || len(u.Path) < 2 {
			return client{}, errors.New("the URL in Options.ClientMetadataURL must be https and have a path")
		}
	}
	c.AuthMethod, err = chooseAuth(cfg.ClientSecret != "", cfg.PrivateKey != nil, m.AuthMethods)
	// Many issuers take public clients without listing "none". Trying is free,
	// unless it spends the user's identity token.
	if err != nil && (c.AuthMethod != authNone || cfg.grant() == GrantEnterprise) {
		return client{}, err
	}
	c.MayPost = mayPost(c.AuthMethod, m.AuthMethods)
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
func (s *server) reuseClient(ctx context.Context, m *issuerMetadata, previous *record, redirect string, scopes []string) bool {
	if previous == nil || previous.Issuer != m.Issuer {
		return false
	}
	c := previous.Client
	if c.Source != RegistrationDynamic || c.Doubted || c.RedirectURL != redirect || len(c.Scopes) > 0 && !containsAll(c.Scopes, scopes) ||
		!c.SecretExpires.IsZero() && time.Until(c.SecretExpires) < 24*time.Hour {
		return false
	}
	_, err := s.update(ctx, editLogin(previous.ID, func(r *record) { r.Client.Doubted = true }))
	return err == nil
}

// register performs dynamic client registration.
func (s *server) register(ctx context.Context, m *issuerMetadata, redirect string, scopes []string) (client, error) {
	endpoint, err := parseSecure(m.RegistrationEndpoint)
	if err != nil {
		return client{}, fmt.Errorf("the registration_endpoint: %w", err)
	}
	asked := oauthex.ClientRegistrationMetadata{
		ClientName:      s.c.opts.ClientName,
		RedirectURIs:    []string{redirect},
		GrantTypes:      []string{"authorization_code"},
		ResponseTypes:   []string{"code"},
		ApplicationType: "web",
		Scope:           strings.Join(scopes, " "),
	}
	if len(m.Grants) == 0 || slices.Contains(m.Grants, "refresh_token") {
		asked.GrantTypes = append(asked.GrantTypes, "refresh_token")
	}
	if u, err := parseHTTP(redirect); err == nil && isLoopbackHost(u.Hostname()) {
		asked.ApplicationType = "native"
	}
	if asked.TokenEndpointAuthMethod, err = chooseAuth(false, false, m.AuthMethods); err != nil {
		if asked.TokenEndpointAuthMethod, err = chooseAuth(true, false, m.AuthMethods); err != nil {
			return client{}, err
		}
	}
	body, err := json.Marshal(&asked)
	if err != nil {
		return client{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.c.timing.request)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return client{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	r, err := s.do(req)
	if err != nil {
		return client{}, err
	}
	c, err := parseRegistration(r, m.AuthMethods)
	if err != nil && !errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("%s did not register the client %q: %w; register one there and set client_id", display(endpoint), asked.ClientName, err)
	}
	c.RedirectURL = redirect
	return c, err
}

func parseRegistration(r *reply, supported []string) (client, error) {
	var got struct {
		ID          string          `json:"client_id"`
		Secret      string          `json:"client_secret"`
		Expires     seconds         `json:"client_secret_expires_at"`
		AuthMethod  string          `json:"token_endpoint_auth_method"`
		Scope       json.RawMessage `json:"scope"`
		Error       string          `json:"error"`
		Description string          `json:"error_description"`
	}
	malformed := json.Unmarshal(r.body, &got) != nil
	switch {
	case transient(r.status):
		return client{}, unavailable(fmt.Errorf("the registration endpoint answered HTTP %d", r.status))
	case got.Error != "":
		return client{}, advise(newRefusal(got.Error, got.Description))
	case r.status/100 != 2:
		return client{}, fmt.Errorf("HTTP %d: %s", r.status, quote(string(r.body)))
	case malformed || got.ID == "":
		return client{}, errors.New("the response is malformed or has no client_id")
	}
	// Without a word from the issuer, the secret's presence decides.
	guess, _ := chooseAuth(got.Secret != "", false, supported)
	c := client{Source: RegistrationDynamic, ID: got.ID, Secret: got.Secret, AuthMethod: cmp.Or(got.AuthMethod, guess)}
	c.MayPost = got.AuthMethod == "" && mayPost(guess, supported)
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
