package config

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/pem"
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
	redirect := set(&c.RedirectURL, t.sent)
	return t.object(
		field{names: "redirect_uri", read: func(v *configdoc.Value) error {
			if t.src.dialect != LibreChat {
				return redirect(v)
			}
			t.notef(ProblemIgnored, "%q is ignored: it leads back to LibreChat, and a login here has its own callback", t.key)
			return nil
		}},
		field{names: "enabled", read: enabled},
		field{names: "grant grant_type grantType", read: set(&c.Grant, func(v *configdoc.Value) (oauth.Grant, error) {
			return asChoice(v, oauth.GrantAuthorizationCode, oauth.GrantClientCredentials)
		})},
		field{names: "client_id clientId CLIENT_ID", read: set(&c.ClientID, t.sent)},
		field{names: "client_secret clientSecret CLIENT_SECRET", read: set(&c.ClientSecret, t.sent)},
		field{names: "client_secret_env_var clientSecretEnvVar", read: set(&c.ClientSecret, t.requiredVariable)},
		field{names: "private_key_file privateKeyFile", read: t.readPrivateKey(t.namedFileText)},
		field{names: "private_key_env_var privateKeyEnvVar", read: t.readPrivateKey(t.requiredVariable)},
		field{names: "private_key privateKey", read: t.readPrivateKey(t.sent)},
		field{names: "key_id keyId", read: set(&c.KeyID, t.sent)},
		field{names: "client_assertion_audience clientAssertionAudience", read: set(&c.ClientAssertionAudience, t.sent)},
		field{names: "client_metadata_url clientMetadataUrl", read: set(&c.ClientMetadataURL, t.sent)},
		field{names: "registration", read: set(&c.Registration, func(v *configdoc.Value) (oauth.Registration, error) {
			return asChoice(v, oauth.RegistrationPreregistered, oauth.RegistrationMetadataDocument, oauth.RegistrationDynamic)
		})},
		field{names: "authorization_params authorizationParams", read: t.each(t.readAuthorizationParam)},
		field{names: "callback_url callbackUrl redirectUri", read: redirect},
		field{names: "callback_port callbackPort", read: set(&c.RedirectPort, asPort)},
		field{names: "authServerMetadataUrl", read: t.readMetadataAddress, restricts: true},
		field{names: "authorization_server_metadata_url authorizationServerMetadataUrl", read: set(&c.IssuerMetadataURL, t.sent), restricts: true},
		field{names: "authorization_server_issuer authorizationServerIssuer", read: set(&c.Issuer, t.sent), restricts: true},
		field{names: "scopes scope", read: t.readScopes},
		field{names: "assume_pkce", read: set(&c.AssumePKCE, asBool)},
		field{names: "offline_access", read: set(&c.OmitOfflineAccess, func(v *configdoc.Value) (bool, error) {
			on, err := asBool(v)
			return !on, err
		})},
		field{names: "authorizationUrl authorization_url", read: undiscovered},
		field{names: "tokenUrl token_url", read: undiscovered},
		field{names: "tokenParamName", read: undiscovered},
		field{names: "audiences", read: undiscovered},
	)(v)
}

// readMetadataAddress reads Claude Code's key. A well-known address pins its issuer.
func (t *transport) readMetadataAddress(v *configdoc.Value) error {
	address, err := t.sent(v)
	if err != nil {
		return err
	}
	for _, suffix := range []string{"/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"} {
		if before, after, ok := strings.Cut(address, suffix); ok && !strings.Contains(after, "?") {
			t.oauth.Issuer = cmp.Or(t.oauth.Issuer, before+after)
			return nil
		}
	}
	t.oauth.IssuerMetadataURL = address
	return nil
}

func (t *transport) readAuthorizationParam(name string, v *configdoc.Value) (err error) {
	if t.oauth.AuthorizationParams == nil {
		t.oauth.AuthorizationParams = map[string]string{}
	}
	t.oauth.AuthorizationParams[name], err = t.sent(v)
	return err
}

func (t *transport) namedFileText(v *configdoc.Value) (string, error) {
	path, err := t.path(v)
	if err != nil {
		return "", err
	}
	return t.fileText(path)
}

// readPrivateKey reads the key of private_key_jwt from the text that source gives.
func (t *transport) readPrivateKey(source func(*configdoc.Value) (string, error)) func(*configdoc.Value) error {
	return func(v *configdoc.Value) error {
		if t.oauth.PrivateKey != nil {
			return errors.New("gives a second private key; keep one")
		}
		text, err := source(v)
		if err == nil {
			t.oauth.PrivateKey, err = parsePrivateKey(text)
		}
		return err
	}
}

// parsePrivateKey reads the first key in PEM text, whose line breaks may be
// written as \n, as they often are in a variable.
func parsePrivateKey(text string) (crypto.Signer, error) {
	block, rest := pem.Decode([]byte(strings.ReplaceAll(text, `\n`, "\n")))
	for block != nil && !strings.HasSuffix(block.Type, "PRIVATE KEY") {
		block, rest = pem.Decode(rest)
	}
	var key crypto.PrivateKey
	var err error
	switch {
	case block == nil:
		return nil, errors.New("holds no private key in PEM form")
	case block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "":
		return nil, errors.New("holds a key that needs a passphrase; decrypt it with openssl pkey")
	case block.Type == "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	case block.Type == "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	default:
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	if signer, ok := key.(crypto.Signer); ok && err == nil {
		return signer, nil
	}
	return nil, errors.New("holds no RSA, ECDSA or Ed25519 key in PKCS #8, PKCS #1 or SEC 1 form")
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
