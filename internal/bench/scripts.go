package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode"
)

func scriptCall(code string) *mcpruntime.Call {
	return &mcpruntime.Call{Name: codemode.ToolName, Arguments: rawjson.Set(nil, "code", rawjson.Quote(code))}
}

// timeScript runs a script a number of times, checks its output, and returns the mean time.
func timeScript(ctx context.Context, s *mcpruntime.Session, times int, code, want string) (time.Duration, error) {
	began := time.Now()
	for range times {
		res, err := s.CallTool(ctx, scriptCall(code))
		if err != nil {
			return 0, err
		}
		if res.Text() != want {
			return 0, fmt.Errorf("wrong result: %.200q", res.Text())
		}
	}
	return time.Since(began) / time.Duration(times), nil
}

// scriptCost times empty scripts back to back, so that making each new engine counts, and
// then the same small calls from a script and directly, in turns.
func scriptCost(ctx context.Context, r *report) error {
	const rounds, innerCalls = 21, 500
	runner, m := codemode.NewRunner(nil), mcpruntime.NewManager(nil)
	defer runner.Close()
	defer m.Close()
	for _, transport := range []string{"stdio", "http"} {
		e, err := newEndpoint(transport, 0)
		if err != nil {
			return err
		}
		defer e.stop()
		s, err := m.NewSession(ctx, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{e.declare("s")}, Tools: []mcpruntime.HostTool{runner.Tool(nil)}})
		if err != nil {
			return err
		}
		loop := fmt.Sprintf("let text; for (let i = 0; i < %d; i++) text = await tools.s.forecast(%s); return text", innerCalls, smallArguments)
		var empty, inner, direct []time.Duration
		for range rounds {
			a, errEmpty := timeScript(ctx, s, 20, "", "The script finished with no output.")
			b, errInner := timeScript(ctx, s, 1, loop, smallText)
			c, errDirect := timeSmallCalls(ctx, s)
			if err := errors.Join(errEmpty, errInner, errDirect); err != nil {
				return err
			}
			empty, inner, direct = append(empty, a), append(inner, b/innerCalls), append(direct, c)
		}
		ratio := medianRatio(inner, direct)
		fmt.Printf("An empty script takes %v (at most 3ms). Over %s, a script's call takes %v and a direct one %v: %.1f times (at most 3)\n",
			rounded(median(empty)), transport, rounded(median(inner)), rounded(median(direct)), ratio)
		r.expect(median(empty) <= 3*time.Millisecond, "an empty script takes %v", median(empty))
		r.expect(ratio <= 3, "over %s, a script's call costs %.1f direct ones", transport, ratio)
	}
	return nil
}

var runaways = []string{
	"for (;;) try { for (;;); } catch {}",
	"for (;;) await null",
	"const a = []; for (;;) a.push(new Array(1e6).fill(1))",
	"for (;;) console.log('x'.repeat(1000))",
	"Array.prototype.reverse.call({length: 2 ** 53 - 1})",
}

// manyScripts starts 200 scripts of 20 tenants at once, a fifth of them runaways.
func manyScripts(ctx context.Context, r *report) error {
	const scripts, tenants, maxWorkers = 200, 20, 4
	if runtime.GOOS != "linux" {
		r.expect(false, "200 scripts were not measured: that reads /proc")
		return nil
	}
	e, err := newEndpoint("http", 0)
	if err != nil {
		return err
	}
	defer e.stop()
	runner, m := codemode.NewRunner(&codemode.Options{MaxWorkers: maxWorkers}), mcpruntime.NewManager(nil)
	defer runner.Close()
	defer m.Close()
	tool := runner.Tool(&codemode.ToolOptions{Limits: codemode.Limits{ComputeTime: time.Second}})
	var sessions [tenants]*mcpruntime.Session
	for i := range sessions {
		opts := &mcpruntime.SessionOptions{Tenant: strconv.Itoa(i), Servers: []mcpruntime.Server{e.declare("s")}, Tools: []mcpruntime.HostTool{tool}}
		if sessions[i], err = m.NewSession(ctx, opts); err != nil {
			return err
		}
	}

	debug.FreeOSMemory() // Earlier cases do not count.
	var answered, stopped, ended atomic.Int32
	var running sync.WaitGroup
	began := time.Now()
	for i := range scripts {
		running.Go(func() {
			defer ended.Add(1)
			s := sessions[i*tenants/scripts]
			if i%5 != 0 {
				if _, err := timeScript(ctx, s, 1, "await tools.s.forecast("+smallArguments+")", smallText); err == nil {
					answered.Add(1)
				}
			} else if res, err := s.CallTool(ctx, scriptCall(runaways[i/5%len(runaways)])); err == nil && strings.Contains(res.Text(), "limit") {
				stopped.Add(1)
			}
		})
	}
	var mostWorkers, mostMiB int
	for ; ended.Load() < scripts; time.Sleep(5 * time.Millisecond) {
		mostWorkers, mostMiB = max(mostWorkers, liveWorkers()), max(mostMiB, ownResidentMiB())
	}
	running.Wait()
	fmt.Printf("Of %d scripts at once, %d were answered and %d runaways stopped, in %v, with %d workers (at most %d) and a host of %d MiB (under 200)\n",
		scripts, answered.Load(), stopped.Load(), rounded(time.Since(began)), mostWorkers, maxWorkers, mostMiB)
	r.expect(answered.Load() == scripts*4/5 && stopped.Load() == scripts/5, "%d scripts were answered and %d stopped", answered.Load(), stopped.Load())
	r.expect(mostWorkers > 0 && mostWorkers <= maxWorkers, "%d workers were seen", mostWorkers)
	r.expect(mostMiB > 0 && mostMiB < 200, "the host grew to %d MiB", mostMiB)
	return nil
}

// liveWorkers counts this process's children that are workers. It looks at each again
// once it has the list, since one may have ended before the next began.
func liveWorkers() (count int) {
	isWorker := func(pid string) bool {
		name, _ := os.ReadFile("/proc/" + pid + "/cmdline")
		return strings.Contains(string(name), "script-worker")
	}
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	seen := map[string]bool{}
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for _, pid := range strings.Fields(string(children)) {
			seen[pid] = isWorker(pid)
		}
	}
	for pid, was := range seen {
		if was && isWorker(pid) {
			count++
		}
	}
	return count
}

func ownResidentMiB() int {
	statm, _ := os.ReadFile("/proc/self/statm")
	var size, pages int
	_, _ = fmt.Sscan(string(statm), &size, &pages)
	return pages * os.Getpagesize() >> 20
}
