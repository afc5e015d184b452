package bedrockmcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/document"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/schemas"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/aws/smithy-go/transport/http/protocol/restjson1"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// ToolConfig turns what the dialect's Tools gives into a request's ToolConfig. With
// no tools it returns nil, since Converse refuses an empty list.
func ToolConfig(tools []json.RawMessage) (*types.ToolConfiguration, error) {
	if len(tools) == 0 {
		return nil, nil
	}
	var config types.ToolConfiguration
	body, err := json.Marshal(map[string][]json.RawMessage{"tools": tools})
	if err == nil {
		err = decode(body, schemas.ToolConfiguration, &config)
	}
	if err != nil || len(config.Tools) != len(tools) {
		return nil, fmt.Errorf("bedrockmcp: reading the tools: %w", cmp.Or(err, errOtherDialect))
	}
	for i, tool := range config.Tools {
		spec, ok := tool.(*types.ToolMemberToolSpec)
		if !ok {
			return nil, fmt.Errorf("bedrockmcp: reading tool %d: %w", i, errOtherDialect)
		}
		// The SDK's own documents sort the properties, and a model fills them in order.
		spec.Value.InputSchema = &types.ToolInputSchemaMemberJson{Value: documentOf(rawjson.Get(tools[i], "toolSpec", "inputSchema", "json"))}
	}
	return &config, nil
}

// Messages turns messages in Converse's JSON, such as the dialect's Results, into the
// SDK's type.
func Messages(messages []json.RawMessage) ([]types.Message, error) {
	decoded := make([]types.Message, len(messages))
	for i, message := range messages {
		if err := decode(message, schemas.Message, &decoded[i]); err != nil || decoded[i].Content == nil {
			return nil, fmt.Errorf("bedrockmcp: reading message %d: %w", i, cmp.Or(err, errOtherDialect))
		}
	}
	return decoded, nil
}

// Body returns a reply as the JSON that the dialect's Calls and Read take.
func Body(reply *bedrockruntime.ConverseOutput) ([]byte, error) {
	request := smithyhttp.NewStackRequest().(*smithyhttp.Request)
	operation := smithy.NewOperationSchema(schemas.Converse, schemas.ConverseResponse, nil)
	if err := protocol().SerializeRequest(context.Background(), operation, reply, request); err != nil {
		return nil, fmt.Errorf("bedrockmcp: writing the reply: %w", err)
	}
	return io.ReadAll(request.GetStream())
}

var errOtherDialect = errors.New("not Converse's JSON; give the Session provider.Bedrock as its dialect")

// protocol returns the SDK's own codec, which knows every kind of block. It works only
// on the bodies of HTTP messages, so Body and decode make some up; none is sent.
func protocol() *restjson1.Protocol { return restjson1.New(schemas.AmazonBedrockFrontendService) }

func decode(body []byte, schema *smithy.Schema, into smithy.Deserializable) error {
	response := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}
	operation := smithy.NewOperationSchema(schemas.Converse, nil, schema)
	return protocol().DeserializeResponse(context.Background(), operation, nil, &smithyhttp.Response{Response: response}, into)
}

// rawDocument is a document that is written exactly as its JSON. Only the SDK can make
// a document, so it embeds one.
type rawDocument struct {
	document.Interface
	json json.RawMessage
}

func documentOf(valid json.RawMessage) document.Interface {
	return rawDocument{document.NewLazyDocument(nil), valid}
}

func (d rawDocument) MarshalSmithyDocument() ([]byte, error) { return d.json, nil }

func (d rawDocument) UnmarshalSmithyDocument(v any) error { return json.Unmarshal(d.json, v) }
