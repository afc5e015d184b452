package oauth

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/redact"
)

// A refusal is an error response from an issuer, in OAuth's shape or in its own.
type refusal struct {
	status            int    // zero in a callback
	code, description string // either may be empty
	structured        bool   // it came as JSON or as a form
	page              bool   // it came as HTML
}

func (r *refusal) Error() string {
	text := "the authorization server answered "
	switch {
	case r.code == "":
		text += fmt.Sprintf("HTTP %d", r.status)
	case r.status/100 == 5 || r.status > http.StatusUnauthorized:
		text += fmt.Sprintf("%s (HTTP %d)", quote(r.code), r.status)
	default:
		text += quote(r.code)
	}
	switch {
	case r.description != "":
		text += ": " + quote(r.description)
	case r.code == "" && r.status/100 == 2:
		text += ", with no usable token"
	}
	return text
}

var (
	passingCode = regexp.MustCompile(`(?i)temporar|unavailable\W*$|server.?error|internal.?(server|error|failure|exception|$)|slow.?down|rate.?limit|too.?many|time.?out|try.?again`)
	oauthCode   = regexp.MustCompile(`^(invalid|unauthorized|unsupported)_|^access_denied$|_required$|_token$|_nonce$`)
)

// passing reports whether the issuer itself says that a later try may work.
func (r *refusal) passing() bool { return transient(r.status) || passingCode.MatchString(r.code) }

// fromIssuer reports whether r is plainly the issuer's verdict on the request,
// and not the word of a firewall, router or captive portal in front of it.
func (r *refusal) fromIssuer() bool {
	said := strings.TrimSpace(r.code + " " + r.description)
	switch {
	case oauthCode.MatchString(r.code):
		return true
	case said == "" || r.page:
		return false
	case r.status == http.StatusForbidden:
		return r.structured && !strings.EqualFold(said, http.StatusText(r.status))
	case r.status/100 == 2:
		return r.code != ""
	}
	return r.status/100 == 4 && !slices.Contains([]int{http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusProxyAuthRequired}, r.status)
}

func refusalCode(err error) string {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code
	}
	return ""
}

// refusalMentions reports whether err is a refusal with one of the lower-case phrases in it.
func refusalMentions(err error, phrases ...string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Contains(strings.ToLower(r.code+" "+r.description), phrase)
	})
}

// refusesClient reports whether err says that the client did not authenticate.
func refusesClient(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	if !ok || r.code == "invalid_grant" {
		return false
	}
	return r.status == http.StatusUnauthorized ||
		refusalMentions(err, "invalid_client", "unauthorized_client", "client_id", "client id", "secret", "client_credentials", "client auth")
}

var (
	// explanatoryKey matches the members in which APIs put the reason for an error.
	explanatoryKey = regexp.MustCompile(`(?i)err|message|msg|detail|description|reason|title|summary|hint|cause`)
	secretKey      = regexp.MustCompile(`(?i)token$|secret|password`)
	markup         = regexp.MustCompile(`(?is)<style.*?</style>|<script.*?</script>|<[^>]*>`)
)

// refusalIn reads the words of a response, whatever their shape, without the
// secrets. A 2xx response may hold a token in a place of its own, so of that only
// the members that explain, or the plain words, are read.
func refusalIn(r *reply, secrets ...string) *refusal {
	said := &refusal{status: r.status}
	failed := r.status/100 != 2
	document, structured := decodeDocument(r)
	var words []string
	switch members, _ := document.(map[string]any); {
	case structured:
		said.structured, said.code = true, takeCode(members)
		if description, _ := members["error_description"].(string); description != "" {
			words = []string{description}
		} else if words = stringsIn(document, false); words == nil && failed && said.code == "" {
			words = stringsIn(document, true)
		}
	case strings.HasPrefix(http.DetectContentType(r.body), "text/html") || strings.HasPrefix(r.header.Get("Content-Type"), "text/html"):
		if said.page = markup.Match(r.body); failed {
			words = []string{html.UnescapeString(markup.ReplaceAllString(string(r.body), " "))}
		} else if !said.page {
			words = plainWords(redact.Text(string(r.body), secrets...))
		}
	case failed:
		words = []string{string(r.body)}
	default:
		words = plainWords(redact.Text(string(r.body), secrets...))
	}
	said.code = redact.Text(said.code, secrets...)
	said.description = strings.Join(strings.Fields(redact.Text(strings.Join(words, "; "), secrets...)), " ")
	return said
}

// plainWord matches a short word or number, or one of OAuth's names, with its punctuation.
var plainWord = regexp.MustCompile(`^[("']?(\pL\p{Ll}{0,13}('\p{Ll})?|\p{Lu}{2,5}|\d{1,3}|(invalid|unauthorized|unsupported|access|refresh|client|bad)(_[a-z]{1,12}){1,2})[)"'.,:;!?]*$`)

// plainWords returns text with everything masked that could be a token. It returns
// nil for a broken document, and if no word is left.
func plainWords(text string) []string {
	words := strings.Fields(text)
	if !slices.ContainsFunc(words, plainWord.MatchString) || strings.ContainsAny(words[0][:1], "{[<") {
		return nil
	}
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = redact.Mask
		}
	}
	return []string{strings.Join(words, " ")}
}

// decodeDocument reads a body that is JSON or a form, as encoding/json would give it.
func decodeDocument(r *reply) (document any, ok bool) {
	if json.Unmarshal(r.body, &document) == nil {
		return document, true
	}
	if !strings.HasPrefix(r.header.Get("Content-Type"), formType) {
		return nil, false
	}
	form, _ := url.ParseQuery(strings.TrimSpace(string(r.body))) // What is well formed still counts.
	members := map[string]any{}
	for name := range form {
		members[name] = form.Get(name)
	}
	return members, true
}

// takeCode removes and returns "error", or its "code" where it is an object.
func takeCode(members map[string]any) string {
	key := "error"
	if nested, ok := members[key].(map[string]any); ok {
		members, key = nested, "code"
	}
	code, _ := members[key].(string)
	if code != "" {
		delete(members, key)
	}
	return code
}

// stringsIn lists the strings in a JSON value: all of them, or those within a member that explains.
func stringsIn(value any, all bool) (words []string) {
	switch v := value.(type) {
	case string:
		if all && v != "" {
			words = []string{v}
		}
	case []any:
		for _, item := range v {
			words = append(words, stringsIn(item, all)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if _, isText := v[key].(string); !isText || !secretKey.MatchString(key) {
				words = append(words, stringsIn(v[key], all || explanatoryKey.MatchString(key))...)
			}
		}
	}
	return words
}

// An unexplainedError is a failed refresh that may not be the issuer's doing. It
// is retried like an outage, though nothing says that it will pass.
type unexplainedError struct{ text string }

func (e unexplainedError) Error() string {
	return e.text + "; the login is kept, but log in again if this goes on"
}

func (unexplainedError) Is(target error) bool { return target == ErrUnavailable }
