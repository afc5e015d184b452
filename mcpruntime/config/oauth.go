package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// OAuthSettings holds the top-level OAuth settings of config.toml that are for
// the host to act on.
type OAuthSettings struct {
	// Store is where the user wants tokens kept: "auto", "keyring" or "file".
	// Empty means that no file says.
	Store string
	// IdentityProvider is where the host signs the user in for the servers whose
	// auth is "ema_auth", which already name it. Zero means that no file says.
	IdentityProvider oauth.IdentityProvider

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// readOAuthSettings lets a file override each setting that it has.
func (l *loader) readOAuthSettings(src *source) {
	if src.dialect != Codex && src.dialect != Generic {
		return
	}
	s := &l.config.OAuth
	e := &entry{loader: l, src: src}
	e.readFields(src.root.All(), []field{
		{names: "mcp_oauth_credentials_store", read: func(v *configdoc.Value) (err error) {
			if s.Store, err = asChoice(v, "auto", "keyring", "file"); err != nil {
				// Anything else could put in a file what was meant for the keyring.
				s.Store = "keyring"
				return fmt.Errorf("%w; the keyring is used", err)
			}
			return nil
		}},
		{names: "mcp_oauth_callback_url", read: set(&l.redirectURL, asString)},
		{names: "mcp_oauth_callback_port", read: set(&l.redirectPort, asPort)},
		{names: "mcp_enterprise_managed_auth", read: e.object(field{names: "idp", read: e.object(
			field{names: "issuer", read: set(&s.IdentityProvider.Issuer, asString)},
			field{names: "client_id", read: set(&s.IdentityProvider.ClientID, asString)},
		)})},
	})
}

func (t *transport) oauthFields() []field {
	return []field{
		{names: "scopes", read: t.readScopes},
		{names: "oauth_resource", read: t.readResource},
		{names: "oauth", read: t.readOAuth},
		{names: "auth", read: t.readAuth},
		{names: "authProviderType", read: func(v *configdoc.Value) error {
			if v.Text != "dynamic_discovery" {
				return errors.New("asks for Google's own credentials, which this host cannot provide")
			}
			return nil
		}},
		{names: "targetAudience targetServiceAccount"},
	}
}

// readResource takes "" or false to mean that no resource is sent.
func (t *transport) readResource(v *configdoc.Value) (err error) {
	if t.oauth.OmitResource = v.Scalar() && isOff(v); t.oauth.OmitResource {
		return nil
	}
	if v.Is(configdoc.Bool) {
		return errors.New(`must be the resource's identifier, or "" to send none`)
	}
	t.oauth.Resource, err = t.sent(v)
	return err
}

func (t *transport) readScopes(v *configdoc.Value) error {
	scopes, err := asNames(v)
	if err != nil {
		return err
	}
	joined, err := t.credential(strings.Join(scopes, " "))
	t.oauth.Scopes = append(t.oauth.Scopes[:0], strings.Fields(joined)...)
	return err
}

// readAuth reads Codex's choice of login, or Cursor's client.
func (t *transport) readAuth(v *configdoc.Value) error {
	if v.Is(configdoc.Object) {
		return t.readOAuth(v)
	}
	choice, err := asChoice(v, "oauth", "ema_auth")
	if choice == "ema_auth" {
		t.oauth.Grant, t.oauth.IdentityProvider = oauth.GrantEnterprise, t.config.OAuth.IdentityProvider
	}
	return err
}

func (t *transport) readOAuth(v *configdoc.Value) error {
	c := &t.oauth
	enabled := func(v *configdoc.Value) error {
		on, err := asBool(v)
		c.Disabled = !on
		return err
	}
	if v.Scalar() {
		return enabled(v)
	}
	if t.src.dialect == Cline { // There the key holds Cline's own tokens.
		return nil
	}
	undiscovered := func(*configdoc.Value) error {
		t.notef(ProblemIgnored, "%q is ignored: a login follows the server's own metadata", t.key)
		return nil
	}
	return t.object(
		field{names: "enabled", read: enabled},
		field{names: "client_id clientId CLIENT_ID", read: set(&c.ClientID, t.sent)},
		field{names: "client_secret clientSecret CLIENT_SECRET", read: set(&c.ClientSecret, t.sent)},
		field{names: "client_secret_env_var clientSecretEnvVar", read: set(&c.ClientSecret, t.requiredVariable)},
		field{names: "callback_url callbackUrl redirectUri", read: set(&c.RedirectURL, t.sent)},
		field{names: "callback_port callbackPort", read: set(&c.RedirectPort, asPort)},
		field{names: "authorization_server_issuer authorizationServerIssuer", read: set(&c.Issuer, t.sent), restricts: true},
		field{names: "scopes scope", read: t.readScopes},
		field{names: "assume_pkce", read: set(&c.AssumePKCE, asBool)},
		field{names: "offline_access", read: set(&c.OmitOfflineAccess, func(v *configdoc.Value) (bool, error) {
			on, err := asBool(v)
			return !on, err
		})},
		field{names: "authServerMetadataUrl", read: set(&c.Issuer, t.issuerOfMetadata), restricts: true},
		field{names: "authorizationUrl", read: undiscovered},
		field{names: "tokenUrl", read: undiscovered},
		field{names: "tokenParamName", read: undiscovered},
		field{names: "audiences", read: undiscovered},
	)(v)
}

// issuerOfMetadata returns the issuer whose metadata is at a well-known address.
func (t *transport) issuerOfMetadata(v *configdoc.Value) (string, error) {
	address, err := t.sent(v)
	if err != nil {
		return "", err
	}
	for _, suffix := range []string{"/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"} {
		if before, after, ok := strings.Cut(address, suffix); ok {
			return before + after, nil
		}
	}
	return "", errors.New("is not a well-known address of an issuer; set authorization_server_issuer instead")
}

func (t *transport) finishOAuth() {
	c := &t.oauth
	if c.RedirectURL == "" && c.RedirectPort == 0 {
		c.RedirectURL = t.redirectURL
	}
	if c.RedirectURL == t.redirectURL {
		c.RedirectPort = cmp.Or(c.RedirectPort, t.redirectPort)
	}
	if reflect.ValueOf(*c).IsZero() {
		return
	}
	t.http.OAuth = c
	if err := c.Validate(); err != nil && t.server.Err == nil {
		t.fail(fmt.Errorf("the OAuth settings are wrong: %w", err))
	}
}
