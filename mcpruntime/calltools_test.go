package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// secondLong returns a host tool that takes a second, and says at which it began.
// The tool "read" is read-only.
func secondLong(name string) mcpruntime.HostTool {
	epoch := time.Now()
	return mcpruntime.HostTool{Name: name, ReadOnly: name == "read", Executor: mcpruntime.ToolExecutorFunc(
		func(ctx context.Context, _ *mcpruntime.Call) (*mcpruntime.Result, error) {
			began := time.Since(epoch)
			select {
			case <-time.After(time.Second):
				return mcpruntime.TextResult(fmt.Sprint(int(began.Seconds()))), nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		})}
}

// replyOf returns calls of the named tools, with their places as ids.
func replyOf(names string) []*mcpruntime.Call {
	var calls []*mcpruntime.Call
	for i, name := range strings.Fields(names) {
		calls = append(calls, &mcpruntime.Call{ID: fmt.Sprint(i), Name: name})
	}
	return calls
}

// outcomesOf gives each result's text or kind of failure, with "?" if it failed and may have run.
func outcomesOf(t *testing.T, results []*mcpruntime.Result) string {
	var words []string
	for i, res := range results {
		if res.CallID != fmt.Sprint(i) || res.Name == "" || res.Text() == "" {
			t.Errorf("result %d is %+v", i, res)
		}
		switch {
		case res.Err == nil:
			words = append(words, res.Text())
		case res.MayHaveRun && strings.Contains(res.Text(), "may or may not have run"):
			words = append(words, mcpruntime.ErrorKind(res.Err)+"?")
		default:
			words = append(words, mcpruntime.ErrorKind(res.Err))
		}
	}
	return strings.Join(words, " ")
}

func TestCallToolsKeepsOrderAndAnswersEveryCall(t *testing.T) {
	errHook := errors.New("a secret of the host")
	for _, c := range []struct {
		calls, want string
		most        int
		cancelAfter time.Duration
		err         error
	}{
		{calls: "read read write read nothing write write", want: "0 0 1 2 not_found 3 4"},
		{calls: "read read read read read", most: 2, want: "0 0 1 1 2"},
		{calls: strings.Repeat("read ", 9), want: "0 0 0 0 0 0 0 0 1"},
		{calls: "write read read read write", most: 2, cancelAfter: 1500 * time.Millisecond, want: "0 stopped? stopped? stopped stopped", err: context.DeadlineExceeded},
		{calls: "write broken write", want: "0 stopped stopped", err: errHook},
		{},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSession(t, newManager(t, nil), &mcpruntime.SessionOptions{
				Tools: []mcpruntime.HostTool{secondLong("read"), secondLong("write"), secondLong("broken")}, Policy: mcpruntime.Policy{FullAccess: true},
				Hooks: []mcpruntime.Hook{func(ctx context.Context, call *mcpruntime.Call, next mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
					if call.Name == "broken" {
						return nil, errHook
					}
					return next.CallTool(ctx, call)
				}},
			})
			ctx, cancel := context.WithCancel(t.Context())
			if c.cancelAfter > 0 {
				ctx, cancel = context.WithTimeout(ctx, c.cancelAfter)
			}
			defer cancel()
			results, err := s.CallTools(ctx, replyOf(c.calls), &mcpruntime.CallOptions{MaxParallel: c.most})
			if got := outcomesOf(t, results); got != c.want || !errors.Is(err, c.err) {
				t.Errorf("%q gave %q and %v, want %q", c.calls, got, err, c.want)
			}
			if err != nil && (!errors.Is(results[2].Err, c.err) || strings.Contains(results[1].Text(), "secret")) {
				t.Errorf("the cause is lost from %v, or shown to the model in %q", results[2].Err, results[1].Text())
			}
		})
	}
}

func TestCallToolsOfAClosedSessionOrWithANilCall(t *testing.T) {
	s := newSession(t, newManager(t, nil), nil)
	if results, err := s.CallTools(t.Context(), []*mcpruntime.Call{nil, nil}, nil); err == nil || !errors.Is(results[0].Err, mcpruntime.ErrStopped) {
		t.Errorf("got %v, %v", results, err)
	}
	noError(t, s.Close())
	if results, err := s.CallTools(t.Context(), replyOf("a b"), nil); !errors.Is(err, mcpruntime.ErrClosed) || outcomesOf(t, results) != "stopped stopped" {
		t.Errorf("got %v, %v", results, err)
	}
}

