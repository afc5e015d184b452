package mcpruntime_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// slowSink counts call ends, and takes its time over each event.
type slowSink struct{ ends atomic.Int32 }

func (s *slowSink) Emit(e mcpruntime.Event) {
	time.Sleep(time.Second / 4)
	if e.Kind == mcpruntime.EventCallEnd {
		s.ends.Add(1)
	}
}

func toolRunning(name string, run func(context.Context, *mcpruntime.Call) error) mcpruntime.HostTool {
	return mcpruntime.HostTool{Name: name, ReadOnly: true, Executor: mcpruntime.ToolExecutorFunc(func(ctx context.Context, call *mcpruntime.Call) (*mcpruntime.Result, error) {
		return mcpruntime.TextResult("done"), run(ctx, call)
	})}
}

var idleTool = toolRunning("idle", func(context.Context, *mcpruntime.Call) error { return nil })

func callFiveTimes(ctx context.Context, s *mcpruntime.Session) (err error) {
	for i := 0; i < 5 && err == nil; i++ {
		_, err = s.CallTool(ctx, &mcpruntime.Call{Name: "idle"})
	}
	return err
}

// inBubble runs a test on a fake clock, with a function that opens Sessions.
func inBubble(t *testing.T, test func(t *testing.T, m *mcpruntime.Manager, open func(mcpruntime.SessionOptions) *mcpruntime.Session)) {
	synctest.Test(t, func(t *testing.T) {
		m := mcpruntime.NewManager(nil)
		defer m.Close()
		test(t, m, func(opts mcpruntime.SessionOptions) *mcpruntime.Session {
			opts.Tools = append(opts.Tools, idleTool)
			s, err := m.NewSession(t.Context(), &opts)
			if err != nil {
				t.Fatal(err)
			}
			return s
		})
	})
}

func TestAHostToolThatClosesItsSubagentLosesNoEvent(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *mcpruntime.Manager, open func(mcpruntime.SessionOptions) *mcpruntime.Session) {
		var sink slowSink
		s := open(mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{toolRunning("delegate", func(ctx context.Context, call *mcpruntime.Call) error {
			sub, err := call.Session().Subagent(&mcpruntime.SubagentOptions{Sink: &sink})
			if err != nil {
				return err
			}
			return errors.Join(callFiveTimes(ctx, sub), sub.Close())
		})}})
		if _, err := s.CallTool(t.Context(), &mcpruntime.Call{Name: "delegate"}); err != nil || sink.ends.Load() != 5 {
			t.Errorf("%d of 5 ends were delivered, %v", sink.ends.Load(), err)
		}
	})
}

func TestASinkThatClosesAnotherSessionWaitsForItsSink(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *mcpruntime.Manager, open func(mcpruntime.SessionOptions) *mcpruntime.Session) {
		var sink slowSink
		other, delivered := open(mcpruntime.SessionOptions{Sink: &sink}), make(chan int32)
		if err := callFiveTimes(t.Context(), other); err != nil {
			t.Fatal(err)
		}
		open(mcpruntime.SessionOptions{Sink: mcpruntime.SinkFunc(func(e mcpruntime.Event) {
			if e.Kind == mcpruntime.EventStartupDone {
				if err := other.Close(); err != nil {
					t.Error(err)
				}
				delivered <- sink.ends.Load()
			}
		})})
		if n := <-delivered; n != 5 {
			t.Errorf("%d of 5 ends were delivered", n)
		}
	})
}

func TestASessionThatClosedItselfIsWaitedForByItsOwner(t *testing.T) {
	for _, owner := range []string{"parent", "manager"} {
		inBubble(t, func(t *testing.T, m *mcpruntime.Manager, open func(mcpruntime.SessionOptions) *mcpruntime.Session) {
			var sink slowSink
			quit := toolRunning("quit", func(_ context.Context, call *mcpruntime.Call) error { return call.Session().Close() })
			parent := open(mcpruntime.SessionOptions{})
			sub, err := parent.Subagent(&mcpruntime.SubagentOptions{Sink: &sink, Tools: []mcpruntime.HostTool{quit}})
			if err != nil {
				t.Fatal(err)
			}
			began := time.Now()
			if _, err := sub.CallTool(t.Context(), &mcpruntime.Call{Name: "quit"}); err != nil || time.Since(began) > 0 {
				t.Errorf("closing took %v: %v", time.Since(began), err)
			}
			if err := map[string]io.Closer{"parent": parent, "manager": m}[owner].Close(); err != nil || sink.ends.Load() != 1 {
				t.Errorf("the %s closed with %d ends delivered, %v", owner, sink.ends.Load(), err)
			}
		})
	}
}

func TestBeginCloseIsSafeFromACallbacksHelper(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *mcpruntime.Manager, open func(mcpruntime.SessionOptions) *mcpruntime.Session) {
		var sink slowSink
		var closed <-chan struct{}
		s := open(mcpruntime.SessionOptions{Sink: &sink, Tools: []mcpruntime.HostTool{toolRunning("quit", func(ctx context.Context, call *mcpruntime.Call) error {
			var helper sync.WaitGroup
			helper.Go(func() { closed = call.Session().BeginClose() })
			helper.Wait()
			return ctx.Err()
		})}})
		began := time.Now()
		if _, err := s.CallTool(t.Context(), &mcpruntime.Call{Name: "quit"}); !errors.Is(err, mcpruntime.ErrClosed) || time.Since(began) > 0 {
			t.Errorf("the call took %v: %v", time.Since(began), err)
		}
		<-closed
		if sink.ends.Load() != 1 {
			t.Error("the channel was closed before the last event")
		}
	})
}

func TestEventsThatComeThickAndFastAllArriveInOrder(t *testing.T) {
	const calls = 2000
	m := mcpruntime.NewManager(nil)
	defer m.Close()
	var got []string
	s, err := m.NewSession(t.Context(), &mcpruntime.SessionOptions{Tools: []mcpruntime.HostTool{idleTool}, Sink: mcpruntime.SinkFunc(func(e mcpruntime.Event) {
		if e.Call != nil {
			got = append(got, string(e.Kind)+e.Call.ID)
		}
	})})
	if err != nil {
		t.Fatal(err)
	}
	var want []string
	for i := range calls {
		id := strconv.Itoa(i)
		if _, err := s.CallTool(t.Context(), &mcpruntime.Call{ID: id, Name: "idle"}); err != nil {
			t.Fatal(err)
		}
		want = append(want, "call_start"+id, "call_end"+id)
		runtime.Gosched() // The queue drains, so each call is a burst.
	}
	if err := s.Close(); err != nil || !slices.Equal(got, want) {
		t.Errorf("%d of %d events, %v", len(got), len(want), err)
	}
}
