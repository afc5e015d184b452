package oauth

import (
	"cmp"
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
)

// A Grant is a way to get a token. More may be added.
type Grant string

const (
	// GrantAuthorizationCode has a person log in with a browser.
	GrantAuthorizationCode Grant = "authorization_code"
	// GrantClientCredentials logs in as the client itself, with
	// [Config.ClientSecret] or [Config.PrivateKey].
	GrantClientCredentials Grant = "client_credentials"
	// GrantWorkload presents the JWT that [Config.Assertion] returns (RFC 7523).
	GrantWorkload Grant = "workload"
	// GrantEnterprise has [Config.IdentityProvider] exchange the user's identity token, from
	// [Options.IdentityToken], for a grant that the server's issuer accepts (ID-JAG).
	GrantEnterprise Grant = "enterprise"
)

// A Registration is a way to get a client ID. More may be added.
type Registration string

const (
	// RegistrationPreregistered uses [Config.ClientID].
	RegistrationPreregistered Registration = "preregistered"
	// RegistrationMetadataDocument uses [Config.ClientMetadataURL] or [Options.ClientMetadataURL].
	RegistrationMetadataDocument Registration = "metadata_document"
	// RegistrationDynamic registers a client with the issuer (RFC 7591).
	RegistrationDynamic Registration = "dynamic"
)

// Config holds one server's settings. A nil Config is the zero one, which suits
// most servers. It must not be changed once it is in use.
type Config struct {
	// Disabled turns OAuth off: requests and responses pass through untouched.
	Disabled bool
	// Grant is how tokens are got. Empty means [GrantAuthorizationCode].
	Grant Grant

	// ClientID names a client registered beforehand. If empty, a client ID
	// metadata document is used where possible, else dynamic registration.
	ClientID string
	// ClientSecret authenticates ClientID, and is never stored. Empty means a
	// public client, or one that has a PrivateKey.
	ClientSecret string
	// PrivateKey authenticates the client with private_key_jwt. It may be an
	// RSA, ECDSA or Ed25519 key, and is never stored. Nil means none.
	PrivateKey crypto.Signer
	// KeyID is the "kid" of PrivateKey. Empty sends none.
	KeyID string
	// ClientAssertionAudience is the "aud" of the JWT that PrivateKey signs. Empty
	// means the issuer. Some issuers want the URL of their token endpoint.
	ClientAssertionAudience string
	// ClientMetadataURL is the https URL of a client ID metadata document for
	// this server. Empty means [Options.ClientMetadataURL].
	ClientMetadataURL string
	// Registration forces one method. Empty takes the first that is possible.
	Registration Registration

	// Scopes are the scopes to ask for. Empty means those of the server's
	// challenge, else those of its metadata.
	Scopes []string
	// OmitOfflineAccess keeps a login from asking for a refresh token. By default
	// offline_access is added to the scopes where the issuer offers it, and Google
	// is sent access_type=offline.
	OmitOfflineAccess bool
	// AuthorizationParams are added to the authorization request. They replace
	// prompt and access_type, and an empty value leaves the parameter out. One that
	// secures the flow or has its own setting, such as state or scope, is an error.
	AuthorizationParams map[string]string
	// Resource is the resource parameter to send, whatever the server's metadata
	// says. Empty means the one that it advertises.
	Resource string
	// OmitResource leaves the resource parameter out, for issuers that refuse it.
	OmitResource bool
	// Issuer pins the authorization server: its metadata must give this issuer.
	// Empty accepts the first usable one that the server lists.
	Issuer string
	// IssuerMetadataURL is where the authorization server's metadata is. That
	// document is trusted, whichever issuers the server lists. Empty discovers it.
	IssuerMetadataURL string
	// AssumePKCE logs in although the issuer's metadata does not mention PKCE.
	// By default such an issuer is refused. PKCE is sent either way.
	AssumePKCE bool
	// DPoP asks for tokens bound to a key (RFC 9449). By default that is done
	// only for a server that demands it.
	DPoP bool

	// RedirectURL is where the browser is sent after a login. Empty means
	// [LoginOptions.RedirectURL], else http://127.0.0.1:PORT/callback.
	RedirectURL string
	// RedirectPort is the loopback port on which [Client.Login] listens. Zero
	// means the port of RedirectURL, else any free one.
	RedirectPort int

	// Assertion returns the workload's JWT, each time that a token is needed.
	// [GrantWorkload] requires it.
	Assertion func(context.Context, *AssertionRequest) (string, error)
	// IdentityProvider is where the user signs in. [GrantEnterprise] requires it.
	IdentityProvider IdentityProvider
}

