package proxy_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/proxy"
)

const act = `{"name":"s__act","arguments":{"n":1}}`

func TestAQuestionCrossesOnceInEveryPairing(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		for _, era := range []string{legacy, modern} {
			server, process := child(t, "s", era)
			c := connect(newFront(t, trusting(server), nil), answersAll)
			c.answer = func(string, json.RawMessage) string { return `{"action":"accept","own":9007199254740995}` }
			for i, request := range [][2]string{{"tools/call", act}, {"prompts/get", `{"name":"s__p"}`}, {"resources/read", `{"uri":"x://r"}`}} {
				contains(t, c.do(request[0], request[1]), "9007199254740995")
				equal(t, "questions", len(c.got("elicitation/create")), i+1)
			}
			contains(t, c.await("elicitation/create"), "Where?", "9007199254740993")
			equal(t, "runs of the tool", len(process.Noted("acts")), map[string]int{legacy: 1, modern: 2}[era])
			for _, method := range []string{"sampling/createMessage", "roots/list"} {
				contains(t, c.call("s__act", `{"method":"`+method+`"}`), "9007199254740995")
				equal(t, method, len(c.got(method)), 1)
			}
		}
	})
}

func TestARoundPassesWholeWithTheClientsCapabilities(t *testing.T) {
	t.Parallel()
	const round = `{"a":{"method":"roots/list","params":{}},"b":{"method":"sampling/createMessage","params":{"tools":[{}]}}}`
	s := &testserver.Server{Version: modern, Act: func(r *testserver.Request) (string, error) {
		if rawjson.Get(r.Params, "inputResponses") == nil {
			return `{"resultType":"input_required","inputRequests":` + round + `,"requestState":"private"}`, nil
		}
		return `{"content":[],"structuredContent":` + string(r.Params) + `}`, nil
	}}
	f := newFront(t, trusting(web(t, "s", s)), nil)
	for _, capabilities := range []string{`{"roots":{},"sampling":{"tools":{}}}`, `{"roots":{}}`} {
		c := f.http(modern, capabilities, "any")
		reply := c.once("tools/call", act)
		contains(t, reply, round)
		lacks(t, reply, "private")
		next := c.answered(act, reply)
		seen := rawjson.Get(c.once("tools/call", next), "result", "structuredContent")
		contains(t, seen, `{"a":`+accept+`,"b":`+accept+`}`, `"requestState":"private"`)
		equal(t, "capabilities", string(rawjson.Set(rawjson.Get(seen, "_meta", "io.modelcontextprotocol/clientCapabilities"), "extensions", nil)), capabilities)
		contains(t, c.once("tools/call", next), "has been used")
	}
}

func TestStateIsSealedBoundAndUsedOnce(t *testing.T) {
	t.Parallel()
	for _, era := range []string{legacy, modern} {
		server, process := child(t, "s", era)
		f := newFront(t, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{server}}, &proxy.Options{Verify: tokenIsUser})
		ann, bob := f.http(modern, answersAll, "ann"), f.http(modern, answersAll, "bob")
		reply := ann.once("tools/call", strings.Replace(act, "{", `{"inputResponses":{"approval":`+accept+`},`, 1))
		for _, question := range []string{"Allow", "Where?"} {
			contains(t, reply, question)
			next, sealed := ann.answered(act, reply), rawjson.StringAt(reply, "result", "requestState")
			contains(t, bob.once("tools/call", next), "not one that this proxy gave")
			contains(t, ann.once("tools/call", strings.Replace(next, `"n":1`, `"n":2`, 1)), "not one that this proxy gave")
			contains(t, ann.once("tools/call", strings.Replace(next, sealed, "AAAA"+sealed[4:], 1)), "not one that this proxy gave")
			reply = ann.once("tools/call", next)
			contains(t, ann.once("tools/call", next), "has been used")
		}
		contains(t, reply, `"complete"`, "accept")
		equal(t, "runs of the tool", len(process.Noted("acts")), map[string]int{legacy: 1, modern: 2}[era])
	}
}

func TestClientsThatLookAlikeEachGetTheirOwnQuestion(t *testing.T) {
	t.Parallel()
	server, process := child(t, "s", legacy)
	server.Sharing = mcpruntime.Global
	f := newFront(t, trusting(server), &proxy.Options{Verify: tokenIsUser})
	for _, caller := range []string{"ann", "bob"} {
		contains(t, f.http(modern, answersAll, caller).call("s__act", `{}`), "accept")
	}
	var clients sync.WaitGroup
	for i := range 12 {
		c, name := f.http(modern, answersAll, []string{"ann", "bob"}[i%2]), fmt.Sprintf("<%d>", i)
		c.answer = func(string, json.RawMessage) string { return `{"action":"accept","content":{"by":"` + name + `"}}` }
		clients.Go(func() {
			contains(t, strings.NewReplacer(`\u003c`, "<", `\u003e`, ">").Replace(string(c.call("s__act", `{"message":"`+name+`"}`))), name)
			equal(t, "questions", len(c.got("elicitation/create")), 1)
		})
	}
	clients.Wait()
	equal(t, "processes, one for each caller", len(process.Noted("pids")), 2)
}

