//go:build long && !race

package overload

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
	"github.com/mcpmoor/mcpmoor/resources"
)

// crowded returns the order for a message whose [*] or {*} holds millions of
// tiny values. Decoded into Go values, they would not fit under the cap.
func crowded(message string) order {
	head, tail, _ := strings.Cut(message, "*")
	if strings.HasSuffix(head, "{") {
		return order{Head: head, Unit: `"#":{},`, Tail: `"last":{}` + tail}.fill(far)
	}
	return order{Head: head, Unit: "{},", Tail: "{}" + tail}.fill(far)
}

func TestCrowdedHandshakes(t *testing.T) {
	const old, modern = `{"protocolVersion":"2025-11-25",`, `{"resultType":"complete","supportedVersions":["2026-07-28"],`
	for name, message := range map[string]string{
		"old-capabilities": old + `"capabilities":{"tools":{},"experimental":{"a":[*]}}}`,
		"old-icons":        old + `"capabilities":{"tools":{}},"serverInfo":{"name":"s","icons":[*]}}`,
		"old-metadata":     old + `"capabilities":{"tools":{}},"_meta":{*}}`,
		"new-capabilities": modern + `"capabilities":{"tools":{},"extensions":{*}}}`,
		"new-icons":        modern + `"capabilities":{"tools":{}},"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"s","icons":[*]}}}`,
		"new-metadata":     modern + `"capabilities":{"tools":{}},"_meta":{"a":[*]}}`,
		"new-versions":     `{"resultType":"complete","supportedVersions":[*,"2026-07-28"],"capabilities":{"tools":{}}}`,
	} {
		capped(t, name, func(t *testing.T) {
			server := child(t, name[:3]+" greeting")
			o, _ := json.Marshal(crowded(message)) // Plain data cannot fail to encode.
			server.Stdio.Env[greetingOrder] = string(o)
			// Pinned, so that a slow reading is not taken for silence.
			server.ProtocolVersion = map[string]string{"old": testserver.Legacy, "new": testserver.Modern}[name[:3]]
			s := open(t, server, mcpruntime.SessionOptions{})
			expect(t, s, "echo", order{}, "")
			if info := s.Status()[0].Info; strings.HasSuffix(name, "icons") && info.Name != "s" {
				t.Errorf("the server's name is %q", info.Name)
			}
		})
	}
}

func TestCrowdedTools(t *testing.T) {
	for name, members := range map[string]string{
		"annotations": `"annotations":{*}`,
		"metadata":    `"_meta":{*}`,
		"visibility":  `"_meta":{"ui":{"visibility":[*,"model"]}}`,
		"icons":       `"icons":[*]`,
		"output":      `"outputSchema":{"allOf":[*]}`,
		"properties":  `"inputSchema":{"type":"object","properties":{*}}`,
		"required":    `"inputSchema":{"type":"object","required":[*]}`,
		"default":     `"inputSchema":{"type":"object","properties":{"a":{"default":[*]}}}`,
	} {
		capped(t, name, func(t *testing.T) {
			s := obeying(t, mcpruntime.SessionOptions{Dialect: provider.OpenAIResponses(&provider.OpenAIResponsesOptions{Strict: true})})
			catalog := relist(t, s, crowded(`{"name":"echo",`+members+"}"))
			if found, err := s.Search(t.Context(), "act", 1); len(found) != 1 {
				t.Errorf("it cost another tool: %v", err)
			}
			if !strings.HasPrefix(members, `"inputSchema"`) {
				expect(t, s, "echo", order{}, "")
			} else if len(catalog.Problems()) != 1 {
				t.Errorf("a schema too big for the provider gave %v", catalog.Problems())
			}
		})
	}
}

func TestCrowdedReplies(t *testing.T) {
	for name, c := range map[string]struct {
		message, kind string
	}{
		"metadata": {`{"content":[],"_meta":{*}}`, ""},
		"members":  {`{"content":[{*}]}`, ""},
		"icons":    {`{"content":[{"type":"resource_link","uri":"a:b","name":"n","icons":[*]}]}`, ""},
		"resource": {`{"content":[{"type":"resource","resource":{"uri":"a:b","text":"x","_meta":{*}}}]}`, ""},
		"task":     {`{"resultType":"task","taskId":"t","status":"completed","result":{"x":[*]}}`, ""},
		"question": {`{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":{*}}}}`, ""},
		"data":     {`{"code":1,"message":"m","data":[*]}`, "server_error"},
		"versions": {`{"code":-32022,"message":"m","data":{"supported":[*]}}`, "server_error"},
	} {
		capped(t, name, func(t *testing.T) {
			o := crowded(c.message)
			o.Error = c.kind != ""
			expect(t, obeying(t, mcpruntime.SessionOptions{}), "act", o, c.kind)
		})
	}
}

func TestCrowdedResources(t *testing.T) {
	for name, c := range map[string]struct{ method, message string }{
		"items":     {"list", `{"resources":[*]}`},
		"members":   {"list", `{"resources":[{*}]}`},
		"contents":  {"read", `{"contents":[*]}`},
		"metadata":  {"read", `{"contents":[{"uri":"a:b","text":"x","_meta":{*}}]}`},
		"arguments": {"prompts", `{"prompts":[{"name":"p","arguments":[*]}]}`},
		"content":   {"prompt", `{"messages":[{"role":"user","content":[*]}]}`},
		"values":    {"complete", `{"completion":{"values":[*]}}`},
	} {
		capped(t, name, func(t *testing.T) {
			s := obeying(t, mcpruntime.SessionOptions{})
			prepare(t, s, crowded(c.message))
			var err error
			switch client, ctx := resources.NewClient(s, nil), t.Context(); c.method {
			case "list":
				_, err = client.Resources(ctx, nil)
			case "read":
				_, err = client.Read(ctx, "s", "a:b")
			case "prompts":
				_, err = client.Prompts(ctx, nil)
			case "prompt":
				_, err = client.GetPrompt(ctx, &resources.PromptRequest{Server: "s", Name: "p"})
			case "complete":
				_, err = client.Complete(ctx, &resources.CompleteRequest{Server: "s", Prompt: "p", Argument: "a"})
			}
			if err != nil {
				t.Error(err)
			}
			expect(t, s, "echo", order{}, "")
		})
	}
}
