package elicitation

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// padded returns an empty object of n bytes.
func padded(n int) string { return "{" + strings.Repeat(" ", n-2) + "}" }

func TestQuestionIsRefusedJustPastEachLimit(t *testing.T) {
	numbered := func(n int, format string) string {
		parts := make([]string, n)
		for i := range parts {
			parts[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(parts, ",")
	}
	const site = "https://example.com/"
	for name, c := range map[string]struct {
		limit  int
		params func(n int) string
	}{
		"bytes":  {1 << 20, padded},
		"levels": {128, func(n int) string { return strings.Repeat(`{"a":`, n) + "1" + strings.Repeat("}", n) }},
		"fields": {256, func(n int) string { return `{"requestedSchema":{"properties":{` + numbered(n, `"f%d":{}`) + `}}}` }},
		"options": {10_000, func(n int) string {
			return `{"requestedSchema":{"properties":{"f":{"enum":[` + numbered(n, "%d") + `]}}}}`
		}},
		"link": {16 << 10, func(n int) string { return `{"url":"` + site + strings.Repeat("x", n-len(site)) + `"}` }},
	} {
		_, at := Parse([]byte(c.params(c.limit)))
		if _, past := Parse([]byte(c.params(c.limit + 1))); at != nil || past == nil {
			t.Errorf("%s: at the limit %v, and past it %v", name, at, past)
		}
	}
}

func TestAnswerIsRefusedPast16MiB(t *testing.T) {
	for _, req := range []*Request{form(t, `{"properties":{"a":{}}}`), {Kind: KindForm, Opaque: true}} {
		_, at := req.Validate(Response{Action: Accept, Content: raw(padded(16 << 20))})
		if _, past := req.Validate(Response{Action: Accept, Content: raw(padded(16<<20 + 1))}); at != nil || !errors.Is(past, ErrInvalidAnswer) {
			t.Errorf("opaque %v: at the limit %v, and past it %v", req.Opaque, at, past)
		}
	}
}
