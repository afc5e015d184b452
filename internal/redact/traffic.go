package redact

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

const jsonString = `"(?:[^"\\]|\\.)*"`

var (
	stringLiteral = regexp.MustCompile(jsonString)
	// secretMember is narrower than LooksSecret, which would take "key", "author"
	// and "progressToken" too.
	secretMember = regexp.MustCompile(`(?i)("(?:token|[\w-]*(?:password|passphrase|secret|authorization|cookie|` +
		`(?:api|private|access|secret)[_-]?key|(?:access|refresh|id|auth|api|bearer|session)[_-]?token))"\s*:\s*)` + jsonString)
)

// Traffic masks a line that may be JSON. Beyond what Text masks, it finds secrets
// that JSON's escapes respell, single lines of secrets that have several, and the
// strings of members with names such as "password".
func (s *Set) Traffic(line string) string {
	s.mu.Lock()
	secrets := slices.Concat(s.fixed, s.rotating)
	s.mu.Unlock()
	for _, secret := range secrets {
		for part := range strings.Lines(secret) {
			if part = strings.TrimSpace(part); part != secret && len(part) >= minUnnamed {
				secrets = append(secrets, part)
			}
		}
	}
	line = stringLiteral.ReplaceAllStringFunc(line, func(literal string) string {
		var text string
		if !strings.Contains(literal, `\`) || json.Unmarshal([]byte(literal), &text) != nil {
			return literal
		}
		if masked := maskMembers(Text(text, secrets...)); masked != text {
			quoted, _ := json.Marshal(masked) // a string always encodes
			return string(quoted)
		}
		return literal
	})
	return maskMembers(Text(line, secrets...))
}

func maskMembers(text string) string { return secretMember.ReplaceAllString(text, `${1}"`+Mask+`"`) }
