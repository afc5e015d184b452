package resources_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/resources"
)

// counter serves doc:n, whose text counts its reads. Results last for a minute.
func counter(scope string) *mcp.Server {
	server := library(1, mcp.ServerOptions{
		SetCacheable:       func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.TTLMs, c.CacheScope = 60_000, scope },
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	var reads atomic.Int64
	server.AddResource(&mcp.Resource{Name: "n", URI: "doc:n"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "doc:n", Text: fmt.Sprint("read ", reads.Add(1))}}}, nil
	})
	return server
}

func readCount(t *testing.T, c *resources.Client) string {
	return must(c.Read(t.Context(), "s", "doc:n")).Contents[0].Text
}

func TestReadsAreCachedUntilStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events mcptest.Recorder
		server := counter("private")
		s := open(t, mcpruntime.SessionOptions{Sink: &events}, mcptest.NewServer(server).Declare("s"))
		c := resources.NewClient(s, nil)
		must(c.Subscribe(t.Context(), "s", "doc:n"))
		synctest.Wait()

		first := must(c.Read(t.Context(), "s", "doc:n"))
		clear(first.Raw) // The caller's copy is its own.
		time.Sleep(time.Minute - time.Millisecond)
		equal(t, readCount(t, c), "read 1")
		equal(t, must(c.Read(t.Context(), "s", "doc:0")).Contents[0].Text, "text of doc:0")
		time.Sleep(time.Millisecond)
		equal(t, readCount(t, c), "read 2")

		_ = server.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: "doc:n"})
		equal(t, must(events.Wait(t.Context(), mcpruntime.EventResourceUpdated, nil)).URI, "doc:n")
		equal(t, readCount(t, c), "read 3")

		equal(t, s.Reconnect(t.Context(), "s"), nil)
		equal(t, readCount(t, c), "read 4")

		uncached := resources.NewClient(s, &resources.Options{CacheBytes: -1})
		equal(t, []string{readCount(t, uncached), readCount(t, uncached)}, []string{"read 5", "read 6"})
	})
}

func TestKeyAndListsFollowChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := counter("public")
		first, other := mcptest.NewServer(server).Declare("s"), mcptest.NewServer(library(0, mcp.ServerOptions{})).Declare("other")
		s := open(t, mcpruntime.SessionOptions{}, first)
		c := resources.NewClient(s, nil)
		step := func(what string, wantItems int, wantAll, wantOne bool, change func()) {
			t.Helper()
			all, one := c.Key(), c.Key("s")
			change()
			time.Sleep(time.Second)
			items := len(must(c.Resources(t.Context(), nil)).Items)
			if gotAll, gotOne := all != c.Key(), one != c.Key("s"); items != wantItems || gotAll != wantAll || gotOne != wantOne {
				t.Errorf("%s: %d items, and the keys changed: %v, %v", what, items, gotAll, gotOne)
			}
		}
		time.Sleep(time.Second)
		step("nothing", 2, false, false, func() {})
		step("the same servers", 2, false, false, func() { _ = s.SetServers([]mcpruntime.Server{first}) })
		step("a new resource", 3, true, true, func() { addResource(server, "doc:new") })
		step("another server", 3, true, false, func() { _ = s.SetServers([]mcpruntime.Server{first, other}) })
		step("a replacement", 5, true, true, func() {
			_ = s.SetServers([]mcpruntime.Server{mcptest.NewServer(library(5, mcp.ServerOptions{})).Declare("s")})
		})
		step("removal", 0, true, true, func() { _ = s.SetServers(nil) })
		if c.Key() == resources.NewClient(s, nil).Key() {
			t.Error("two Clients have the same key")
		}
	})
}

