package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const maxIssuers = 16

// issuerMetadata is the part of RFC 8414 metadata that is used.
type issuerMetadata struct {
	Issuer                string   `json:"issuer"`
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	TokenEndpoint         string   `json:"token_endpoint"`
	RegistrationEndpoint  string   `json:"registration_endpoint"`
	RevocationEndpoint    string   `json:"revocation_endpoint"`
	Scopes                []string `json:"scopes_supported"`
	Grants                []string `json:"grant_types_supported"`
	AuthMethods           []string `json:"token_endpoint_auth_methods_supported"`
	AuthAlgorithms        []string `json:"token_endpoint_auth_signing_alg_values_supported"`
	ChallengeMethods      []string `json:"code_challenge_methods_supported"`
	DPoPAlgorithms        []string `json:"dpop_signing_alg_values_supported"`
	MetadataDocuments     bool     `json:"client_id_metadata_document_supported"`
	SendsIss              bool     `json:"authorization_response_iss_parameter_supported"`
}

// A discovery is what is known of a server's authorization, all of it checked.
type discovery struct {
	issuer     *issuerMetadata
	advertised string   // the issuer as the server spells it; empty if it has no metadata
	resource   string   // the parameter to send; empty to send none
	scopes     []string // of the challenge, else of the metadata
	dpop       bool
	idp        *issuerMetadata // for the enterprise grant
}

// discover finds and checks the server's issuer. Where several are listed it
// prefers that of previous, which may be nil.
func (s *server) discover(ctx context.Context, previous *record) (_ *discovery, err error) {
	defer func() { err = s.fail(StepDiscovery, err) }()
	if err := checkSecure(s.url); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.c.timing.discovery)
	defer cancel()
	c := s.e.challenge.Load()
	if c == nil || s.Config.grant() == GrantEnterprise {
		probed, err := s.probe(ctx)
		if err != nil {
			return nil, err
		}
		if c = cmp.Or(probed, c); c == nil && s.Config.interactive() {
			c = s.savedChallenge(ctx)
		}
	}
	challenged := c != nil
	c = cmp.Or(c, &challenge{})
	d := &discovery{resource: bare(s.url), scopes: c.scopes, dpop: s.Config.DPoP || c.dpopOnly}

	resource, err := s.resourceMetadata(ctx, c)
	switch {
	case err == nil:
		d.resource = resource.Resource
		d.dpop = d.dpop || resource.DPOPBoundAccessTokensRequired
		if len(d.scopes) == 0 {
			d.scopes = resource.ScopesSupported
		}
		d.issuer, d.advertised, err = s.chooseIssuer(ctx, resource.AuthorizationServers, previous)
	case !errors.Is(err, errNotFound) || s.Config.grant() == GrantEnterprise:
	case c.metadataURL == "" || s.Config.Issuer != "":
		d.issuer, err = s.issuerWithoutMetadata(ctx, challenged)
	default:
		// The challenge names a document that is not there. That is the fault to
		// report, unless the server describes itself as an issuer.
		if own, ownErr := s.issuerWithoutMetadata(ctx, false); ownErr == nil {
			d.issuer, err = own, nil
		}
	}
	if err != nil {
		return nil, err
	}
	d.resource = cmp.Or(s.Config.Resource, d.resource)
	if s.Config.OmitResource {
		d.resource = ""
	}
	if previous != nil && s.Config.boundToIssuer() && previous.Issuer != d.issuer.Issuer {
		return nil, fmt.Errorf("the server now names the issuer %s, but the configured credentials are for %s; if the move is expected, log out first or set "+issuerSetting,
			quote(d.issuer.Issuer), quote(previous.Issuer))
	}
	if s.Config.grant() == GrantEnterprise {
		if d.idp, err = s.issuerMetadata(ctx, s.Config.IdentityProvider.Issuer, s.Config.IdentityProvider.Issuer); err != nil {
			return nil, fmt.Errorf("the identity provider: %w", err)
		}
	}
	return d, nil
}

