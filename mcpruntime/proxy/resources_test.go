package proxy_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime/proxy"
)

// library has the URIs that every library has, and one of its own.
func library(name, version string) *testserver.Server {
	const link = `{"type":"resource_link","uri":"file:///both","name":"n"}`
	return &testserver.Server{
		Version: version, Capabilities: offersAll,
		Tools: tools(`{"name":"act","inputSchema":{"type":"object"},"_meta":{"ui":{"resourceUri":"ui://widget"}}}`),
		Act:   testserver.Reply(`{"content":[` + link + `,{"type":"resource","resource":{"uri":"note://7","text":""}},{"type":"resource_link","uri":"made://` + name + `"}]}`),
		Handlers: map[string]testserver.Handler{
			"resources/list": func(r *testserver.Request) (string, error) {
				if rawjson.Get(r.Params, "cursor") == nil {
					return `{"resources":[{"uri":"file:///both"},{"uri":"ui://widget"}],"nextCursor":"2"}`, nil
				}
				return `{"resources":[{"uri":"file:///` + name + `","size":9007199254740993}]}`, nil
			},
			"resources/templates/list": testserver.Reply(`{"resourceTemplates":[{"uriTemplate":"note://{` + name + `}"},{"uriTemplate":"` + name + `://{id}"}]}`),
			"resources/read": func(r *testserver.Request) (string, error) {
				uri := rawjson.StringAt(r.Params, "uri")
				return `{"contents":[{"uri":"` + uri + `","text":"` + name + ` read ` + uri + `"}]}`, nil
			},
			"resources/subscribe": testserver.Reply(`{}`),
			"prompts/list":        testserver.Reply(`{"prompts":[{"name":"p"}]}`),
			"prompts/get":         testserver.Reply(`{"messages":[{"role":"user","content":` + link + `}]}`),
			"completion/complete": func(r *testserver.Request) (string, error) {
				return `{"completion":{"values":["` + name + `"],"ref":` + string(rawjson.Get(r.Params, "ref")) + `}}`, nil
			},
		},
	}
}

func TestAURIChangesOnlyWhereServersClashAndThenEverywhere(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		a, b := library("a", legacy), library("b", modern)
		c := connect(newFront(t, trusting(web(t, "a", a), web(t, "b", b)), nil), `{}`)
		equal(t, "resources", c.listed("resources/list", "resources", "uri"),
			"file://mcpmoor.a//both ui://mcpmoor.a/widget file:///a file://mcpmoor.b//both ui://mcpmoor.b/widget file:///b")
		equal(t, "templates", c.listed("resources/templates/list", "resourceTemplates", "uriTemplate"), "note://mcpmoor.a/{a} a://{id} note://mcpmoor.b/{b} b://{id}")
		contains(t, c.do("resources/list", `{}`), "9007199254740993")
		contains(t, c.do("tools/list", `{}`), "ui://mcpmoor.a/widget", "ui://mcpmoor.b/widget")
		contains(t, c.call("b__act", `{}`), "file://mcpmoor.b//both", "note://mcpmoor.b/7", `"made://b"`)
		contains(t, c.do("prompts/get", `{"name":"a__p"}`), "file://mcpmoor.a//both")
		for uri, text := range map[string]string{
			"file://mcpmoor.b//both": "b read file:///both", "note://mcpmoor.a/7": "a read note://7",
			"file:///b": "b read file:///b", "b://1": "b read b://1", "made://b": "b read made://b",
		} {
			contains(t, c.do("resources/read", `{"uri":"`+uri+`"}`), `{"uri":"`+uri+`","text":"`+text+`"}`)
		}
		contains(t, c.do("resources/read", `{"uri":"file:///both"}`), `"error"`, "file://mcpmoor.a//both or file://mcpmoor.b//both")
		contains(t, c.do("resources/read", `{"uri":"other://x"}`), map[string]string{legacy: "-32002", modern: "-32602"}[c.version])
		contains(t, c.do("completion/complete", `{"ref":{"type":"ref/resource","uri":"note://mcpmoor.b/{b}"}}`), `["b"]`, `"note://{b}"`)
		contains(t, c.do("completion/complete", `{"ref":{"type":"ref/prompt","name":"a__p"}}`), `["a"]`, `"name":"p"`)

		c.listen("file://mcpmoor.a//both", "file:///b")
		a.Await(t, "streams", 1)
		a.Notify("notifications/resources/updated", `{"uri":"file:///both"}`)
		eventually(t, "both updates", func() bool {
			b.Notify("notifications/resources/updated", `{"uri":"file:///b"}`)
			updates := strings.Join(c.got("notifications/resources/updated"), "")
			return strings.Contains(updates, "file://mcpmoor.a//both") && strings.Contains(updates, "file:///b")
		})
		for _, list := range []string{"tools", "prompts", "resources"} {
			a.Notify("notifications/"+list+"/list_changed", "")
			c.await("notifications/" + list + "/list_changed")
		}
	})
}

