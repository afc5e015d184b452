package codex_test

import (
	"encoding/json"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codex"
)

func TestAdvertisedExtensions(t *testing.T) {
	const ui = `"io.modelcontextprotocol/ui":{"mimeTypes":["text/html"]}`
	for _, c := range []struct{ declared, plain, gateway string }{
		{`{}`, `{}`, `{}`},
		{`{"mcpServerOpenaiFormElicitation":true}`, `{"openai/form":{}}`, `{"openai/form":{}}`},
		{`{"extensions":{"openai/form":true,"openai/elicitation":{"form":true},"other":{}}}`, `{}`, `{}`},
		{`{"extensions":{"openai/elicitation":{"userVerification":{}}}}`, `{}`, `{"openai/elicitation":{"userVerification":{}}}`},
		{
			`{"extensions":{"openai/form":{},"openai/elicitation":{"form":{},"userVerification":{}},"openai/standard-form-input":{},` + ui + `}}`,
			`{"openai/form":{},"openai/elicitation":{"form":{}},` + ui + `}`,
			`{"openai/form":{},"openai/elicitation":{"form":{},"userVerification":{}},` + ui + `}`,
		},
	} {
		plain, trusted := &testserver.Server{}, &testserver.Server{}
		s := open(t, mcpruntime.SessionOptions{Profile: codex.Profile(&codex.Options{Extensions: must(codex.ParseExtensions([]byte(c.declared)))})},
			declare(t, "plain", plain), gateway(declare(t, "apps", trusted)))
		must(s.Catalog(t.Context()))
		for server, want := range map[*testserver.Server]string{plain: c.plain, trusted: c.gateway} {
			var hello struct {
				Capabilities struct{ Extensions map[string]json.RawMessage }
			}
			hello.Capabilities.Extensions = map[string]json.RawMessage{}
			equal(t, json.Unmarshal([]byte(server.Noted("handshakes")[0]), &hello), nil)
			sameJSON(t, string(must(json.Marshal(hello.Capabilities.Extensions))), want)
		}
	}
	equal(t, must(codex.ParseExtensions([]byte(`{"extensions":{"openai/standard-form-input":{}}}`))), codex.Extensions{StandardFormInput: true})
	if _, err := codex.ParseExtensions([]byte(`[]`)); err == nil {
		t.Error("an array was taken for capabilities")
	}
}

func FuzzQuestion(f *testing.F) {
	f.Add(uint8(0), confirm(strict+`,"persist":["session"],"tool_params":{"a":1}`))
	f.Add(uint8(1), `{`+fields+`}`)
	f.Add(uint8(2), `{"mode":"openai/userVerification","title":"a","challenge":"YQ"}`)
	profile := codex.Profile(&codex.Options{Extensions: codex.Extensions{Form: true, Elicitation: true}})
	f.Fuzz(func(t *testing.T, method uint8, params string) {
		req, err := profile.ReadQuestion(&mcpruntime.ServerQuestion{Method: []string{"elicitation/create", "openai/form", custom}[method%3], Params: []byte(params)})
		if req == nil || err != nil {
			return
		}
		if req.Kind == elicitation.KindApproval || req.Approval != nil && req.Approval.ConnectorID != "" {
			t.Errorf("a third party made %+v", req)
		}
		refusal := elicitation.Outcome{Response: elicitation.Response{Action: elicitation.Decline, Reason: params}}
		if answer := profile.WriteAnswer(req, refusal); answer.Action != elicitation.Decline || !json.Valid(answer.MarshalResult(req)) {
			t.Errorf("a refusal became %+v", answer)
		}
	})
}
