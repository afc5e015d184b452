package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	ts "github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

var misframings = map[string]struct {
	frame     func(string) string
	diagnosis string
}{
	"length prefix": {func(m string) string { return fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(m), m) }, "Content-Length"},
	"pretty":        {func(m string) string { return strings.NewReplacer("{", "{\n ", ",", ",\n ").Replace(m) + "\n" }, "several lines"},
	"no newline":    {func(m string) string { return m }, "no newline"},
	"events":        {func(m string) string { return "data: " + m + "\n\n" }, "server-sent events"},
	"utf-16":        {func(m string) string { return strings.Join(strings.Split(m+"\n", ""), "\x00") + "\x00" }, "UTF-16"},
	"python repr":   {func(m string) string { return strings.ReplaceAll(m, `"`, "'") + "\n" }, "not one JSON-RPC message"},
	"own ids":       {rewriteID(`"req-%s"`), `req-1`},
	"ids of zero":   {rewriteID("0%.0s"), `the id "0"`},
	"only logs":     {func(string) string { return `working on {"jsonrpc":"2.0","method":"m"}` + "\n" }, ""},
}

func misframedScenarios() map[string]*ts.Server {
	scenarios := map[string]*ts.Server{}
	for name, tc := range misframings {
		scenarios[name] = &ts.Server{Frame: tc.frame}
	}
	return scenarios
}

func wantDiagnosis(t *testing.T, err error, want string) {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok || !strings.Contains(e.Diagnosis, want) || want == "" && e.Diagnosis != "" || !strings.Contains(e.Error(), want) {
		t.Errorf("got %#v (%v), want the diagnosis %q", err, err, want)
	}
}

func TestMisframedOutputIsNamed(t *testing.T) {
	t.Parallel()
	for name, tc := range misframings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var log logBuffer
			c, err := connect(t.Context(), &Config{Launch: ts.NewChild(t, name).Launch, Logger: log.logger()}, viaStdio)
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			ctx, giveUp := context.WithCancel(within(t, testTimeout))
			go func() { // as soon as the output has been read
				defer giveUp()
				for ctx.Err() == nil && c.diagnose(1, true, new(Error)) == "" && (tc.diagnosis != "" || log.String() == "") {
					time.Sleep(time.Millisecond)
				}
			}()
			wantDiagnosis(t, c.discover(ctx).err, tc.diagnosis)
		})
	}
}

func TestHTTPAnswerThatCannotBeReadIsNamed(t *testing.T) {
	held := func(text string) hook {
		return func(x *ts.Exchange) bool {
			events(text)(x)
			<-x.R.Context().Done()
			return true
		}
	}
	hang := func(x *ts.Exchange) bool { <-x.R.Context().Done(); return true }
	const answer = `{"jsonrpc":"2.0","id":$ID,"result":{}}`
	for name, tc := range map[string]struct {
		kind      string
		fault     hook
		diagnosis string
	}{
		"buffered":              {"", held(""), "buffering"},
		"no blank line":         {"", held("data: " + answer + "\n"), "blank line"},
		"no data field":         {"", held(answer + "\n\n"), `no "data:"`},
		"no data field, closed": {"streamable", events(answer + "\n\n"), `no "data:"`},
		"wrong id":              {"", held(`data: {"jsonrpc":"2.0","id":"x","result":{}}` + "\n\n"), "not the request's id"},
		"wrong id, closed":      {"", events(`data: {"jsonrpc":"2.0","id":99,"result":{}}` + "\n\n"), `the id "99"`},
		"buffered endpoint":     {"sse", onGet(held("")), "buffering"},
		"buffered guess":        {"", onGet(hang), "buffering"},
		"buffered after the start": {"sse", func(x *ts.Exchange) bool {
			return onGet(held("event: endpoint\ndata: /m\n\n"))(x) || x.Send(202, "text/plain", "")
		}, "buffering"},
		"headers held too": {"sse", hang, "buffering"},
		"initialize held":  {"streamable", times(1, methodInitialize, hang), "buffering"},
		"only slow":        {"", hang, ""},
	} {
		inBubble(t, name, func(t *testing.T) {
			n := (&ts.Server{OldSSE: true, HTTP: tc.fault}).ListenInMemory(t)
			_, err := Dial(within(t, testTimeout), &Config{URL: n.URL, RoundTripper: n.Transport, HTTPKind: tc.kind})
			wantDiagnosis(t, err, tc.diagnosis)
		})
	}
}
