package codemode_test

import (
	"bytes"
	"context"
	"flag"
	"os"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

var update = flag.Bool("update", false, "write the golden file of a new stored format")

// pausing describes Sessions that share only a server and a directory, as processes would.
func pausing(t *testing.T) setup {
	return setup{asks: true, store: newStore(t), session: mcpruntime.SessionOptions{Pauses: &mcpruntime.PauseOptions{Store: pause.NewDirStore(t.TempDir())}}}
}

func (r *rig) runPausing(code string) *mcpruntime.Result {
	r.t.Helper()
	call := callOf(code)
	call.Pause = true
	res, err := r.CallTool(r.t.Context(), call)
	must(r.t, err)
	return res
}

// resume gives the same answer to each question.
func (r *rig) resume(res *mcpruntime.Result, answer elicitation.Response) *mcpruntime.Result {
	r.t.Helper()
	if res.Paused == nil {
		r.t.Fatalf("it did not pause: %s", res.Text())
	}
	resumption := &mcpruntime.Resumption{ID: res.Paused.ID, Pause: true, Answers: map[string]elicitation.Response{}}
	for _, q := range res.Paused.Questions {
		resumption.Answers[q.ID] = answer
	}
	res, err := r.Resume(r.t.Context(), resumption)
	must(r.t, err)
	return res
}

func (r *rig) wantNonePaused() {
	r.t.Helper()
	if left, err := r.PausedCalls(r.t.Context()); err != nil || len(left) > 0 {
		r.t.Errorf("%d calls are still paused: %v", len(left), err)
	}
}

// replayed is a script whose results come in another order than its calls. The second
// read ends first, since the first waits for a call that follows it.
const replayed = `const order = [], ticket = [Math.random(), Date.now(), new Date(), performance.now(), crypto.randomUUID()].join();
console.log('logged once');
await Promise.all([
  tools.s.read({gate: 'a'}).then(() => order.push(1)),
  tools.s.echo({}).then(() => { order.push(2); tools.s.read({opens: 'a'}).catch(() => {}) }),
]);
await new Promise(resolve => setTimeout(resolve, 1));
const seen = await tools.s.echo({ticket, big: 2n ** 64n});
await tools.s.save({n: 1});
const second = await tools.s.save({n: 2}).catch(e => e.kind);
[order, seen.ticket === ticket, seen.big, second]`

const replayedOutput = "logged once\n" + `[[2,1],true,18446744073709551616,"denied"]`

func TestAScriptIsResumedByReplay(t *testing.T) {
	c := pausing(t)
	res := c.start(t).runPausing(replayed)
	res = c.start(t).resume(res, accept)
	last := c.start(t)
	if res = last.resume(res, decline); res.Text() != replayedOutput {
		t.Errorf("it gave %s", res.Text())
	}
	c.store.wantBegan(t, "read", "read", "save1")
	last.wantNonePaused()
}

func TestCallsInFlightFinishBeforeAPause(t *testing.T) {
	c := pausing(t)
	c.server.ParallelCalls = true
	res := c.start(t).runPausing("await Promise.all([tools.s.save(), tools.s.save(), tools.s.read({gate: 'a'}), tools.s.read({opens: 'a'})])")
	if c.store.wantBegan(t, "read", "read"); res.Paused == nil || len(res.Paused.Questions) != 2 {
		t.Fatalf("it gave %s, and %+v", res.Text(), res.Paused)
	}
	if res = c.start(t).resume(res, accept); res.Text() != `["save","save","read","read"]` {
		t.Errorf("it gave %s", res.Text())
	}
	c.store.wantBegan(t, "read", "read", "save", "save")
}

func TestAnApprovalForTheScriptOutlastsAPause(t *testing.T) {
	c := pausing(t)
	c.server.Tools = map[string]mcpruntime.ToolSettings{"read": {Approval: mcpruntime.ApprovalPrompt}}
	res := c.start(t).runPausing("for (const n of [1, 2]) await tools.s.save({n}); await tools.s.read(); await tools.s.save({n: 3}); missing")
	res = c.start(t).resume(res, elicitation.Response{Action: elicitation.Accept, Remember: elicitation.RememberScript})
	wantFailure(t, c.start(t).resume(res, accept), "ReferenceError", `save({"n":1}): succeeded`, `save({"n":3}): succeeded`)
}

func TestAWriteThatWasNotAwaitedCanPause(t *testing.T) {
	c := pausing(t)
	res := c.start(t).runPausing("tools.s.save(); tools.s.read(); 'done'")
	wantParts(t, c.start(t).resume(res, accept).Text(), "done\n", "save(): succeeded", "read(): not sent")
}

func TestAScriptDoesNotPauseForAReadThatItHasLeft(t *testing.T) {
	c := pausing(t)
	c.server.Tools = map[string]mcpruntime.ToolSettings{"read": {Approval: mcpruntime.ApprovalPrompt}}
	r := c.start(t)
	wantParts(t, r.runPausing("await Promise.race([tools.s.read(), tools.s.echo({n: 1})])").Text(), `{"n":1}`, "read(): cancelled")
	r.wantNonePaused()
}

func TestAScriptThatCannotPauseLeavesNothingPaused(t *testing.T) {
	c := pausing(t)
	c.tool.Limits.RecordBytes, c.server.ParallelCalls = 1000, true
	r := c.start(t)
	wantFailure(t, r.runPausing("await tools.s.echo({s: 'x'.repeat(1000)}); await tools.s.save()"), "too much data to be paused (the limit is 1000 bytes)")
	wantFailure(t, r.runPausing("tools.s.save(); await tools.s.echo({}); missing"), "ReferenceError", "save(): cancelled")
	r.wantNonePaused()
	r.wantBegan(t)
}

// rewriteState pauses a script again, with its state changed and its paused calls cancelled.
func rewriteState(t *testing.T, c setup, paused *mcpruntime.Result, change func([]byte) []byte) *mcpruntime.Result {
	t.Helper()
	r, tool := c.start(t), shared.Tool(nil)
	inner := paused.Paused.Questions
	tool.Executor = mcpruntime.ToolExecutorFunc(func(_ context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
		return call.Suspend(&mcpruntime.Suspension{State: change(call.Resumed().State), Questions: inner}), nil
	})
	must(t, r.SetTools([]mcpruntime.HostTool{tool}))
	return r.resume(paused, elicitation.Response{})
}

func TestAReplayThatDivergesStops(t *testing.T) {
	for want, change := range map[string][2]string{
		"did not do the same when it was replayed": {"{n: 1}", "{n: 7}"},
		"paused by a newer version":                {`"version":1`, `"version":2`},
		"stored state is damaged":                  {`"calls":[`, `"calls":[null,`},
	} {
		c := pausing(t)
		res := rewriteState(t, c, c.start(t).runPausing("await tools.s.save({n: 1})"), func(state []byte) []byte {
			return bytes.Replace(state, []byte(change[0]), []byte(change[1]), 1)
		})
		wantFailure(t, c.start(t).resume(res, accept), want)
		c.store.wantBegan(t)
	}
}

// A change to the prelude or the engine must not make stored scripts diverge.
func TestAStoredScriptOfVersion1IsResumed(t *testing.T) {
	const golden = "testdata/paused-v1.json"
	c := pausing(t)
	res := rewriteState(t, c, c.start(t).runPausing(replayed), func(state []byte) []byte {
		if *update {
			must(t, os.WriteFile(golden, state, 0o644))
		}
		stored, err := os.ReadFile(golden)
		must(t, err)
		return stored
	})
	// Its paused call is not in this store, so the replay ends there.
	wantFailure(t, c.start(t).resume(res, accept), "line 9: tools.s.save failed (not_found)", "It logged:\nlogged once")
}
