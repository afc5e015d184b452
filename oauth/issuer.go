package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxIssuers = 16

// issuerMetadata is the part of RFC 8414 metadata that is used.
type issuerMetadata struct {
	Issuer                string     `json:"issuer"`
	AuthorizationEndpoint string     `json:"authorization_endpoint"`
	TokenEndpoint         string     `json:"token_endpoint"`
	RegistrationEndpoint  string     `json:"registration_endpoint"`
	RevocationEndpoint    string     `json:"revocation_endpoint"`
	Scopes                stringList `json:"scopes_supported"`
	Grants                stringList `json:"grant_types_supported"`
	AuthMethods           stringList `json:"token_endpoint_auth_methods_supported"`
	AuthAlgorithms        stringList `json:"token_endpoint_auth_signing_alg_values_supported"`
	ChallengeMethods      stringList `json:"code_challenge_methods_supported"`
	DPoPAlgorithms        stringList `json:"dpop_signing_alg_values_supported"`
	MetadataDocuments     looseBool  `json:"client_id_metadata_document_supported"`
	SendsIss              looseBool  `json:"authorization_response_iss_parameter_supported"`

	source string // the document's URL
}

// staysOn reports whether every endpoint is on the origin of address.
func (m *issuerMetadata) staysOn(address string) bool {
	endpoints := union([]string{m.AuthorizationEndpoint, m.TokenEndpoint, m.RegistrationEndpoint, m.RevocationEndpoint})
	return !slices.ContainsFunc(endpoints, func(endpoint string) bool { return !shareOrigin(endpoint, address) })
}

// sameIssuer compares issuers for discovery, where https://host and https://host/
// are one. A slash after any other path makes a difference.
func sameIssuer(a, b string) bool {
	trim := func(issuer string) string {
		if strings.Count(issuer, "/") == len("///") {
			return strings.TrimSuffix(issuer, "/")
		}
		return issuer
	}
	return trim(a) == trim(b)
}

func indexOfIssuer(issuers []string, issuer string) int {
	return slices.IndexFunc(issuers, func(other string) bool { return sameIssuer(other, issuer) })
}

// tenantPlaceholder stands in the issuer of Microsoft Entra's endpoints for many tenants.
const tenantPlaceholder = "{tenantid}"

var tenantID = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// issNames reports whether a callback's iss is exactly the issuer or, if that is
// a template, the template with one tenant's id filled in.
func issNames(iss, issuer string) bool {
	before, after, isTemplate := strings.Cut(issuer, tenantPlaceholder)
	if !isTemplate {
		return iss == issuer
	}
	rest, starts := strings.CutPrefix(iss, before)
	tenant, ends := strings.CutSuffix(rest, after)
	return starts && ends && tenantID.MatchString(tenant)
}

// An issuerFinder chooses a server's issuer, and gets and checks its metadata.
type issuerFinder struct{ *server }

// choose returns the issuer to use, and its name in the server's list if
// it is there.
func (f issuerFinder) choose(ctx context.Context, listed []string, previous *record) (*issuerMetadata, string, error) {
	listed = union(listed[:min(len(listed), maxIssuers)])
	if f.Config.pinsIssuer() {
		m, advertised, err := f.pinnedIssuer(ctx, listed)
		if err != nil {
			return nil, "", err
		}
		return m, advertised, f.checkUsable(ctx, m)
	}
	if len(listed) == 0 {
		return nil, "", errors.New("the server's metadata lists no authorization server; set " + issuerSetting)
	}
	if previous != nil {
		if i := indexOfIssuer(listed, previous.Advertised); i >= 0 && f.Config.boundToIssuer() {
			listed = listed[i : i+1] // No other could be used, so its failure is the one to report.
		} else if i >= 0 {
			listed = union(listed[i:i+1], listed)
		}
	}
	var first error
	for _, issuer := range listed {
		m, err := f.issuerMetadata(ctx, issuer, issuer)
		if err == nil {
			err = f.checkUsable(ctx, m)
		}
		if err == nil {
			return m, issuer, nil
		}
		if first = cmp.Or(first, err); ctx.Err() != nil {
			break
		}
	}
	if errors.Is(first, errNotFound) {
		first = fmt.Errorf("%w; if it is elsewhere, put its address in %s", first, metadataSetting)
	}
	return nil, "", first
}

