package codemode_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/engine"
)

func limited(t *testing.T, limits codemode.Limits) *rig {
	return setup{tool: codemode.ToolOptions{Limits: limits}}.start(t)
}

func TestRunawaysAreStopped(t *testing.T) {
	t.Parallel()
	r := limited(t, codemode.Limits{ComputeTime: 100 * time.Millisecond})
	for _, code := range []string{
		"for (;;) try { for (;;); } catch {}", "for (;;) await null", "/(a+)+$/.test('a'.repeat(99) + '!')",
		"setInterval(() => {}, 1); await new Promise(() => {})",
		"for (;;) await (async () => { for (;;); })().catch(() => tools.s.save())",
		"Array.prototype.reverse.call({length: 2 ** 53 - 1})", // The engine cannot interrupt this one.
	} {
		r.wantFailure(code, "time limit of 100ms")
	}
	r.wantBegan(t)
}

func TestTheLogOfAKilledScriptIsKept(t *testing.T) {
	t.Parallel()
	r := limited(t, codemode.Limits{ComputeTime: time.Second})
	r.wantFailure("console.log('before'); Array.prototype.reverse.call({length: 2 ** 53 - 1})", "time limit", "It logged:\nbefore")
	setup{}.start(t).want("6 * 7", "42")
}

func TestTheClockStopsForATool(t *testing.T) {
	t.Parallel()
	const limit = time.Second
	r := limited(t, codemode.Limits{ComputeTime: limit})
	wait := r.begin(t.Context(), "await tools.s.read({gate: 'late'})")
	r.server.Await(t, "began", 1)
	time.Sleep(limit)
	r.open("late")
	if res, err := wait(); err != nil || res.Text() != "read" {
		t.Errorf("it gave %q, %v", res.Text(), err)
	}
}

func TestLimits(t *testing.T) {
	r := limited(t, codemode.Limits{MemoryBytes: 8 << 20, Calls: 5, CodeBytes: 200, ArgumentBytes: 1000, OutputBytes: 100, ImageBytes: 50, ComputeTime: time.Hour})
	for code, want := range map[string]string{
		"\nnew Uint8Array(2 ** 24)":                              "line 2: it passed its memory limit of 8 MiB",
		"let a; for (;;)\n  a = Object.create({a})":              "line 2: it passed its memory limit",
		"globalThis.a = []; for (;;)\n  a.push({n: [a.length]})": "line 2: it passed its memory limit of 8 MiB",
		"for (;;) try { await tools.s.read() } catch {}":         "limit of 5 calls",
		"for (;;) searchTools('x')":                              "limit of 5 calls",
		strings.Repeat(" ", 201):                                 "code is over the limit of 200 bytes",
		"for (;;) tools.s.save({s: 'x'.repeat(400)})":            "arguments of its unfinished calls passed the limit of 1000 bytes",
		"for (;;) console.log()":                                 "output passed the limit of 100 bytes",
		"'x'.repeat(101)":                                        "output passed the limit of 100 bytes",
		"({type: 'image', mimeType: 'a', data: 'A'.repeat(52)})": "images passed the limit of 50 bytes",
		"await new Promise(() => {})":                            "nothing can settle",
		"await new Promise(r => setTimeout(r, 2 ** 31))":         "timers would take it past its time limit of 1h0m0s",
	} {
		r.wantFailure(code, want)
	}
	r.wantBegan(t, "read", "read", "read", "read", "read")
	r.want("for (const _ of 'abcde') await tools.s.read({s: 'x'.repeat(400)}); 'x'.repeat(100).length", "100")
}

func TestAValueThatDoesNotFitNamesItsCall(t *testing.T) {
	big := mcpruntime.HostTool{Name: "big", Executor: mcpruntime.ToolExecutorFunc(hostReply(strings.Repeat("x", 2<<20)))}
	setup{tool: codemode.ToolOptions{Limits: codemode.Limits{MemoryBytes: 1 << 20}}, session: mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{big}}}.
		start(t).wantFailure("\nawait tools.big()", "line 2: it passed its memory limit of 1 MiB")
}

func TestAWaitingScriptGivesUpItsWorker(t *testing.T) {
	runner := codemode.NewRunner(&codemode.Options{MaxWorkers: 1})
	defer runner.Close()
	r := setup{runner: runner}.start(t)
	wait := r.begin(t.Context(), `const ticket = Math.random(); console.log('once'); const seen = await tools.s.echo({ticket});
		await tools.s.save({n: 1}); await tools.s.read({gate: 'second'}); seen.ticket === ticket`)
	r.server.Await(t, "began", 2)
	r.want("await tools.s.save({n: 2, opens: 'second'})", "save")
	if res, err := wait(); err != nil || res.Text() != "once\ntrue" {
		t.Errorf("it gave %q, %v", res.Text(), err)
	}
	r.wantBegan(t, "save1", "read", "save2")
}

func TestASystemWithoutTheEngine(t *testing.T) {
	runner := codemode.NewRunner(&codemode.Options{MaxWorkers: 1})
	defer runner.Close()
	r := setup{runner: runner}.start(t)
	engine.Supported = false
	res := r.run("42")
	engine.Supported = true
	if !errors.Is(res.Err, mcpruntime.ErrUnavailable) {
		t.Errorf("the error is %v", res.Err)
	}
	wantParts(t, res.Text(), "does not exist for "+runtime.GOOS+"/"+runtime.GOARCH)
	r.want("42", "42") // The one place was given back.
}

func TestABusyOrClosedRunner(t *testing.T) {
	runner := codemode.NewRunner(&codemode.Options{MaxWorkers: 1, QueueTimeout: 200 * time.Millisecond})
	defer runner.Close()
	r := setup{runner: runner, tool: codemode.ToolOptions{Limits: codemode.Limits{RecordBytes: 1}}}.start(t) // It cannot give up its worker.
	wait := r.begin(context.Background(), "await tools.s.read({gate: 'never'})")
	r.server.Await(t, "began", 1)
	if res := r.run("1"); !errors.Is(res.Err, mcpruntime.ErrUnavailable) || !strings.Contains(res.Text(), "all were busy for 200ms") {
		t.Errorf("the second script gave %v", res.Err)
	}
	runner.Close()
	if _, err := wait(); !errors.Is(err, mcpruntime.ErrClosed) {
		t.Errorf("the first script gave %v", err)
	}
	if _, err := r.CallTool(t.Context(), callOf("1")); !errors.Is(err, mcpruntime.ErrClosed) {
		t.Errorf("a later script gave %v", err)
	}
}
