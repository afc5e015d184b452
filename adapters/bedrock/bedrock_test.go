package bedrockmcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/document"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	bedrockmcp "github.com/mcpmoor/mcpmoor/adapters/bedrock"
	"github.com/mcpmoor/mcpmoor/adapters/internal/adaptertest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

var dialect = provider.Bedrock(nil)

// serve starts a stand-in for Bedrock, which checks each request against its rules.
func serve(t *testing.T, answer func(w http.ResponseWriter, body []byte)) *bedrockruntime.Client {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = modelapi.Check(modelapi.Bedrock, body)
		}
		if err != nil {
			t.Errorf("Bedrock would refuse the request: %v\n%s", err, body)
		}
		answer(w, body)
	}))
	t.Cleanup(api.Close)
	return newClient(api.URL)
}

func read(body []byte) (request adaptertest.Request) {
	for message := range rawjson.Elements(rawjson.Get(body, "messages")) {
		if rawjson.StringAt(message, "role") == "assistant" {
			request = adaptertest.Request{}
		}
		request.Images += strings.Count(string(message), `"bytes":"iVBOR`)
		for block := range rawjson.Elements(rawjson.Get(message, "content")) {
			if result := rawjson.Get(block, "toolResult"); result != nil {
				got := adaptertest.Result{ID: rawjson.StringAt(result, "toolUseId"), Failed: rawjson.StringAt(result, "status") == "error"}
				for part := range rawjson.Elements(rawjson.Get(result, "content")) {
					got.Text += rawjson.StringAt(part, "text")
				}
				request.Results = append(request.Results, got)
			}
		}
	}
	for tool := range rawjson.Elements(rawjson.Get(body, "toolConfig", "tools")) {
		spec := rawjson.Get(tool, "toolSpec")
		request.Tools = append(request.Tools, adaptertest.Tool{
			Name: rawjson.StringAt(spec, "name"), Description: rawjson.StringAt(spec, "description"), Schema: string(rawjson.Get(spec, "inputSchema", "json")),
		})
	}
	return request
}

func stopReason(reply adaptertest.Reply) string {
	switch {
	case reply.CutOff:
		return "max_tokens"
	case reply.Calls != nil:
		return "tool_use"
	}
	return "end_turn"
}

func send(t *testing.T, w http.ResponseWriter, event, format string, args ...any) {
	if err := writeEvent(w, event, fmt.Appendf(nil, format, args...)); err != nil {
		t.Error(err)
	}
}

// sendContent streams all of a reply but its end.
func sendContent(t *testing.T, w http.ResponseWriter, calls ...adaptertest.Call) {
	send(t, w, "messageStart", `{"role":"assistant"}`)
	send(t, w, "contentBlockDelta", `{"contentBlockIndex":0,"delta":{"reasoningContent":{"text":"Hm."}}}`)
	send(t, w, "contentBlockDelta", `{"contentBlockIndex":0,"delta":{"reasoningContent":{"signature":"c2ln"}}}`)
	send(t, w, "contentBlockDelta", `{"contentBlockIndex":1,"delta":{"reasoningContent":{"redactedContent":"aGlk"}}}`)
	send(t, w, "contentBlockDelta", `{"contentBlockIndex":2,"delta":{"text":"We"}}`)
	send(t, w, "contentBlockDelta", `{"contentBlockIndex":2,"delta":{"text":"ll."}}`)
	for i, c := range calls {
		send(t, w, "contentBlockStart", `{"contentBlockIndex":%d,"start":{"toolUse":{"toolUseId":%q,"name":%q}}}`, i+3, c.ID, c.Name)
		for _, piece := range []string{c.Arguments[:1], c.Arguments[1:]} {
			send(t, w, "contentBlockDelta", `{"contentBlockIndex":%d,"delta":{"toolUse":{"input":%q}}}`, i+3, piece)
		}
	}
}

func run(ctx context.Context, loop *provider.Loop) error {
	if err := loop.Session.SetDialect(dialect); err != nil {
		return err
	}
	_, err := loop.Run(ctx, dialect.User("Go.")...)
	return err
}

func converse(ctx context.Context, t *testing.T, session *mcpruntime.Session, play adaptertest.Model) error {
	client := serve(t, func(w http.ResponseWriter, body []byte) {
		reply, blocks := play(read(body)), `{"text":"Well."}`
		for _, c := range reply.Calls {
			blocks += fmt.Sprintf(`,{"toolUse":{"toolUseId":%q,"name":%q,"input":%s}}`, c.ID, c.Name, c.Arguments)
		}
		fmt.Fprintf(w, `{"stopReason":%q,"output":{"message":{"role":"assistant","content":[%s]}}}`, stopReason(reply), blocks)
	})
	return run(ctx, &provider.Loop{Session: session, Ask: bedrockmcp.Ask(client, &bedrockruntime.ConverseInput{ModelId: new("m")})})
}

var streamInput = &bedrockruntime.ConverseStreamInput{ModelId: new("m")}

