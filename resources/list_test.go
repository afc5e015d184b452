package resources_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/cache"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
	"github.com/mcpmoor/mcpmoor/resources"
)

func TestListAcrossServers(t *testing.T) {
	plain := listen(t, "plain", &testserver.Server{})
	broken := script(t, "broken", handlers{"resources/list": testserver.Fail(-32603, "no disk", "")})
	c := client(t, nil,
		mcptest.NewServer(library(3, mcp.ServerOptions{})).Declare("zoo"),
		mcptest.NewServer(library(1, mcp.ServerOptions{})).Declare("art"),
		plain.declared, broken.declared,
		mcpruntime.Server{Name: "off", Disabled: true},
		mcpruntime.Server{Name: "unset", Err: errors.New("TOKEN is not set")},
	)
	equal(t, summary(must(c.Resources(t.Context(), nil))),
		[]string{"art doc:0", "zoo doc:0", "zoo doc:1", "zoo doc:2", "broken !server_error", "unset !unavailable"})
	equal(t, plain.count("resources/list"), 0)

	templates := must(c.Templates(t.Context(), nil)) // The broken server has no such method, which is no problem.
	equal(t, []int{len(templates.Items), len(templates.Problems)}, []int{2, 1})
	equal(t, templates.Items[1].Server+" "+templates.Items[1].URITemplate, "zoo row:{id}")

	for opts, want := range map[*resources.ListOptions]string{
		{Server: "broken"}: "server_error", {Server: "nope"}: "not_found", {Server: "off"}: "not_found",
		{Cursor: "c"}: "invalid_arguments", {OnePage: true}: "invalid_arguments", {Server: "plain"}: "",
	} {
		_, err := c.Resources(t.Context(), opts)
		equal(t, mcpruntime.ErrorKind(err), want)
	}
}

func TestPages(t *testing.T) {
	page := func(uri, next string) string {
		return fmt.Sprintf(`{"resources":[{"uri":%q}],"nextCursor":%s}`, uri, next)
	}
	for name, c := range map[string]struct {
		pages map[string]string
		opts  resources.Options
		want  []string
	}{
		"null cursor":           {pages: map[string]string{"start": page("a", `"2"`), "2": page("b", "null")}, want: []string{"s a", "s b"}},
		"loop":                  {pages: map[string]string{"start": page("a", `"2"`), "2": page("b", `"3"`), "3": page("c", `"2"`)}, want: []string{"s a", "s b", "s c", "s !server_error"}},
		"empty cursor goes on":  {pages: map[string]string{"start": page("a", `""`), "": page("b", "null")}, want: []string{"s a", "s b"}},
		"empty cursor restarts": {pages: map[string]string{"start": page("a", `"2"`), "2": page("b", `""`), "": page("a", `"2"`)}, want: []string{"s a", "s b"}},
		"empty cursor refused":  {pages: map[string]string{"start": page("a", `""`)}, want: []string{"s a"}},
		"later page fails":      {pages: map[string]string{"start": page("a", `"gone"`)}, want: []string{"s a", "s !server_error"}},
		"not a list":            {pages: map[string]string{"start": `{"resources":7}`}, want: []string{"s !server_error"}},
		"null list":             {pages: map[string]string{"start": `{"resources":null}`}},
		"page bound":            {map[string]string{"start": page("a", `"2"`), "2": page("b", "null")}, resources.Options{MaxPages: 1}, []string{"s a", "s !too_large"}},
		"item bound":            {map[string]string{"start": page("a", `"2"`), "2": page("b", "null")}, resources.Options{MaxItems: 1}, []string{"s a", "s !too_large"}},
		"exactly at the bounds": {map[string]string{"start": page("a", `"2"`), "2": page("b", "null")}, resources.Options{MaxItems: 2, MaxPages: 2}, []string{"s a", "s b"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := script(t, "s", handlers{"resources/list": paged(c.pages)})
			equal(t, summary(must(client(t, &c.opts, server.declared).Resources(t.Context(), nil))), c.want)
		})
	}
}

func TestEndlessCursorsEnd(t *testing.T) {
	var n atomic.Int64
	server := script(t, "s", handlers{"resources/list": func(*testserver.Request) (string, error) {
		return fmt.Sprintf(`{"resources":[],"nextCursor":"%d"}`, n.Add(1)), nil
	}})
	equal(t, summary(must(client(t, &resources.Options{MaxPages: 20}, server.declared).Resources(t.Context(), nil))), []string{"s !too_large"})
	equal(t, n.Load(), 20)
}

func TestBadItemCostsOnlyItself(t *testing.T) {
	server := script(t, "s", handlers{"resources/list": testserver.Reply(`{"resources":[
		7, null, {"name":"no uri"}, {"uri":5},
		{"uri":"a","size":"big","annotations":[],"icons":{},"description":"kept","server":"forged"},
		{"uri":"b","name":"B","size":9007199254740993}]}`)})
	got := must(client(t, nil, server.declared).Resources(t.Context(), nil))
	equal(t, summary(got), []string{"s a", "s b", "s !server_error"})
	equal(t, []string{got.Items[0].Name, got.Items[0].Description}, []string{"a", "kept"})
	equal(t, got.Items[1].Size, 9007199254740993)
}

