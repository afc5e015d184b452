package mcpruntime_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
	"github.com/mcpmoor/mcpmoor/resources"
)

// personalServer is a guardedServer that also has instructions and a resource for
// each user. The old user's token goes on working. onList may be nil.
func personalServer(t *testing.T, onList func()) (mcpruntime.Server, *atomic.Int32) {
	backend, handshakes := tenantServer(testserver.Legacy), new(atomic.Int32)
	serve := backend.HTTP
	backend.HTTP = func(x *testserver.Exchange) bool {
		owner := strings.TrimPrefix(x.R.Header.Get("Authorization"), "Bearer token-of-")
		reply := func(result string) bool {
			return x.Send(200, "application/json", `{"jsonrpc":"2.0","id":`+string(x.Message.ID)+`,"result":`+result+`}`)
		}
		switch x.Message.Method {
		case "initialize":
			handshakes.Add(1)
			return reply(`{"protocolVersion":"` + testserver.Legacy + `","capabilities":{"tools":{},"resources":{}},"serverInfo":{"name":"s","version":"1"},"instructions":"for ` + owner + `"}`)
		case "resources/read":
			return reply(`{"ttlMs":3600000,"contents":[{"uri":"mail:inbox","text":"mail of ` + owner + `"}]}`)
		case "tools/list":
			if onList != nil {
				onList()
			}
		case "notifications/initialized":
			return x.Send(202, "text/plain", "")
		}
		return serve(x)
	}
	return guard(t, backend), handshakes
}

// onEachStore runs a test with a Session of ann's, and another process's Session
// that shares the token store.
func onEachStore(t *testing.T, test func(t *testing.T, here, there *mcpruntime.Session)) {
	for name, tokens := range map[string]oauth.Store{"files": oauth.NewFileStore(t.TempDir()), "remote": oauth.NewMemoryStore()} {
		t.Run(name, func(t *testing.T) {
			server, _ := personalServer(t, nil)
			there := newSession(t, replica(t, tokens, nil), trusting(asLazy(server)))
			logInAs(t, there, "ann")
			here := newSession(t, replica(t, tokens, cache.NewMemory(nil)), trusting(server))
			sameList(t, "tools", toolsOf(t, here), "tool-ann")
			test(t, here, there)
		})
	}
}

func TestToolsDoNotOutliveTheirLogin(t *testing.T) {
	onEachStore(t, func(t *testing.T, here, there *mcpruntime.Session) {
		logInAs(t, there, "bob")
		sameList(t, "tools", toolsOf(t, here), "tool-bob")
		noError(t, there.Logout(soon(t), "srv"))
		sameList(t, "tools after the logout", toolsOf(t, here))
		if status, _ := json.Marshal(stateOf(t, here, "srv")); strings.Contains(string(status), "bob") {
			t.Errorf("status = %s", status)
		}
	})
}

func TestCachedResourcesDoNotOutliveTheirLogin(t *testing.T) {
	onEachStore(t, func(t *testing.T, here, there *mcpruntime.Session) {
		client := resources.NewClient(here, nil)
		read := func() (string, error) {
			contents, err := client.Read(soon(t), "srv", "mail:inbox")
			text, _ := json.Marshal(contents)
			return string(text), err
		}
		for _, step := range [][2]string{{"ann", "bob"}, {"bob", "cat"}} {
			if text, err := read(); err != nil || !strings.Contains(text, "mail of "+step[0]) {
				t.Fatalf("%s read %s, %v", step[0], text, err)
			}
			logInAs(t, there, step[1])
		}
		noError(t, there.Logout(soon(t), "srv"))
		if text, err := read(); !errors.Is(err, mcpruntime.ErrLoginRequired) {
			t.Errorf("after the logout: %s, %v", text, err)
		}
	})
}

func TestSearchFindsNoToolOfAnOldLogin(t *testing.T) {
	server, _ := personalServer(t, nil)
	tokens := oauth.NewMemoryStore()
	there := newSession(t, replica(t, tokens, nil), trusting(asLazy(server)))
	logInAs(t, there, "ann")
	opts := trusting(server)
	opts.Deferral = mcpruntime.Deferral{MaxBytes: 1}
	here := newSession(t, replica(t, tokens, nil), opts)
	noError(t, here.WaitForServer(soon(t), "srv"))
	logInAs(t, there, "bob")
	found, err := here.CallTool(soon(t), &mcpruntime.Call{Name: mcpruntime.SearchToolName, Arguments: json.RawMessage(`{"query":"tool"}`)})
	if noError(t, err); !strings.Contains(found.Text(), "bob") || strings.Contains(found.Text(), "tool-ann") {
		t.Errorf("the search found %s", found.Text())
	}
}

