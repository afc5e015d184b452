package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mcpmoor/mcpmoor/internal/panics"
)

var errNoIdentity = errors.New("no identity token")

// grantType returns the grant_type that g presents to the server's issuer.
func grantType(g Grant) string {
	if g == GrantWorkload || g == GrantEnterprise {
		return "urn:ietf:params:oauth:grant-type:jwt-bearer"
	}
	return string(g)
}

// A machineGrant gets tokens by the grants that need no person.
type machineGrant struct{ *server }

// obtain gets a token by one of the grants that need no person, unless the store
// has a better one than stale. These tokens can be had again, so it takes no lock.
func (g machineGrant) obtain(ctx context.Context, stale string, own, wanted []string) (*record, error) {
	previous, err := g.store().reload(ctx)
	if err != nil {
		// The store is needed only to know which issuer the credentials are for.
		if previous = g.e.current(); !errors.Is(err, ErrUnavailable) || previous == nil && !g.Config.pinsIssuer() {
			return nil, err
		}
	}
	if previous.hasToken() && previous.serial() != stale && !previous.Token.due(time.Now()) && containsAll(previous.Scopes, wanted) {
		return previous, nil
	}
	d, err := g.discoverer().discover(ctx, previous)
	if err != nil {
		return nil, err
	}
	c, err := g.registrar().client(ctx, d.issuer, nil, "", nil)
	if err != nil {
		return nil, err
	}
	same := previous.isFrom(d.issuer)
	if same {
		wanted = union(previous.Wanted, wanted)
	}
	rec, err := newRecord(d, c, chooseScopes(g.Config, d, own, wanted))
	if err != nil {
		return nil, g.fail(StepToken, err)
	}
	rec.Wanted = union(own, wanted)

	form := url.Values{"grant_type": {grantType(g.Config.grant())}}
	setScope(form, rec.Scopes)
	if g.Config.grant() != GrantClientCredentials {
		assertion, err := g.assertion(ctx, d, rec)
		if err != nil {
			return nil, g.fail(StepToken, err)
		}
		form.Set("assertion", assertion)
	}
	if g.Config.grant() == GrantEnterprise {
		form.Del("scope") // The assertion carries those that the identity provider allowed.
	}
	if rec.Token, err = g.tokens().request(ctx, rec, form); err != nil {
		return nil, g.fail(StepToken, err)
	}
	rec.Token.Refresh = "" // Each renewal must face the identity provider's policy again.
	if same && previous.Subject == rec.Subject {
		rec.ID = previous.ID
	}
	if _, err := g.store().updateDetached(func(*record) *record { return rec }); err != nil {
		g.log.Warn("oauth: a token could not be saved; it is kept in memory", "error", err)
		g.e.publishNow(rec)
	}
	return rec, nil
}

func setScope(form url.Values, scopes []string) {
	if len(scopes) > 0 {
		form.Set("scope", strings.Join(scopes, " "))
	}
}

// assertion returns the JWT that rec's issuer is to be given.
func (g machineGrant) assertion(ctx context.Context, d *discovery, rec *record) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, g.c.timing.request)
	defer cancel()
	if g.Config.grant() == GrantEnterprise {
		return g.identityAssertion(ctx, d.idp, rec)
	}
	req := &AssertionRequest{Tenant: g.Tenant, Server: g.Name, Issuer: rec.Issuer, ClientID: rec.Client.ID}
	jwt, err := panics.GuardValue(g.c.opts.Logger, "Assertion", func() (string, error) { return g.Config.Assertion(ctx, req) })
	if jwt = strings.TrimSpace(jwt); err == nil && jwt == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return "", unavailable(fmt.Errorf("the workload's assertion: %w", err))
	}
	return jwt, nil
}

// identityAssertion has the identity provider exchange the user's identity
// token for an ID-JAG addressed to rec's issuer, and notes the user in rec.
func (g machineGrant) identityAssertion(ctx context.Context, m *issuerMetadata, rec *record) (string, error) {
	idp := g.Config.IdentityProvider
	if len(m.Grants) > 0 && !slices.Contains(m.Grants, oauthex.GrantTypeTokenExchange) {
		return "", fmt.Errorf("the identity provider %s does not offer token exchange", quote(m.Issuer))
	}
	method, err := chooseAuth(idp.ClientSecret != "", false, m.AuthMethods)
	if err != nil && method != authNone {
		return "", fmt.Errorf("the identity provider: %w", err)
	}
	if g.c.opts.IdentityToken == nil {
		return "", g.needLogin(StepToken, "%w: the host has not set Options.IdentityToken", errNoIdentity)
	}
	identity, err := g.c.opts.IdentityToken(ctx, &AssertionRequest{Tenant: g.Tenant, Server: g.Name, Issuer: idp.Issuer, ClientID: idp.ClientID})
	switch {
	case errors.Is(err, ErrUnavailable):
		return "", err
	case err != nil:
		return "", g.needLogin(StepToken, "%w: %w", errNoIdentity, err)
	case identity == "":
		return "", g.needLogin(StepToken, "%w: sign in to %s", errNoIdentity, quote(idp.Issuer))
	}
	rec.Subject = subjectOf(identity)

	form := url.Values{
		"grant_type":           {oauthex.GrantTypeTokenExchange},
		"requested_token_type": {oauthex.TokenTypeIDJAG},
		"audience":             {rec.Issuer},
		"subject_token":        {identity},
		"subject_token_type":   {oauthex.TokenTypeIDToken},
	}
	setScope(form, rec.Scopes)
	provider := &record{Issuer: m.Issuer, TokenEndpoint: m.TokenEndpoint, Resource: rec.Resource, Client: client{ID: idp.ClientID, AuthMethod: method}}
	r, err := g.tokens().exchange(ctx, provider, idp.ClientSecret, form)
	switch {
	case refusalCode(err) == "invalid_grant":
		return "", g.needLogin(StepToken, "sign in to %s again: %w", quote(idp.Issuer), err)
	case err != nil:
		return "", fmt.Errorf("the identity provider: %w", err)
	case r.IssuedType != oauthex.TokenTypeIDJAG:
		// It may be a token for the provider itself, which must go no further.
		return "", fmt.Errorf("the identity provider issued a token of type %s, not an ID-JAG", quote(r.IssuedType))
	}
	return r.Access, nil
}
