package history_test

import (
	"encoding/json"
	"fmt"
	"log"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime/history"
)

func ExampleRecorder_Restore() {
	before := history.NewRecorder("alice")
	before.RecordSource(history.Source{Server: "maps", Tool: "show", TurnID: "turn-1"})
	before.RecordOrigin(history.Origin{CallID: "call-1", TurnID: "turn-1", Server: "maps", Tool: "show", URI: "ui://map"})
	checkpoint, err := before.Checkpoint()
	if err != nil {
		log.Fatal(err)
	}

	after := history.NewRecorder("alice")
	if err := after.Restore(checkpoint); err != nil {
		log.Fatal(err)
	}
	stillAllowed := func(o history.Origin) bool { return o.Server == "maps" }
	origin, err := after.AuthorizeRead("call-1", "ui://map", stillAllowed)
	fmt.Println(origin.Server, err, after.HasOutsideContent())
	// Output: maps <nil> true
}

func ExampleAttribution_RequestMetadata() {
	recorder := history.NewRecorder("alice")
	recorder.RecordSource(history.Source{Server: "docs", Tool: "search", TurnID: "turn-1"})

	allow, err := history.NewAllowList("models.example.com")
	if err != nil {
		log.Fatal(err)
	}
	if value, ok := recorder.Attribution().RequestMetadata("https://models.example.com/v1", allow); ok {
		fmt.Println(history.MetadataKey, string(value))
	}
	// Output: mcp_attribution {"status":"complete","sources":[{"server_name":"docs","tool_name":"search","first_turn_id":"turn-1"}]}
}

func ExamplePreview() {
	result := json.RawMessage(`{"content":[{"type":"text","text":"` + strings.Repeat("log line ", 100_000) + `"}],"isError":true}`)
	preview, whole := history.Preview(result, nil)
	fmt.Println(len(preview) <= 64<<10, whole, strings.HasSuffix(string(preview), `"isError":true}`))
	// Output: true false true
}

func ExampleDeferOutput() {
	stored := []history.Item{{
		ID: "call-1", Server: "docs", Tool: "read", Status: history.ItemCompleted,
		Result: json.RawMessage(`{"content":[{"type":"text","text":"A long page"}]}`),
	}}
	listing, _ := json.Marshal(history.DeferOutput(stored, nil))
	output, _ := history.FetchOutput(stored, "call-1")
	fmt.Printf("%s\n%s\n", listing, output)
	// Output:
	// [{"id":"call-1","server":"docs","tool":"read","status":"completed","outputDeferred":true}]
	// {"content":[{"type":"text","text":"A long page"}]}
}
