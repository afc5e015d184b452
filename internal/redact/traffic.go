package redact

import (
	"encoding/json"
	"regexp"
	"strings"
)

const (
	inString = `(?:[^"\\]|\\.)`
	// secretName is how the name of a secret ends. It is narrower than LooksSecret,
	// which would take "key" and "author" too. Its group finds the tokens that are no secret.
	secretName = `(?i)(?:((?:progress|page|next|continuation|pagination)[_-]?)?token|pass(?:word|wd|phrase)|secret|` +
		`authorization|cookie|credentials?|(?:api|private|access|secret)[_-]?key)`

	// maxNesting bounds the levels of JSON within strings that are read.
	maxNesting = 4
)

var (
	literal = regexp.MustCompile(`"` + inString + `*"|-?\d[\d.eE+-]*`)

	// In these the last group that matches is the secret, unless the first one matches.
	secretMember = regexp.MustCompile(secretName + `"\s*:\s*"(` + inString + `+)"`)
	secretInText = regexp.MustCompile(secretName + `(?:["']?\s*[:=]\s*(?:"(` + inString + `+)"|'([^']+)')|=([^\s"'&,;]+))` +
		`|(?:authorization|cookie): *([^\r\n]+)|\bbearer +([\w.~+/-]*\d[\w.~+/=-]*)|://[^\s/:@]*:([^\s/@]+)@`)
)

// Traffic masks a line that may be JSON, and keeps it JSON. Beyond what Text
// masks, it finds secrets that JSON's escapes respell, single lines of secrets
// that have several, values with names such as "password", bearer tokens, and
// the passwords in URLs.
func (s *Set) Traffic(line string) string {
	secrets := s.all()
	for _, secret := range secrets {
		for part := range strings.Lines(secret) {
			if part = strings.TrimSpace(part); part != secret && len(part) >= minUnnamed {
				secrets = append(secrets, part)
			}
		}
	}
	return maskTraffic(line, secrets, maxNesting)
}

func maskTraffic(text string, secrets []string, nesting int) string {
	pattern := secretInText
	if strings.Contains(text, `"`) && nesting > 0 {
		isJSON := json.Valid([]byte(text))
		if isJSON {
			pattern = secretMember
		}
		text = literal.ReplaceAllStringFunc(text, func(token string) string {
			value := token
			if token[0] == '"' && json.Unmarshal([]byte(token), &value) != nil || token[0] != '"' && !isJSON {
				return token
			}
			if masked := maskTraffic(value, secrets, nesting-1); masked != value {
				quoted, _ := json.Marshal(masked) // a string always encodes
				return string(quoted)
			}
			return token
		})
	}
	return maskMatches(pattern, Text(text, secrets...))
}

func maskMatches(pattern *regexp.Regexp, text string) string {
	if !strings.ContainsAny(strings.TrimRight(text, "="), ":= ") { // as in a word, or in megabytes of base64
		return text
	}
	var b strings.Builder
	copied := 0
	for _, bounds := range pattern.FindAllStringSubmatchIndex(text, -1) {
		if isNoSecret := bounds[2] >= 0; isNoSecret {
			continue
		}
		for bounds[len(bounds)-1] < 0 {
			bounds = bounds[:len(bounds)-2]
		}
		b.WriteString(text[copied:bounds[len(bounds)-2]] + Mask)
		copied = bounds[len(bounds)-1]
	}
	return b.String() + text[copied:]
}
