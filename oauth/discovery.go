package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// resourceMetadata is the part of RFC 9728 metadata that is used.
type resourceMetadata struct {
	Resources stringList `json:"resource"`
	Issuers   stringList `json:"authorization_servers"`
	Scopes    stringList `json:"scopes_supported"`
	NeedsDPoP looseBool  `json:"dpop_bound_access_tokens_required"`
}

// A stringList is a JSON array of strings, or one string of them between spaces.
// Servers give either where the other is due.
type stringList []string

func (l *stringList) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*l = strings.Fields(text)
		return nil
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// A looseBool is a JSON boolean, or a string that spells one.
type looseBool bool

func (b *looseBool) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		if text = strings.ToLower(text); text == "true" || text == "false" {
			data = []byte(text)
		}
	}
	return json.Unmarshal(data, (*bool)(b))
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
	ctx, cancel := withRunningTimeout(ctx, s.c.timing.discovery)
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

	m, resource, err := s.resourceMetadata(ctx, c)
	switch {
	case err == nil:
		d.resource = resource
		d.dpop = d.dpop || bool(m.NeedsDPoP)
		if len(d.scopes) == 0 {
			d.scopes = m.Scopes
		}
		d.issuer, d.advertised, err = s.chooseIssuer(ctx, m.Issuers, previous)
	case !errors.Is(err, errNotFound) || s.Config.grant() == GrantEnterprise:
	case c.metadataURL == "" || s.Config.pinsIssuer():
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
	if previous != nil && s.Config.boundToIssuer() && !previous.isFrom(d.issuer) {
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

// resourceMetadata gets the server's document, and the resource to ask for.
func (s *server) resourceMetadata(ctx context.Context, c *challenge) (_ *resourceMetadata, resource string, _ error) {
	urls := resourceMetadataURLs(s.url)
	if c != nil && c.metadataURL != "" {
		named := c.metadataURL
		if strings.HasPrefix(named, "/") && !strings.HasPrefix(named, "//") {
			named = origin(s.url) + named
		}
		if _, err := parseSecure(named); err != nil {
			return nil, "", fmt.Errorf("the challenge's resource_metadata: %w", err)
		}
		urls = union([]string{named}, urls)
	}
	m, err := fetchFirst(ctx, s, urls, func(m *resourceMetadata, _ string) (err error) {
		if len(m.Resources) == 0 && len(m.Issuers) == 0 {
			return fmt.Errorf("%w: the response names no resource", errNotFound)
		}
		resource, err = chooseResource(s.Config, m.Resources, s.url)
		return err
	})
	return m, resource, err
}

// chooseResource returns the advertised resource that names endpoint most
// closely. Any other could be another server's, whose tokens this one is after.
// That cannot happen where the user has said what to send.
func chooseResource(cfg *Config, advertised []string, endpoint *url.URL) (string, error) {
	switch {
	case cfg.Resource != "" && cfg.grant() == GrantEnterprise && !slices.Contains(advertised, cfg.Resource):
		return "", fmt.Errorf("the server's metadata is for the resource %s, not the configured %s", quote(strings.Join(advertised, " ")), quote(cfg.Resource))
	case cfg.Resource != "" || cfg.OmitResource:
		return cfg.Resource, nil
	case len(advertised) == 0:
		return "", errors.New("the server's metadata names no resource; put the server's URL in " + resourceSetting)
	case slices.Contains(advertised, bare(endpoint)):
		return bare(endpoint), nil
	}
	var closest string
	for _, resource := range advertised {
		if covers(resource, endpoint) && len(resource) > len(closest) {
			closest = resource
		}
	}
	if closest == "" {
		return "", fmt.Errorf("the server's metadata is for the resource %s, not %s; if the first is right, put it in "+resourceSetting,
			quote(advertised[0]), display(endpoint))
	}
	return closest, nil
}
