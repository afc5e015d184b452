package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	ts "github.com/mcpmoor/mcpmoor/internal/testing/testserver"
)

func rewriteID(format string) func(string) string {
	return func(m string) string {
		before, id, _ := strings.Cut(strings.TrimSuffix(m, "}"), `"id":`)
		return before + `"id":` + fmt.Sprintf(format, id) + "}\n"
	}
}

// sendRaw answers with text in which ID stands for the request's id.
func sendRaw(text string) ts.Handler {
	return func(r *ts.Request) (string, error) {
		r.Send(strings.ReplaceAll(text, "ID", string(r.ID)))
		return "", ts.ErrSilent
	}
}

func huge(*ts.Request) (string, error) {
	return `{"id":1,"text":"` + strings.Repeat(`x\"id\":1,`, 200_000) + `"}`, nil
}

func streamScenarios() map[string]*ts.Server {
	return map[string]*ts.Server{
		"noisy": {
			OnStart: func(s *ts.Server) { s.Write("listening with key s3cr3t\x1b[2J\n" + strings.Repeat("y", 1<<20) + "\n") },
			Frame: func(m string) string {
				return "42\n[INFO] ok\n{\"level\":\"error\",\"id\":3,\"error\":\"log\"}\n{\"id\":3, broken\n\xff\x00\n" + m + "\n"
			},
		},
		"windows text": {
			OnStart: func(s *ts.Server) { s.Write("\xef\xbb\xbf") },
			Frame:   func(m string) string { return m + " \r\n\r\n" },
		},
		"string ids": {Frame: rewriteID(`"%s"`)},
		"float ids":  {Frame: rewriteID("%s.0")},
		"batches":    {Version: "2025-03-26", Frame: func(m string) string { return `[{"jsonrpc":"2.0","method":"n"},` + m + "]\n" }},
		"twice":      {Frame: func(m string) string { return m + m + "\n" }},
		"stderr flood": {OnStart: func(*ts.Server) {
			fmt.Fprint(os.Stderr, strings.Repeat("x", 8<<20), "the end")
		}},

		"oversized": {Act: huge},
		"endless": {Act: func(r *ts.Request) (string, error) {
			r.Server.Write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":"%s`, r.ID, strings.Repeat("x", 1<<20)))
			return "", ts.ErrSilent
		}, Frame: func(m string) string { return "\n" + m + "\n" }},
		"deep":         {Act: ts.Reply(strings.Repeat("[", 2000) + strings.Repeat("]", 2000))},
		"not json":     {Act: ts.Reply(`{"value":NaN}`)},
		"empty reply":  {Act: sendRaw(`{"jsonrpc":"2.0","id":ID}`)},
		"string error": {Act: sendRaw(`{"jsonrpc":"2.0","id":ID,"error":"quota used up"}`)},
		"own code":     {Act: ts.Fail(-32004, "mine: s3cr3t", `{"n":9007199254740993}`)},

		"hangs": {Act: ts.Hang},
		"deaf": {Act: ts.Hang, OnMessage: func(r *ts.Request) {
			if r.Name == "act" {
				ts.Linger()
			}
		}},
		"crashes": {Act: func(r *ts.Request) (string, error) {
			fmt.Fprintln(os.Stderr, "panic: key s3cr3t\x1b[2J")
			return ts.Exit(7)(r)
		}},
		"answers and exits": {Act: func(r *ts.Request) (string, error) {
			_, _ = sendRaw(`{"jsonrpc":"2.0","id":ID,"result":{}}`)(r)
			return ts.Exit(0)(r)
		}},
		"leaves a child": {Act: func(r *ts.Request) (string, error) {
			cmd := exec.Command(os.Args[0])
			cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "MCPMOOR_TEST_SCENARIO=lingers"), os.Stdout, os.Stderr
			if err := cmd.Start(); err != nil {
				return "", err
			}
			return ts.Exit(7)(r)
		}},
		"exits unread": {Act: ts.Hang, OnMessage: func(r *ts.Request) {
			if r.Name == "act" {
				for len(r.Server.Noted("exit")) == 0 {
					time.Sleep(time.Millisecond)
				}
				os.Exit(0)
			}
		}},
		"lingers": {OnStart: func(*ts.Server) { ts.Linger() }},
		"closes stdout": {Act: func(*ts.Request) (string, error) {
			os.Stdout.Close()
			return "", ts.ErrSilent
		}},
	}
}

func TestUntidyStreams(t *testing.T) {
	t.Parallel()
	for _, scenario := range []string{"windows text", "string ids", "float ids", "batches", "twice"} {
		t.Run(scenario, func(t *testing.T) {
			c, child := spawn(t, scenario, &Config{})
			works(t, c)
			wantCount(t, child.Notes, "pids", 1)
		})
	}
}

func TestStrayOutputIsSkippedAndLogged(t *testing.T) {
	t.Parallel()
	var log logBuffer
	c, _ := spawn(t, "noisy", &Config{Logger: log.logger(), Redact: hideSecret})
	works(t, c)
	got := log.String()
	if !strings.Contains(got, "listening with key [hidden]") || strings.ContainsAny(got, "\x1b\x00") || len(got) > 10_000 {
		t.Errorf("log = %.2000q", got)
	}
}

func TestStderrIsDrainedToATail(t *testing.T) {
	t.Parallel()
	c, _ := spawn(t, "stderr flood", &Config{StderrTailBytes: 10})
	works(t, c)
	c.Close()
	if got := c.Stderr(); got != "xxxthe end" {
		t.Errorf("Stderr = %q", got)
	}
}

func TestBadAnswerCostsOneCall(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		scenario string
		kind     Kind
		text     string
	}{
		{"oversized", KindTooLarge, "100000 bytes"},
		{"endless", KindTooLarge, "100000 bytes"},
		{"deep", KindTooLarge, "1000 levels"},
		{"not json", KindBroken, "NaN"},
		{"empty reply", KindBroken, "neither a result nor an error"},
		{"string error", KindRPC, "quota used up"},
	} {
		t.Run(tc.scenario, func(t *testing.T) {
			c, _ := spawn(t, tc.scenario, &Config{MaxMessageBytes: 100_000})
			_, err := act(t, c)
			wantError(t, err, tc.kind, true, tc.text)
			works(t, c)
		})
	}
}

func TestServersErrorArrivesIntact(t *testing.T) {
	t.Parallel()
	c, _ := spawn(t, "own code", &Config{Redact: hideSecret})
	_, err := act(t, c)
	rpc, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok || rpc.Code != -32004 || rpc.Message != "mine: [hidden]" || string(rpc.Data) != `{"n":9007199254740993}` {
		t.Errorf("got %#v", rpc)
	}
	wantError(t, err, KindRPC, true, `mine: [hidden] (code -32004, data: {"n":9007199254740993})`)
	works(t, c)
}

func TestLineBreaksInParamsKeepTheFraming(t *testing.T) {
	t.Parallel()
	c, _ := spawn(t, "modern", &Config{Capabilities: []byte("{\n}")})
	got, err := c.Call(within(t, testTimeout), tool("echo", "{\r\n\"a\":\"\\n\"\n}"))
	if want := ts.Text(`{  "a":"\n" }`); err != nil || string(got) != want {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
}

func TestCancelWhenServerHasStoppedReading(t *testing.T) {
	t.Parallel()
	c, child := spawn(t, "deaf", &Config{})
	held := start(t.Context(), c, tool("act", "{}"))
	child.Await(t, "acts", 1)

	big := tool("echo", `{"v":"`+strings.Repeat("x", 1<<20)+`"}`)
	_, err := c.Call(within(t, testTimeout/10), big)
	wantError(t, err, KindCanceled, true, "deadline")
	_, err = c.Call(within(t, testTimeout/1000), tool("echo", "{}"))
	wantError(t, err, KindCanceled, false, "deadline")

	c.Close()
	e := receive(t, held)
	if wantError(t, e, KindBroken, true, ""); !errors.Is(e, ErrClosed) {
		t.Errorf("got %v, want ErrClosed", e)
	}
	_, err = act(t, c)
	wantError(t, err, KindUnreachable, false, "closed")
}

func TestCancellationGoesOutBeforeClose(t *testing.T) {
	t.Parallel()
	c, child := spawn(t, "hangs", &Config{})
	ctx, cancel := context.WithCancel(t.Context())
	done := start(ctx, c, tool("act", "{}"))
	child.Await(t, "acts", 1)
	cancel()
	wantError(t, receive(t, done), KindCanceled, true, "")
	c.Close()
	wantCount(t, child.Notes, "notifications", 2)
}

func TestCrashIsExplained(t *testing.T) {
	t.Parallel()
	for scenario, text := range map[string]string{"crashes": `code 7; its stderr ends: panic: key [hidden]\x1b[2J`, "leaves a child": "code 7"} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			c, child := spawn(t, scenario, &Config{Redact: hideSecret})
			_, err := act(t, c)
			wantError(t, err, KindBroken, true, text)
			receive(t, c.Done())
			_, later := act(t, c)
			wantError(t, later, KindUnreachable, false, text)
			for _, err := range []error{err, later, c.Err()} {
				if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Code != 7 {
					t.Errorf("%v has exit %#v", err, exit)
				}
			}
			wantCount(t, child.Notes, "acts", 1)
		})
	}
}

func TestLastAnswerOutlivesTheProcess(t *testing.T) {
	t.Parallel()
	c, _ := spawn(t, "answers and exits", &Config{})
	if _, err := act(t, c); err != nil {
		t.Fatal(err)
	}
	receive(t, c.Done())
}

func TestKilledWhileIdle(t *testing.T) {
	t.Parallel()
	c, child := spawn(t, "legacy", &Config{})
	pid, _ := strconv.Atoi(child.Noted("pids")[0])
	process, err := os.FindProcess(pid)
	if err != nil || process.Kill() != nil {
		t.Fatal("cannot kill the server", err)
	}
	receive(t, c.Done())
	_, err = act(t, c)
	wantError(t, err, KindUnreachable, false, "the server")
}

func TestRequestLeftInThePipeDidNotRun(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells a writer what is left in a pipe")
	}
	c, child := spawn(t, "exits unread", &Config{})
	read := start(t.Context(), c, tool("act", "{}"))
	child.Await(t, "acts", 1)
	unread := &call{done: make(chan struct{})}
	if err := c.register(unread, false); err != nil {
		t.Fatal(err)
	}
	unread.out.Data, _ = c.dialect.encode(unread.out.ID, tool("act", "{}"))
	if err := c.conn.Send(t.Context(), &unread.out); err != nil {
		t.Fatal(err)
	}
	child.Note("exit", "")
	wantError(t, receive(t, read), KindBroken, true, "code 0")
	receive(t, unread.done)
	wantError(t, unread.err, KindUnreachable, false, "code 0")
}

func TestClosedOutputEndsTheConnection(t *testing.T) {
	t.Parallel()
	c, _ := spawn(t, "closes stdout", &Config{})
	_, err := act(t, c)
	wantError(t, err, KindBroken, true, "closed its standard output")
}