func TestCacheKeepsSessionsApartAndAttributed(t *testing.T) {
	for _, scope := range []string{"private", "public"} {
		synctest.Test(t, func(t *testing.T) {
			server := mcptest.NewServer(counter(scope))
			shared := server.Declare("s")
			shared.Sharing = mcpruntime.Global
			m := mcpruntime.NewManager(nil)
			defer m.Close()
			tools := resources.Tools(nil)
			var sessions []*mcpruntime.Session
			for _, tenant := range []string{"ann", "bob", "ann"} {
				sessions = append(sessions, must(m.NewSession(t.Context(), &mcpruntime.SessionOptions{
					ID: "same", Tenant: tenant, Tools: tools, Servers: []mcpruntime.Server{shared},
				})))
			}
			sessions = append(sessions, must(sessions[0].Subagent(nil)))
			synctest.Wait()
			for range 2 {
				for i, s := range sessions {
					if got := call(t, s, resources.ReadToolName, `{"server":"s","uri":"doc:n"}`).Text(); !strings.Contains(got, fmt.Sprint("read ", i+1)) {
						t.Errorf("%s: Session %d read %q", scope, i, got)
					}
					equal(t, sources(s), []string{"s read_mcp_resource turn-1"})
				}
			}
			equal(t, server.Dials(), 1)
		})
	}
}

func sources(s *mcpruntime.Session) (lines []string) {
	for _, source := range s.History().Attribution().Sources {
		lines = append(lines, source.Server+" "+source.Tool+" "+source.TurnID)
	}
	return lines
}

func TestAnsweredReadIsNotCached(t *testing.T) {
	server := listen(t, "s", &testserver.Server{Version: testserver.Modern, Capabilities: `{"resources":{}}`, Handlers: handlers{
		"resources/read": func(r *testserver.Request) (string, error) {
			if bytes.Contains(r.Params, []byte("inputResponses")) {
				return `{"resultType":"complete","ttlMs":60000,"cacheScope":"private","contents":[{"uri":"doc:n","text":"secret"}]}`, nil
			}
			return `{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":{"message":"Sure?"}}}}`, nil
		},
	}})
	person := mcptest.NewReviewer(elicitation.Response{Action: elicitation.Accept}, elicitation.Response{Action: elicitation.Accept})
	c := resources.NewClient(open(t, mcpruntime.SessionOptions{Prompter: person}, server.declared), nil)
	equal(t, []string{readCount(t, c), readCount(t, c)}, []string{"secret", "secret"})
	equal(t, len(person.Asked()), 2)
}

func TestExpiredCursorDropsCachedPages(t *testing.T) {
	var firsts atomic.Int64
	server := script(t, "s", handlers{"resources/list": func(r *testserver.Request) (string, error) {
		if !bytes.Contains(r.Params, []byte("cursor")) {
			return fmt.Sprintf(`{"ttlMs":60000,"resources":[{"uri":"a"}],"nextCursor":"%d"}`, firsts.Add(1)), nil
		}
		return paged(map[string]string{"2": `{"resources":[{"uri":"b"}]}`})(r)
	}})
	c := client(t, nil, server.declared)
	equal(t, summary(must(c.Resources(t.Context(), nil))), []string{"s a", "s !server_error"})
	equal(t, summary(must(c.Resources(t.Context(), nil))), []string{"s a", "s b"})
}

func TestRead(t *testing.T) {
	server := script(t, "s", handlers{"resources/read": testserver.Reply(`{"contents":[{"uri":"a","text":"hi"},7,{"uri":"b","blob":"AAE="}]}`)})
	c := client(t, nil, server.declared)
	got := must(c.Read(t.Context(), "s", "a"))
	equal(t, got.Contents, []*mcp.ResourceContents{{URI: "a", Text: "hi"}, {URI: "b", Blob: []byte{0, 1}}})
	equal(t, got.Unreadable, 1)
	must(c.Read(t.Context(), "s", "a"))
	equal(t, server.count("resources/read"), 2) // It has no ttlMs.
	_, err := c.Read(t.Context(), "s", " ")
	equal(t, mcpruntime.ErrorKind(err), "invalid_arguments")
}
