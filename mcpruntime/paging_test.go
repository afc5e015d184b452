package mcpruntime_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func TestNothingInAResultIsLost(t *testing.T) {
	r := newRig(t, &testserver.Server{Act: returnArguments}, unapproved)
	const result = `{"content":[{"type":"text","text":"2 rows"},{"type":"image","mimeType":"image/png","data":"iVBORw0KGgo="},` +
		`{"type":"resource_link","uri":"file:///r.csv","name":"report"},{"type":"hologram"},` +
		`{"type":"resource","resource":{"uri":"doc://a","text":"embedded"}}],"structuredContent":{"n":9007199254740993},"_meta":{"secret":"hush"}}`
	res := r.call("act", result)
	wantFailure(t, res, nil, "2 rows", "file:///r.csv", "hologram", "embedded", "9007199254740993")
	if _, isImage := res.Content[1].(*mcp.ImageContent); !isImage || string(res.Raw) != result || strings.Contains(res.Text(), "hush") {
		t.Errorf("got %q in %+v", res.Text(), res)
	}
	wantJSON(t, res.Meta, `{"secret":"hush"}`)
	if text := r.text("act", `{"content":[{"type":"text","text":"{\"n\": 731}"}],"structuredContent":{"n":731}}`); strings.Count(text, "731") != 1 {
		t.Errorf("got %q", text)
	}
	wantFailure(t, r.call("act", `{"isError":true,"content":[]}`), mcpruntime.ErrTool, "reported an error")
}

var (
	pageID   = regexp.MustCompile(`with id "([^"]+)"`)
	nextPage = regexp.MustCompile(`^\[Continues at offset (\d+) `)
)

// cutResult has the server return text, and returns the id under which it was cut.
func (r *rig) cutResult(text string, budget int) string {
	r.t.Helper()
	res := r.call("act", testserver.Text(text))
	shown := res.Text()
	id := pageID.FindStringSubmatch(shown)
	if id == nil || len(shown) > budget || !utf8.ValidString(shown) || shown[:5] != text[:5] || !strings.HasSuffix(shown, text[len(text)-6:]) ||
		res.Full[0].(*mcp.TextContent).Text != text {
		r.t.Fatalf("%d bytes were shown: %.300s", len(shown), shown)
	}
	return id[1]
}

func (r *rig) page(id, offset string) *mcpruntime.Result {
	r.t.Helper()
	return r.named(mcpruntime.PageToolName, fmt.Sprintf(`{"id":%q,"offset":%s}`, id, offset))
}

func TestALongResultCanBeReadInPages(t *testing.T) {
	for _, c := range []struct{ session, tool, budget int }{{0, 0, 64 << 10}, {0, 5000, 5000}, {5000, 0, 5000}, {5000, 20_000, 20_000}} {
		r := newRig(t, &testserver.Server{Act: returnArguments}, unapproved, func(o *mcpruntime.SessionOptions, s *mcpruntime.Server) {
			o.MaxResultBytes, s.Tools = c.session, map[string]mcpruntime.ToolSettings{"act": {MaxResultBytes: c.tool}}
		})
		fits := strings.Repeat("x", c.budget)
		if r.text("act", testserver.Text(fits)) != fits {
			t.Errorf("%+v: a result that fits was changed", c)
		}
		before := r.catalog()
		whole := "start" + strings.Repeat("é語😀", 15_000) + "finish"
		id := r.cutResult(whole, c.budget)
		if after := r.catalog(); catalogNames(after.Tools()) != catalogNames(before.Tools())+" read_tool_result" || after.Version() == before.Version() {
			t.Errorf("the catalog became %s", catalogNames(after.Tools()))
		}

		var read strings.Builder
		for next := []string{"", "0"}; next != nil; {
			res := r.page(id, next[1])
			if res.Err != nil || len(res.Content) != 2 || len(res.Text()) > c.budget {
				t.Fatalf("%+v: a page of %d bytes: %v", c, len(res.Text()), res.Err)
			}
			read.WriteString(res.Content[0].(*mcp.TextContent).Text)
			next = nextPage.FindStringSubmatch(res.Content[1].(*mcp.TextContent).Text)
		}
		if read.String() != whole {
			t.Errorf("%+v: the pages hold %d bytes of %d", c, read.Len(), len(whole))
		}
	}
}

