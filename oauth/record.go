package oauth

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const formatVersion = 1

var errCorrupt = errors.New("the stored login is corrupt")

// A record is one login as it is stored. Everything in it belongs to Issuer,
// and goes to no other. It is never changed once it has been shared.
type record struct {
	Version int `json:"version"`
	// ID names the login, and outlasts refreshes.
	ID                 string `json:"id"`
	Issuer             string `json:"issuer"`
	Advertised         string `json:"advertised_issuer,omitempty"`
	TokenEndpoint      string `json:"token_endpoint"`
	RevocationEndpoint string `json:"revocation_endpoint,omitempty"`
	Resource           string `json:"resource,omitempty"`
	Client             client `json:"client"`
	// Scopes were asked for. Wanted are for the next login to ask for, because
	// the server refused a request without them.
	Scopes []string `json:"scopes,omitempty"`
	Wanted []string `json:"wanted_scopes,omitempty"`
	// Subject digests the enterprise user.
	Subject string `json:"subject,omitempty"`
	DPoPKey []byte `json:"dpop_key,omitempty"`
	// Token is nil once the issuer has ended the login.
	Token *token `json:"token,omitempty"`
	// Lease is the refresh lock: see lease.go.
	Lease string `json:"lease,omitempty"`
}

// A client is the host's identity at one issuer.
type client struct {
	Source Registration `json:"source"`
	ID     string       `json:"id"`
	// Secret is one that dynamic registration gave, never a configured one.
	Secret        string    `json:"secret,omitempty"`
	SecretExpires time.Time `json:"secret_expires,omitzero"`
	AuthMethod    string    `json:"auth_method"`
	Algorithm     string    `json:"algorithm,omitempty"`
	RedirectURL   string    `json:"redirect_url,omitempty"`
	// Scopes are those to which dynamic registration limited it, if it said.
	Scopes []string `json:"scopes,omitempty"`
	// Unsettled means that the issuer may want the secret in the other place than
	// AuthMethod says. The first token settles it.
	Unsettled bool `json:"may_post,omitempty"`
	// MaybeUnknown means that the issuer may have forgotten the client.
	MaybeUnknown bool `json:"doubted,omitempty"`
}

type token struct {
	// Serial tells one token response from the next, which may repeat Access.
	Serial  string    `json:"serial"`
	Access  string    `json:"access"`
	Refresh string    `json:"refresh,omitempty"`
	DPoP    bool      `json:"dpop,omitempty"`
	Scopes  []string  `json:"scopes,omitempty"`
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires,omitzero"`
}

// A pending login has been sent to the browser, and has not come back.
type pending struct {
	Version  int    `json:"version"`
	State    string `json:"state"`
	Verifier string `json:"verifier"`
	NeedsIss bool   `json:"needs_iss,omitempty"`
	// ForcedConsent means that the request had prompt=consent by default.
	ForcedConsent bool      `json:"forced_consent,omitempty"`
	Expires       time.Time `json:"expires"`
	Login         record    `json:"login"`
}

// serial identifies r's token. It is empty if r is nil or has none.
func (r *record) serial() string {
	if r == nil || r.Token == nil {
		return ""
	}
	return r.Token.Serial
}

func (r *record) hasToken() bool { return r.serial() != "" }

// account returns the ID of r, or "" if r is nil or its login has ended.
func (r *record) account() string {
	if !r.hasToken() {
		return ""
	}
	return r.ID
}

// isFrom reports whether r, which may be nil, is a login at the issuer m.
func (r *record) isFrom(m *issuerMetadata) bool { return r != nil && sameIssuer(r.Issuer, m.Issuer) }

func (t *token) expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

// due reports whether t is in the last minute, or the last quarter, of its life.
func (t *token) due(now time.Time) bool {
	return t.expired(now.Add(min(time.Minute, t.Expires.Sub(t.Issued)/4)))
}

// decode reads a stored value, refusing a newer format.
func decode[T record | pending | storedChallenge](data []byte) (*T, error) {
	var head struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(data, &head) != nil || head.Version < 1 {
		return nil, errCorrupt
	}
	if head.Version > formatVersion {
		return nil, fmt.Errorf("the stored login has format version %d, and this program reads up to %d; upgrade it", head.Version, formatVersion)
	}
	value := new(T)
	if json.Unmarshal(data, value) != nil {
		return nil, errCorrupt
	}
	return value, nil
}

// An edit derives a record from the stored one. Either may be nil, for none,
// and returning the argument changes nothing. It may run many times, also on
// its own result.
type edit func(*record) *record

// editLogin applies change to a copy of the record, if that is still login id.
func editLogin(id string, change func(*record)) edit {
	return func(r *record) *record {
		if r == nil || r.ID != id {
			return r
		}
		next := *r
		change(&next)
		return &next
	}
}