func TestNewLoginGetsANewSessionWithTheServer(t *testing.T) {
	tokens := oauth.NewFileStore(t.TempDir())
	server, handshakes := personalServer(t, nil)
	here, there := newSession(t, replica(t, tokens, nil), trusting(server)), newSession(t, replica(t, tokens, nil), trusting(asLazy(server)))
	logInAs(t, there, "ann")
	succeed(t, here, "srv", "tool-ann", "")
	logInAs(t, there, "bob")
	var wg sync.WaitGroup
	for range 8 { // No catalog is taken in between.
		wg.Go(func() { succeed(t, here, "srv", "tool-bob", "") })
	}
	wg.Wait()
	failWith(t, mcpruntime.ErrNotFound, here, "tool-ann", "")
	if n := handshakes.Load(); n != 2 {
		t.Errorf("%d handshakes, want one for each login", n)
	}
}

func TestListBelongsToTheLoginThatAskedForIt(t *testing.T) {
	tokens, lists := oauth.NewMemoryStore(), cache.NewMemory(nil)
	var there *mcpruntime.Session
	server, _ := personalServer(t, sync.OnceFunc(func() { logInAs(t, there, "bob") }))
	there = newSession(t, replica(t, tokens, nil), trusting(asLazy(server)))
	logInAs(t, there, "ann")
	m := replica(t, tokens, lists)
	here := newSession(t, m, trusting(server))
	noError(t, here.WaitForServer(soon(t), "srv"))
	sameList(t, "tools", toolsOf(t, here), "tool-bob")
	noError(t, m.Close())
	sameList(t, "cached tools", toolsOf(t, newSession(t, replica(t, tokens, lists), trusting(asLazy(server)))), "tool-bob")
}

func TestLogoutRemovesTheCachedList(t *testing.T) {
	server, _ := personalServer(t, nil)
	tokens, dir := oauth.NewMemoryStore(), t.TempDir()
	run := func(wantEntries int, use func(*mcpruntime.Session)) {
		m := replica(t, tokens, cache.NewDir(dir, nil))
		use(newSession(t, m, trusting(asLazy(server))))
		noError(t, m.Close())
		if entries, _ := os.ReadDir(dir); len(entries) != wantEntries {
			t.Errorf("the cache has %d entries, want %d", len(entries), wantEntries)
		}
	}
	for _, user := range []string{"ann", "bob"} {
		run(1, func(s *mcpruntime.Session) { logInAs(t, s, user); sameList(t, "tools", toolsOf(t, s), "tool-"+user) })
	}
	run(0, func(s *mcpruntime.Session) { noError(t, s.Logout(soon(t), "srv")) })
}

// countedStore counts its reads, and fails them while it is down.
type countedStore struct {
	oauth.Store
	loads atomic.Int32
	down  atomic.Bool
}

func (s *countedStore) Load(ctx context.Context, key string) ([]byte, error) {
	if s.loads.Add(1); s.down.Load() {
		return nil, errors.New("the store is down")
	}
	return s.Store.Load(ctx, key)
}

func TestStoreOutageIsNoLogoutAndCallsDoNotReadTheStore(t *testing.T) {
	server, handshakes := personalServer(t, nil)
	tokens := &countedStore{Store: oauth.NewMemoryStore()}
	s := newSession(t, replica(t, tokens, nil), trusting(asLazy(server)))
	logInAs(t, s, "ann")
	sameList(t, "tools", toolsOf(t, s), "tool-ann")
	before := tokens.loads.Load()
	succeed(t, s, "srv", "tool-ann", "")
	tokens.down.Store(true)
	for range 5 {
		sameList(t, "tools", toolsOf(t, s), "tool-ann")
		succeed(t, s, "srv", "tool-ann", "")
	}
	if loads := tokens.loads.Load() - before; loads >= 5 || handshakes.Load() != 1 {
		t.Errorf("%d reads of the store and %d handshakes", loads, handshakes.Load())
	}
}
