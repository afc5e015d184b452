package mcpruntime_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func visibleTo(name, audiences string) string {
	return toolWith(name, `"description":"Refreshes the weather widget.","_meta":{"ui":{"visibility":`+audiences+`}}`)
}

// searchableServer has count tools for the model, three of them worth finding, and one that is hidden.
func searchableServer(count int) *testserver.Server {
	tools := []string{
		toolWith("getWeather", `"description":"Forecasts for a city."`), toolWith("send_mail", `"description":"Delivers a message."`),
		toolWith("zip", `"description":"Compresses archives."`), visibleTo("redraw", `["app"]`),
	}
	for i := range count - 3 {
		tools = append(tools, toolWith(fmt.Sprint("filler", i), `"description":"Padding."`))
	}
	return &testserver.Server{Instructions: "Odds and\nends.", Tools: listing(tools...)}
}

func deferring(d mcpruntime.Deferral) tuning {
	return func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Deferral = d }
}

func (r *rig) search(query string) *mcpruntime.Result {
	r.t.Helper()
	return r.named(mcpruntime.SearchToolName, fmt.Sprintf(`{"query":%q}`, query))
}

func (r *rig) wantShown(want string) {
	r.t.Helper()
	if got := catalogNames(r.catalog().Tools()); got != want {
		r.t.Errorf("the model sees %q, want %q", got, want)
	}
}

func TestHiddenToolsAreTheHostsAlone(t *testing.T) {
	r := newRig(t, &testserver.Server{Tools: listing(visibleTo("a", `["app"]`), visibleTo("b", `[]`), visibleTo("c", `["app","model"]`), visibleTo("d", `null`))},
		withPrompter(answering(sayYes, nil)))
	r.wantShown("c d")
	found, err := r.Search(t.Context(), "weather widget", 0)
	if c := r.catalog(); err != nil || len(found) != 2 || catalogNames(c.Hidden()) != "a b" || catalogNames(c.All()) != "c d" {
		t.Errorf("found %s (%v), hidden %s", catalogNames(found), err, catalogNames(c.Hidden()))
	}
	wantFailure(t, r.named("mcp__srv__a", ""), mcpruntime.ErrNotFound)
	r.text("b", "")
	r.SetPolicy(mcpruntime.Policy{NeverAsk: true})
	wantDenial(t, r.call("b", ""), mcpruntime.DeniedByPolicy)
	r.wantActs("b")
}

func TestAToolHiddenSinceTheModelSawIt(t *testing.T) {
	var audiences atomic.Value
	audiences.Store(`["model"]`)
	r := newRig(t, &testserver.Server{Tools: func(*testserver.Request) []string { return []string{visibleTo("act", fmt.Sprint(audiences.Load()))} }},
		unapproved, withHooks(rewriting(func(call *mcpruntime.Call) {
			audiences.Store(`["app"]`)
			if err := call.Session().RefreshTools(t.Context(), "srv"); err != nil {
				t.Error(err)
			}
		})))
	wantFailure(t, r.named("mcp__srv__act", ""), mcpruntime.ErrNotFound)
	r.wantActs()
}

func TestAServerCannotTakeAHostToolsName(t *testing.T) {
	r := newRig(t, &testserver.Server{}, unapproved, withHostTool("mcp__srv__act", true, func(context.Context, *mcpruntime.Call) (*mcpruntime.Result, error) {
		return mcpruntime.TextResult("the host's"), nil
	}))
	if problems, res := r.catalog().Problems(), r.named("mcp__srv__act", ""); len(problems) != 1 || res.Text() != "the host's" {
		t.Errorf("got %q, with problems %v", res.Text(), problems)
	}
}

func TestWhenToolsAreDeferred(t *testing.T) {
	for _, c := range []struct {
		tools    int
		deferral mcpruntime.Deferral
		provider int
		deferred bool
	}{
		{tools: 100},
		{tools: 101, deferred: true},
		{tools: 101, deferral: mcpruntime.Deferral{MaxTools: -1}},
		{tools: 4, deferral: mcpruntime.Deferral{MaxTools: 3}, deferred: true},
		{tools: 4, deferral: mcpruntime.Deferral{MaxBytes: 100}, deferred: true},
		{tools: 4, deferral: mcpruntime.Deferral{MaxBytes: 1000}},
		{tools: 4, provider: 6},
		{tools: 4, provider: 5, deferred: true}, // The host tool and the paging tool need room too.
	} {
		r := newRig(t, searchableServer(c.tools), deferring(c.deferral), withHostTool("own", true, nil), func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
			o.Dialect = shoutingDialect{maxTools: c.provider}
		})
		shown, all := r.catalog().Tools(), r.catalog().All()
		if (catalogNames(shown) == "own search_tools") != c.deferred || !c.deferred && len(shown) != c.tools+1 || len(all) != c.tools+1 || all[1].Deferred != c.deferred {
			t.Errorf("%+v: the model sees %d tools of %d", c, len(shown), len(all))
		}
		if c.deferred && !strings.HasSuffix(shown[1].Description, "\n- srv: Odds and ends.") {
			t.Errorf("the search tool says %q", shown[1].Description)
		}
	}
}

