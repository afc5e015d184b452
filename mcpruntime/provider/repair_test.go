package provider_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/testing/modelapi"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// exchange returns a model's message that calls a tool once for each result, and
// the messages with those results.
func exchange(api modelapi.API, d *provider.Dialect, catalog *mcpruntime.Catalog, results ...*mcpruntime.Result) (calls, answers []json.RawMessage) {
	var reply modelapi.Reply
	for _, res := range results {
		reply.Calls = append(reply.Calls, modelapi.Call{ID: res.CallID, Name: res.Name, Arguments: "{}"})
	}
	return must(d.Read(catalog, reply.Body(api))).Messages, d.Results(catalog, results...)
}

func result(id string, content ...mcp.Content) *mcpruntime.Result {
	return &mcpruntime.Result{CallID: id, Name: "mcp__shop__a", Content: content}
}

// repaired requires that the provider refuses messages for a reason, and takes
// them after a repair that a second one does not change.
func repaired(t *testing.T, api modelapi.API, catalog *mcpruntime.Catalog, messages []json.RawMessage, reason string) string {
	t.Helper()
	d, before := catalog.Dialect().(*provider.Dialect), join(messages)
	if err := refusal(api, d, catalog, messages); err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("before the repair, the refusal was %.300v, want %q", err, reason)
	}
	after := must(d.Repair(catalog, messages))
	if err := refusal(api, d, catalog, after); err != nil {
		t.Errorf("%.1000v in\n%.2000s", err, join(after))
	}
	if got := join(after); join(must(d.Repair(catalog, after))) != got || join(messages) != before {
		t.Errorf("a second repair changes %.2000s, or the first changed its input", got)
	}
	return join(after)
}

func TestRepairPairsCallsAndResults(t *testing.T) {
	eachAPI(t, func(t *testing.T, api modelapi.API, d *provider.Dialect) {
		_, catalog := open(t, d, shop("", tool("a", sizeSchema)))
		one, two, hi := result("1", &mcp.TextContent{Text: "one"}), result("2", &mcp.TextContent{Text: "two"}), d.User("Hi")
		calls, answers := exchange(api, d, catalog, one, two)
		for _, c := range []struct {
			messages []json.RawMessage
			want     []string
		}{
			{slices.Concat(hi, calls, hi), []string{"may or may not have run"}},
			{slices.Concat(hi, calls, d.Results(catalog, nil, two)), []string{"may or may not have run", "two"}},
			{slices.Concat(hi, answers), []string{"not the user", "one", "two"}},
			{slices.Concat(hi, calls, answers, answers), []string{"not the user"}},
			{slices.Concat(hi, calls, d.Results(catalog, two), hi, d.Results(catalog, one, result("3"))), []string{"one", "two"}},
		} {
			got := repaired(t, api, catalog, c.messages, "are followed by the results")
			for _, want := range c.want {
				if !strings.Contains(got, want) {
					t.Errorf("%q is missing from %s", want, got)
				}
			}
		}

		var valid []json.RawMessage
		for _, m := range slices.Concat(hi, calls, answers) {
			valid = append(valid, must(json.MarshalIndent(m, "", "\t")))
		}
		if got := must(d.Repair(catalog, valid)); fmt.Sprintf("%s", got) != fmt.Sprintf("%s", valid) {
			t.Errorf("a valid transcript became %s", got)
		}
	})
}

func TestRepeatedCallIDsAreReplaced(t *testing.T) {
	eachAPI(t, func(t *testing.T, api modelapi.API, d *provider.Dialect) {
		if api == modelapi.Gemini {
			return // It pairs calls and results by their order.
		}
		_, catalog := open(t, d, shop("", tool("a", sizeSchema)))
		says := func(id, text string) *mcpruntime.Result { return result(id, &mcp.TextContent{Text: text}) }
		calls, one := exchange(api, d, catalog, says("1", "one"))
		stored := slices.Concat(d.User("Hi"), calls, one, calls, d.Results(catalog, says("1", "two")), calls)
		got := repaired(t, api, catalog, stored, "")
		if !strings.HasPrefix(got, strings.TrimSuffix(join(stored[:3]), "]")) || !strings.Contains(got, "two") || strings.Contains(got, "not the user") {
			t.Errorf("the first call was changed, or a later one lost its result: %s", got)
		}
		if again := join(must(d.Repair(catalog, stored))); again != got {
			t.Errorf("the same transcript became\n%s\nand\n%s", got, again)
		}

		twice := modelapi.Reply{Calls: slices.Repeat([]modelapi.Call{{ID: "1", Name: "mcp__shop__a", Arguments: "{}"}}, 2)}.Body(api)
		reply := must(d.Read(catalog, twice))
		turn := slices.Concat(reply.Messages, d.Results(catalog, says(reply.Calls[0].ID, "one"), says(reply.Calls[1].ID, "two")))
		if err := refusal(api, d, catalog, slices.Concat(d.User("Hi"), turn)); err != nil {
			t.Error(err)
		}
		repaired(t, api, catalog, slices.Concat(d.User("Hi"), turn, turn), "not unique")
		if own := must(d.Calls(catalog, twice)); own[1].ID != "1" {
			t.Errorf("a host that keeps the model's message got the id %q", own[1].ID)
		}
	})
}