func TestPagesThatCannotBeRead(t *testing.T) {
	scenario := &testserver.Server{Act: returnArguments}
	server := remote(t, scenario)
	m := newManager(t, &mcpruntime.ManagerOptions{Limits: mcpruntime.Limits{PagedBytes: 5000}})
	small := func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.MaxResultBytes = 1000 }
	r, other := rigFor(t, m, server, scenario.Notes, unapproved, small), rigFor(t, m, server, scenario.Notes, unapproved, small)
	old, newest := r.cutResult(strings.Repeat("a", 3000), 1000), r.cutResult(strings.Repeat("b", 6000), 1000)
	other.cutResult(strings.Repeat("c", 3000), 1000)

	wantFailure(t, r.page(old, "0"), mcpruntime.ErrNotFound, "again")
	wantFailure(t, other.page(newest, "0"), mcpruntime.ErrNotFound)
	wantFailure(t, r.page(newest, "5999"), nil, "b\n[The end.]")
	for _, offset := range []string{"-1", "6000", "1e30", `"x"`} {
		wantFailure(t, r.page(newest, offset), mcpruntime.ErrInvalidArguments, "offset")
	}
}

// shoutingDialect renames the argument "text" to "TEXT", takes only PNG images,
// and cannot offer a tool named info.
type shoutingDialect struct{ maxTools int }

func (d shoutingDialect) Info() mcpruntime.DialectInfo {
	return mcpruntime.DialectInfo{Name: fmt.Sprint("shouting/", d.maxTools), MaxTools: d.maxTools}
}

func (shoutingDialect) Accepts(media mcpruntime.Media) bool { return media.MIMEType == "image/png" }

func (shoutingDialect) Adapt(tools []mcpruntime.Tool) (adapted []mcpruntime.Adaptation) {
	for _, tool := range tools {
		a := mcpruntime.Adaptation{
			Description: tool.Description, Strict: true, InputSchema: json.RawMessage(strings.ReplaceAll(string(tool.InputSchema), `"text"`, `"TEXT"`)),
			Restore: func(arguments json.RawMessage) (json.RawMessage, error) {
				return json.RawMessage(strings.ReplaceAll(string(arguments), `"TEXT"`, `"text"`)), nil
			},
		}
		if tool.Tool == "info" {
			a.Err = fmt.Errorf("%s is too quiet", tool.Tool)
		}
		adapted = append(adapted, a)
	}
	return adapted
}

func TestDialect(t *testing.T) {
	r := newRig(t, &testserver.Server{Act: returnArguments, Tools: listing(testserver.Tool("act"), testserver.Tool("info"),
		`{"name":"echo","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}`)},
		unapproved, func(o *mcpruntime.SessionOptions, _ *mcpruntime.Server) { o.Dialect = shoutingDialect{} })
	c := r.catalog()
	echo, _ := c.Lookup("mcp__srv__echo")
	if problems := c.Problems(); catalogNames(c.Tools()) != "act echo" || len(problems) != 1 || !strings.Contains(problems[0].Err.Error(), "too quiet") ||
		!echo.Strict || !strings.Contains(string(echo.InputSchema), "TEXT") || strings.Contains(string(echo.Definition), "TEXT") {
		t.Errorf("tools %+v, problems %v", c.Tools(), problems)
	}

	wantJSON(t, r.named(echo.Name, `{"TEXT":"hi"}`).Text(), `{"text":"hi"}`)
	wantJSON(t, r.text("echo", `{"TEXT":"hi"}`), `{"TEXT":"hi"}`) // The host speaks the server's own terms.
	wantFailure(t, r.named(echo.Name, `{"TEXT":1}`), mcpruntime.ErrInvalidArguments, "text")
	wantFailure(t, r.named(echo.Name, `{"text":1,"TEXT":"hi"}`), mcpruntime.ErrInvalidArguments, "twice")

	res := r.call("act", `{"content":[{"type":"audio","mimeType":"audio/wav","data":"AAAA"}]}`)
	if _, kept := res.Full[0].(*mcp.AudioContent); !kept || len(res.Content) != 1 || !strings.Contains(res.Text(), "audio/wav") {
		t.Errorf("got %q in %+v", res.Text(), res)
	}
}
