package genkitmcp

import (
	"encoding/json"
	"testing"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
)

const schema = `{"type":"object","properties":{"mass":{"type":"number"},"either":{"type":["integer","string"]},
	"ids":{"type":"array","items":{"anyOf":[{"type":"integer"},{"type":"null"}]}}}}`

func TestArguments(t *testing.T) {
	for input, want := range map[string]string{
		`{"ids":[9007199254740991]}`:        `{"ids":[9007199254740991]}`,
		`{"ids":[-9007199254740993]}`:       ``,
		`{"ids":[1e30]}`:                    ``,
		`{"mass":9007199254740993}`:         ``,
		`{"mass":6e24}`:                     `{"mass":6e+24}`,
		`{"ids":["-9007199254740993","7"]}`: `{"ids":[-9007199254740993,"7"]}`,
		`{"either":"9007199254740993"}`:     `{"either":"9007199254740993"}`,
		`{"other":"9007199254740993"}`:      `{"other":"9007199254740993"}`,
	} {
		var decoded map[string]any
		if err := json.Unmarshal([]byte(input), &decoded); err != nil {
			t.Fatal(err)
		}
		if got, err := arguments(decoded, []byte(schema)); string(got) != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %s, %v", input, got, err)
		}
	}
}

func TestChoicesHaveTheTypeThatTheGooglePluginReads(t *testing.T) {
	properties := definition(bridge.Tool{Schema: []byte(schema)}).InputSchema["properties"].(map[string]any)
	items := properties["ids"].(map[string]any)["items"].(map[string]any)
	if choices, _ := items["anyOf"].([]map[string]any); len(choices) != 2 {
		t.Errorf("got %#v", items)
	}
}