func TestRepairOfWhatOtherCodeStored(t *testing.T) {
	const (
		use     = `{"role":"user","content":"Hi"},{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"a","input":{}}]}`
		toolUse = `{"role":"user","content":[{"text":"Hi"}]},{"role":"assistant","content":[{"toolUse":{"toolUseId":"c","name":"a","input":{}}}]}`
		doc     = `{"document":{"name":"a","format":"txt","source":{"bytes":"eA=="}}}`
		image   = `{"type":"image","source":{"type":"base64","media_type":"image/png","data":$WIDE}}`
	)
	fill := strings.NewReplacer("$WIDE", string(must(json.Marshal(pngOf(2001)))), "$JPEG", string(must(json.Marshal(asJPEG(gray(1, 1))))))
	for _, c := range []struct {
		api                    modelapi.API
		tools                  bool
		messages, reason, want string
	}{
		{modelapi.Anthropic, true, use + `,{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","is_error":true,"content":[` + image + `]}]}`,
			"if is_error is true", `"type":"image"`},
		{modelapi.Anthropic, true, use + `,{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":[{"type":"tool_reference","tool_name":"gone"}]}]}`,
			"not found in available tools", "gone"},
		{modelapi.Anthropic, true, `{"role":"user","content":[` + strings.Repeat(image+",", 20) + image + `]}`, "2000 pixels", "2001x1 to 2000x1"},
		{modelapi.Anthropic, true, `{"role":"user","content":[` + strings.Replace(image, "$WIDE", "$JPEG", 1) + `]}`, "given as image/png", "image/jpeg"},
		{modelapi.Anthropic, true, `{"role":"user","content":"Hi"},{"role":"assistant","content":[]},{"role":"user","content":"Hello?"}`, "non-empty", "Hello?"},
		{modelapi.Bedrock, false, toolUse + `,{"role":"user","content":[{"toolResult":{"toolUseId":"c","content":[{"json":{"n":12345678901234567890}}]}}]}`,
			"toolConfig", "12345678901234567890"},
		{modelapi.Bedrock, true, toolUse + `,{"role":"user","content":[{"toolResult":{"toolUseId":"c","status":"error","content":[{"image":{"format":"png","source":{"bytes":$WIDE}}}]}}]}`,
			"status is error", `"image"`},
		{modelapi.Bedrock, false, `{"role":"assistant","content":[{"text":"Hi"}]},{"role":"user","content":[{"text":"See"},` + doc + `]},{"role":"user","content":[` + doc + `]}`,
			"document name", `"name":"document-`},
		{modelapi.Gemini, true, `{"role":"user","parts":[{"text":"Hi"}]},{"role":"model","parts":[{"text":"So"}]},{"role":"model","parts":[{"functionCall":{"name":"a"}}]},
			{"role":"user","parts":[{"functionResponse":{"name":"a","response":{"output":"one"}}},{"text":"And?"}]}`, "immediately after", "And?"},
		{modelapi.OpenAIResponses, true, `{"role":"user","content":"Hi"},{"type":"reasoning"},{"role":"user","content":"Hello?"}`, "following item", "Hello?"},
	} {
		var servers []mcpruntime.Server
		if c.tools {
			servers = append(servers, shop("", tool("a", sizeSchema)))
		}
		_, catalog := open(t, named(t, string(c.api)), servers...)
		var messages []json.RawMessage
		must(0, json.Unmarshal([]byte("["+fill.Replace(c.messages)+"]"), &messages))
		if got := repaired(t, c.api, catalog, messages, c.reason); !strings.Contains(got, c.want) {
			t.Errorf("%q is missing from %.2000s", c.want, got)
		}
	}
}