func TestACancelledCallSaysWhetherItMayHaveRun(t *testing.T) {
	person, arrived := make(manualReviewer), make(chan bool)
	r := newRig(t, &testserver.Server{Act: func(r *testserver.Request) (string, error) {
		close(arrived)
		return testserver.Hang(r)
	}}, withPrompter(person))
	for _, sent := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		ended := r.start(ctx, "act", "")
		if q := person.next(t); sent {
			q.reply <- sayYes
			arrival(t, arrived)
		}
		cancel()
		if end := arrival(t, ended); !errors.Is(end.err, context.Canceled) || !errors.Is(end.res.Err, mcpruntime.ErrStopped) || end.res.MayHaveRun != sent || end.res.CallID == "" {
			t.Errorf("sent is %v, and the call gave %+v, %v", sent, end.res, end.err)
		}
	}
}

func TestAnIncompleteCallNeverRuns(t *testing.T) {
	r := newRig(t, &testserver.Server{}, unapproved, withHooks(func(context.Context, *mcpruntime.Call, mcpruntime.ToolExecutor) (*mcpruntime.Result, error) {
		return nil, errors.New("a hook saw the call")
	}))
	for _, call := range []*mcpruntime.Call{{Name: "mcp__srv__act"}, {Name: "mcp__srv__a"}, {Name: "mcp__srv__act", Arguments: []byte(`{"filter":"older th`)}} {
		call.Incomplete = "max_tokens"
		wantFailure(t, r.do(call), mcpruntime.ErrIncomplete, "not run", "max_tokens")
	}
	r.wantActs()
	if ends := r.finalEvents(mcpruntime.EventCallEnd); len(ends) != 3 || mcpruntime.ErrorKind(ends[0].Err) != "incomplete" {
		t.Errorf("the end events are %+v", ends)
	}
}

func TestParallelCallsAskOneQuestionAtATime(t *testing.T) {
	everyWayOfAsking(t, func(t *testing.T, open func(...tuning) *rig) {
		var asking, asked atomic.Int32
		r := open(withPrompter(elicitation.ReviewerFunc(func(context.Context, *elicitation.Request) (elicitation.Response, error) {
			defer asking.Add(-1)
			if asked.Add(1); asking.Add(1) > 1 {
				t.Error("two questions are open")
			}
			time.Sleep(10 * time.Millisecond) // Room for another to overlap.
			return sayYes, nil
		})), func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) {
			s.ParallelCalls, s.Approval = true, mcpruntime.ApprovalPrompt
		})
		r.catalog()
		call := &mcpruntime.Call{Name: "mcp__srv__act", Arguments: []byte(elicit(confirmParams))}
		results, err := r.CallTools(t.Context(), []*mcpruntime.Call{call, call, call}, nil)
		noError(t, err)
		if asked.Load() != 6 || slices.ContainsFunc(results, func(res *mcpruntime.Result) bool { return !strings.Contains(res.Text(), "accept") }) {
			t.Errorf("%d questions were asked, and the first result is %q", asked.Load(), results[0].Text())
		}
	})
}

func TestAnAnswerForTheSessionCoversTheCallsThatWait(t *testing.T) {
	silent := &mcpruntime.Relay{
		Capabilities: json.RawMessage(`{}`),
		Ask: func(context.Context, *mcpruntime.RelayMessage) (json.RawMessage, error) {
			return nil, errors.ErrUnsupported
		},
		Notify: func(*mcpruntime.RelayMessage) {},
	}
	for name, relay := range map[string]*mcpruntime.Relay{"no relay": nil, "a relay": silent} {
		t.Run(name, func(t *testing.T) {
			var asked atomic.Int32
			r := newRig(t, &testserver.Server{}, withPrompter(elicitation.ReviewerFunc(func(context.Context, *elicitation.Request) (elicitation.Response, error) {
				asked.Add(1)
				time.Sleep(20 * time.Millisecond) // Room for the others to queue.
				return saySession, nil
			})), func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) { o.Relay, s.ParallelCalls = relay, true })
			r.catalog()
			_, err := r.CallTools(t.Context(), replyOf(strings.Repeat("mcp__srv__act ", 4)), nil)
			noError(t, err)
			if r.wantActs("act", "act", "act", "act"); asked.Load() != 1 {
				t.Errorf("the person was asked %d times", asked.Load())
			}
		})
	}
}

