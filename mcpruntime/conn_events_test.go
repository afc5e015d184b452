package mcpruntime_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

// stalledSink records events, but takes none until it is resumed.
type stalledSink struct {
	mcptest.Recorder
	resumed chan struct{}
	resume  func()
}

func newStalledSink() *stalledSink {
	s := &stalledSink{resumed: make(chan struct{})}
	s.resume = sync.OnceFunc(func() { close(s.resumed) })
	return s
}

func (s *stalledSink) Emit(e mcpruntime.Event) {
	<-s.resumed
	s.Recorder.Emit(e)
}

func callEvents(events *mcptest.Recorder) []mcpruntime.Event {
	return events.Events(mcpruntime.EventCallStart, mcpruntime.EventCallProgress, mcpruntime.EventCallEnd)
}

func TestCallEventsComeInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, _ := inMemory()
		s, events := openAs(t, newManager(t, nil), "acme", backend.Declare("srv"))
		const args = `{"seconds":5,"every":2}`
		succeed(t, s, "srv", "wait", args)
		failWith(t, mcpruntime.ErrNotFound, s, "absent", "")
		noError(t, s.Close())
		var got []string
		for _, e := range callEvents(events) {
			got = append(got, fmt.Sprint(e.Kind, " ", e.Call.Target.Tool, " ", e.Progress.Done, " ", e.Duration, " ", mcpruntime.ErrorKind(e.Err)))
			if e.Session != s || e.Tenant != "acme" || e.Server != "srv" || e.Call.Target.Tool == "wait" && string(e.Call.Arguments) != args {
				t.Errorf("event = %+v", e)
			}
		}
		sameList(t, "events", got, "call_start wait 0 0s ", "call_progress wait 2 0s ", "call_progress wait 4 0s ", "call_end wait 0 5s ",
			"call_start absent 0 0s ", "call_end absent 0 0s not_found")
	})
}

func TestSinkMayCallBack(t *testing.T) {
	for _, closer := range []string{"Session", "Manager"} {
		t.Run(closer, func(t *testing.T) {
			server, c := child(t, "legacy")
			m := newManager(t, &mcpruntime.ManagerOptions{Limits: mcpruntime.Limits{QueuedEvents: 1}})
			ctx, done, opts := soon(t), make(chan error, 1), trusting(server)
			opts.Sink = mcpruntime.SinkFunc(func(e mcpruntime.Event) {
				if e.Kind != mcpruntime.EventStartupDone {
					return
				}
				s := e.Session
				_, err := s.Catalog(ctx)
				errs := []error{err, s.SetServers([]mcpruntime.Server{server}), s.Reconnect(ctx, "srv"), s.RefreshTools(ctx, "srv"), s.Status()[0].Err}
				for range 3 { // The queue is full, and only this sink can empty it.
					res, err := s.CallTool(ctx, &mcpruntime.Call{Server: "srv", Tool: "echo"})
					if errs = append(errs, err); err == nil {
						errs = append(errs, res.Err)
					}
				}
				done <- errors.Join(append(errs, map[string]func() error{"Session": s.Close, "Manager": m.Close}[closer]())...)
			})
			s := newSession(t, m, opts)
			noError(t, <-done)
			if _, err := s.Catalog(ctx); !errors.Is(err, mcpruntime.ErrClosed) {
				t.Errorf("after Close: %v", err)
			}
			awaitExit(t, c.Noted("pids")...)
		})
	}
}

func TestSlowSinkDelaysOnlyItsOwnSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, _ := inMemory()
		server := asRequired(backend.Declare("srv"))
		server.Sharing = mcpruntime.PerTenant
		m := newManager(t, &mcpruntime.ManagerOptions{Limits: mcpruntime.Limits{QueuedEvents: 8}})
		sink, opts := newStalledSink(), trusting(server)
		defer sink.resume()
		opts.Sink = sink
		slow, other := newSession(t, m, opts), newSession(t, m, trusting(server))

		succeed(t, slow, "srv", "wait", `{"seconds":100,"every":1}`)
		held := callLater(t.Context(), slow, "srv", "echo")
		synctest.Wait()
		if len(held) > 0 {
			t.Fatal("a call went ahead of a full queue")
		}
		echoes(t, other, "srv")
		sink.resume()
		noError(t, (<-held).Err)
		noError(t, slow.Close())

		progress := sink.Events(mcpruntime.EventCallProgress)
		if n := len(progress); n > 9 || progress[n-1].Progress.Done != 100 {
			t.Errorf("%d progress events, of which the last is %+v", n, progress[n-1].Progress)
		}
		if starts, ends := len(sink.Events(mcpruntime.EventCallStart)), len(sink.Events(mcpruntime.EventCallEnd)); starts != 2 || ends != 2 {
			t.Errorf("%d starts and %d ends", starts, ends)
		}
	})
}

