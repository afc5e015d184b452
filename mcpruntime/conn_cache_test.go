package mcpruntime_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

// withCache returns a Session of a new Manager, as a new run of a host would.
func withCache(t *testing.T, store cache.Store, server mcpruntime.Server) *mcpruntime.Session {
	t.Helper()
	return newSession(t, newManager(t, &mcpruntime.ManagerOptions{Cache: store}), trusting(server))
}

func warmUp(t *testing.T, store cache.Store, server mcpruntime.Server) {
	t.Helper()
	s := withCache(t, store, asRequired(server))
	noError(t, s.Close())
}

func asLazy(server mcpruntime.Server) mcpruntime.Server {
	server.Lazy = true
	return server
}

// tamperedStore changes what is read from a store.
type tamperedStore struct {
	cache.Store
	tamper func(key string, value []byte) ([]byte, error)
}

func (s tamperedStore) Get(ctx context.Context, key string) ([]byte, error) {
	value, err := s.Store.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.tamper(key, value)
}

func TestWarmCatalogIsReadyWhileTheServerStarts(t *testing.T) {
	store, backend := cache.NewDir(t.TempDir(), nil), changingServer(testserver.Legacy)
	backend.Instructions = "Be brief."
	var hold atomic.Bool
	backend.Handlers = map[string]testserver.Handler{"initialize": func(r *testserver.Request) (string, error) {
		if hold.Load() {
			return gated(r)
		}
		return r.Server.Default(r)
	}}
	server := remote(t, backend)
	warmUp(t, store, server)
	hold.Store(true)
	backend.Note("acts", "its tools have changed")

	s := withCache(t, store, server)
	sameList(t, "cached tools", toolsOf(t, s), "act", "old")
	if got := stateOf(t, s, "srv"); got.State != mcpruntime.StateStarting || got.Instructions != "Be brief." || got.ProtocolVersion != testserver.Legacy {
		t.Errorf("status = %+v", got)
	}
	stale := callLater(t.Context(), s, "srv", "old")
	backend.Note("go", "")
	if err := (<-stale).Err; !errors.Is(err, mcpruntime.ErrNotFound) {
		t.Errorf("a tool that only the cache had gave %v", err)
	}
	sameList(t, "live tools", toolsOf(t, s), "act", "new")
}

func TestLazyServerStartsOnItsFirstCall(t *testing.T) {
	server, c := child(t, "fault/dies-of-discover")
	server.Lazy = true
	store := cache.NewMemory(nil)
	cold := withCache(t, store, server)
	inState(t, cold, "srv", mcpruntime.StateNotStarted)
	sameList(t, "tools", toolsOf(t, cold), "act", "echo", "info")
	noError(t, cold.Close())
	notedTimes(t, c.Notes, "pids", 2)

	warm := withCache(t, store, server)
	sameList(t, "tools", toolsOf(t, warm), "act", "echo", "info")
	inState(t, warm, "srv", mcpruntime.StateNotStarted)
	notedTimes(t, c.Notes, "pids", 2)
	echoes(t, warm, "srv")
	notedTimes(t, c.Notes, "pids", 3) // The cache also knew not to probe it.
}

func TestDamagedCacheEntryIsAMiss(t *testing.T) {
	server, store := remote(t, &testserver.Server{}), cache.NewMemory(nil)
	warmUp(t, store, server)
	header := func(v []byte) []byte { return v[:bytes.IndexByte(v, '\n')+1] }
	for name, damage := range map[string]func([]byte) ([]byte, error){
		"empty":      func([]byte) ([]byte, error) { return nil, nil },
		"cut":        func(v []byte) ([]byte, error) { return v[:len(v)-9], nil },
		"no header":  func([]byte) ([]byte, error) { return []byte("null\n[]"), nil },
		"not a list": func(v []byte) ([]byte, error) { return append(header(v), "7"...), nil },
		"store down": func([]byte) ([]byte, error) { return nil, errors.New("down") },
	} {
		t.Run(name, func(t *testing.T) {
			s := withCache(t, tamperedStore{store, func(_ string, v []byte) ([]byte, error) { return damage(v) }}, asLazy(server))
			sameList(t, "tools", toolsOf(t, s), "act", "echo", "info")
			inState(t, s, "srv", mcpruntime.StateConnected)
		})
	}
}