func TestThePersonIsAskedAfterTheSinkHasCaughtUp(t *testing.T) {
	for lag, want := range map[time.Duration]string{
		100 * time.Millisecond: "start 0, ask 0, end 0, start 1, ask 1, end 1",
		time.Hour:              "ask 0, ask 1, start 0, end 0, start 1, end 1", // A stuck sink only delays a question.
	} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var seen []string
			see := func(what, id string) {
				mu.Lock()
				defer mu.Unlock()
				seen = append(seen, what+" "+id)
			}
			s := newSession(t, newManager(t, nil), &mcpruntime.SessionOptions{
				Tools: []mcpruntime.HostTool{secondLong("write")},
				Sink: mcpruntime.SinkFunc(func(e mcpruntime.Event) {
					if what := map[mcpruntime.EventKind]string{mcpruntime.EventCallStart: "start", mcpruntime.EventCallEnd: "end"}[e.Kind]; what != "" {
						time.Sleep(lag)
						see(what, e.Call.ID)
					}
				}),
				Prompter: elicitation.ReviewerFunc(func(_ context.Context, req *elicitation.Request) (elicitation.Response, error) {
					see("ask", req.CallID)
					return sayYes, nil
				}),
			})
			_, err := s.CallTools(t.Context(), replyOf("write write"), nil)
			noError(t, err)
			time.Sleep(5 * lag)
			mu.Lock()
			defer mu.Unlock()
			if got := strings.Join(seen, ", "); got != want {
				t.Errorf("got %s\nwant %s", got, want)
			}
		})
	}
}

func TestBlockListsTakePatterns(t *testing.T) {
	scenario := func() *testserver.Server {
		return &testserver.Server{Tools: listing(testserver.Tool("save"), testserver.Tool("save/all"), testserver.Tool("unsave"), testserver.Tool("x["))}
	}
	for pattern, want := range map[string][]string{
		"sav*": {"unsave", "x["}, "*save": {"save/all", "x["}, "s?ve": {"save/all", "unsave", "x["}, "[su]*e": {"save/all", "x["},
		"x[": {"save", "save/all", "unsave"}, "mcp__srv__s*": {"unsave", "x["}, "*": nil,
	} {
		r := newRig(t, scenario(), unapproved, func(_ *mcpruntime.SessionOptions, s *mcpruntime.Server) { s.BlockTools = []string{pattern} })
		sub := newRig(t, scenario(), unapproved).subagent(&mcpruntime.SubagentOptions{BlockTools: []string{pattern}})
		for _, r := range []*rig{r, sub} {
			sameList(t, pattern, slices.Sorted(slices.Values(toolsOf(t, r.Session))), want...)
			if !slices.Contains(want, "save") {
				wantFailure(t, r.call("save", ""), mcpruntime.ErrNotFound)
			}
		}
	}
}

func TestASinkMayRunCallsThoughItsQueueIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var once sync.Once
		got := make(chan string, 1)
		s := newSession(t, newManager(t, &mcpruntime.ManagerOptions{Limits: mcpruntime.Limits{QueuedEvents: 1}}), &mcpruntime.SessionOptions{
			Tools: []mcpruntime.HostTool{secondLong("read"), secondLong("write")}, Prompter: answering(sayYes, nil),
			Sink: mcpruntime.SinkFunc(func(e mcpruntime.Event) {
				once.Do(func() {
					results, _ := e.Session.CallTools(t.Context(), replyOf("read read write"), nil)
					got <- outcomesOf(t, results)
				})
			}),
		})
		_, err := s.CallTool(t.Context(), &mcpruntime.Call{Name: "nothing"})
		if noError(t, err); <-got != "0 0 1" {
			t.Error("the sink's calls waited for the sink")
		}
	})
}
