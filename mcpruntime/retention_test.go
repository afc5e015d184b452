package mcpruntime_test

import (
	"context"
	"encoding/json"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func init() {
	flood := func(n int, method, params string) testserver.Handler {
		return func(r *testserver.Request) (string, error) {
			for range n {
				_, _ = r.Ask(method, params) // Refusals count too.
			}
			r.Server.Note("flooded", "x")
			return testserver.Hang(r)
		}
	}
	scenarios["retention/big-questions"] = &testserver.Server{Act: flood(150, "elicitation/create", `{"message":"`+strings.Repeat("x", 900<<10)+`","requestedSchema":{"type":"object","properties":{}}}`)}
	scenarios["retention/many-requests"] = &testserver.Server{Act: flood(20000, "x/y", `{}`)}
}

func heapNow() int {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestQuestionsDoNotPileUpBehindAStuckSink(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	r := childRig(t, "retention/big-questions", unapproved, withPrompter(answering(sayNo, nil)), func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Sink = mcpruntime.SinkFunc(func(mcpruntime.Event) { <-release })
	})
	r.catalog()
	before := heapNow()
	r.start(t.Context(), "act", "{}")
	r.notes.Await(t, "flooded", 1)
	if grown := (heapNow() - before) >> 20; grown > 100 {
		t.Errorf("the heap grew by %d MiB", grown)
	}
}

func TestAnsweredRequestsAreForgottenDuringACall(t *testing.T) {
	r := childRig(t, "retention/many-requests", unapproved)
	r.catalog()
	before := heapNow()
	r.start(t.Context(), "act", "{}")
	r.notes.Await(t, "flooded", 1)
	if grown := heapNow() - before; grown > 1<<20 {
		t.Errorf("%d bytes stay for each answered request", grown/20000)
	}
}

func TestTimedOutCallsDoNotPileUpBehindAStuckSink(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	r := newRig(t, &testserver.Server{}, unapproved, func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Sink = mcpruntime.SinkFunc(func(mcpruntime.Event) { <-release })
	})
	r.catalog()
	args := json.RawMessage(`{"a":"` + strings.Repeat("x", 1<<20) + `"}`)
	before := heapNow()
	for range 150 {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		_, _ = r.CallTool(ctx, &mcpruntime.Call{Server: "srv", Tool: "act", Arguments: args}) // Most time out.
		cancel()
	}
	if grown := (heapNow() - before) >> 20; grown > 100 {
		t.Errorf("the heap grew by %d MiB", grown)
	}
}
