package otelmcp

import (
	"encoding/json"

	"go.opentelemetry.io/otel/attribute"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const maxHintRunes = 256

// hints reads {key: {"span": {...}}} from a result's _meta. Only two members are
// taken, and only with the right type, so a server cannot write what it likes on
// the host's spans.
func hints(meta json.RawMessage, key string) (attrs []attribute.KeyValue) {
	span := rawjson.Get(rawjson.Get(meta, key), "span")
	if id, _ := rawjson.String(rawjson.Get(span, "target_id")); id != "" {
		runes := []rune(clip(id, 4*maxHintRunes))
		attrs = append(attrs, attribute.String("mcpmoor.hint.target_id", string(runes[:min(len(runes), maxHintRunes)])))
	}
	if flag := string(rawjson.Get(span, "did_trigger_server_user_flow")); flag == "true" || flag == "false" {
		attrs = append(attrs, attribute.Bool("mcpmoor.hint.did_trigger_server_user_flow", flag == "true"))
	}
	return attrs
}
