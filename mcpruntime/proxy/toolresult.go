package proxy

import (
	"encoding/json"
	"reflect"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/content"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

func textResult(message string) json.RawMessage {
	return object(member{"content", array([]json.RawMessage{object(text("type", "text"), text("text", message))})})
}

func errorResult(message string) json.RawMessage {
	return rawjson.Set(textResult(message), "isError", []byte("true"))
}

// encodeResult returns the server's own bytes wherever those can be sent.
func encodeResult(res *mcpruntime.Result, modern, hooked bool) (json.RawMessage, error) {
	structured := res.Structured
	switch {
	case !modern && !rawjson.IsNull(structured) && !rawjson.IsObject(structured):
		structured = nil // The legacy protocol has only objects there. Full has the value as text.
	case res.Raw != nil && (!hooked || !changedByHook(res)):
		return withDefault(res.Raw, member{"content", []byte("[]")}), nil
	}
	return json.Marshal(struct {
		Content    []mcp.Content   `json:"content"`
		Structured json.RawMessage `json:"structuredContent,omitempty"`
		IsError    bool            `json:"isError,omitempty"`
		Meta       json.RawMessage `json:"_meta,omitempty"`
	}{append([]mcp.Content{}, res.Full...), structured, res.Err != nil, res.Meta})
}

// changedByHook reports whether a Result says other than its Raw, which must then not be sent.
func changedByHook(res *mcpruntime.Result) bool {
	d := content.Decode(res.Raw)
	return d.IsError != (res.Err != nil) || !rawjson.Equal(d.Structured, res.Structured) || !rawjson.Equal(d.Meta, res.Meta) || !reflect.DeepEqual(d.Blocks, res.Full)
}
