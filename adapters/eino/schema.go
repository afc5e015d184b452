package einomcp

import (
	"encoding/json"

	"github.com/cloudwego/eino/schema"
	"github.com/eino-contrib/jsonschema"
	orderedmap "github.com/wk8/go-ordered-map/v2"

	"github.com/mcpmoor/mcpmoor/adapters/internal/bridge"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// sessionMark is the key of ToolInfo.Extra that tells the Session's tools from the
// agent's own, also after a checkpoint.
const sessionMark = "mcpmoor"

func namedInfo(name string) *schema.ToolInfo {
	return &schema.ToolInfo{Name: name, Extra: map[string]any{sessionMark: true}}
}

func fromSession(info *schema.ToolInfo) bool { return info.Extra[sessionMark] == true }

func toolInfo(t bridge.Tool) *schema.ToolInfo {
	info := namedInfo(t.Name)
	info.Desc, info.ParamsOneOf = t.Description, schema.NewParamsOneOfByJSONSchema(typedSchema(t.Schema))
	return info
}

// typedSchema reads a schema into eino's type. Its own decoding fails as a whole
// over one keyword, such as "maxLength": 10.0, and rounds large integers. Here such a
// keyword is passed on as it is, outside the typed fields.
func typedSchema(raw json.RawMessage) *jsonschema.Schema {
	if allowed, ok := rawjson.Bool(raw); ok && !allowed {
		return jsonschema.FalseSchema
	}
	// With Extras that are not nil, an empty schema is written as {} and not as true.
	s, plain := &jsonschema.Schema{Extras: map[string]any{}}, json.RawMessage("{}")
	for keyword, value := range rawjson.Members(raw) {
		switch {
		case keyword == "properties":
			s.Properties = orderedmap.New[string, *jsonschema.Schema]()
			for name, property := range rawjson.Members(value) {
				s.Properties.Set(name, typedSchema(property))
			}
		case keyword == "items":
			s.Items = typedSchema(value)
		case keyword == "anyOf":
			for choice := range rawjson.Elements(value) {
				s.AnyOf = append(s.AnyOf, typedSchema(choice))
			}
		case keyword == "enum":
			s.Enum, _ = bridge.Value(value).([]any)
		case survives(keyword, value):
			plain = rawjson.Set(plain, keyword, value)
		default:
			s.Extras[keyword] = value
		}
	}
	_ = json.Unmarshal(plain, s) // Each of its keywords was tried.
	return s
}

// survives reports whether eino's type gives back a keyword as it got it.
func survives(keyword string, value json.RawMessage) bool {
	var s jsonschema.Schema
	alone := rawjson.Set([]byte("{}"), keyword, value)
	if json.Unmarshal(alone, &s) != nil {
		return false
	}
	written, err := json.Marshal(&s)
	return err == nil && rawjson.Equal(written, alone)
}
