package redisstore

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/oauth"
)

func TestMain(m *testing.M) {
	logging.Disable()
	// After failed dials, go-redis sleeps up to a second before it sees that it is closed.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// unreachable returns a Store whose every dial fails, and a count of them.
func unreachable(t *testing.T) (*Store, *atomic.Int32) {
	var dials atomic.Int32
	client := redis.NewClient(&redis.Options{
		Addr: "127.0.0.1:0", ContextTimeoutEnabled: true, MaxRetries: -1, DialerRetries: 1,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			dials.Add(1)
			return nil, errors.New("no route")
		},
	})
	t.Cleanup(func() { client.Close() })
	return must(New(client, &Options{CacheMaxEntryBytes: 8, Timeout: time.Minute})), &dials
}

func TestEverythingFailsClosedWithoutRedis(t *testing.T) {
	s, dials := unreachable(t)
	ctx, tokens := t.Context(), must(s.Tokens([]byte(oldKey)))
	if err := s.Cache().Put(ctx, "k", make([]byte, 9)); !errors.Is(err, cache.ErrTooLarge) || dials.Load() != 0 {
		t.Errorf("an oversized entry: %v, after %d dials", err, dials.Load())
	}
	_, get := s.Cache().Get(ctx, "k")
	approved, has := s.Approvals().Has(ctx, "alice", "id")
	_, list := s.Approvals().List(ctx, "alice")
	_, load := tokens.Load(ctx, "k")
	swapped, swap := tokens.Swap(ctx, &oauth.Change{Key: "k", New: []byte("v")})
	_, rekey := tokens.Rekey(ctx)
	for name, err := range map[string]error{
		"Get": get, "Put": s.Cache().Put(ctx, "k", make([]byte, 8)), "Delete": s.Cache().Delete(ctx, "k"),
		"Has": has, "List": list, "Save": s.Approvals().Save(ctx, goldenGrant()), "Revoke": s.Approvals().Delete(ctx, "alice", "id"),
		"Load": load, "Swap": swap, "Rekey": rekey,
	} {
		if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "no route") {
			t.Errorf("%s: %v", name, err)
		}
	}
	if !errors.Is(get, cache.ErrMiss) || approved || swapped {
		t.Errorf("Get: %v; approved: %t; swapped: %t", get, approved, swapped)
	}
}

func TestApprovalIsAskedForWithoutRedis(t *testing.T) {
	s, _ := unreachable(t)
	m := mcpruntime.NewManager(&mcpruntime.ManagerOptions{Cache: s.Cache()})
	defer m.Close()
	person := mcptest.NewReviewer(elicitation.Response{Action: elicitation.Accept, Remember: elicitation.RememberAlways})
	session := must(m.NewSession(t.Context(), &mcpruntime.SessionOptions{
		Prompter: person, Approvals: s.Approvals(),
		Tools: []mcpruntime.HostTool{{Name: "write", Executor: mcpruntime.ToolExecutorFunc(func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
			return mcpruntime.TextResult("written"), nil
		})}},
	}))
	if res := must(session.CallTool(t.Context(), &mcpruntime.Call{Name: "write"})); res.Text() != "written" || len(person.Asked()) != 1 {
		t.Errorf("got %q after %d questions", res.Text(), len(person.Asked()))
	}
}

func TestBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		var unused struct{ redis.UniversalClient }
		b := must(New(unused, &Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})).breakers.of("")
		stall := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		answer := func(context.Context) error { return nil }
		check := func(ctx context.Context, what string, exchange func(context.Context) error, want error, wait time.Duration) {
			t.Helper()
			began := time.Now()
			if err := b.do(ctx, exchange); !errors.Is(err, want) || time.Since(began) != wait {
				t.Errorf("%s: %v after %v, want %v after %v", what, err, time.Since(began), want, wait)
			}
		}
		ctx := t.Context()
		hasty, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		check(hasty, "an impatient caller", stall, context.DeadlineExceeded, time.Millisecond)
		check(ctx, "an error from Redis", func(context.Context) error { return redis.Nil }, redis.Nil, 0)
		check(ctx, "the first stall", stall, ErrUnavailable, time.Second)
		check(ctx, "just after it", answer, ErrUnavailable, 0)

		time.Sleep(probePause)
		go check(ctx, "the probe", stall, ErrUnavailable, time.Second)
		synctest.Wait()
		check(ctx, "beside the probe", answer, ErrUnavailable, 0)

		time.Sleep(time.Second + probePause)
		check(ctx, "the next probe", answer, nil, 0)
		check(ctx, "after recovery", answer, nil, 0)
		if strings.Count(log.String(), "stopped answering") != 1 || strings.Count(log.String(), "answering again") != 1 {
			t.Errorf("log:\n%s", &log)
		}
	})
}

func TestUnsafeClientsAreRefused(t *testing.T) {
	for want, client := range map[string]redis.UniversalClient{
		"needs a client":        nil,
		"ContextTimeoutEnabled": redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"}),
		"reads from replicas":   redis.NewClusterClient(&redis.ClusterOptions{ContextTimeoutEnabled: true, RouteRandomly: true}),
		"a Ring":                redis.NewRing(&redis.RingOptions{}),
	} {
		if _, err := New(client, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if client != nil {
			client.Close()
		}
	}
}
