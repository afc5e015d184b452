package oauth

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"

	"github.com/mcpmoor/mcpmoor/internal/panics"
	"github.com/mcpmoor/mcpmoor/internal/redact"
)

const loginKeyPrefix = "login-"

// A server is a Target made ready for use: Config and Base are not nil.
type server struct {
	Target
	c   *Client
	e   *entry
	url *url.URL
	log *slog.Logger
}

// Each job that is done for a server has a type of its own.

func (s *server) addresses() addressRule     { return addressRule{s} }
func (s *server) fetcher() fetcher           { return fetcher{s} }
func (s *server) store() loginStore          { return loginStore{s} }
func (s *server) handover() handover         { return handover{s} }
func (s *server) discoverer() discoverer     { return discoverer{s} }
func (s *server) prober() prober             { return prober{s} }
func (s *server) issuers() issuerFinder      { return issuerFinder{s} }
func (s *server) registrar() registrar       { return registrar{s} }
func (s *server) tokens() tokenClient        { return tokenClient{s} }
func (s *server) machineGrant() machineGrant { return machineGrant{s} }
func (s *server) renewer() renewer           { return renewer{s} }
func (s *server) leases() leases             { return leases{s} }
func (s *server) login() loginFlow           { return loginFlow{s} }

// fail attributes err to a step, unless it already has one.
func (s *server) fail(step Step, err error) error {
	if _, ok := errors.AsType[*Error](err); ok || err == nil {
		return err
	}
	e := &Error{Server: s.Name, Step: step, Err: err}
	if r, ok := errors.AsType[*refusal](err); ok {
		e.Code = r.code
	}
	// The URL's query may hold a key, and servers repeat the URL in what they say.
	if s.url != nil {
		if text := redact.Text(err.Error(), s.url.RawQuery); text != err.Error() {
			e.Err = redact.Error(text, err)
		}
	}
	return e
}

func (s *server) needLogin(step Step, format string, args ...any) error {
	return s.fail(step, fmt.Errorf("%w: %w", ErrLoginRequired, fmt.Errorf(format, args...)))
}

func (s *server) report(err error) {
	if s.OnLogin != nil {
		_ = panics.Guard(s.c.opts.Logger, "OnLogin", func() error { s.OnLogin(LoginResult{Server: s.Name, Err: err}); return nil })
	}
}

func (s *server) forgetFailures() {
	s.e.rejected.Store(nil)
	s.e.failed.Store(nil)
	s.c.setDeclined(s.e.key, false)
}

// canRenew reports whether a new token can be had without a person.
func (s *server) canRenew(rec *record) bool {
	return !s.Config.interactive() || rec.hasToken() && rec.Token.Refresh != ""
}