func converseStream(ctx context.Context, t *testing.T, session *mcpruntime.Session, play adaptertest.Model) error {
	client := serve(t, func(w http.ResponseWriter, body []byte) {
		reply := play(read(body))
		sendContent(t, w, reply.Calls...)
		send(t, w, "messageStop", `{"stopReason":%q}`, stopReason(reply))
	})
	return run(ctx, &provider.Loop{Session: session, Ask: bedrockmcp.AskStream(client, streamInput, nil)})
}

func TestConverse(t *testing.T) {
	adaptertest.Run(t, converse)
	adaptertest.Parallel(t, converse)
}

func TestConverseStream(t *testing.T) { adaptertest.Run(t, converseStream) }

func TestHalfTheArgumentsDoNotRunWhateverTheStopReason(t *testing.T) {
	shop := adaptertest.NewShop(t, adaptertest.FullAccess)
	cut := adaptertest.Call{ID: "c1", Name: "mcp__shop__add", Arguments: `{"filter":"older th`}
	if adaptertest.Play(t, converseStream, shop, adaptertest.Say(adaptertest.Calls(cut))); shop.Added() != 0 {
		t.Error("the call ran")
	}
}

func TestABrokenStreamKeepsItsTextAndRunsNothing(t *testing.T) {
	shop, events := adaptertest.NewShop(t, adaptertest.FullAccess), 0
	client := serve(t, func(w http.ResponseWriter, _ []byte) {
		sendContent(t, w, adaptertest.Call{ID: "c1", Name: "mcp__shop__add", Arguments: `{}`})
	})
	loop := &provider.Loop{Session: shop.Session, Ask: bedrockmcp.AskStream(client, streamInput, func(types.ConverseStreamOutput) { events++ })}
	adaptertest.Holds(t, fmt.Sprint(run(t.Context(), loop)), "the stream ended")
	adaptertest.Holds(t, fmt.Sprintf("%s", loop.Messages), `"text":"Well."`, `"text":"Hm."`, `"signature":"c2ln"`, `"redactedContent":"aGlk"`, `"status":"error"`)
	if shop.Added() != 0 || events != 9 {
		t.Errorf("%d calls ran, after %d events", shop.Added(), events)
	}
}

func TestTheCallersSettingsAreKept(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, body []byte) {
		adaptertest.Holds(t, string(body), `"Be brief."`, `"name":"own"}}]`, `"toolChoice":{"auto":{}}`, `"properties":{"id":`)
		fmt.Fprint(w, `{"stopReason":"end_turn","output":{"message":{"role":"assistant","content":[{"text":"Yes."}]}}}`)
	})
	anything := &types.ToolInputSchemaMemberJson{Value: document.NewLazyDocument(map[string]string{"type": "object"})}
	ask := bedrockmcp.Ask(client, &bedrockruntime.ConverseInput{
		ModelId: new("m"), System: []types.SystemContentBlock{&types.SystemContentBlockMemberText{Value: "Be brief."}},
		ToolConfig: &types.ToolConfiguration{
			Tools:      []types.Tool{&types.ToolMemberToolSpec{Value: types.ToolSpecification{Name: new("own"), InputSchema: anything}}},
			ToolChoice: &types.ToolChoiceMemberAuto{},
		},
	})
	if err := run(t.Context(), &provider.Loop{Session: adaptertest.NewShop(t, adaptertest.FullAccess).Session, Ask: ask}); err != nil {
		t.Error(err)
	}
}

func TestEveryBlockSurvivesTheSDKsTypes(t *testing.T) {
	const message = `{"role":"assistant","content":[{"reasoningContent":{"reasoningText":{"text":"Hm.","signature":"s"}}},
		{"document":{"format":"pdf","name":"d","source":{"bytes":"JVBERi0="}}},
		{"citationsContent":{"content":[{"text":"So."}],"citations":[{"title":"d"}]}},
		{"toolUse":{"toolUseId":"1","name":"t","input":{"":[18446744073709551617,null]}}}]}`
	messages, err := bedrockmcp.Messages([]json.RawMessage{json.RawMessage(message)})
	if err != nil {
		t.Fatal(err)
	}
	body, err := bedrockmcp.Body(&bedrockruntime.ConverseOutput{Output: &types.ConverseOutputMemberMessage{Value: messages[0]}})
	if !rawjson.Equal(rawjson.Get(body, "output", "message"), []byte(message)) || err != nil {
		t.Errorf("got %s, %v", body, err)
	}
}

func TestAnotherDialectsJSONIsAnError(t *testing.T) {
	if _, err := bedrockmcp.ToolConfig([]json.RawMessage{json.RawMessage(`{"name":"t","input_schema":{}}`)}); err == nil {
		t.Error("took Anthropic's tool")
	}
	for _, message := range []string{`{"role":"user","content":"Hello."}`, `{"role":"user","parts":[{"text":"Hello."}]}`, `{"role":`, ``} {
		if _, err := bedrockmcp.Messages([]json.RawMessage{json.RawMessage(message)}); err == nil {
			t.Errorf("took %s", message)
		}
	}
	if config, err := bedrockmcp.ToolConfig(nil); config != nil || err != nil {
		t.Errorf("with no tools: %v, %v", config, err)
	}
}
