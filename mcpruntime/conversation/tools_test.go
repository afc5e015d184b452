package conversation

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

func TestBranchesInheritFromTheirParent(t *testing.T) {
	r := newRig(t, &Options{Defaults: Settings{Model: "small", Profile: "p"}})
	c := r.local()
	created := c.call("conversationCreate", `{"prompt":"one","cwd":"/w","instructions":"Be brief","config":{"n":9007199254740993}}`)
	id, first := created.text("conversationId"), created.text("messageId")
	base := Settings{"small", "/w", ApprovalOnRequest, SandboxReadOnly, json.RawMessage(`{"n":9007199254740993}`), "p", "Be brief"}
	changed := Settings{"large", "/w", ApprovalUntrusted, SandboxReadOnly, json.RawMessage(`{}`), "p", ""}

	c.send(id, "two", `"model":"large","approvalPolicy":"untrusted","config":{},"instructions":""`)
	c.send(id, "three")
	if got := c.send(id, "other", `"parentMessageId":"`+first+`"`); got.text("parentMessageId") != first {
		t.Errorf("got %s", got)
	}
	c.send(id, "next")
	for _, want := range []struct {
		path     string
		settings Settings
	}{{"one", base}, {"one two", changed}, {"one two three", changed}, {"one other", base}, {"one other next", base}} {
		turn := <-r.turns
		var path string
		for _, earlier := range turn.History {
			if len(earlier.Events) != 3 || string(earlier.Events[1].Data) != `"`+earlier.Message.Content[0].Text+`"` {
				t.Errorf("history has the events %+v", earlier.Events)
			}
			path += earlier.Message.Content[0].Text + " "
		}
		text := turn.Message.Content[0].Text
		if diff := cmp.Diff(want.settings, turn.Message.Settings); path+text != want.path || diff != "" || len(r.turns) > 0 {
			t.Errorf("got %q, want %q; %s", path+text, want.path, diff)
		}
		if err := turn.Emit("echo", rawjson.Quote(text)); err != nil {
			t.Error(err)
		}
		turn.complete()
	}
}

func TestMessagesSentTogetherFormAChain(t *testing.T) {
	r := newRig(t, nil)
	c := r.local()
	id := c.create(`{}`)
	var senders sync.WaitGroup
	for range maxQueued {
		senders.Go(func() { c.send(id, "hi") })
	}
	senders.Wait()
	if got := c.send(id, "one too many"); got.code() != "busy" {
		t.Errorf("got %s", got)
	}
	for i := range maxQueued {
		turn := <-r.turns
		if len(turn.History) != i {
			t.Fatalf("turn %d has %d ancestors", i, len(turn.History))
		}
		turn.complete()
	}
}

func TestEveryKindOfPart(t *testing.T) {
	r := newRig(t, nil)
	c := r.local()
	c.call("conversationSendMessage", `{"conversationId":%q,"content":[{"type":"text","text":"t"},
		{"type":"image","url":"https://example.com/a.png","detail":"low"},{"type":"image","url":"data:image/png;base64,AA=="},{"type":"image","fileId":"i"},
		{"type":"file","url":"https://example.com/a"},{"type":"file","fileId":"f"},{"type":"file","data":"aGk=","name":"a.txt"}]}`, c.create(`null`))
	want := []Part{
		{Type: PartText, Text: "t"}, {Type: PartImage, URL: "https://example.com/a.png", Detail: "low"},
		{Type: PartImage, URL: "data:image/png;base64,AA=="}, {Type: PartImage, FileID: "i"},
		{Type: PartFile, URL: "https://example.com/a"}, {Type: PartFile, FileID: "f"}, {Type: PartFile, Data: []byte("hi"), Name: "a.txt"},
	}
	if diff := cmp.Diff(want, (<-r.turns).Message.Content); diff != "" {
		t.Error(diff)
	}
}

