package oauth

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// A callback is an authorization response.
type callback struct {
	state, code        string
	iss                *string // nil if absent
	errorCode, details string
}

func parseCallbackURL(raw string) (*callback, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil {
		return nil, errors.New("the callback URL is malformed")
	}
	return parseCallback(u.RawQuery)
}

// parseCallback accepts one state, and either one code or one error.
func parseCallback(rawQuery string) (*callback, error) {
	q, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, errors.New("the callback's query is malformed")
	}
	cb := &callback{state: q.Get("state"), code: q.Get("code"), errorCode: q.Get("error"), details: q.Get("error_description")}
	if len(q["state"]) != 1 || cb.state == "" || len(q["iss"]) > 1 ||
		len(q["code"])+len(q["error"]) != 1 || cb.code+cb.errorCode == "" {
		return nil, errors.New("the callback must have one state, and one code or error")
	}
	if q.Has("iss") {
		cb.iss = &q["iss"][0]
	}
	return cb, nil
}

// check reports why the callback's code must not be redeemed at issuer. The
// issuer comes first: another's error is not to be shown either (RFC 9207).
func (cb *callback) check(issuer string, needsIss bool) error {
	switch {
	case cb.iss == nil && needsIss:
		return fmt.Errorf("the callback has no iss, though %s promises one", quote(issuer))
	case cb.iss != nil && !issNames(*cb.iss, issuer):
		return fmt.Errorf("the callback is from the issuer %s, not %s", quote(*cb.iss), quote(issuer))
	case cb.errorCode == "":
		return nil
	}
	return advise(&refusal{code: cb.errorCode, description: cb.details})
}
