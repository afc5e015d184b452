package proxy

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// message is a request, notification or response from a client.
type message struct {
	id                    json.RawMessage
	method                string
	params, result, error json.RawMessage
}

func (m *message) isRequest() bool { return m.method != "" && m.id != nil }

// parse reads one message, or a batch as 2025-03-26 allows.
func parse(data []byte) (messages []*message, batch bool, _ *rpcError) {
	if err := rawjson.Check(data, maxDepth); err != nil {
		return nil, false, newError(jsonrpc.CodeParseError, "the message is not JSON: %v", err)
	}
	if !utf8.Valid(data) {
		return nil, false, newError(jsonrpc.CodeParseError, "the message is not UTF-8")
	}
	items, batch := []json.RawMessage{data}, rawjson.IsArray(data)
	if batch {
		items = nil
		for item := range rawjson.Elements(data) {
			items = append(items, item)
			if len(items) > maxBatch {
				break
			}
		}
	}
	if len(items) == 0 || len(items) > maxBatch {
		return nil, false, newError(jsonrpc.CodeInvalidRequest, "a batch must have from 1 to %d messages", maxBatch)
	}
	for _, item := range items {
		m := parseOne(item)
		if m == nil {
			return nil, false, newError(jsonrpc.CodeInvalidRequest, "the message is not a JSON-RPC 2.0 request, notification or response")
		}
		messages = append(messages, m)
	}
	return messages, batch, nil
}

func parseOne(data []byte) *message {
	m, version := new(message), ""
	for key, value := range rawjson.Members(data) {
		switch key {
		case "jsonrpc":
			version, _ = rawjson.String(value)
		case "id":
			m.id = value
		case "method":
			m.method, _ = rawjson.String(value)
		case "params":
			m.params = value
		case "result":
			m.result = value
		case "error":
			m.error = value
		}
	}
	_, textID := rawjson.String(m.id)
	if version != "2.0" || m.method == "" && m.result == nil && m.error == nil || m.isRequest() && !textID && !rawjson.IsNumber(m.id) {
		return nil
	}
	return m
}

// response is the answer to one request.
type response struct {
	id, result json.RawMessage
	err        *rpcError
}

func (r *response) encode() []byte {
	key, value := `,"result":`, r.result
	if r.err != nil {
		key = `,"error":`
		value, _ = json.Marshal(&r.err.wire) // Its data was read as JSON.
	}
	id := r.id
	if id == nil {
		id = json.RawMessage("null")
	}
	return oneLine(slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), id, []byte(key), value, []byte("}")))
}

// encodeResponses writes the answer to a message or a batch.
func encodeResponses(responses []*response, batch bool) []byte {
	if !batch {
		return responses[0].encode()
	}
	var items []json.RawMessage
	for _, r := range responses {
		items = append(items, r.encode())
	}
	return array(items)
}

// encodeRequest writes a request, or with a nil id a notification.
func encodeRequest(id json.RawMessage, method string, params json.RawMessage) []byte {
	return oneLine(object(member{"jsonrpc", rawjson.Quote("2.0")}, member{"id", id}, member{"method", rawjson.Quote(method)}, member{"params", params}))
}

// oneLine removes line breaks, which in JSON can only be white space.
func oneLine(data []byte) []byte {
	for _, lineBreak := range [...]string{"\n", "\r"} {
		if bytes.Contains(data, []byte(lineBreak)) {
			data = bytes.ReplaceAll(data, []byte(lineBreak), nil)
		}
	}
	return data
}