func TestBadArguments(t *testing.T) {
	c := newRig(t, nil).local()
	id := c.create(`{}`)
	check := func(got reply, code, words string) {
		t.Helper()
		if got.code() != code || !strings.Contains(got.text("error", "message"), words) {
			t.Errorf("got %s, want %s with %q", got, code, words)
		}
	}
	for part, words := range map[string]string{
		``:                 "content: minimum 1",
		`{"type":"video"}`: "content[0].type: must be one of",
		`{"type":"text"}`:  "content[0]: a text takes",
		`{"type":"image","url":"https://example.com","fileId":"f"}`: "either url or fileId",
		`{"type":"image","fileId":"f","detail":"huge"}`:             "content[0].detail",
		`{"type":"image","url":"file:///etc/hosts"}`:                "http or https",
		`{"type":"file"}`:                             "exactly one of",
		`{"type":"file","data":"!","name":"a"}`:       "base64",
		`{"type":"file","data":"aGk=","name":"../a"}`: "not be a path",
	} {
		check(c.call("conversationSendMessage", `{"conversationId":%q,"content":[%s]}`, id, part), "invalidArguments", words)
	}
	check(c.send(id, "x", `"sandbox":"none"`), "invalidArguments", "sandbox: must be one of")
	check(c.send(id, "x", `"Sandbox":"readOnly"`), "invalidArguments", "not allowed")
	check(c.send(id, "x", `"model":"a","model":"b"`), "invalidArguments", "twice")
	check(c.send(id, "x", `"parentMessageId":"m"`), "notFound", "parentMessageId")
	check(c.send("none", "x"), "notFound", "conversationId")
	check(c.call("conversationsList", `{"limit":0}`), "invalidArguments", "limit")
	check(c.call("conversationsList", `{"limit":1.0}`), "invalidArguments", "limit")
	check(c.call("conversationsList", `{"cursor":"x"}`), "invalidArguments", "cursor")
	check(c.call("conversationStream", `{"conversationId":%q}`, id), "invalidArguments", "progressToken")
	check(<-c.stream(t.Context(), id, 1), "invalidArguments", "only 0 events")
}

func TestVeto(t *testing.T) {
	c := newRig(t, &Options{Defaults: Settings{Sandbox: SandboxWorkspaceWrite}}).local()
	id := c.create(`{"sandbox":"readOnly"}`)
	for setting, want := range map[string]string{
		`"sandbox":"workspaceWrite"`: "", `"sandbox":"dangerFullAccess"`: "forbidden", `"approvalPolicy":"never"`: "forbidden",
	} {
		if created, sent := c.call("conversationCreate", "{%s}", setting), c.send(id, "x", setting); created.code() != want || sent.code() != want {
			t.Errorf("%s: got %s and %s", setting, created, sent)
		}
	}

	c = newRig(t, &Options{Permit: func(_ context.Context, p *Proposal) error {
		if p.Settings.Model == "panic" {
			panic("secret")
		}
		if p.ConversationID != "" && p.Settings.Sandbox == SandboxFullAccess {
			return errors.New("not today")
		}
		return nil
	}}).local()
	id = c.create(`{"sandbox":"dangerFullAccess"}`)
	if got := c.send(id, "x"); got.code() != "forbidden" || !strings.Contains(string(got), "not today") {
		t.Errorf("inherited settings: got %s", got)
	}
	if got := c.send(id, "x", `"model":"panic"`); got.code() != "internal" || strings.Contains(string(got), "secret") {
		t.Errorf("got %s", got)
	}
}

func TestListPagesHoldStill(t *testing.T) {
	r := newRig(t, nil)
	c := r.local()
	ids := map[string]string{}
	for _, title := range strings.Fields("a b c d e") {
		ids[title] = c.create(`{"prompt":"` + title + `"}`)
	}
	var titles, cursor string
	for page := 0; page == 0 || cursor != ""; page++ {
		got := c.call("conversationsList", `{"limit":2,"cursor":%q}`, cursor)
		for item := range rawjson.Elements(rawjson.Get(got, "conversations")) {
			titles += reply(item).text("title")
		}
		titles, cursor = titles+"|", got.text("nextCursor")
		c.create(`{"prompt":"new"}`)
		r.Delete("", ID(ids["d"]))
	}
	if titles != "ed|cb|a|" {
		t.Errorf("pages: %s", titles)
	}
}

