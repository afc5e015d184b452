package redact

import (
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// minUnnamed is the length below which a value under an innocent name, such as
// "true" or "8080", is taken for a setting.
const minUnnamed = 8

const digits = "0123456789"

// longSegment, with a digit in it, is the part of a path in which some hosted servers put a key.
var longSegment = regexp.MustCompile(`^[\w=-]{20,}$`)

// LooksSecret reports whether the name of a variable, flag or header suggests
// that its value is a secret.
func LooksSecret(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"key", "token", "secret", "pass", "auth", "credential", "cookie"},
		func(word string) bool { return strings.Contains(name, word) })
}

// Credential strips a scheme such as "Bearer " from a header's value.
func Credential(value string) string { return value[strings.LastIndexByte(value, ' ')+1:] }

// InCommand returns what may be secret in a process's arguments and variables.
func InCommand(args []string, env map[string]string) []string {
	var f found
	for name, value := range env {
		f.value(name, value)
		f.url(value)
	}
	for i, arg := range args {
		f.url(arg)
		if name, value, ok := strings.Cut(arg, "="); ok && LooksSecret(name) {
			f.value(name, value)
		} else if name, value, ok := strings.Cut(arg, ":"); ok && LooksSecret(name) && !strings.Contains(name, "/") {
			f.value(name, Credential(value)) // A header, as a proxy such as mcp-remote takes it.
		} else if i > 0 && strings.HasPrefix(args[i-1], "-") && LooksSecret(args[i-1]) {
			f.value(args[i-1], arg)
		}
	}
	return f
}

// InRequest returns what may be secret in a URL and the headers sent to it.
func InRequest(rawURL string, header http.Header) []string {
	var f found
	f.url(rawURL)
	for name, values := range header {
		for _, v := range values {
			f.value(name, Credential(v))
			if cookies, err := http.ParseCookie(v); err == nil && http.CanonicalHeaderKey(name) == "Cookie" {
				for _, cookie := range cookies {
					f.value(cookie.Name, cookie.Value)
				}
			}
		}
	}
	return f
}

type found []string

func (f *found) value(name, value string) {
	// As in USE_AUTH=true. A mask in its place would break every JSON text that has the word.
	if slices.Contains([]string{"true", "false", "null"}, strings.ToLower(value)) {
		return
	}
	if len(value) >= minSecret && LooksSecret(name) || len(value) >= minUnnamed && !filepath.IsAbs(value) {
		*f = append(*f, value)
	}
}

func (f *found) url(raw string) {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return
	}
	if password, ok := u.User.Password(); ok {
		f.value("password", password)
	} else if name := u.User.Username(); strings.Contains(u.Scheme, "http") || strings.ContainsAny(name, digits) {
		f.value("", name) // A token may stand there alone. A database's user, such as postgres, is none.
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		if longSegment.MatchString(segment) && strings.ContainsAny(segment, digits) {
			f.value("", segment)
		}
	}
	for name, values := range u.Query() {
		for _, v := range values {
			f.value(name, v)
		}
	}
}
