package config

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"
)

func shellHelper(t *testing.T, command string) *helper {
	if runtime.GOOS == "windows" {
		t.Skip("needs a Unix shell")
	}
	e := &entry{loader: &loader{opts: Options{Env: Environment{Dir: t.TempDir()}}}, src: &source{}}
	return (&transport{entry: e, helper: command}).newHelper()
}

func TestHelperOutputIsReusedForAWhile(t *testing.T) {
	h := shellHelper(t, `printf x >> runs; printf '{"X-Run": "%s"}' "$(cat runs)"`)
	clock := time.Now()
	h.now = func() time.Time { return clock }
	for _, want := range []string{"x", "x", "xx", "xx"} {
		header, err := h.header(t.Context())
		if err != nil || header.Get("X-Run") != want {
			t.Fatalf("got %v, %v; want %s", header, err, want)
		}
		header.Set("X-Run", "changed by a caller")
		clock = clock.Add(helperReuse / 2)
	}
}

func TestRefusedHeadersAreReplacedOnce(t *testing.T) {
	h := shellHelper(t, `printf x >> runs; printf '{"X-Run": "%s"}' "$(cat runs)"`)
	refusal := &http.Response{Request: &http.Request{Header: http.Header{"X-Run": {"x"}}}}
	for _, want := range []string{"x", "xx", "xx"} {
		if header, err := h.header(t.Context()); err != nil || header.Get("X-Run") != want {
			t.Fatalf("got %v, %v; want %s", header, err, want)
		}
		h.forget(refusal)
	}
}

func TestHelperFailures(t *testing.T) {
	for command, want := range map[string]string{
		`echo SECRET; echo SECRET >&2; exit 3`: "exit status 3",
		`echo SECRET`:                          "JSON object",
		`true`:                                 "JSON object",
		`echo '{"X": ["SECRET"]}'`:             "must be a string",
		`echo '{"Bearer SECRET": "x"}'`:        "not a valid name",
		`head -c 66000 /dev/zero`:              "more than 64 KiB",
	} {
		_, err := shellHelper(t, command).header(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v", command, err)
		}
	}
}

func TestASlowHelperIsStopped(t *testing.T) {
	t.Run("by its limit", func(t *testing.T) {
		t.Parallel()
		h := shellHelper(t, "sleep 600")
		h.timeout = time.Millisecond
		if _, err := h.header(t.Context()); err == nil || !strings.Contains(err.Error(), "did not finish") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("by the caller", func(t *testing.T) {
		t.Parallel()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if _, err := shellHelper(t, "sleep 600").header(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func FuzzParseHeaders(f *testing.F) {
	f.Add([]byte(`{"Authorization": "Bearer x", "N": 1}`))
	f.Fuzz(func(t *testing.T, output []byte) {
		header, _ := parseHeaders(output)
		for name, values := range header {
			if name == "" || strings.ContainsAny(name, ": \r\n") || strings.ContainsAny(values[0], "\r\n\x00") {
				t.Fatalf("got %q", header)
			}
		}
	})
}