func TestHostListsAndFreesAConversationWithNoMessage(t *testing.T) {
	r := newRig(t, &Options{Identify: byHeader, MaxConversations: 1})
	ada, bob := r.remote(true, "X-User", "ada", nil), r.remote(true, "X-User", "bob", nil)
	busyID, emptyID := bob.create(`{"prompt":"work"}`), ada.create(`{}`)
	turn := <-r.turns
	before := time.Now()
	if err := turn.Emit("note", nil); err != nil {
		t.Fatal(err)
	}
	list := r.List()
	if len(list) != 2 {
		t.Fatalf("got %+v", list)
	}
	empty, busy := list[0], list[1]
	if empty.Caller != "ada" || empty.ID != ID(emptyID) || empty.Running || empty.Created.IsZero() || !empty.Updated.Equal(empty.Created) {
		t.Errorf("with no message: %+v", empty)
	}
	if busy.Caller != "bob" || busy.ID != ID(busyID) || !busy.Running || busy.Updated.Before(before) {
		t.Errorf("with a turn: %+v", busy)
	}
	if got := ada.call("conversationCreate", `{}`); got.code() != "limitExceeded" {
		t.Errorf("at the limit: %s", got)
	}
	if !r.Delete(empty.Caller, empty.ID) {
		t.Error("the listed conversation was not deleted")
	}
	ada.create(`{}`)
	r.Close()
	if list := r.List(); len(list) != 0 {
		t.Errorf("after Close: %+v", list)
	}
}

func TestCallersSeeOnlyTheirOwn(t *testing.T) {
	r := newRig(t, &Options{Identify: byHeader, MaxConversations: 1})
	ada, bob := r.remote(true, "X-User", "ada", nil), r.remote(false, "X-User", "bob", nil)
	id := ada.create(`{"prompt":"mine"}`)
	turn := <-r.turns
	if got := bob.call("conversationsList", `{}`); string(got) != `{"conversations":[]}` || turn.Caller != "ada" {
		t.Errorf("bob lists %s; the turn is %s's", got, turn.Caller)
	}
	absent := string(bob.send("none", "x"))
	if sent, streamed := bob.send(id, "x"), <-bob.stream(t.Context(), id, 0); string(sent) != absent || string(streamed) != absent || r.Delete("bob", ID(id)) {
		t.Errorf("bob got %s and %s", sent, streamed)
	}
	if got := bob.send(bob.create(`{}`), "x", `"parentMessageId":"`+string(turn.Message.ID)+`"`); got.code() != "notFound" {
		t.Errorf("branching from ada's message: %s", got)
	}
	if got := ada.call("conversationCreate", `{}`); got.code() != "limitExceeded" {
		t.Errorf("got %s", got)
	}
	if got := r.remote(true, "X-User", "", nil).call("conversationsList", `{}`); got.code() != "unauthorized" {
		t.Errorf("with no name: %s", got)
	}
}

func TestDefaultCallerOverHTTPIsTheVerifiedUser(t *testing.T) {
	r := newRig(t, nil)
	if got := r.remote(true, "Authorization", "Bearer ada", nil).call("conversationsList", `{}`); got.code() != "unauthorized" {
		t.Errorf("with no verifier: %s", got)
	}
	verified := auth.RequireBearerToken(func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{UserID: token}, nil
	}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})
	r.remote(true, "Authorization", "Bearer ada", verified).create(`{"prompt":"hi"}`)
	if turn := <-r.turns; turn.Caller != "ada" {
		t.Errorf("the caller is %q", turn.Caller)
	}
}

func TestDefaultCallerOverOldSSEIsRefused(t *testing.T) {
	r := newRig(t, nil)
	web := httptest.NewServer(mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return r.mcp }, nil))
	t.Cleanup(web.Close)
	c := r.dial(&mcp.SSEClientTransport{Endpoint: web.URL, HTTPClient: web.Client()})
	if got := c.call("conversationsList", `{}`); got.code() != "unauthorized" {
		t.Errorf("got %s", got)
	}
}

func TestNewServerRefusesBadOptions(t *testing.T) {
	agent := AgentFunc(func(context.Context, *Turn) error { return nil })
	for words, opts := range map[string]*Options{
		"sandbox":  {Defaults: Settings{Sandbox: "none"}},
		"approval": {Defaults: Settings{ApprovalPolicy: "sometimes"}},
		"config":   {Defaults: Settings{Config: json.RawMessage("[]")}},
		"negative": {MaxBytes: -1},
	} {
		if _, err := NewServer(agent, opts); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestArgumentsTooManyToCheckAreRefused(t *testing.T) {
	c := newRig(t, nil).local()
	const part = `{"type":"text","text":"a"}`
	got := c.call("conversationSendMessage", `{"conversationId":%q,"sandbox":"none","content":[%s]}`, c.create(`{}`), strings.Repeat(part+",", 250_000)+part)
	if got.code() != "invalidArguments" {
		t.Errorf("got %.200s", got)
	}
}
