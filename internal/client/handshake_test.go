package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/proc"
	ts "github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

func on(method string, h ts.Handler) map[string]ts.Handler { return map[string]ts.Handler{method: h} }

func startSlowly(*ts.Server) { time.Sleep(probeTimeout + 300*time.Millisecond) }

// firstThenDefault uses h for the first request only.
func firstThenDefault(h ts.Handler) ts.Handler {
	var used atomic.Bool
	return func(r *ts.Request) (string, error) {
		if !used.Swap(true) {
			return h(r)
		}
		return r.Server.Default(r)
	}
}

func supports(versions string) ts.Handler {
	return ts.Fail(-32022, "Unsupported protocol version", `{"supported":`+versions+`}`)
}

func startScenarios() map[string]*ts.Server {
	return map[string]*ts.Server{
		"oldest":             {Version: "2024-11-05"},
		"ignores probe":      {Handlers: on(methodDiscover, ts.Hang)},
		"exits on probe":     {Handlers: on(methodDiscover, ts.Exit(1))},
		"null id on probe":   {Handlers: on(methodDiscover, sendRaw(`{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"no"}}`))},
		"empty probe result": {Handlers: on(methodDiscover, ts.Reply("{}"))},
		"offers legacy":      {Version: "2025-06-18", Handlers: on(methodDiscover, supports(`["2025-06-18","2099-01-01"]`))},
		"refuses once":       {Version: ts.Modern, Handlers: on(methodDiscover, firstThenDefault(supports(`["`+ts.Modern+`"]`)))},
		"exits after probe": {Handlers: on(methodInitialize, func(r *ts.Request) (string, error) {
			if len(r.Server.Noted("methods")) == 2 {
				return ts.Exit(1)(r)
			}
			return r.Server.Default(r)
		})},
		"slow legacy":           {OnStart: startSlowly},
		"slow modern":           {Version: ts.Modern, OnStart: startSlowly},
		"slow modern, terse":    {Version: ts.Modern, OnStart: startSlowly, Handlers: on(methodInitialize, ts.Fail(-32601, "no", ""))},
		"slow modern, silent":   {Version: ts.Modern, OnStart: startSlowly, Handlers: on(methodInitialize, ts.Hang)},
		"modern, terse":         {Version: ts.Modern, Handlers: on(methodInitialize, ts.Fail(-32601, "no", ""))},
		"modern, exits":         {Version: ts.Modern, Handlers: on(methodInitialize, ts.Exit(1))},
		"future":                {Handlers: on(methodDiscover, supports(`["2099-01-01"]`))},
		"future, by result":     {Handlers: on(methodDiscover, ts.Reply(`{"supportedVersions":["2099-01-01"]}`))},
		"future, by initialize": {Version: "2099-01-01"},
		"untidy result":         {Handlers: on(methodInitialize, ts.Reply(`{"protocolVersion":"2025-11-25","capabilities":[],"serverInfo":{"name":"n","version":1},"instructions":7}`))},
		"refuses the handshake": {Handlers: on(methodInitialize, ts.Fail(-32000, "licence expired", ""))},
		"waits for a login":     {OnStart: func(*ts.Server) { fmt.Fprint(os.Stderr, "open the link") }, Handlers: on(methodDiscover, ts.Hang)},
		"dies at launch": {OnStart: func(*ts.Server) {
			fmt.Fprintln(os.Stderr, "WEATHER_KEY is not set")
			os.Exit(3)
		}},
	}
}

