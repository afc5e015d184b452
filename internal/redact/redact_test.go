package redact

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
)

func TestText(t *testing.T) {
	got := Text("a+b/c= a%2Bb%2Fc%3D long-secret-tail on", "long-secret", "long-secret-tail", "a+b/c=", "on", "")
	if want := "[redacted] [redacted] [redacted] on"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestAnErrorKeepsItsCausesAndHidesTheirText(t *testing.T) {
	if err := Error("masked", io.EOF); err.Error() != "masked" || !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestAValueInUseOutlivesNewerOnes(t *testing.T) {
	s := NewSet([]string{"fixed"})
	for i := range 3 * maxRotating {
		s.Add("steady-key")
		s.Add(fmt.Sprintf("nonce-%03d", i))
	}
	if got := s.Text("fixed steady-key nonce-000 nonce-047"); got != "[redacted] [redacted] nonce-000 [redacted]" {
		t.Errorf("got %q", got)
	}
}

func TestWhatIsTakenForASecret(t *testing.T) {
	got := slices.Concat(
		InCommand([]string{"--port", "8080", "--token", "abcd", "--api-key=efgh", "Authorization: Bearer ijkl"}, map[string]string{"DEBUG": "true"}),
		InCommand([]string{"postgresql://postgres@localhost/db", "--auth=False"}, map[string]string{"USE_AUTH": "true", "TOKEN": "null"}),
		InRequest("https://me:mnop@example.com/?key=qrst&v=2", http.Header{"X-Auth": {"Token uvwx"}}),
		InRequest("https://lone-token@example.com/model-context-protocol/v1/Zk8aP2xQ7vLm9RtY4bNc/mcp", nil),
	)
	if want := []string{"abcd", "efgh", "ijkl", "mnop", "qrst", "uvwx", "lone-token", "Zk8aP2xQ7vLm9RtY4bNc"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
