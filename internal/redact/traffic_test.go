package redact

import "testing"

func TestTrafficMasksEverySpelling(t *testing.T) {
	set := NewSet([]string{`a&b/"c"`, "first line\nsecond line"})
	for line, want := range map[string]string{
		`{"x":"is a\u0026b\/\"c\""}`:      `{"x":"is [redacted]"}`,
		`key: second line`:                `key: [redacted]`,
		`{"db_password": "x\"y","n":1}`:   `{"db_password": "[redacted]","n":1}`,
		`{"text":"{\"apiKey\":\"k\"}"}`:   `{"text":"{\"apiKey\":\"[redacted]\"}"}`,
		`{"progressToken":"7","a":"\/b"}`: `{"progressToken":"7","a":"\/b"}`,
	} {
		if got := set.Traffic(line); got != want {
			t.Errorf("Traffic(%s) = %s, want %s", line, got, want)
		}
	}
}