func TestForcedRefreshReplacesOnlyOnSuccess(t *testing.T) {
	var broken atomic.Bool
	backend, store := changingServer(testserver.Legacy), cache.NewMemory(nil)
	backend.Handlers = map[string]testserver.Handler{"tools/list": func(r *testserver.Request) (string, error) {
		if broken.Load() {
			return testserver.Fail(jsonrpc.CodeInvalidRequest, "index is rebuilding", "")(r)
		}
		return r.Server.Default(r)
	}}
	server, events := remote(t, backend), new(mcptest.Recorder)
	s := newSession(t, newManager(t, &mcpruntime.ManagerOptions{Cache: store, Sink: events}), trusting(server))
	noError(t, awaitEvent(t, events, mcpruntime.EventCacheWrite).Err)
	backend.Note("acts", "its tools have changed")
	broken.Store(true)
	errorSays(t, s.RefreshTools(soon(t), "srv"), "index is rebuilding")
	errorSays(t, problemsOf(t, s), "out of date")
	sameList(t, "tools", toolsOf(t, s), "act", "old")
	sameList(t, "cached tools", toolsOf(t, withCache(t, store, asLazy(server))), "act", "old")

	broken.Store(false)
	noError(t, s.RefreshTools(soon(t), "srv"))
	noError(t, problemsOf(t, s))
	noError(t, s.Close())
	broken.Store(true)
	sameList(t, "cached tools", toolsOf(t, withCache(t, store, asLazy(server))), "act", "new")
}

func TestFiltersApplyAfterTheCache(t *testing.T) {
	server, store := remote(t, &testserver.Server{}), cache.NewMemory(nil)
	server.AllowTools = []string{"echo"}
	warmUp(t, store, server)
	server.AllowTools, server.BlockTools = nil, []string{"echo"}
	s := withCache(t, store, asLazy(server))
	sameList(t, "tools", toolsOf(t, s), "act", "info")
	inState(t, s, "srv", mcpruntime.StateNotStarted)
}

func TestCacheHoldsNoSecretAndFollowsCredentials(t *testing.T) {
	url, store := tenantServer(testserver.Legacy).Listen(t), cache.NewMemory(nil)
	as := func(owner string) mcpruntime.Server {
		return mcpruntime.Server{Name: "srv", Lazy: true, HTTP: &mcpruntime.HTTP{URL: url, Header: http.Header{"Authorization": {"Bearer token-of-" + owner}}}}
	}
	warmUp(t, store, as("ann"))
	var read sharedText
	watched := tamperedStore{store, func(key string, value []byte) ([]byte, error) {
		_, err := read.Write(append([]byte(key), value...))
		return value, err
	}}
	sameList(t, "tools", toolsOf(t, withCache(t, watched, as("bob"))), "tool-bob")
	sameList(t, "tools", toolsOf(t, withCache(t, watched, as("ann"))), "tool-ann")
	if entry := []byte(read.String()); len(entry) == 0 || bytes.Contains(entry, []byte("token-of")) {
		t.Errorf("entry = %s", entry)
	}

	// Without an Identity, nothing tells one Token function from another.
	for _, owner := range []string{"cat", "dan"} {
		server := as("")
		server.HTTP.Header, server.HTTP.Token = nil, func(context.Context) (string, error) { return "token-of-" + owner, nil }
		s := withCache(t, store, server)
		sameList(t, "tools", toolsOf(t, s), "tool-"+owner)
		noError(t, s.Close())
	}
}

func TestCacheTellsProjectsApart(t *testing.T) {
	server, _ := child(t, "legacy")
	store := cache.NewMemory(nil)
	warmUp(t, store, server)
	t.Chdir(t.TempDir())
	s := withCache(t, store, asLazy(server))
	catalogOf(t, s)
	inState(t, s, "srv", mcpruntime.StateConnected)
}