func TestWithPlainNamesTheFirstServerHasAURI(t *testing.T) {
	t.Parallel()
	c := newFront(t, trusting(web(t, "b", library("b", legacy)), web(t, "a", library("a", legacy))), &proxy.Options{PlainNames: true}).stdio(legacy, `{}`)
	equal(t, "resources", c.listed("resources/list", "resources", "uri"), "file:///both ui://widget file:///a file:///b")
	equal(t, "prompts", c.listed("prompts/list", "prompts", "name"), "p")
	contains(t, c.do("resources/read", `{"uri":"file:///both"}`), "a read")
}

func TestAPromptReportsProgressAndKeepsItsServersError(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		s := library("s", legacy)
		s.Handlers["prompts/get"] = func(r *testserver.Request) (string, error) {
			r.Progress(1, 0, "")
			r.Notify("notifications/elicitation/complete", `{"elicitationId":"e"}`)
			return testserver.Fail(-31000, "no", "")(r)
		}
		c := connect(newFront(t, trusting(web(t, "s", s)), nil), answersAll)
		contains(t, c.do("prompts/get", `{"name":"s__p","_meta":{"progressToken":9007199254740993}}`), `"error":{"code":-31000,"message":"no"}`)
		equal(t, "progress", strings.Join(c.got("notifications/progress"), ""), `{"progress":1,"progressToken":9007199254740993}`)
		equal(t, "a link's completion was passed on", len(c.got("notifications/elicitation/complete")) == 1, c.version == legacy)
	})
}

// listing returns a server with some resources and templates, whose tool links to a URI.
func listing(name, resources, templates, link string) *testserver.Server {
	s := library(name, legacy)
	s.Act = testserver.Reply(`{"content":[{"type":"resource_link","uri":"` + link + `"}]}`)
	s.Handlers["resources/list"] = testserver.Reply(`{"resources":[` + resources + `]}`)
	s.Handlers["resources/templates/list"] = testserver.Reply(`{"resourceTemplates":[` + templates + `]}`)
	return s
}

func TestAWebAddressNeverChanges(t *testing.T) {
	t.Parallel()
	const listed, linked = "https://example.com/listed", "https://example.com/linked"
	a, dev := listing("a", `{"uri":"`+listed+`"}`, "", linked), listing("dev", `{"uri":"`+listed+`"}`, "", linked)
	a.Handlers["resources/read"] = testserver.Fail(-32002, "gone", "")
	c := newFront(t, trusting(web(t, "a", a), web(t, "dev", dev)), nil).stdio(legacy, `{}`)
	equal(t, "resources", c.listed("resources/list", "resources", "uri"), listed)
	contains(t, c.call("a__act", `{}`), linked)
	contains(t, c.call("dev__act", `{}`), linked)
	contains(t, c.do("resources/read", `{"uri":"`+listed+`"}`), "dev read "+listed)
}

func TestATemplateClashesWithAnotherServersResource(t *testing.T) {
	t.Parallel()
	a, b := listing("a", `{"uri":"note://7"}`, "", ""), listing("b", "", `{"uriTemplate":"note://{id}"}`, "")
	c := newFront(t, trusting(web(t, "a", a), web(t, "b", b)), nil).stdio(legacy, `{}`)
	template := c.listed("resources/templates/list", "resourceTemplates", "uriTemplate")
	contains(t, c.do("resources/read", `{"uri":"`+strings.Replace(template, "{id}", "7", 1)+`"}`), "b read note://7")
	contains(t, c.do("resources/read", `{"uri":"note://7"}`), "a read note://7")
}

// The server may be another proxy.
func TestAURIThatHasAServersNameAlreadyLeadsBack(t *testing.T) {
	t.Parallel()
	const uri = "note://mcpmoor.s/7"
	c := newFront(t, trusting(web(t, "s", listing("s", `{"uri":"`+uri+`"}`, "", uri))), nil).stdio(legacy, `{}`)
	listed := c.listed("resources/list", "resources", "uri")
	contains(t, c.call("s__act", `{}`), `"`+listed+`"`)
	contains(t, c.do("resources/read", `{"uri":"`+listed+`"}`), "s read "+uri)
}

func TestAClashThatComesLateChangesTheToolsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFront(t, trusting(inMemory(t, "a", library("a", legacy)), inMemory(t, "b", slow(library("b", legacy), "resources/list", 5*time.Second))), nil).stdio(modern, `{}`)
		contains(t, c.do("tools/list", `{}`), `"ui://widget"`)
		c.listen()
		c.await("notifications/tools/list_changed")
		lacks(t, c.do("tools/list", `{}`), `"ui://widget"`)
	})
}
