package redact

import (
	"encoding/json"
	"testing"
)

func TestTrafficMasksEverySpelling(t *testing.T) {
	set := NewSet([]string{`a&b/"c"`, "first line\nsecond line", "12345678"})
	for line, want := range map[string]string{
		`{"x":"is a\u0026b\/\"c\""}`:                    `{"x":"is [redacted]"}`,
		`key: second line`:                              `key: [redacted]`,
		`{"account":12345678,"n":1}`:                    `{"account":"[redacted]","n":1}`,
		`"account" 12345678`:                            `"account" [redacted]`,
		`{"db_password": "x\"y","n":1}`:                 `{"db_password": "[redacted]","n":1}`,
		`{"github_token":"t","slackBotToken":"t"}`:      `{"github_token":"[redacted]","slackBotToken":"[redacted]"}`,
		`{"text":"{\"apiKey\":\"k\"}"}`:                 `{"text":"{\"apiKey\":\"[redacted]\"}"}`,
		`["[\"{\\\"secret\\\":\\\"k\\\"}\"]"]`:          `["[\"{\\\"secret\\\":\\\"[redacted]\\\"}\"]"]`,
		`{"url":"https://x.example/?access_token=t"}`:   `{"url":"https://x.example/?access_token=[redacted]"}`,
		`{"dsn":"postgres://me:pw@db/x"}`:               `{"dsn":"postgres://me:[redacted]@db/x"}`,
		`{"headers":["Bearer ey1.abc"]}`:                `{"headers":["Bearer [redacted]"]}`,
		`{ user: 'me', password: 'p w' }`:               `{ user: 'me', password: '[redacted]' }`,
		`args={'api_key': 'k', "token": "t"}`:           `args={'api_key': '[redacted]', "token": "[redacted]"}`,
		`POST grant_type=x&refresh_token=r&client_id=c`: `POST grant_type=x&refresh_token=[redacted]&client_id=c`,
		`> Authorization: Basic bWU=`:                   `> Authorization: [redacted]`,
	} {
		if got := set.Traffic(line); got != want {
			t.Errorf("Traffic(%s) = %s, want %s", line, got, want)
		}
	}
}

func TestTrafficLeavesTheRest(t *testing.T) {
	for _, line := range []string{
		`{"progressToken":"7","nextPageToken":"8","a":"\/b"}`,
		`{"properties":{"password":{"type":"string"}},"max_token":5,"token":""}`,
		`{"message":"Enter the password:","title":"Bearer authentication"}`,
		`SyntaxError: Unexpected token: } at http://localhost:3000/a@b`,
	} {
		if got := NewSet(nil).Traffic(line); got != line {
			t.Errorf("Traffic(%s) = %s", line, got)
		}
	}
}

func FuzzTrafficStaysJSON(f *testing.F) {
	f.Add(`{"a":"password=","b":["token: '",12345678e1,"'"],"secret":"\\"}`)
	f.Fuzz(func(t *testing.T, line string) {
		if got := NewSet([]string{"12345678"}).Traffic(line); json.Valid([]byte(line)) && !json.Valid([]byte(got)) {
			t.Errorf("Traffic(%s) = %s", line, got)
		}
	})
}