// resourceMetadata gets the server's RFC 9728 document.
func (s *server) resourceMetadata(ctx context.Context, c *challenge) (*oauthex.ProtectedResourceMetadata, error) {
	urls := resourceMetadataURLs(s.url)
	if c != nil && c.metadataURL != "" {
		named := c.metadataURL
		if strings.HasPrefix(named, "/") && !strings.HasPrefix(named, "//") {
			named = origin(s.url) + named
		}
		if _, err := parseSecure(named); err != nil {
			return nil, fmt.Errorf("the challenge's resource_metadata: %w", err)
		}
		urls = union([]string{named}, urls)
	}
	return fetchFirst(ctx, s, urls, func(m *oauthex.ProtectedResourceMetadata) error {
		pinned := s.Config.Resource
		switch {
		case m.Resource == "" && len(m.AuthorizationServers) == 0:
			return fmt.Errorf("%w: the response names no resource", errNotFound)
		case pinned != "" && pinned != m.Resource && s.Config.grant() == GrantEnterprise:
			return fmt.Errorf("the server's metadata is for the resource %s, not the configured %s", quote(m.Resource), quote(pinned))
		case !covers(m.Resource, s.url) && (pinned == "" || pinned != m.Resource):
			return fmt.Errorf("the server's metadata is for the resource %s, not %s; if the first is right, put it in "+resourceSetting,
				quote(m.Resource), display(s.url))
		case len(m.AuthorizationServers) == 0 && s.Config.Issuer == "":
			return errors.New("the server's metadata lists no authorization server; set " + issuerSetting)
		}
		return nil
	})
}

