package oauth

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

var (
	// ErrLoginRequired means that only a login can help.
	ErrLoginRequired = errors.New("login required")
	// ErrUnavailable means that the authorization server or the [Store] could
	// not be reached. The login is kept, and a later try may work.
	ErrUnavailable = errors.New("temporarily unavailable")
)

var (
	errClosed  = errors.New("the OAuth client is closed")
	errNoOAuth = errors.New("the server publishes no OAuth metadata and asks for no login")
)

// The settings that errors advise, as a config file spells them and as a program does.
const (
	issuerSetting   = "oauth.authorization_server_issuer (Config.Issuer)"
	metadataSetting = "oauth.authorization_server_metadata_url (Config.IssuerMetadataURL)"
	resourceSetting = "oauth_resource (Config.Resource)"
	pkceSetting     = "oauth.assume_pkce (Config.AssumePKCE)"
	portSetting     = "oauth.callback_port (Config.RedirectPort)"
	redirectSetting = "oauth.callback_url (Config.RedirectURL)"
	scopesSetting   = "scopes (Config.Scopes)"
	paramsSetting   = "oauth.authorization_params (Config.AuthorizationParams)"
	audienceSetting = "oauth.client_assertion_audience (Config.ClientAssertionAudience)"
	documentSetting = "oauth.client_metadata_url (Config.ClientMetadataURL)"
)

// advise adds the setting that would fix a refusal, if there is one.
func advise(err error) error {
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		return err
	}
	// Many issuers answer invalid_request, and name the parameter only in words.
	about := func(parameter string) bool {
		return (r.code == "invalid_request" || r.code == "") && strings.Contains(strings.ToLower(r.description), parameter)
	}
	switch {
	case r.code == "invalid_scope" || about("scope"):
		return fmt.Errorf("%w; set %s, or set oauth.offline_access to false (Config.OmitOfflineAccess)", err, scopesSetting)
	case r.code == "invalid_target" || r.code == "invalid_resource" || about("resource"):
		return fmt.Errorf("%w; set %s, or make it empty to send none (Config.OmitResource)", err, resourceSetting)
	case strings.Contains(r.code, "redirect_uri") || about("redirect"):
		return fmt.Errorf("%w; set %s and %s", err, redirectSetting, portSetting)
	}
	return err
}

// A Step is the part of authorization that failed. More may be added.
type Step string

// The steps, in the order in which a login takes them.
const (
	StepConfig        Step = "configuration"
	StepDiscovery     Step = "discovery"
	StepRegistration  Step = "registration"
	StepAuthorization Step = "authorization"
	StepToken         Step = "token request"
	StepRefresh       Step = "refresh"
	StepStore         Step = "token store"
)

// An Error is a failure of authorization. Its text holds no secret.
type Error struct {
	// Server is the Name of the [Target].
	Server string
	// Step is what failed.
	Step Step
	// Code is the authorization server's error code, such as "access_denied".
	// It is empty if there was none.
	Code string
	// Err is the cause.
	Err error
}

// Error names the server, the step and the cause.
func (e *Error) Error() string {
	return fmt.Sprintf("oauth: server %q: %s: %v", e.Server, e.Step, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// NotSent reports that the MCP request did not run: it was never sent, or was
// turned away with 401 or 403. It is always true.
func (e *Error) NotSent() bool { return true }

func unavailable(err error) error { return fmt.Errorf("%w: %w", ErrUnavailable, err) }

// quote makes a server's text short and safe for a terminal.
func quote(text string) string {
	const limit = 300
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return strconv.Quote(text)
}
