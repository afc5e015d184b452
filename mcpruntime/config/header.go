package config

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/configdoc"
)

var (
	headerName  = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	headerValue = regexp.MustCompile(`^[^\x00-\x08\x0a-\x1f\x7f]*$`)
	// optionalKey matches a scheme, if any, and a variable whose default is empty.
	optionalKey = regexp.MustCompile(`^(\w*) *\$\{(\w+):-\}$`)
)

// setHeader checks a header, so that net/http never refuses it by quoting it.
func setHeader(header *http.Header, name, value string) error {
	// No credential has a no-break space, but text copied from a page does.
	if strings.EqualFold(name, "Authorization") {
		value = strings.ReplaceAll(value, "\u00a0", " ")
	}
	switch {
	case !headerName.MatchString(name):
		return errors.New("is not a valid name for a header")
	case !headerValue.MatchString(value):
		return errors.New("has a line break or a control character in its value")
	case strings.EqualFold(name, "Authorization") && holdsNoToken(value):
		return unresolvedf("has no token in it")
	case *header == nil:
		*header = http.Header{}
	}
	header.Set(name, value)
	return nil
}

func holdsNoToken(value string) bool {
	return slices.Contains([]string{"", "bearer", "basic", "token"}, fold(value))
}

func (t *transport) readHeader(name string, v *configdoc.Value) error {
	value, err := t.sent(v)
	if err != nil && t.isEmptyOptionalKey(v.Text) { // Even a dialect that does not expand it has nothing to send.
		return nil
	}
	if err != nil {
		return err
	}
	// An empty default says that the key is optional. Crush drops any empty header.
	if holdsNoToken(value) && strings.Contains(v.Text, ":-}") || value == "" && t.src.dialect == Crush {
		return nil
	}
	err = setHeader(&t.http.Header, name, value)
	if _, empty := errors.AsType[unresolved](err); empty && reference.MatchString(v.Text) {
		return unresolvedf("%w, because %s is empty", err, reference.FindString(v.Text))
	}
	return err
}

func (t *transport) isEmptyOptionalKey(text string) bool {
	key := optionalKey.FindStringSubmatch(text)
	if key == nil || !holdsNoToken(key[1]) {
		return false
	}
	value, _ := t.opts.Env.lookup(key[2])
	return value == ""
}

func (t *transport) readHeaderVariable(header string, v *configdoc.Value) error {
	name, err := asVariableName(v)
	if err != nil {
		return err
	}
	if value, _ := t.variable(name); strings.TrimSpace(value) != "" {
		return setHeader(&t.http.Header, header, strings.TrimSpace(value))
	}
	return nil
}

func (t *transport) readBearerVariable(v *configdoc.Value) error {
	token, err := t.requiredVariable(v)
	if err != nil {
		return err
	}
	return setHeader(&t.http.Header, "Authorization", "Bearer "+token)
}

// readHelper leaves the command's variables to its shell: put into the text,
// their values would be run as code.
func (t *transport) readHelper(v *configdoc.Value) (err error) {
	if t.helper, err = asString(v); t.helper != "" && (t.opts.NoHelpers || t.src.plugin.remote()) {
		return errors.New("would run a command, which this host does not allow")
	}
	return err
}