func TestFoundToolsAreAppended(t *testing.T) {
	r := newRig(t, searchableServer(50), unapproved, deferring(mcpruntime.Deferral{MaxTools: 10}))
	sub := r.subagent(nil)
	version := r.catalog().Version()
	for _, step := range []struct {
		query, shown string
		changes      bool
	}{
		{"compressing an archive", "search_tools zip", true},
		{"weather", "search_tools zip getWeather", true},
		{"zip", "search_tools zip getWeather", false},
		{"xylophone", "search_tools zip getWeather", false},
		{"redraw", "search_tools zip getWeather", false},
	} {
		if res := r.search(step.query); res.Err != nil || len(res.Found) > 0 && !strings.Contains(res.Text(), res.Found[0]) {
			t.Errorf("%q gave %q, %v", step.query, res.Text(), res.Err)
		}
		r.wantShown(step.shown)
		if now := r.catalog().Version(); (now != version) != step.changes {
			t.Errorf("%q took the version from %d to %d", step.query, version, now)
		}
		version = r.catalog().Version()
	}
	sub.wantShown("search_tools")

	// Neither the host's search nor a reload that changes nothing shows.
	if found, err := r.Search(t.Context(), "mail", 1); err != nil || catalogNames(found) != "send_mail" {
		t.Errorf("Search = %s, %v", catalogNames(found), err)
	}
	r.reload(func(s *mcpruntime.Server) { s.CallTimeout = testTimeout })
	if err := r.RefreshTools(t.Context(), "srv"); err != nil || r.catalog().Version() != version {
		t.Errorf("the version moved (%v)", err)
	}
	wantDenial(t, r.named("mcp__srv__zip", ""), "")
	r.reload(func(s *mcpruntime.Server) { s.BlockTools = []string{"zip"} })
	r.wantShown("search_tools getWeather")

	for args, want := range map[string]int{`{"query":"padding"}`: 8, `{"query":"padding","limit":2}`: 2, `{"query":"padding","limit":1000}`: 32} {
		if got := len(r.named(mcpruntime.SearchToolName, args).Found); got != want {
			t.Errorf("%s found %d", args, got)
		}
	}
}

func TestFoundToolsStayWithinTheProvidersLimit(t *testing.T) {
	r := newRig(t, searchableServer(50), func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Dialect = shoutingDialect{maxTools: 4} })
	r.catalog()
	for _, query := range []string{"zip", "weather", "mail"} {
		r.search(query)
	}
	r.wantShown("search_tools getWeather send_mail")
	r.search("zip") // It lost its place, and the model is told again that it can call it.
	r.wantShown("search_tools send_mail zip")
	if found := r.search("padding").Found; len(found) != 2 {
		t.Errorf("the model was promised %q", found)
	}
}

func TestRanker(t *testing.T) {
	r := newRig(t, searchableServer(5), deferring(mcpruntime.Deferral{MaxTools: 1}), func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) {
		o.Ranker = mcpruntime.RankerFunc(func(_ context.Context, req *mcpruntime.RankRequest) ([]string, error) {
			if req.Query == "fail" || len(req.Catalog.All()) != 5 {
				return nil, errors.New("no embeddings")
			}
			return []string{"invented", "mcp__srv__redraw", "mcp__srv__zip", "search_tools", "mcp__srv__zip", "mcp__srv__send_mail", "mcp__srv__filler0"}, nil
		})
	})
	r.catalog()
	if res := r.named(mcpruntime.SearchToolName, `{"query":"weather","limit":2}`); !slices.Equal(res.Found, []string{"mcp__srv__zip", "mcp__srv__send_mail"}) {
		t.Errorf("found %q: %v", res.Found, res.Err)
	}
	wantFailure(t, r.search("fail"), mcpruntime.ErrUnavailable, "no embeddings")
	r.wantShown("search_tools zip send_mail")
}
