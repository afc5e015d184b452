// Package redact takes secrets out of text before it reaches an error or a log.
package redact

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// Mask stands where a secret was.
const Mask = "[redacted]"

// minSecret is the length below which a value is left alone, since masking it
// would garble every message.
const minSecret = 4

// Text masks each secret, as it is and as a URL's query would spell it.
func Text(text string, secrets ...string) string {
	// Longest first, so that a secret which contains another is masked whole.
	secrets = slices.Clone(secrets)
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, secret := range secrets {
		if len(secret) >= minSecret {
			text = strings.ReplaceAll(strings.ReplaceAll(text, secret, Mask), url.QueryEscape(secret), Mask)
		}
	}
	return text
}

// Error returns an error that prints message, and has causes in its chain. Their
// own text, which may hold a secret, is not printed.
func Error(message string, causes ...error) error { return &redacted{message, causes} }

type redacted struct {
	message string
	causes  []error
}

func (e *redacted) Error() string   { return e.message }
func (e *redacted) Unwrap() []error { return e.causes }

// maxRotating bounds the values that a Set learns after it is made.
const maxRotating = 16

// Set holds one server's secrets. It is safe for concurrent use.
type Set struct {
	fixed []string

	mu       sync.Mutex
	rotating []string // the latest tokens, oldest first
}

// NewSet returns a Set that always masks the given values.
func NewSet(fixed []string) *Set { return &Set{fixed: fixed} }

// Add notes a credential that is being sent. One that is still in use is never
// dropped for newer ones.
func (s *Set) Add(value string) {
	if len(value) < minUnnamed {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rotating = slices.DeleteFunc(s.rotating, func(v string) bool { return v == value })
	s.rotating = append(s.rotating[max(0, len(s.rotating)+1-maxRotating):], value)
}

// Text masks the Set's secrets.
func (s *Set) Text(text string) string { return Text(text, s.all()...) }

func (s *Set) all() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Concat(s.fixed, s.rotating)
}
