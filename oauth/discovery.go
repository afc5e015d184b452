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

// A discoverer learns how a server authorizes, from its challenge and its metadata.
type discoverer struct{ *server }

// discover finds and checks the server's issuer. Where several are listed it
// prefers that of previous, which may be nil.
func (dc discoverer) discover(ctx context.Context, previous *record) (_ *discovery, err error) {
	defer func() { err = dc.fail(StepDiscovery, err) }()
	if err := checkSecure(dc.url); err != nil {
		return nil, err
	}
	ctx, cancel := withRunningTimeout(ctx, dc.c.timing.discovery)
	defer cancel()
	c := dc.e.challenge.Load()
	if c == nil || dc.Config.grant() == GrantEnterprise {
		probed, err := dc.prober().probe(ctx)
		if err != nil {
			return nil, err
		}
		if c = cmp.Or(probed, c); c == nil && dc.Config.interactive() {
			c = dc.handover().savedChallenge(ctx)
		}
	}
	challenged := c != nil
	c = cmp.Or(c, &challenge{})
	d := &discovery{resource: bare(dc.url), scopes: c.scopes, dpop: dc.Config.DPoP || c.dpopOnly}

	m, resource, err := dc.resourceMetadata(ctx, c)
	switch {
	case err == nil:
		d.resource = resource
		d.dpop = d.dpop || bool(m.NeedsDPoP)
		if len(d.scopes) == 0 {
			d.scopes = m.Scopes
		}
		d.issuer, d.advertised, err = dc.issuers().choose(ctx, m.Issuers, previous)
	case !errors.Is(err, errNotFound) || dc.Config.grant() == GrantEnterprise:
	case c.metadataURL == "" || dc.Config.pinsIssuer():
		d.issuer, err = dc.issuers().issuerWithoutMetadata(ctx, challenged)
	default:
		// The challenge names a document that is not there. That is the fault to
		// report, unless the server describes itself as an issuer.
		if own, ownErr := dc.issuers().issuerWithoutMetadata(ctx, false); ownErr == nil {
			d.issuer, err = own, nil
		}
	}
	if err != nil {
		return nil, err
	}
	d.resource = cmp.Or(dc.Config.Resource, d.resource)
	if dc.Config.OmitResource {
		d.resource = ""
	}
	if previous != nil && dc.Config.boundToIssuer() && !previous.isFrom(d.issuer) {
		return nil, fmt.Errorf("the server now names the issuer %s, but the configured credentials are for %s; if the move is expected, log out first or set "+issuerSetting,
			quote(d.issuer.Issuer), quote(previous.Issuer))
	}
	if dc.Config.grant() == GrantEnterprise {
		if d.idp, err = dc.issuers().issuerMetadata(ctx, dc.Config.IdentityProvider.Issuer, dc.Config.IdentityProvider.Issuer); err != nil {
			return nil, fmt.Errorf("the identity provider: %w", err)
		}
	}
	return d, nil
}

// resourceMetadata gets the server's document, and the resource to ask for.
func (dc discoverer) resourceMetadata(ctx context.Context, c *challenge) (_ *resourceMetadata, resource string, _ error) {
	urls := resourceMetadataURLs(dc.url)
	if c != nil && c.metadataURL != "" {
		named := c.metadataURL
		if strings.HasPrefix(named, "/") && !strings.HasPrefix(named, "//") {
			named = origin(dc.url) + named
		}
		if _, err := parseSecure(named); err != nil {
			return nil, "", fmt.Errorf("the challenge's resource_metadata: %w", err)
		}
		urls = union([]string{named}, urls)
	}
	m, err := fetchFirst(ctx, dc.fetcher(), urls, func(m *resourceMetadata, _ string) (err error) {
		if len(m.Resources) == 0 && len(m.Issuers) == 0 {
			return fmt.Errorf("%w: the response names no resource", errNotFound)
		}
		resource, err = chooseResource(dc.Config, m.Resources, dc.url)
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

// issuerDropped reports whether the server has certainly left rec's issuer.
func (dc discoverer) issuerDropped(ctx context.Context, rec *record) bool {
	if dc.Config.pinsIssuer() && rec.Advertised == "" {
		return false // The server never listed it.
	}
	ctx, cancel := context.WithTimeout(ctx, dc.c.timing.discovery/10)
	defer cancel()
	m, _, err := dc.resourceMetadata(ctx, dc.e.challenge.Load())
	return err == nil && len(m.Issuers) > 0 && indexOfIssuer(m.Issuers, rec.Advertised) < 0 && indexOfIssuer(m.Issuers, rec.Issuer) < 0
}

// advertisedScopes returns the scopes that the server's metadata lists now, or
// none if it cannot be read.
func (dc discoverer) advertisedScopes(ctx context.Context, c *challenge) []string {
	ctx, cancel := context.WithTimeout(ctx, dc.c.timing.discovery/10)
	defer cancel()
	if c.metadataURL == "" {
		c = dc.e.challenge.Load()
	}
	m, _, err := dc.resourceMetadata(ctx, c)
	if err != nil {
		return nil
	}
	// A login decides for itself whether to ask for offline_access.
	return slices.DeleteFunc(m.Scopes[:min(len(m.Scopes), maxScopes)], func(scope string) bool { return scope == offlineAccess })
}
