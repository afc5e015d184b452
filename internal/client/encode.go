package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const (
	keyProgressToken = "progressToken"
	keyLogLevel      = mcp.MetaKeyLogLevel //nolint:staticcheck // deprecated, but servers still log only when asked
)

// A dialect is what a protocol version adds to each request. The zero value is
// the legacy one, which adds nothing.
type dialect struct {
	version string          // set only if modern
	keys    map[string]bool // of the members in meta
	meta    []byte          // members of _meta, each with a comma after it
}

func modernDialect(cfg *Config, version, logLevel string) *dialect {
	d := &dialect{version: version, keys: map[string]bool{}}
	add := func(key string, value []byte) {
		d.keys[key], d.meta = true, appendMember(d.meta, key, value)
	}
	info, _ := json.Marshal(cfg.implementation()) // two strings
	add(mcp.MetaKeyProtocolVersion, rawjson.Quote(version))
	add(mcp.MetaKeyClientInfo, info)
	add(mcp.MetaKeyClientCapabilities, cfg.capabilities())
	if logLevel != "" {
		add(keyLogLevel, rawjson.Quote(logLevel))
	}
	return d
}

func (cfg *Config) implementation() *mcp.Implementation {
	return &mcp.Implementation{Name: cfg.Name, Version: cfg.Version}
}

func (cfg *Config) capabilities() json.RawMessage {
	if len(cfg.Capabilities) == 0 {
		return json.RawMessage("{}")
	}
	return cfg.Capabilities
}

// encode writes a request, or a notification if id is 0. It copies the params
// once and does not parse them.
func (d *dialect) encode(id int64, req *Request) ([]byte, error) {
	members, ok := objectMembers(req.Params)
	if !ok {
		return nil, fmt.Errorf("the params of %s are not a JSON object", req.Method)
	}
	b := make([]byte, 0, 128+len(req.Method)+len(members)+len(d.meta)+128*len(req.Meta))
	b = append(b, `{"jsonrpc":"2.0",`...)
	if id != 0 {
		b = append(strconv.AppendInt(append(b, `"id":`...), id, 10), ',')
	}
	b = rawjson.AppendQuote(append(b, `"method":`...), req.Method)
	b = append(append(b, `,"params":{`...), members...)
	if id != 0 && (len(d.meta) > 0 || len(req.Meta) > 0 || req.Progress != nil) {
		if len(members) > 0 {
			b = append(b, ',')
		}
		var err error
		if b, err = d.appendMeta(b, id, req); err != nil {
			return nil, err
		}
	}
	return endLine(append(b, "}}"...)), nil
}

func (d *dialect) appendMeta(b []byte, id int64, req *Request) ([]byte, error) {
	b = append(append(b, `"_meta":{`...), d.meta...)
	if req.Progress != nil {
		b = append(strconv.AppendInt(append(b, `"`+keyProgressToken+`":`...), id, 10), ',')
	}
	if len(req.Meta) > 0 {
		for _, key := range slices.Sorted(maps.Keys(req.Meta)) {
			if d.keys[key] || key == keyProgressToken && req.Progress != nil {
				continue
			}
			if !json.Valid(req.Meta[key]) {
				return nil, fmt.Errorf("the value of %q in _meta is not valid JSON", key)
			}
			b = appendMember(b, key, req.Meta[key])
		}
	}
	return append(bytes.TrimSuffix(b, []byte{','}), '}'), nil
}

// objectMembers returns what lies between an object's braces. Nothing and null
// count as an empty object.
func objectMembers(object []byte) (members []byte, ok bool) {
	object = bytes.TrimSpace(object)
	if len(object) == 0 || string(object) == "null" {
		return nil, true
	}
	if len(object) < 2 || object[0] != '{' || object[len(object)-1] != '}' {
		return nil, false
	}
	return bytes.TrimSpace(object[1 : len(object)-1]), true
}

// encodeResponse writes the answer to a server's request. A host's own error
// may hold anything, so the server does not get its text.
func encodeResponse(id, result json.RawMessage, err error) []byte {
	if len(result) == 0 {
		result = json.RawMessage("{}")
	}
	key := "result"
	if err != nil || !json.Valid(result) {
		rpc, ok := errors.AsType[*jsonrpc.Error](err)
		if !ok || len(rpc.Data) > 0 && !json.Valid(rpc.Data) {
			rpc = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the client could not answer the request"}
		}
		key = "error"
		result, _ = json.Marshal(rpc) // its data is valid
	}
	return endLine(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"%s":%s}`, id, key, result))
}

func appendMember(b []byte, key string, value []byte) []byte {
	return append(append(append(rawjson.AppendQuote(b, key), ':'), value...), ',')
}

// endLine makes b one line of UTF-8, since many servers die of anything else. In
// valid JSON a line break can only be white space, and a stray byte only text.
func endLine(b []byte) []byte {
	if !utf8.Valid(b) {
		b = bytes.ToValidUTF8(b, []byte("\uFFFD"))
	}
	for _, lineBreak := range [...]byte{'\n', '\r'} {
		for rest := b; ; {
			i := bytes.IndexByte(rest, lineBreak)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
	return append(b, '\n')
}