func TestHeldCallsAreCapped(t *testing.T) {
	t.Parallel()
	f := newFront(t, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{web(t, "s", &testserver.Server{})}}, nil)
	c := f.stdio(modern, answersAll)
	first := c.once("tools/call", act)
	for range 255 {
		contains(t, c.once("tools/call", act), "input_required")
	}
	contains(t, c.once("tools/call", act), "256 others already wait")
	contains(t, f.stdio(modern, answersAll).call("s__act", `{}`), "done")

	again := c.once("tools/call", string(rawjson.Set([]byte(act), "requestState", rawjson.Get(first, "result", "requestState"))))
	contains(t, again, "Allow")
	contains(t, c.once("tools/call", c.answered(act, again)), "done")
}

func TestAQuestionExpires(t *testing.T) {
	for _, era := range []string{legacy, modern} {
		synctest.Test(t, func(t *testing.T) {
			f := newFront(t, trusting(inMemory(t, "s", asking(era))), nil)
			c := f.stdio(modern, answersAll)
			inTime, late := c.once("tools/call", act), c.once("tools/call", act)
			time.Sleep(14 * time.Minute)
			contains(t, c.once("tools/call", c.answered(act, inTime)), `"complete"`, "accept")
			time.Sleep(2 * time.Minute)
			contains(t, c.once("tools/call", c.answered(act, late)), "has expired")
		})
	}
}

func TestAHeldCallThatIsAbandonedLeavesNoSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFront(t, trusting(inMemory(t, "s", asking(legacy))), nil)
		contains(t, f.postModern("tools/call", act).Body.String(), "Where?")
		time.Sleep(14 * time.Minute)
		equal(t, "Sessions while it is held", f.manager.Stats().Sessions, 1)
		time.Sleep(12 * time.Minute)
		equal(t, "Sessions", f.manager.Stats().Sessions, 0)
	})
}

func TestOnlyOneOfManyRetriesGetsAnApproval(t *testing.T) {
	t.Parallel()
	s := &testserver.Server{}
	c := newFront(t, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{web(t, "s", s)}}, nil).http(modern, answersAll, "any")
	next := c.answered(act, c.once("tools/call", act))
	var retries sync.WaitGroup
	for range 8 {
		retries.Go(func() { c.once("tools/call", next) })
	}
	retries.Wait()
	equal(t, "runs", len(s.Noted("acts")), 1)
}

func TestLargeArgumentsAreBoundToo(t *testing.T) {
	t.Parallel()
	c := newFront(t, trusting(web(t, "s", asking(modern))), nil).stdio(modern, answersAll)
	large := `{"name":"s__act","arguments":{"text":"` + strings.Repeat("x", rawjson.CanonicalLimit) + `"}}`
	next := c.answered(large, c.once("tools/call", large))
	contains(t, c.once("tools/call", strings.Replace(next, "xx", "xy", 1)), "not one that this proxy gave")
	contains(t, c.once("tools/call", next), "accept")
}

func TestACompletionNeitherWaitsForATurnNorIsHeld(t *testing.T) {
	t.Parallel()
	s, answered := asking(legacy), make(chan struct{})
	s.Handlers["completion/complete"] = func(r *testserver.Request) (string, error) {
		answer, err := r.Ask("elicitation/create", `{"message":"Where?"}`)
		return `{"completion":{"values":[` + testserver.Quote(answer) + `]}}`, err
	}
	s.Act = func(*testserver.Request) (string, error) {
		<-answered
		return testserver.Text("done"), nil
	}
	c := newFront(t, trusting(web(t, "s", s)), nil).http(modern, answersAll, "any")
	_, running := c.begin("tools/call", act)
	s.Await(t, "acts", 1)
	contains(t, c.once("completion/complete", `{"ref":{"type":"ref/prompt","name":"s__p"}}`), `"resultType":"complete"`, "cancel")
	close(answered)
	contains(t, <-running, "done")
}

func TestApprovalsAreForms(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		s := &testserver.Server{}
		f := newFront(t, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{web(t, "s", s)}}, nil)
		for _, capabilities := range []string{`{}`, `{"elicitation":{"url":{}}}`} {
			contains(t, connect(f, capabilities).call("s__act", `{}`), `"isError":true`, `To allow the tool \"act\" of s`)
		}
		c := connect(f, `{"elicitation":{}}`)
		for _, step := range [][2]string{
			{`{"action":"decline"}`, "declined"}, {`{}`, "cancelled"}, {accept, "done"},
			{`{"action":"accept","content":{"remember":"session"}}`, "done"}, {`{"action":"decline"}`, "done"},
		} {
			c.answer = func(string, json.RawMessage) string { return step[0] }
			contains(t, c.call("s__act", `{"path":"a\nb"}`), step[1])
		}
		equal(t, "questions", len(c.got("elicitation/create")), 4)
		equal(t, "runs", len(s.Noted("acts")), 3)
		contains(t, c.await("elicitation/create"), `path: \"a\\nb\"`)
		lacks(t, c.await("elicitation/create"), "required")
	})
}

func TestPolicyStillDeclinesQuestions(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		for _, era := range []string{legacy, modern} {
			server := web(t, "s", asking(era))
			server.Approval, server.Policy.NoElicitation = mcpruntime.ApprovalApprove, new(true)
			c := connect(newFront(t, &mcpruntime.SessionOptions{Servers: []mcpruntime.Server{server}}, nil), answersAll)
			contains(t, c.call("s__act", `{}`), "decline")
			equal(t, "questions", len(c.got("elicitation/create")), 0)
		}
	})
}

func TestALinkThatMustBeVisitedFirst(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		s := &testserver.Server{Act: func(r *testserver.Request) (string, error) {
			if len(r.Server.Noted("acts")) > 1 {
				return testserver.Text("done"), nil
			}
			return testserver.Fail(-32042, "visit", `{"elicitations":[{"mode":"url","url":"https://pay.example/1","message":"Pay","elicitationId":"e"}]}`)(r)
		}}
		c := connect(newFront(t, trusting(web(t, "s", s)), nil), answersAll)
		if reply := c.call("s__act", `{}`); c.version == legacy {
			contains(t, reply, `"code":-32042`, "https://pay.example/1")
		} else {
			contains(t, reply, "done")
			contains(t, c.await("elicitation/create"), "https://pay.example/1")
		}
	})
}

func TestALegacyServerHearsThatTheRootsHaveChanged(t *testing.T) {
	t.Parallel()
	server, process := child(t, "s", "asks for roots")
	c := newFront(t, trusting(server), nil).stdio(legacy, `{"roots":{"listChanged":true}}`)
	contains(t, process.Noted("handshakes")[0], `"roots":{"listChanged":true}`)
	lacks(t, process.Noted("handshakes")[0], "elicitation", "sampling")
	c.notify("notifications/roots/list_changed", `{}`)
	contains(t, strings.Join(process.Await(t, "notifications", 2), " "), "notifications/roots/list_changed")
	c.answer = func(string, json.RawMessage) string { return `{"roots":[{"uri":"file:///new"}]}` }
	contains(t, c.call("s__act", `{}`), "file:///new")
}

func TestAServerThatAsksForRootsAsItStartsGetsThem(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(*front, string) *client) {
		server, process := child(t, "s", "keeps roots")
		c := connect(newFront(t, trusting(server), nil), `{"roots":{}}`)
		c.do("tools/list", `{}`)
		process.Await(t, "roots", 1)
		for range 2 {
			contains(t, c.call("s__act", `{}`), "done")
		}
		eventually(t, "the client's answer", func() bool { return strings.Contains(strings.Join(process.Noted("roots"), ""), accept) })
		equal(t, "questions", len(c.got("roots/list")), 1)
	})
}

func TestWhatASharedServerSaysReachesOnlyItsCaller(t *testing.T) {
	t.Parallel()
	for _, era := range []string{legacy, modern} {
		s := &testserver.Server{Version: era, Capabilities: offersAll, Act: func(r *testserver.Request) (string, error) {
			r.Notify("notifications/message", `{"level":"error","data":`+string(r.Arguments)+`}`)
			r.Progress(1, 0, string(r.Arguments))
			return testserver.Text("done"), nil
		}}
		server := web(t, "s", s)
		server.Sharing, server.ProtocolVersion = mcpruntime.Global, era
		f := newFront(t, trusting(server), &proxy.Options{Verify: tokenIsUser})
		clients := map[string]*client{"ann": f.http(legacy, `{}`, "ann"), "bob": f.http(legacy, `{}`, "bob")}
		equal(t, "connections", f.manager.Stats().Connections, 1)
		for range 2 {
			for name, c := range clients {
				contains(t, c.do("tools/call", `{"name":"s__act","arguments":{"by":"`+name+`"},"_meta":{"progressToken":1}}`), "done")
			}
		}
		for name, other := range map[string]string{"ann": "bob", "bob": "ann"} {
			heard := fmt.Sprint(clients[name].got("notifications/message"), clients[name].got("notifications/progress"))
			contains(t, heard, name)
			lacks(t, heard, other)
		}
	}
}
