package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

var (
	seed     = flag.Uint64("seed", 1, "the seed of every Session's choices")
	calls    = flag.Int("calls", 3000, "how many calls to make in all")
	sessions = flag.Int("sessions", 100, "how many Sessions are open at once")
)

const (
	// stallFor is how long a stalled call is left before it is cancelled.
	stallFor = 100 * time.Millisecond
	// hung is how long a call may take before it counts as never returning.
	hung = 2 * time.Minute
)

func TestMain(m *testing.M) {
	testserver.Main(children)
	goleak.VerifyTestMain(m)
}

func TestChaos(t *testing.T) {
	before := takeCensus()
	var m *mcpruntime.Manager
	t.Run("storm", func(t *testing.T) { m = storm(t) })
	returnsTo(t, before)
	// The Manager is still reachable, so whatever it kept has been counted.
	if stats := m.Stats(); stats.Sessions != 0 || stats.Connections != 0 || stats.InFlight != 0 {
		t.Errorf("after Close: %+v", stats)
	}
}

func storm(t *testing.T) *mcpruntime.Manager {
	backends, book := newBackends(t), &ledger{outcomes: map[string]int{}}
	m := mcpruntime.NewManager(&mcpruntime.ManagerOptions{
		Cache: cache.NewMemory(nil), Limits: mcpruntime.Limits{IdleTimeout: 200 * time.Millisecond, QueuedEvents: 16},
	})
	var users sync.WaitGroup
	for i := range *sessions {
		u := &user{t: t, m: m, backends: backends, book: book, name: fmt.Sprint("u", i), tenant: fmt.Sprint("t", i%4),
			rand: rand.New(rand.NewPCG(*seed, uint64(i))), left: (*calls + i) / *sessions}
		users.Go(func() {
			for u.left > 0 && !t.Failed() {
				u.converse()
			}
		})
	}
	users.Wait()
	if err := m.Close(); err != nil {
		t.Error(err)
	}
	book.audit(t, backends)
	t.Logf("seed %d: %v, %+v", *seed, book.outcomes, m.Stats())
	if book.outcomes["ok"] < *calls/2 || m.Stats().LostConnections == 0 {
		t.Error("too few calls worked, or too few failed, for the run to prove anything")
	}
	return m
}

// A user holds one Session after another.
type user struct {
	t            *testing.T
	m            *mcpruntime.Manager
	backends     []backend
	book         *ledger
	name, tenant string
	rand         *rand.Rand
	left         int // calls
	servers      []mcpruntime.Server
}

func (u *user) declare(b backend) mcpruntime.Server {
	server := b.server
	server.Lazy, server.CallTimeout = u.rand.IntN(4) == 0, 2*time.Second
	server.Sharing = []mcpruntime.Sharing{mcpruntime.Global, mcpruntime.PerTenant, mcpruntime.PerSession}[u.rand.IntN(3)]
	if server.Stdio != nil && server.Sharing == mcpruntime.PerSession && u.rand.IntN(4) > 0 {
		server.Sharing = mcpruntime.PerTenant // Or the test would do little but start processes.
	}
	return server
}

func (u *user) converse() {
	u.servers = nil
	for _, i := range u.rand.Perm(len(u.backends))[:3] {
		u.servers = append(u.servers, u.declare(u.backends[i]))
	}
	sink := newWitness(u.t)
	s, err := u.m.NewSession(u.t.Context(), &mcpruntime.SessionOptions{
		Tenant: u.tenant, Servers: u.servers, Sink: sink, Policy: mcpruntime.Policy{FullAccess: true},
	})
	if err != nil {
		u.t.Error(err)
		return
	}
	for last := false; !last; {
		var turn sync.WaitGroup
		for range min(u.left, 1+u.rand.IntN(4)) {
			turn.Go(u.nextCall(s))
		}
		time.Sleep(time.Duration(u.rand.IntN(2000)) * time.Microsecond) // The calls get some way.
		if last = u.left == 0 || u.rand.IntN(40) == 0; !last {
			u.disturb(s)
		} else {
			u.close(s)
		}
		turn.Wait()
	}
	sink.settled()
}

// close fails only if the Session never ends. On a starved machine, that can take
// longer than Close waits.
func (u *user) close(s *mcpruntime.Session) {
	err := s.Close()
	if err == nil {
		return
	}
	select {
	case <-s.BeginClose():
		u.t.Log(err)
	case <-time.After(hung):
		u.t.Error(err)
	}
}

// nextCall makes its choices at once, so that they follow from the seed.
func (u *user) nextCall(s *mcpruntime.Session) func() {
	u.left--
	o, timeout := order{ID: fmt.Sprint(u.name, "-", u.left)}, hung
	switch n := u.rand.IntN(1000); {
	case n < 5:
		o.Fault = die
	case n < 7:
		o.Fault = stall // until CallTimeout
	case n < 15:
		o.Fault, timeout = stall, stallFor
	case n < 20:
		o.Fault = forget
	case n < 25:
		o.Fault = announce
	case n < 70:
		timeout = time.Duration(u.rand.IntN(5000)) * time.Microsecond
	}
	arguments, _ := json.Marshal(o)
	call := &mcpruntime.Call{ID: o.ID, Name: "mcp__" + u.anyServer() + "__act", Arguments: arguments}
	bySubagent := u.rand.IntN(20) == 0

	return func() {
		ctx, cancel := context.WithTimeout(u.t.Context(), timeout)
		defer cancel()
		caller := s
		if bySubagent {
			if sub, err := s.Subagent(nil); err == nil {
				caller = sub
				defer sub.Close()
			}
		}
		res, err := caller.CallTool(ctx, call)
		if err != nil && !errors.Is(err, mcpruntime.ErrClosed) && (timeout == hung || !errors.Is(err, context.DeadlineExceeded)) {
			u.t.Errorf("call %s stopped with %v", o.ID, err)
		}
		u.book.record(u.t, o.ID, res, err)
	}
}

func (u *user) anyServer() string { return u.servers[u.rand.IntN(len(u.servers))].Name }

// disturb does what a host might while calls are in flight. Any of these may
// fail, since others are breaking the same servers.
func (u *user) disturb(s *mcpruntime.Session) {
	ctx, cancel := context.WithTimeout(u.t.Context(), hung)
	defer cancel()
	var err error
	switch n := u.rand.IntN(100); {
	case n < 4:
		changed := u.declare(u.backends[u.rand.IntN(len(u.backends))])
		at := u.rand.IntN(len(u.servers))
		for i := range u.servers {
			if u.servers[i].Name == changed.Name {
				at = i
			}
		}
		u.servers[at] = changed
		fallthrough
	case n < 7:
		err = s.SetServers(u.servers)
	case n < 8:
		_ = s.Reconnect(ctx, u.anyServer())
	case n < 10:
		_ = s.RefreshTools(ctx, u.anyServer())
	case n < 12:
		s.CancelStartup()
	case n < 30:
		_, err = s.Catalog(ctx)
	case len(s.Status()) != len(u.servers):
		err = fmt.Errorf("the status is %v", s.Status())
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		u.t.Errorf("%s: %v", u.name, err)
	}
}