func TestRepairDropsTheOldestMediaInLargeSteps(t *testing.T) {
	d := provider.Anthropic(nil)
	_, catalog := open(t, d, shop("", tool("a", sizeSchema)))
	messages, rewrites := d.User("Hi"), 0
	for i := range 30 {
		calls, answers := exchange(modelapi.Anthropic, d, catalog, result(fmt.Sprint("c", i), slices.Repeat([]mcp.Content{picture(pngOf(i + 1))}, 7)...))
		grown := slices.Concat(messages, calls, answers)
		if messages = must(d.Repair(catalog, grown)); join(messages) != join(grown) {
			rewrites++
		}
		if err := refusal(modelapi.Anthropic, d, catalog, messages); err != nil || join(messages[len(messages)-1:]) != join(answers) {
			t.Fatalf("step %d was refused, or lost its own images: %v", i, err)
		}
	}
	if rewrites != 2 {
		t.Errorf("210 images rewrote history %d times", rewrites)
	}
}

func TestRepairHoldsARequestToItsSize(t *testing.T) {
	heavy := picture(append(pngOf(1), make([]byte, 3_300_000)...))
	for _, api := range []modelapi.API{modelapi.Bedrock, modelapi.Gemini} { // They take the least.
		d := named(t, string(api))
		_, catalog := open(t, d, shop("", tool("a", sizeSchema)))
		firstCall, first := exchange(api, d, catalog, result("1", heavy, heavy, heavy, heavy))
		secondCall, second := exchange(api, d, catalog, result("2", heavy, heavy))
		messages := slices.Concat(d.User("Hi"), firstCall, first, secondCall, second)
		size := func(messages []json.RawMessage) (n int) {
			for _, m := range messages {
				n += len(m)
			}
			return n / 4_400_000
		}
		if after := must(d.Repair(catalog, messages)); size(messages) != 5 || size(after) != 2 || refusal(api, d, catalog, after) != nil {
			t.Errorf("%s: %d images became %d", api, size(messages), size(after))
		}
	}
}

func TestRepairNamesAMessageOfAnotherAPI(t *testing.T) {
	eachAPI(t, func(t *testing.T, api modelapi.API, d *provider.Dialect) {
		_, catalog := open(t, d)
		for _, other := range apis {
			writer := named(t, string(other))
			calls, answers := exchange(other, writer, catalog, result("1"))
			if _, err := d.Repair(catalog, slices.Concat(writer.User("Hi"), calls, answers)); (err == nil) != (other == api) {
				t.Errorf("a transcript of %s gave %v", other, err)
			}
		}
		for _, bad := range []string{`{"role":`, `[]`, `null`, ``} {
			if _, err := d.Repair(catalog, append(d.User("Hi"), []byte(bad))); err == nil || !strings.Contains(err.Error(), "message 2") {
				t.Errorf("%q gave %v", bad, err)
			}
		}
	})
}

// These requests are valid as they are written, with no repair.
func TestResultsNeverWriteWhatIsRefused(t *testing.T) {
	eachAPI(t, func(t *testing.T, api modelapi.API, d *provider.Dialect) {
		s, catalog := open(t, d, shop("", tool("a", sizeSchema)))
		failed, bare := result("1", &mcp.TextContent{Text: "it broke"}, wide, pdf), result("2")
		failed.Err, bare.Err = mcpruntime.ErrTool, errors.New("the host's own words")
		calls, answers := exchange(api, d, catalog, failed, bare, result("3", oddball...), result("4", slices.Repeat([]mcp.Content{wide}, 20)...))
		must(0, s.SetServers(nil))
		if err := refusal(api, d, catalogOf(t, s), slices.Concat(d.User("Hi"), calls, answers)); err != nil {
			t.Error(err)
		}
		if got := join(d.Results(catalog, failed, bare)); !strings.Contains(got, "iVBOR") || !strings.Contains(got, "JVBER") || !strings.Contains(got, "own words") {
			t.Errorf("something was lost from %s", got)
		}
	})
}

func TestAFoundToolStaysDeclared(t *testing.T) {
	d := provider.Anthropic(nil)
	many := []*mcp.Tool{tool("refund", sizeSchema)}
	for i := range 100 {
		many = append(many, tool(fmt.Sprint("other", i), emptySchema))
	}
	s, catalog := open(t, d, shop("", many...))
	found := must(s.CallTool(t.Context(), &mcpruntime.Call{ID: "c", Name: mcpruntime.SearchToolName, Arguments: []byte(`{"query":"refund"}`)}))
	calls, answers := exchange(modelapi.Anthropic, d, catalog, found)
	messages := slices.Concat(d.User("Hi"), calls, answers)
	if !strings.Contains(join(answers), "tool_reference") {
		t.Fatalf("the search gave %s", answers)
	}
	for i, servers := range [][]mcpruntime.Server{nil, {shop("", many[1])}, {shop("", many[0])}, nil, {shop("", many...)}} {
		must(0, s.SetServers(servers))
		if err := refusal(modelapi.Anthropic, d, catalogOf(t, s), messages); err != nil {
			t.Errorf("after reload %d: %v", i, err)
		}
	}
}
