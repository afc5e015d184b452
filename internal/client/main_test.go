package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	ts "github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	scenarios := map[string]*ts.Server{"legacy": {}, "modern": {Version: ts.Modern}}
	for _, more := range []map[string]*ts.Server{streamScenarios(), startScenarios(), featureScenarios(), otherServers(), offerScenarios(), misframedScenarios()} {
		maps.Copy(scenarios, more)
	}
	ts.Main(scenarios)
	// The tests mostly wait on servers, so more of them can run than there are cores.
	_ = flag.Set("test.parallel", "16")
	goleak.VerifyTestMain(m)
}

// testTimeout bounds a wait for something that should happen.
const testTimeout = 30 * time.Second

func within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func dial(t testing.TB, cfg *Config) *Client {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel() // the client must outlive it
	cfg.Name, cfg.Version = "test", "1"
	c, err := Dial(ctx, cfg)
	if err != nil {
		t.Fatalf("Dial: %v", err)
	}
	t.Cleanup(c.Close)
	return c
}

// A failure holds an error that was checked, and may be looked at further.
type failure struct{ err *Error }

func dialFails(t *testing.T, cfg *Config, kind Kind, text string) failure {
	t.Helper()
	c, err := Dial(within(t, testTimeout), cfg)
	if err == nil {
		c.Close()
		t.Fatal("Dial succeeded")
	}
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Kind != kind || !strings.Contains(err.Error(), text) {
		t.Fatalf("Dial: %#v (%v), want kind %s with %q", err, err, kind, text)
	}
	return failure{e}
}

func spawn(t testing.TB, scenario string, cfg *Config) (*Client, *ts.Child) {
	t.Helper()
	child := ts.NewChild(t, scenario)
	cfg.Launch = child.Launch
	return dial(t, cfg), child
}

func tool(name, arguments string) *Request {
	return &Request{Method: "tools/call", Name: name, Params: fmt.Appendf(nil, `{"name":%s,"arguments":%s}`, ts.Quote(name), arguments)}
}

func act(t *testing.T, c *Client) (json.RawMessage, error) {
	return c.Call(within(t, testTimeout), tool("act", "{}"))
}

// start makes a call in the background.
func start(ctx context.Context, c *Client, req *Request) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := c.Call(ctx, req)
		done <- err
	}()
	return done
}

func works(t *testing.T, c *Client) {
	t.Helper()
	const arguments = `{"v":"héllo","n":9007199254740993}`
	got, err := c.Call(within(t, testTimeout), tool("echo", arguments))
	if err != nil || string(got) != ts.Text(arguments) {
		t.Fatalf("echo = %s, %v", got, err)
	}
}

func wantError(t *testing.T, err error, kind Kind, sent bool, text string) {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Kind != kind || e.Sent != sent || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %#v (%v), want kind %s, sent %t, with %q", err, err, kind, sent, text)
	}
}

func wantCount(t *testing.T, notes ts.Notes, list string, want int) {
	t.Helper()
	if got := notes.Noted(list); len(got) != want {
		t.Errorf("%s = %q, want %d", list, got, want)
	}
}

func receive[T any](t *testing.T, ch <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-ch:
	case <-time.After(testTimeout):
		t.Fatal("nothing arrived")
	}
	return v
}

func hideSecret(s string) string { return strings.ReplaceAll(s, "s3cr3t", "[hidden]") }

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}

func (l *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }
