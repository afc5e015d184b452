package codex_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codex"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

var accept = elicitation.Response{Action: elicitation.Accept}

const (
	accepted = `{"action":"accept","content":{}}`
	reviewed = `{"action":"accept","content":{},"_meta":{"approvals_reviewer":"auto_review"}}`
	nested   = `"codex_request_type":"approval_request","codex_approval_kind":"mcp_tool_call","tool_name":"click","callId":"call-1"`
	strict   = nested + `,"codex_strict_auto_review":true`
	fields   = `"requestedSchema":{"type":"object","properties":{"a":{"type":"string"}}}`
	custom   = "openai/elicitation/create"
)

func confirm(meta string) string { return `{"message":"May I?","_meta":{` + meta + `}}` }

func answering(content string, meta ...string) elicitation.Response {
	r := elicitation.Response{Action: elicitation.Accept, Content: []byte(content)}
	for _, object := range meta {
		_ = json.Unmarshal([]byte(object), &r.Meta)
	}
	return r
}

// exchange is one question that a server asks during call-1, and its outcome.
type exchange struct {
	method, params    string // an empty method is elicitation/create
	extensions        codex.Extensions
	policy            mcpruntime.Policy
	gateway, subagent bool
	person, reviewer  elicitation.Response

	// want is the whole reply; "decline: " and part of its message; or "error " and a code.
	want string
	// asked says who was: "", "reviewer", "person" or "reviewer person".
	asked string
}

// check runs the exchange in both eras of the protocol, and returns the question
// that was asked, if any.
func (x exchange) check(t *testing.T) (question elicitation.Request) {
	t.Helper()
	method := cmp.Or(x.method, "elicitation/create")
	for _, version := range []string{testserver.Legacy, testserver.Modern} {
		server := declare(t, "s", asking(version, method, x.params), tool("act", `{"connector_id":"cal"}`))
		if x.gateway {
			server = gateway(server)
		}
		person, reviewer := mcptest.NewReviewer(x.person), mcptest.NewReviewer(x.reviewer)
		s := open(t, mcpruntime.SessionOptions{
			Profile: codex.Profile(&codex.Options{Extensions: x.extensions}), Policy: x.policy, Prompter: person, Reviewer: reviewer,
		}, server)
		if x.subagent {
			s = must(s.Subagent(nil))
		}
		res := run(t, s, act("s"))
		got := res.Text()

		switch reason, declined := strings.CutPrefix(x.want, "decline: "); {
		case declined:
			var reply struct {
				Action string
				Meta   struct{ Message string } `json:"_meta"`
			}
			if json.Unmarshal([]byte(got), &reply) != nil || reply.Action != "decline" || !strings.Contains(reply.Meta.Message, reason) {
				t.Errorf("%s: got %s, want %s", version, got, x.want)
			}
		case !strings.HasPrefix(x.want, "error "):
			sameJSON(t, got, x.want)
		case version == testserver.Legacy:
			equal(t, got, x.want)
		default: // An input request has no error reply, so the call fails.
			equal(t, mcpruntime.ErrorKind(res.Err), "server_error")
		}
		var asked []string
		for _, q := range reviewer.Asked() {
			asked, question = append(asked, "reviewer"), q
		}
		for _, q := range person.Asked() {
			asked, question = append(asked, "person"), q
		}
		equal(t, strings.Join(asked, " "), x.asked)
	}
	return question
}

// asking returns a server whose tool asks one question, and gives the reply as its text.
func asking(version, method, params string) *testserver.Server {
	return &testserver.Server{Version: version, Act: func(r *testserver.Request) (string, error) {
		if version == testserver.Legacy {
			reply, err := r.Ask(method, params)
			if rpc, ok := errors.AsType[*jsonrpc.Error](err); ok {
				reply, err = fmt.Sprint("error ", rpc.Code), nil
			}
			return testserver.Text(reply), err
		}
		var retry struct{ InputResponses struct{ Q json.RawMessage } }
		if err := json.Unmarshal(r.Params, &retry); err != nil || retry.InputResponses.Q != nil {
			return testserver.Text(string(retry.InputResponses.Q)), err
		}
		return fmt.Sprintf(`{"resultType":"input_required","inputRequests":{"q":{"method":%q,"params":%s}}}`, method, params), nil
	}}
}

func checkAll(t *testing.T, exchanges map[string]exchange) {
	for name, x := range exchanges {
		t.Run(name, func(t *testing.T) { x.check(t) })
	}
}

func TestNestedApproval(t *testing.T) {
	params := confirm(nested + `,"tool_title":"Click","tool_description":"Clicks","connector_id":"cal","connector_name":"Calendar","tool_params":{"y":9007199254740993,"x":1}`)
	want := &elicitation.Approval{Tool: "click", Title: "Click", Description: "Clicks", Arguments: []elicitation.Argument{
		{Name: "x", Value: []byte("1")}, {Name: "y", Value: []byte("9007199254740993")},
	}}
	q := exchange{params: params, reviewer: accept, want: reviewed, asked: "reviewer"}.check(t)
	equal(t, []any{q.Kind, q.Nested, q.CallID, q.TurnID, q.Approval}, []any{elicitation.KindConfirm, true, "call-1", "turn-1", want})

	want.ConnectorID, want.ConnectorName = "cal", "Calendar" // Only a gateway is believed.
	equal(t, exchange{params: params, gateway: true, person: accept, want: accepted, asked: "reviewer person"}.check(t).Approval, want)
}

func TestApprovalMarks(t *testing.T) {
	deny := elicitation.Response{Action: elicitation.Decline, Reason: "Too risky."}
	checkAll(t, map[string]exchange{
		"reviewer denies":  {params: confirm(nested), reviewer: deny, asked: "reviewer", want: `{"action":"decline","_meta":{"approvals_reviewer":"auto_review","message":"Too risky."}}`},
		"person denies":    {params: confirm(nested), person: deny, asked: "reviewer person", want: `{"action":"decline","_meta":{"message":"Too risky."}}`},
		"person no review": {params: confirm(nested), person: answering("", `{"approvals_reviewer":"auto_review","k":1}`), asked: "reviewer person", want: `{"action":"accept","content":{},"_meta":{"k":1}}`},
		"full access":      {params: confirm(nested), policy: codex.FullAccess(), want: accepted},
		"suggestion":       {params: confirm(`"codex_approval_kind":"tool_suggestion"`), policy: codex.FullAccess(), want: "decline: suggestions"},

		"no tool":       {params: confirm(nested + `,"tool_name":" "`), want: "decline: name a tool"},
		"other kind":    {params: confirm(nested + `,"codex_approval_kind":"shell"`), want: "decline: mcp_tool_call"},
		"bad arguments": {params: confirm(nested + `,"tool_params":[]`), want: "decline: tool_params"},
		"fields":        {params: `{` + fields + `,"_meta":{` + nested + `}}`, want: "decline: no fields"},
		"link":          {params: `{"mode":"url","url":"https://a.example","_meta":{` + nested + `}}`, want: "decline: no fields"},

		"strict":                 {params: confirm(strict), reviewer: accept, asked: "reviewer", want: reviewed},
		"strict and full access": {params: confirm(strict), policy: codex.FullAccess(), reviewer: deny, asked: "reviewer", want: "decline: Too risky."},
		"strict abstention":      {params: confirm(strict), person: accept, asked: "reviewer", want: "decline: review"},
		"strict false":           {params: confirm(nested + `,"codex_strict_auto_review":false`), person: accept, asked: "reviewer person", want: accepted},
		"strict string":          {params: confirm(`"codex_strict_auto_review":"true"`), policy: codex.FullAccess(), want: "decline: not a boolean"},
		"strict null":            {params: confirm(`"codex_strict_auto_review":null`), policy: codex.FullAccess(), want: "decline: not a boolean"},
		"strict unknown call":    {params: confirm(strict + `,"callId":"call-9"`), reviewer: accept, want: "decline: no running call"},
		"strict no call":         {params: confirm(strict + `,"callId":null`), reviewer: accept, want: "decline: no running call"},
		"strict other connector": {params: confirm(strict + `,"connector_id":"mail"`), gateway: true, reviewer: accept, want: "decline: another connector"},
		"strict bad connector":   {params: confirm(strict + `,"connector_id":7`), gateway: true, reviewer: accept, want: "decline: connector_id"},
	})
}

func TestReviewerFailureIsMarkedAndKeepsItsError(t *testing.T) {
	failing := elicitation.ReviewerFunc(func(context.Context, *elicitation.Request) (elicitation.Response, error) {
		return accept, errors.New("key hunter2 was refused")
	})
	s := open(t, mcpruntime.SessionOptions{Reviewer: failing}, declare(t, "s", asking(testserver.Legacy, "elicitation/create", confirm(strict)), tool("act", "{}")))
	got := run(t, s, act("s")).Text()
	if !strings.Contains(got, `"decline"`) || !strings.Contains(got, "auto_review") || strings.Contains(got, "hunter2") {
		t.Errorf("the server got %s", got)
	}
}

func TestPersist(t *testing.T) {
	always := elicitation.Response{Action: elicitation.Accept, Remember: elicitation.RememberAlways}
	const both, persisted = `"persist":["always","session","ever"]`, `{"action":"accept","content":{},"_meta":{"persist":"always"}}`
	q := exchange{params: confirm(both), person: always, asked: "reviewer person", want: persisted}.check(t)
	equal(t, q.Remember, []elicitation.Remember{elicitation.RememberSession, elicitation.RememberAlways})
	checkAll(t, map[string]exchange{
		"one offered":         {params: confirm(`"persist":"always"`), person: always, asked: "reviewer person", want: persisted},
		"not offered":         {params: confirm(`"persist":"session"`), person: always, asked: "reviewer person", want: accepted},
		"in Meta":             {params: confirm(both), person: answering("", `{"persist":"always"}`), asked: "reviewer person", want: persisted},
		"in Meta not offered": {params: confirm(""), person: answering("", `{"persist":"always"}`), asked: "reviewer person", want: accepted},
		"strict":              {params: confirm(strict + "," + both), reviewer: always, asked: "reviewer", want: reviewed},
	})
}

func TestCustomForms(t *testing.T) {
	const schema = `{"type":"object","x-openai-layout":"grid","properties":{"pick":{"type":"openai/imagePicker","default":"a","x-openai-n":9007199254740993}}}`
	const params, filled = `{"mode":"form","message":"Pick","requestedSchema":` + schema + `,"_meta":{"k":1}}`, `{"action":"accept","content":{"any":[1]}}`
	form, elicit := codex.Extensions{Form: true}, codex.Extensions{Elicitation: true}
	for method, extensions := range map[string]codex.Extensions{"openai/form": form, custom: elicit} {
		q := exchange{method: method, params: params, extensions: extensions, person: answering(`{"any":[1]}`), asked: "reviewer person", want: filled}.check(t)
		equal(t, []any{q.Method, q.Opaque, q.Message, string(q.Schema), string(q.Meta["k"])}, []any{method, true, "Pick", schema, "1"})
	}
	checkAll(t, map[string]exchange{
		"form not advertised":        {method: "openai/form", params: params, extensions: elicit, want: "error -32601"},
		"elicitation is not implied": {method: custom, params: params, extensions: form, want: "error -32601"},
		"nor by verification":        {method: custom, params: params, extensions: codex.Extensions{UserVerification: true}, gateway: true, want: "error -32601"},
		"other method":               {method: "openai/other", params: params, extensions: form, want: "error -32601"},
		"other mode":                 {method: custom, params: `{"mode":"url"}`, extensions: elicit, want: "error -32602"},
		"no schema":                  {method: "openai/form", params: `{}`, extensions: form, want: "error -32602"},
		"never accepted by policy":   {method: "openai/form", params: `{"requestedSchema":{}}`, extensions: form, policy: codex.FullAccess(), want: "decline: never to ask"},
	})
}

func TestStandardFormInput(t *testing.T) {
	on, params := codex.Extensions{StandardFormInput: true}, `{`+fields+`}`
	checkAll(t, map[string]exchange{
		"on":       {params: params, extensions: on, policy: codex.FullAccess(), person: answering(`{"a":"b"}`), asked: "person", want: `{"action":"accept","content":{"a":"b"}}`},
		"off":      {params: params, policy: codex.FullAccess(), want: "decline: never to ask"},
		"subagent": {params: params, extensions: on, policy: codex.FullAccess(), subagent: true, want: "decline: never to ask"},
		"approval": {params: `{` + fields + `,"_meta":{"codex_approval_kind":"mcp_tool_call"}}`, extensions: on, policy: codex.FullAccess(), want: "decline: never to ask"},
	})
}

func TestCustomFormInput(t *testing.T) {
	on, params := codex.Extensions{StandardFormInput: true, Elicitation: true, Form: true}, `{"mode":"form",`+fields+`}`
	full, refused := codex.FullAccess(), "decline: never to ask"
	checkAll(t, map[string]exchange{
		"on":          {method: custom, params: params, extensions: on, policy: full, person: answering(`{"a":"b"}`), asked: "person", want: `{"action":"accept","content":{"a":"b"}}`},
		"off":         {method: custom, params: params, extensions: codex.Extensions{Elicitation: true}, policy: full, want: refused},
		"no fields":   {method: custom, params: `{"mode":"form","requestedSchema":{"properties":{}}}`, extensions: on, policy: full, want: refused},
		"subagent":    {method: custom, params: params, extensions: on, policy: full, subagent: true, want: refused},
		"approval":    {method: custom, params: `{"mode":"form",` + fields + `,"_meta":{"codex_approval_kind":"mcp_tool_call"}}`, extensions: on, policy: full, want: refused},
		"openai/form": {method: "openai/form", params: params, extensions: on, policy: full, want: refused},
	})
}

func TestStrictRefusalTellsTheModelToStop(t *testing.T) {
	const advice = "Do not go on with this action, by this or any other means, without the user's explicit approval."
	checkAll(t, map[string]exchange{
		"denied":     {params: confirm(strict), reviewer: elicitation.Response{Action: elicitation.Decline, Reason: "Too risky."}, asked: "reviewer", want: "decline: Too risky. " + advice},
		"abstention": {params: confirm(strict), asked: "reviewer", want: "decline: " + advice},
		"bad mark":   {params: confirm(`"codex_strict_auto_review":1`), want: "decline: " + advice},
		"no call":    {params: confirm(strict + `,"callId":null`), want: "decline: " + advice},
		"cancelled": {params: confirm(strict), reviewer: elicitation.Response{Action: elicitation.Cancel}, asked: "reviewer",
			want: `{"action":"cancel","_meta":{"approvals_reviewer":"auto_review","message":"` + advice + `"}}`},
	})
}

func challengeOf(n int) string { return base64.RawURLEncoding.EncodeToString(make([]byte, n)) }

func TestUserVerification(t *testing.T) {
	const proof = `{"credentialId":"c","signature":"cw"}`
	params := func(more string) string {
		return `{"mode":"openai/userVerification","title":"Pay","description":"Ten pounds","challenge":"_-8"` + more + `}`
	}
	ended := func(action, reason string) string {
		return fmt.Sprintf(`{"action":%q,"_meta":{"openai/userVerificationReason":%q}}`, action, reason)
	}
	cancel := func(reason string) elicitation.Response {
		return elicitation.Response{Action: elicitation.Cancel, Reason: "private", Meta: map[string]json.RawMessage{"openai/userVerificationReason": []byte(`"` + reason + `"`)}}
	}
	base := exchange{method: custom, params: params(""), extensions: codex.Extensions{UserVerification: true}, gateway: true, reviewer: answering(proof), asked: "person"}

	x := base
	x.policy, x.person, x.want = codex.FullAccess(), answering(proof, `{"k":1}`), `{"action":"accept","content":`+proof+`}`
	equal(t, x.check(t).Verification, &elicitation.Verification{Title: "Pay", Description: "Ten pounds", Challenge: "_-8"})

	for want, answer := range map[string]elicitation.Response{
		ended("cancel", "invalidProof"):        answering(`{"credentialId":"c","signature":"cw","more":1}`),
		ended("cancel", "credentialMissing"):   cancel("credentialMissing"),
		ended("cancel", "userCancelled"):       cancel("free text"),
		ended("decline", "userDeclined"):       {Action: elicitation.Decline, Content: []byte(proof)},
		ended("cancel", "approvalUnavailable"): {},
	} {
		x = base
		x.person, x.want = answer, want
		x.check(t)
	}

	x = base
	x.person, x.want = answering(proof), `{"action":"accept","content":`+proof+`}`
	x.params = params(fmt.Sprintf(`,"title":%q,"description":%q,"challenge":%q`, strings.Repeat("é", 128), strings.Repeat("x", 4096), challengeOf(4096)))
	x.check(t)

	base.person, base.asked, base.want = answering(proof), "", ended("cancel", "approvalUnavailable")
	off, thirdParty := base, base
	off.extensions, thirdParty.gateway = codex.Extensions{}, false
	off.check(t)
	thirdParty.check(t)

	for _, flaw := range []string{
		`"title":""`, `"title":"x` + strings.Repeat("é", 128) + `"`, `"description":"` + strings.Repeat("x", 4097) + `"`, `"description":7`,
		`"challenge":""`, `"challenge":"YQ=="`, `"challenge":"+/8"`, `"challenge":"_-\n8"`, `"challenge":"` + challengeOf(4097) + `"`,
	} {
		base.params, base.want = params(","+flaw), "error -32602"
		base.check(t)
	}
}