// stalling returns a server whose handler of one method never answers.
func stalling(method string) mcpruntime.Server {
	server := library(1, mcp.ServerOptions{})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, called string, req mcp.Request) (mcp.Result, error) {
			if called == method {
				<-ctx.Done()
			}
			return next(ctx, called, req)
		}
	})
	return mcptest.NewServer(server).Declare("a-slow")
}

func TestSlowServersHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		starting := mcpruntime.Server{Name: "b-starting", StartupTimeout: time.Hour, Transport: func(ctx context.Context) (mcp.Transport, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}}
		s := open(t, mcpruntime.SessionOptions{}, stalling("resources/list"), starting, mcptest.NewServer(library(1, mcp.ServerOptions{})).Declare("quick"))
		c := resources.NewClient(s, nil)
		want := []string{"quick doc:0", "a-slow !timeout", "b-starting !timeout"}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		equal(t, summary(must(c.Resources(ctx, nil))), want)
		equal(t, time.Since(began), time.Second)
		equal(t, summary(must(c.Resources(t.Context(), nil))), want)
		equal(t, time.Since(began), 31*time.Second)

		snapshot := must(c.Snapshot(t.Context(), resources.DetailFull))
		equal(t, time.Since(began), 61*time.Second)
		equal(t, []int{len(snapshot[0].Templates), len(snapshot[0].Problems), len(snapshot[2].Resources)}, []int{1, 1, 1})
		equal(t, snapshot[1].Status.State, mcpruntime.StateStarting)

		ctx, stop := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, stop)
		if _, err := c.Resources(ctx, nil); !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled listing gave %v", err)
		}
		time.AfterFunc(time.Second, func() { _ = s.Close() })
		if _, err := c.Resources(t.Context(), nil); !errors.Is(err, mcpruntime.ErrClosed) {
			t.Errorf("closing the Session gave %v", err)
		}
	})
}

func TestLazyServerWithoutResourcesStaysAsleep(t *testing.T) {
	bare := mcp.NewServer(&mcp.Implementation{Name: "bare"}, nil)
	bare.AddTool(&mcp.Tool{Name: "t", InputSchema: map[string]any{"type": "object"}}, nil)
	without, with := mcptest.NewServer(bare), mcptest.NewServer(library(1, mcp.ServerOptions{}))
	servers := []mcpruntime.Server{without.Declare("without"), with.Declare("with")}
	servers[0].Lazy, servers[1].Lazy = true, true
	store := cache.NewMemory(nil)
	for range 2 {
		m := mcpruntime.NewManager(&mcpruntime.ManagerOptions{Cache: store})
		s := must(m.NewSession(t.Context(), &mcpruntime.SessionOptions{Servers: servers}))
		must(s.Catalog(t.Context()))
		equal(t, summary(must(resources.NewClient(s, nil).Resources(t.Context(), nil))), []string{"with doc:0"})
		_ = m.Close()
	}
	equal(t, []int{without.Dials(), with.Dials()}, []int{1, 2})
}

func TestSnapshot(t *testing.T) {
	server := script(t, "s", handlers{
		"resources/list":           testserver.Reply(`{"resources":[{"uri":"a"}]}`),
		"resources/templates/list": testserver.Fail(-32603, "no disk", ""),
	})
	c := client(t, nil, server.declared, mcpruntime.Server{Name: "unset", Err: errors.New("TOKEN is not set")})
	counts := func(s resources.ServerSnapshot) []int { return []int{len(s.Tools), len(s.Resources), len(s.Problems)} }

	brief := must(c.Snapshot(t.Context(), ""))
	equal(t, counts(brief[0]), []int{3, 0, 0})
	equal(t, server.count("resources/list"), 0)
	full := must(c.Snapshot(t.Context(), resources.DetailFull))
	equal(t, [][]int{counts(full[0]), counts(full[1])}, [][]int{{3, 1, 1}, {0, 0, 0}})
	equal(t, []mcpruntime.State{full[0].Status.State, full[1].Status.State}, []mcpruntime.State{mcpruntime.StateConnected, mcpruntime.StateFailed})
	_, err := c.Snapshot(t.Context(), "most")
	equal(t, mcpruntime.ErrorKind(err), "invalid_arguments")
}

func TestModernListBegunMidwayFollowsAnEmptyCursor(t *testing.T) {
	server := listen(t, "s", &testserver.Server{Version: testserver.Modern, Capabilities: `{"resources":{}}`,
		Handlers: handlers{"resources/list": paged(map[string]string{
			"2": `{"resources":[{"uri":"b"}],"nextCursor":""}`, "": `{"resources":[{"uri":"c"}]}`,
		})}})
	rest := must(client(t, nil, server.declared).Resources(t.Context(), &resources.ListOptions{Server: "s", Cursor: "2"}))
	equal(t, summary(rest), []string{"s b", "s c"})
}