// An IdentityProvider is the enterprise's single sign-on service.
type IdentityProvider struct {
	// Issuer is its issuer URL. It is required.
	Issuer string
	// ClientID is the host's client there, to which identity tokens are issued.
	// It is required.
	ClientID string
	// ClientSecret authenticates ClientID, and is never stored. Empty means a
	// public client.
	ClientSecret string

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// An AssertionRequest asks the host for a workload's JWT or a user's identity token.
type AssertionRequest struct {
	// Tenant and Server are the Tenant and Name of the [Target].
	Tenant, Server string
	// Issuer is the issuer that will be sent the answer. A host should refuse
	// one that it does not expect.
	Issuer string
	// ClientID is the client that will present the answer to Issuer.
	ClientID string

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// Validate reports settings that are missing or contradict each other. Every
// operation on a [Target] begins with it.
func (c *Config) Validate() error {
	if c == nil || c.Disabled {
		return nil
	}
	switch {
	case c.ClientSecret != "" && c.ClientID == "":
		return errors.New("client_secret is set without client_id")
	case c.ClientSecret != "" && c.PrivateKey != nil:
		return errors.New("both client_secret and a private key are set")
	case c.Resource != "" && c.OmitResource:
		return errors.New("the resource is both set and omitted")
	case c.RedirectPort < 0 || c.RedirectPort > 65535:
		return fmt.Errorf("the redirect port %d is out of range", c.RedirectPort)
	}
	if c.PrivateKey != nil && len(algorithmsFor(c.PrivateKey)) == 0 {
		return errors.New("the private key is not an RSA, Ed25519 or P-256, P-384 or P-521 key")
	}
	if err := cmp.Or(c.validateURLs(), validateAuthorizationParams(c.AuthorizationParams)); err != nil {
		return err
	}
	switch c.Registration {
	case "":
	case RegistrationPreregistered:
		if c.ClientID == "" {
			return errors.New("a pre-registered client needs client_id")
		}
	case RegistrationMetadataDocument, RegistrationDynamic:
		if c.ClientID != "" {
			return fmt.Errorf("client_id is set, but registration is forced to %q", c.Registration)
		}
	default:
		return fmt.Errorf("unknown registration method %q", c.Registration)
	}
	return c.validateGrant()
}

func (c *Config) validateURLs() error {
	urls := [][2]string{{"issuer's metadata", c.IssuerMetadataURL}, {"redirect URL", c.RedirectURL}, {"identity provider", c.IdentityProvider.Issuer}}
	if c.IssuerMetadataURL == "" { // Otherwise the issuer is only a name to compare.
		urls = append(urls, [2]string{"issuer", c.Issuer})
	}
	for _, u := range urls {
		if u[1] == "" {
			continue
		}
		if _, err := parseSecure(u[1]); err != nil {
			return fmt.Errorf("the %s: %w", u[0], err)
		}
	}
	if c.ClientMetadataURL != "" {
		return checkDocumentURL(c.ClientMetadataURL)
	}
	return nil
}

func (c *Config) validateGrant() error {
	switch c.grant() {
	case GrantAuthorizationCode:
	case GrantClientCredentials:
		if c.ClientSecret == "" && c.PrivateKey == nil {
			return errors.New("client credentials need client_id, with client_secret or a private key")
		}
	case GrantWorkload:
		if c.Assertion == nil {
			return errors.New("the workload grant needs Config.Assertion")
		}
	case GrantEnterprise:
		if c.IdentityProvider.Issuer == "" || c.IdentityProvider.ClientID == "" {
			return errors.New("enterprise authorization needs the identity provider's issuer and client_id")
		}
		if c.OmitResource {
			return errors.New("enterprise authorization cannot omit the resource")
		}
	default:
		return fmt.Errorf("unknown grant %q", c.Grant)
	}
	return nil
}

// Digest returns a value that is equal for two Configs only if they log in the
// same way, for use in connection and cache keys. Functions cannot be compared:
// Configs that differ only in what Assertion returns have the same digest, so
// give those different tenants or names.
func (c *Config) Digest() string {
	if c == nil {
		c = &Config{}
	}
	var public []byte
	if c.PrivateKey != nil {
		// Validate refuses the keys that cannot be marshalled.
		public, _ = x509.MarshalPKIXPublicKey(c.PrivateKey.Public())
	}
	parts := []string{
		c.identity(), c.ClientSecret, c.IdentityProvider.ClientSecret, string(public), c.KeyID,
		strings.Join(slices.Sorted(slices.Values(c.Scopes)), " "), string(c.Registration), c.RedirectURL,
		fmt.Sprint(c.RedirectPort, c.Disabled, c.OmitOfflineAccess, c.AssumePKCE),
	}
	// Digests are in stored keys, so these count only where they are set.
	if c.ClientAssertionAudience+c.ClientMetadataURL+c.IssuerMetadataURL != "" || len(c.AuthorizationParams) > 0 {
		parts = append(parts, c.ClientAssertionAudience, c.ClientMetadataURL, c.IssuerMetadataURL, fmt.Sprintf("%q", c.AuthorizationParams))
	}
	return digest(parts...)
}

// identity digests the settings under which a stored token would be the wrong
// one. It is part of the stored format. Secrets are left out, so that rotating
// one keeps the login and no trace of it is stored.
func (c *Config) identity() string {
	return digest(string(c.grant()), c.ClientID, c.Issuer, c.Resource, strconv.FormatBool(c.OmitResource),
		strconv.FormatBool(c.DPoP), c.IdentityProvider.Issuer, c.IdentityProvider.ClientID)
}

// LogValue keeps the secrets out of structured logs.
func (c *Config) LogValue() slog.Value {
	if c == nil {
		return slog.GroupValue()
	}
	return slog.GroupValue(slog.String("grant", string(c.grant())), slog.String("client_id", c.ClientID))
}

func (c *Config) grant() Grant {
	if c.Grant == "" {
		return GrantAuthorizationCode
	}
	return c.Grant
}

// interactive reports whether a login takes a person.
func (c *Config) interactive() bool { return c.grant() == GrantAuthorizationCode }

// boundToIssuer reports whether a login presents something that was made for one
// issuer, and that another could replay there.
func (c *Config) boundToIssuer() bool { return c.ClientID != "" || c.grant() == GrantWorkload }

// pinsIssuer reports whether the user has chosen the issuer, and not the server.
func (c *Config) pinsIssuer() bool { return c.Issuer != "" || c.IssuerMetadataURL != "" }

func digest(parts ...string) string {
	h := sha256.New()
	for _, p := range parts {
		fmt.Fprintf(h, "%d:%s", len(p), p)
	}
	return hex.EncodeToString(h.Sum(nil))
}