// pinnedIssuer gets the metadata of the issuer that the user has chosen. Anyone
// can claim to be that issuer, to collect the client's secret, so only the pinned
// origin is believed about where the endpoints are.
func (f issuerFinder) pinnedIssuer(ctx context.Context, listed []string) (_ *issuerMetadata, advertised string, _ error) {
	pin := f.Config.Issuer
	if address := f.Config.IssuerMetadataURL; address != "" {
		m, err := f.fetchIssuer(ctx, []string{address})
		if err == nil && pin != "" && !sameIssuer(m.Issuer, pin) {
			err = wrongIssuer(m, pin)
		}
		return m, "", err
	}
	location := strings.Replace(pin, tenantPlaceholder, "common", 1)
	if i := indexOfIssuer(listed, pin); i >= 0 || len(listed) == 0 {
		m, err := f.issuerMetadata(ctx, location, pin)
		if i >= 0 {
			advertised = listed[i]
		}
		return m, advertised, err
	}
	notListed := fmt.Errorf("the server names the issuer %s, not the configured %s; check %s, or overrule the server with %s",
		quote(listed[0]), quote(pin), issuerSetting, metadataSetting)
	if f.Config.grant() == GrantEnterprise {
		return nil, "", notListed
	}

	// The server may list the pinned issuer under another name, or a copy of its metadata.
	var copied *issuerMetadata
	var outage error
	var others int // listed issuers that are what they say, and so are not the pinned one
	for _, issuer := range listed {
		switch m, err := f.metadataAt(ctx, issuer); {
		case errors.Is(err, ErrUnavailable):
			outage = cmp.Or(outage, err)
		case err != nil:
		case sameIssuer(m.Issuer, pin) && shareOrigin(issuer, pin):
			return m, issuer, nil
		case sameIssuer(m.Issuer, pin) && copied == nil:
			copied, advertised = m, issuer
		case sameIssuer(m.Issuer, issuer):
			others++
		}
	}
	if others == len(listed) {
		return nil, "", notListed
	}
	m, err := f.issuerMetadata(ctx, location, pin)
	switch {
	case !errors.Is(err, errNotFound):
		return m, advertised, err
	case copied == nil:
		return nil, "", cmp.Or(outage, fmt.Errorf("the configured issuer: %w; check %s, or set %s", err, issuerSetting, metadataSetting))
	case !copied.staysOn(pin):
		return nil, "", fmt.Errorf("the configured issuer %s publishes no metadata, and the copy that the server names has endpoints on another origin; to trust that copy, put %s in %s",
			quote(pin), quote(copied.source), metadataSetting)
	}
	return copied, advertised, nil
}

// issuerWithoutMetadata serves servers of revision 2025-03-26, which are their
// own issuers, and may have the standard endpoints in place of any metadata.
func (f issuerFinder) issuerWithoutMetadata(ctx context.Context, challenged bool) (*issuerMetadata, error) {
	root := origin(f.url)
	issuer := cmp.Or(f.Config.Issuer, root)
	isRoot := sameIssuer(issuer, root) && f.Config.IssuerMetadataURL == ""
	var m *issuerMetadata
	var err error
	if isRoot {
		m, err = f.issuerMetadata(ctx, root, root)
	} else if m, _, err = f.pinnedIssuer(ctx, nil); errors.Is(err, errNotFound) {
		m, _, err = f.pinnedIssuer(ctx, []string{root})
	}
	switch {
	case err == nil:
		return m, f.checkUsable(ctx, m)
	case !errors.Is(err, errNotFound) || !isRoot:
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

// issuerMetadata gets the metadata published for location, which must give the issuer want.
func (f issuerFinder) issuerMetadata(ctx context.Context, location, want string) (*issuerMetadata, error) {
	m, err := f.metadataAt(ctx, location)
	if err == nil && !sameIssuer(m.Issuer, want) {
		return nil, wrongIssuer(m, want)
	}
	return m, err
}

// wrongIssuer names the setting that makes m acceptable.
func wrongIssuer(m *issuerMetadata, want string) error {
	advice := "put it in " + issuerSetting
	if _, err := parseSecure(m.Issuer); err != nil {
		advice += ", and " + quote(m.source) + " in " + metadataSetting
	}
	return fmt.Errorf("the metadata gives the issuer %s, not %s; if the first is right, %s", quote(m.Issuer), quote(want), advice)
}

// metadataAt gets the metadata published for location, whichever issuer it gives.
func (f issuerFinder) metadataAt(ctx context.Context, location string) (*issuerMetadata, error) {
	u, err := parseSecure(location)
	if err != nil {
		return nil, fmt.Errorf("the issuer: %w", err)
	}
	return f.fetchIssuer(ctx, issuerMetadataURLs(u))
}

func (f issuerFinder) fetchIssuer(ctx context.Context, urls []string) (*issuerMetadata, error) {
	return fetchFirst(ctx, f.fetcher(), urls, func(m *issuerMetadata, source string) error {
		m.source = source
		switch _, err := parseSecure(m.TokenEndpoint); {
		case m.Issuer == "" && m.TokenEndpoint == "":
			return fmt.Errorf("%w at %s: the response names no issuer", errNotFound, quote(source))
		case err != nil:
			return fmt.Errorf("the token_endpoint of %s: %w", quote(m.Issuer), err)
		}
		return nil
	})
}

// checkUsable reports why the configured grant cannot work with an issuer.
func (f issuerFinder) checkUsable(ctx context.Context, m *issuerMetadata) error {
	if !f.Config.interactive() {
		grant := grantType(f.Config.grant())
		// An issuer that lists no grants gets a try, unless that would spend the user's identity.
		if !slices.Contains(m.Grants, grant) && (len(m.Grants) > 0 || f.Config.grant() == GrantEnterprise) {
			return fmt.Errorf("the issuer %s does not offer the grant %s", quote(m.Issuer), grant)
		}
		return nil
	}
	u, err := parseSecure(m.AuthorizationEndpoint)
	if err == nil && !sameOrigin(u, f.url) {
		// The browser does the dialling, so only a literal address can be judged.
		if addr, ok := literalAddress(u.Hostname()); ok {
			err = f.addresses().check(ctx, u.Hostname(), addr)
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("the authorization_endpoint of %s: %w", quote(m.Issuer), err)
	case len(m.ChallengeMethods) == 0 && !f.Config.AssumePKCE:
		return fmt.Errorf("the issuer %s does not say that it supports PKCE; if it does, set "+pkceSetting, quote(m.Issuer))
	case len(m.ChallengeMethods) > 0 && !slices.Contains(m.ChallengeMethods, "S256"):
		return fmt.Errorf("the issuer %s does not support PKCE with S256", quote(m.Issuer))
	}
	return nil
}