func TestVersionIsFound(t *testing.T) {
	t.Parallel()
	const d, i = methodDiscover, methodInitialize
	for _, tc := range []struct {
		scenario, pin, hint, want string
		launches                  int
		methods                   []string // nil where timing decides
	}{
		{"legacy", "", "", ts.Legacy, 1, []string{d, i}},
		{"modern", "", "", ts.Modern, 1, []string{d}},
		{"oldest", "", "", "2024-11-05", 1, []string{d, i}},
		{"ignores probe", "", "", ts.Legacy, 1, []string{d, i}},
		{"exits on probe", "", "", ts.Legacy, 2, []string{d, i}},
		{"exits after probe", "", "", ts.Legacy, 2, []string{d, i, i}},
		{"null id on probe", "", "", ts.Legacy, 1, []string{d, i}},
		{"empty probe result", "", "", ts.Legacy, 1, []string{d, i}},
		{"offers legacy", "", "", "2025-06-18", 1, []string{d, i}},
		{"refuses once", "", "", ts.Modern, 1, []string{d, d}},
		{"untidy result", "", "", ts.Legacy, 1, []string{d, i}},
		{"slow legacy", "", "", ts.Legacy, 1, []string{d, i}},
		{"slow modern", "", "", ts.Modern, 1, nil},
		{"slow modern, terse", "", "", ts.Modern, 1, nil},
		{"slow modern, silent", "", "", ts.Modern, 1, nil},

		{"exits on probe", ts.Legacy, "", ts.Legacy, 1, []string{i}},
		{"slow modern", ts.Modern, "", ts.Modern, 1, []string{d}},

		{"ignores probe", "", ts.Legacy, ts.Legacy, 1, []string{i}},
		{"legacy", "", ts.Modern, ts.Legacy, 1, []string{d, i}},
		{"legacy", "", "nonsense", ts.Legacy, 1, []string{d, i}},
		{"modern", "", ts.Legacy, ts.Modern, 1, []string{i, d}},
		{"exits on probe", "", hintSkipProbe, ts.Legacy, 1, []string{i}},
		{"modern", "", hintSkipProbe, ts.Modern, 1, []string{i, d}},
		{"modern, terse", "", ts.Legacy, ts.Modern, 2, []string{i, d}},
		{"modern, exits", "", ts.Legacy, ts.Modern, 2, []string{i, d}},
	} {
		t.Run(fmt.Sprintf("%s pin=%s hint=%s", tc.scenario, tc.pin, tc.hint), func(t *testing.T) {
			t.Parallel()
			c, child := spawn(t, tc.scenario, &Config{Pin: tc.pin, Hint: tc.hint})
			if info := c.Info(); info.ProtocolVersion != tc.want || info.Modern != (tc.want == ts.Modern) || info.Capabilities[0] != '{' {
				t.Errorf("Info = %+v", info)
			}
			if got := child.Noted("methods"); tc.methods != nil && !slices.Equal(got, tc.methods) {
				t.Errorf("methods = %q, want %q", got, tc.methods)
			}
			works(t, c)
			wantCount(t, child.Notes, "pids", tc.launches)
			if slices.Contains(child.Noted("notifications"), methodCancelled) {
				t.Error("the handshake was cancelled")
			}
		})
	}
}

func TestNoCommonVersion(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ scenario, pin, text string }{
		{"future", "", "2099-01-01"},
		{"future, by result", "", "2099-01-01"},
		{"future, by initialize", ts.Legacy, "2099-01-01"},
		{"legacy", "2025-03-26", "pinned to 2025-03-26"},
		{"legacy", ts.Modern, "does not speak protocol version " + ts.Modern},
		{"modern", ts.Legacy, ts.Modern},
		{"legacy", "1999-01-01", "is not one of"},
	} {
		t.Run(tc.scenario+" "+tc.pin, func(t *testing.T) {
			child := ts.NewChild(t, tc.scenario)
			dialFails(t, &Config{Launch: child.Launch, Pin: tc.pin}, KindVersion, tc.text)
			if got := child.Noted("methods"); len(got) > 1 {
				t.Errorf("methods = %q, want no fallback", got)
			}
		})
	}
}

func TestFailedStartIsExplained(t *testing.T) {
	t.Parallel()
	_, err := Dial(within(t, testTimeout), &Config{Launch: ts.NewChild(t, "dies at launch").Launch})
	if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Code != 3 || !strings.Contains(err.Error(), "WEATHER_KEY is not set") {
		t.Errorf("got %v", err)
	}
	dialFails(t, &Config{Launch: ts.NewChild(t, "refuses the handshake").Launch}, KindRPC, "licence expired")

	missing := func(context.Context) (*proc.Process, error) { return proc.Start(proc.Spec{Command: "no-such-server"}) }
	if e := dialFails(t, &Config{Launch: missing}, KindUnreachable, "no-such-server").err; !errors.Is(e, exec.ErrNotFound) {
		t.Errorf("got %v", e)
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	t.Parallel()
	dialFails(t, &Config{}, KindUnreachable, "no command")
	dialFails(t, &Config{URL: "http://127.0.0.1", HTTPKind: "ws"}, KindUnreachable, `"ws"`)
	dialFails(t, &Config{URL: "http://127.0.0.1", Capabilities: []byte("[]")}, KindUnreachable, "capabilities")
	if e := dialFails(t, &Config{URL: "ftp://u:s3cr3t@127.0.0.1"}, KindUnreachable, "URL").err; strings.Contains(e.Error(), "s3cr3t") {
		t.Errorf("got %v", e)
	}
}

func TestCancelledDialEndsTheProcess(t *testing.T) {
	t.Parallel()
	child := ts.NewChild(t, "waits for a login")
	var process *proc.Process
	launch := func(ctx context.Context) (_ *proc.Process, err error) {
		process, err = child.Launch(ctx)
		return process, err
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	failed := make(chan error)
	go func() {
		_, err := Dial(ctx, &Config{Launch: launch})
		failed <- err
	}()
	child.Await(t, "methods", 1)
	cause := errors.New("start-up timed out")
	cancel(cause)
	e := receive(t, failed)
	if wantError(t, e, KindCanceled, true, "open the link"); !errors.Is(e, cause) {
		t.Errorf("got %v", e)
	}
	if _, err := process.Stdin.Write([]byte("\n")); err == nil {
		t.Error("the process was not stopped")
	}
}
