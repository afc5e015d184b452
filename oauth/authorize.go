package oauth

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/oauth2"
)

// Issuers whose way of granting a refresh token is not the standard's.
const (
	googleIssuer = "https://accounts.google.com"
	entraOrigin  = "https://login.microsoftonline.com"
)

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

// authorizationURL returns the address at which the person is to authorize p.
func authorizationURL(cfg *Config, m *issuerMetadata, p *pending) (string, error) {
	u, err := parseSecure(m.AuthorizationEndpoint)
	if err != nil {
		return "", err
	}
	// Set, not appended: the endpoint's own query must not supply any of these.
	query, rec := u.Query(), &p.Login
	for name, value := range extraParams(cfg, m, rec.Scopes) {
		if query.Set(name, value); value == "" {
			query.Del(name)
		}
	}
	query.Set("response_type", "code")
	query.Set("client_id", rec.Client.ID)
	query.Set("redirect_uri", rec.Client.RedirectURL)
	query.Set("state", p.State)
	query.Set("code_challenge", oauth2.S256ChallengeFromVerifier(p.Verifier))
	query.Set("code_challenge_method", "S256")
	setScope(query, rec.Scopes)
	if rec.Resource != "" {
		query.Set("resource", rec.Resource)
	}
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return u.String(), nil
}

// extraParams returns what the issuer needs before it gives a refresh token, and
// over that the configured parameters.
func extraParams(cfg *Config, m *issuerMetadata, scopes []string) map[string]string {
	params := map[string]string{}
	switch {
	case cfg.OmitOfflineAccess:
	case sameIssuer(m.Issuer, googleIssuer):
		// Google gives a refresh token only in a login that shows its consent page.
		params["access_type"], params["prompt"] = "offline", "consent"
	case shareOrigin(m.AuthorizationEndpoint, entraOrigin):
		// Entra needs no prompt, and refuses one where only an administrator may consent.
	case slices.Contains(scopes, offlineAccess) && slices.Contains(m.Scopes, "openid"):
		params["prompt"] = "consent" // OpenID Connect ignores offline_access without it.
	}
	maps.Copy(params, cfg.AuthorizationParams)
	return params
}

// forcesConsent reports whether a request has a prompt=consent that the user did not ask for.
func forcesConsent(cfg *Config, m *issuerMetadata, scopes []string) bool {
	return extraParams(cfg, m, scopes)["prompt"] == "consent" && cfg.AuthorizationParams["prompt"] == ""
}

// adviseOnConsent adds the way around a forced consent page to a refusal that it may have caused.
func adviseOnConsent(err error) error {
	switch refusalCode(err) {
	case "access_denied", "consent_required", "interaction_required", "invalid_request":
		return fmt.Errorf(`%w; if the issuer objects to prompt=consent, set prompt to "" in %s`, err, paramsSetting)
	}
	return err
}

// reservedParams secure the flow, could replace those that do, or would put a
// credential in the browser's history. The value is the setting to use, if any.
var reservedParams = map[string]string{
	"client_id": "oauth.client_id (Config.ClientID)", "redirect_uri": redirectSetting, "scope": scopesSetting, "resource": resourceSetting,
	"response_type": "", "response_mode": "", "state": "", "request": "", "request_uri": "", "dpop_jkt": "",
	"code_challenge": "", "code_challenge_method": "", "code_verifier": "",
	"client_secret": "", "client_assertion": "", "client_assertion_type": "",
}

// paramName leaves out brackets and spaces, with which some frameworks would read
// a name as a reserved one.
var paramName = regexp.MustCompile(`^[\w.:/-]+$`)

func validateAuthorizationParams(params map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(params)) {
		setting, reserved := reservedParams[strings.ReplaceAll(strings.ToLower(name), ".", "_")]
		switch {
		case !paramName.MatchString(name):
			return errors.New("authorization_params: " + quote(name) + " is not the name of a parameter")
		case setting != "":
			return fmt.Errorf("authorization_params cannot set %s; use %s", name, setting)
		case reserved:
			return fmt.Errorf("authorization_params cannot set %s, on which the login's security depends", name)
		}
	}
	return nil
}