func TestCloseIsBoundedByAStuckSink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := newStalledSink()
		defer sink.resume()
		s := newSession(t, newManager(t, nil), &mcpruntime.SessionOptions{Sink: sink})
		began := time.Now()
		errorSays(t, s.Close(), "still running")
		tookExactly(t, began, 5*time.Second)
	})
}

func TestFullQueueDropsLogMessages(t *testing.T) {
	m := newManager(t, &mcpruntime.ManagerOptions{Limits: mcpruntime.Limits{QueuedEvents: 10}})
	sink, opts := newStalledSink(), trusting(remote(t, &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		for range 100 {
			r.Notify("notifications/message", `{"level":"info","data":"busy"}`)
		}
		return testserver.Text("done"), nil
	}}))
	defer sink.resume()
	opts.Sink = sink
	s := newSession(t, m, opts)
	succeed(t, s, "srv", "act", "")
	sink.resume()
	noError(t, s.Close())
	if kept, dropped := len(sink.Events(mcpruntime.EventLog)), int(m.Stats().DroppedEvents); kept > 10 || kept+dropped != 100 || len(callEvents(&sink.Recorder)) != 2 {
		t.Errorf("%d kept, %d dropped, %d call events", kept, dropped, len(callEvents(&sink.Recorder)))
	}
}

func TestLogMessages(t *testing.T) {
	backend := &testserver.Server{Capabilities: `{"tools":{},"logging":{}}`, Act: func(r *testserver.Request) (string, error) {
		r.Notify("notifications/message", `{"level":"warning","logger":"db","data":{"rows":3}}`)
		r.Notify("notifications/message", `{"level":"info"}`)
		r.Notify("notifications/message", `{"level":"info","data":"`+strings.Repeat("x", 1<<20)+`"}`)
		return testserver.Text("done"), nil
	}}
	server := remote(t, backend)
	server.LogLevel = "info"
	s, events := openAs(t, newManager(t, nil), "", server)
	succeed(t, s, "srv", "act", "")
	noError(t, s.Close())
	logs := events.Events(mcpruntime.EventLog)
	if len(logs) != 3 || timesSent(backend.Notes, "logging/setLevel") != 1 {
		t.Fatalf("%d messages, after the requests %q", len(logs), backend.Noted("methods"))
	}
	if l := logs[0].Log; l.Level != "warning" || l.Logger != "db" || string(l.Data) != `{"rows":3}` || string(logs[1].Log.Data) != "null" || len(logs[2].Log.Data) > 65<<10 {
		t.Errorf("messages = %+v, %+v and one of %d bytes", l, logs[1].Log, len(logs[2].Log.Data))
	}
}

func TestCloseCancelsCallsAndTellsTheServer(t *testing.T) {
	server, c := child(t, "fault/hangs")
	s, events := openAs(t, newManager(t, nil), "", server)
	ctx, cancel := context.WithCancel(t.Context())
	cancelled, closed := callLater(ctx, s, "srv", "act"), callLater(t.Context(), s, "srv", "act")
	c.Await(t, "acts", 2)
	cancel()
	c.Await(t, "cancelled", 1)
	noError(t, s.Close())
	if a, b := (<-cancelled).Err, (<-closed).Err; !errors.Is(a, context.Canceled) || !errors.Is(b, mcpruntime.ErrClosed) {
		t.Errorf("errors = %v and %v", a, b)
	}
	sameList(t, "notifications", c.Noted("notifications"), "notifications/initialized", "notifications/cancelled", "notifications/cancelled")
	if n := len(callEvents(events)); n != 4 {
		t.Errorf("%d call events", n)
	}
}