// chooseIssuer returns the first usable issuer, and how the server spelled it.
func (s *server) chooseIssuer(ctx context.Context, listed []string, previous *record) (*issuerMetadata, string, error) {
	candidates := union(listed[:min(len(listed), maxIssuers)])
	pin := s.Config.Issuer
	switch {
	case pin != "" && (len(listed) == 0 || slices.Contains(candidates, pin)):
		candidates = []string{pin}
	case pin != "":
		// A pin may correct a spelling, but only the pinned origin may speak for
		// it: anyone else could claim the issuer and collect the client's secret.
		pinned, _ := parseSecure(pin) // Validate has passed it.
		candidates = slices.DeleteFunc(candidates, func(issuer string) bool {
			u, err := parseSecure(issuer)
			return err != nil || !sameOrigin(u, pinned) || s.Config.grant() == GrantEnterprise
		})
	case previous != nil && slices.Contains(candidates, previous.Advertised):
		if s.Config.boundToIssuer() {
			candidates = nil // No other could be used, so its failure is the one to report.
		}
		candidates = union([]string{previous.Advertised}, candidates)
	}
	if len(candidates) == 0 {
		return nil, "", fmt.Errorf("the server names the issuer %s, not the configured %s; check "+issuerSetting, quote(listed[0]), quote(pin))
	}
	var first error
	for _, issuer := range candidates {
		m, err := s.issuerMetadata(ctx, issuer, cmp.Or(pin, issuer))
		if err == nil {
			err = s.checkUsable(ctx, m)
		}
		if err == nil {
			return m, issuer, nil
		}
		if first == nil {
			first = err
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil, "", first
}

// issuerWithoutMetadata serves servers of revision 2025-03-26, which are their
// own issuers, and may have the standard endpoints in place of any metadata.
func (s *server) issuerWithoutMetadata(ctx context.Context, challenged bool) (*issuerMetadata, error) {
	root := origin(s.url)
	issuer := cmp.Or(s.Config.Issuer, root)
	m, err := s.issuerMetadata(ctx, issuer, issuer)
	switch {
	case err == nil:
		return m, s.checkUsable(ctx, m)
	case !errors.Is(err, errNotFound) || issuer != root:
		return nil, err
	case !challenged:
		return nil, errNoOAuth
	}
	return &issuerMetadata{
		Issuer:                root,
		AuthorizationEndpoint: root + "/authorize",
		TokenEndpoint:         root + "/token",
		RegistrationEndpoint:  root + "/register",
	}, nil
}

// issuerMetadata gets the metadata published for location, which must give
// exactly the issuer want.
func (s *server) issuerMetadata(ctx context.Context, location, want string) (*issuerMetadata, error) {
	u, err := parseSecure(location)
	if err != nil {
		return nil, fmt.Errorf("the issuer: %w", err)
	}
	return fetchFirst(ctx, s, issuerMetadataURLs(u), func(m *issuerMetadata) error {
		if m.Issuer == "" && m.TokenEndpoint == "" {
			return fmt.Errorf("%w for %s: the response names no issuer", errNotFound, display(u))
		}
		if m.Issuer != want {
			return fmt.Errorf("the metadata gives the issuer %s, not %s; if the first is right, put it in "+issuerSetting, quote(m.Issuer), quote(want))
		}
		if _, err := parseSecure(m.TokenEndpoint); err != nil {
			return fmt.Errorf("the token_endpoint of %s: %w", quote(m.Issuer), err)
		}
		return nil
	})
}

// checkUsable reports why the configured grant cannot work with an issuer.
func (s *server) checkUsable(ctx context.Context, m *issuerMetadata) error {
	if !s.Config.interactive() {
		grant := grantType(s.Config.grant())
		// An issuer that lists no grants gets a try, unless that would spend the user's identity.
		if !slices.Contains(m.Grants, grant) && (len(m.Grants) > 0 || s.Config.grant() == GrantEnterprise) {
			return fmt.Errorf("the issuer %s does not offer the grant %s", quote(m.Issuer), grant)
		}
		return nil
	}
	u, err := parseSecure(m.AuthorizationEndpoint)
	if err == nil && !sameOrigin(u, s.url) {
		// The browser does the dialling, so only a literal address can be judged.
		if addr, ok := literalAddress(u.Hostname()); ok {
			err = s.checkAddress(ctx, u.Hostname(), addr)
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("the authorization_endpoint of %s: %w", quote(m.Issuer), err)
	case len(m.ChallengeMethods) == 0 && !s.Config.AssumePKCE:
		return fmt.Errorf("the issuer %s does not say that it supports PKCE; if it does, set "+pkceSetting, quote(m.Issuer))
	case len(m.ChallengeMethods) > 0 && !slices.Contains(m.ChallengeMethods, "S256"):
		return fmt.Errorf("the issuer %s does not support PKCE with S256", quote(m.Issuer))
	}
	return nil
}

// issuerDropped reports whether the server has certainly left rec's issuer.
func (s *server) issuerDropped(ctx context.Context, rec *record) bool {
	ctx, cancel := context.WithTimeout(ctx, s.c.timing.discovery/10)
	defer cancel()
	m, err := s.resourceMetadata(ctx, s.e.challenge.Load())
	return err == nil && len(m.AuthorizationServers) > 0 &&
		!slices.Contains(m.AuthorizationServers, rec.Advertised) && !slices.Contains(m.AuthorizationServers, rec.Issuer)
}

const offlineAccess = "offline_access"

// chooseScopes returns the scopes to ask for. own are those of this login, and
// wanted those that a refused request needs.
func chooseScopes(cfg *Config, d *discovery, own, wanted []string) []string {
	scopes := union(own)
	offered := slices.Contains(d.issuer.Scopes, offlineAccess)
	if len(scopes) == 0 {
		base := cfg.Scopes
		if len(base) == 0 {
			base = slices.DeleteFunc(slices.Clone(d.scopes), func(scope string) bool {
				return scope == offlineAccess && (cfg.OmitOfflineAccess || !offered && len(d.issuer.Scopes) > 0)
			})
		}
		scopes = union(base, wanted)
	}
	// Alone, offline_access would replace the issuer's default scopes.
	if offered && len(scopes) > 0 && cfg.interactive() && !cfg.OmitOfflineAccess {
		scopes = union(scopes, []string{offlineAccess})
	}
	return scopes
}

func containsAll(have, want []string) bool {
	return !slices.ContainsFunc(want, func(s string) bool { return !slices.Contains(have, s) })
}
