package otelmcp

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"go.opentelemetry.io/otel/attribute"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	methodCall    = "tools/call"
	operationTool = "execute_tool"
	other         = "_OTHER"

	maxName    = 256
	maxContent = 16 << 10
)

// resolved reports whether a call found its tool. Otherwise its names are whatever
// the model made up.
func resolved(t *mcpruntime.Target) bool { return t.Name != "" && t.Tool != "" }

func isHostTool(t *mcpruntime.Target) bool { return resolved(t) && t.Server == "" }

func operationAttributes(t *mcpruntime.Target) []attribute.KeyValue {
	attrs := []attribute.KeyValue{attribute.String("gen_ai.operation.name", operationTool)}
	if !isHostTool(t) {
		attrs = append(attrs, attribute.String("mcp.method.name", methodCall))
	}
	return attrs
}

// An endpoint is a server, and perhaps one of its tools. Tenants and servers
// choose these values, so there is no end to them.
type endpoint struct {
	server, tool, connector, origin, version string
	transport                                mcpruntime.TransportKind
}

func endpointOf(t *mcpruntime.Target) endpoint {
	return endpoint{
		server: clip(t.Server, maxName), tool: clip(t.Tool, maxName), connector: clip(t.Connector.ID, maxName),
		origin: t.Origin, version: clip(t.ProtocolVersion, maxName), transport: t.Transport,
	}
}

func (e endpoint) attributes() []attribute.KeyValue {
	attrs := make([]attribute.KeyValue, 0, 20)
	attrs = appendText(attrs, "mcpmoor.server.name", e.server)
	attrs = appendText(attrs, "gen_ai.tool.name", e.tool)
	attrs = appendText(attrs, "mcpmoor.connector.id", e.connector)
	attrs = appendText(attrs, "mcp.protocol.version", e.version)
	if e.transport == mcpruntime.TransportStdio {
		return append(attrs, attribute.String("network.transport", "pipe"))
	}
	u, err := url.Parse(e.origin)
	if err != nil || u.Host == "" {
		return attrs
	}
	port, err := strconv.Atoi(u.Port())
	if err != nil {
		port = 80
		if u.Scheme == "https" {
			port = 443
		}
	}
	attrs = appendText(attrs, "server.address", u.Hostname())
	return append(attrs, attribute.Int("server.port", port), attribute.String("network.transport", "tcp"), attribute.String("network.protocol.name", "http"))
}

// A failure classifies an error without any of its text. The zero value is success.
type failure struct {
	errorType, rpcCode, denial string
	paused                     bool // which is no error
}

func failureOf(err error) failure {
	if err == nil {
		return failure{}
	}
	if errors.Is(err, mcpruntime.ErrPaused) {
		return failure{paused: true}
	}
	f := failure{errorType: errorKind(err)}
	if denied, ok := errors.AsType[*mcpruntime.DeniedError](err); ok {
		f.denial = string(denied.Denial)
	}
	if !errors.Is(err, mcpruntime.ErrServer) {
		return f
	}
	if wire, ok := errors.AsType[*jsonrpc.Error](err); ok {
		f.rpcCode = strconv.FormatInt(wire.Code, 10)
		f.errorType = f.rpcCode
	} else if status, ok := errors.AsType[*mcpruntime.HTTPError](err); ok {
		f.errorType = strconv.Itoa(status.StatusCode)
	}
	return f
}

func errorKind(err error) string {
	switch kind := mcpruntime.ErrorKind(err); {
	case kind != "other":
		return kind
	case errors.Is(err, mcpruntime.ErrClosed):
		return "closed"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	}
	return other
}

func (f failure) attributes() []attribute.KeyValue {
	if f.paused {
		return []attribute.KeyValue{attribute.Bool("mcpmoor.call.paused", true)}
	}
	attrs := appendText(nil, "error.type", f.errorType)
	attrs = appendText(attrs, "rpc.status_code", f.rpcCode)
	return appendText(attrs, "mcpmoor.denial", f.denial)
}

func appendText(attrs []attribute.KeyValue, key, value string) []attribute.KeyValue {
	if value == "" {
		return attrs
	}
	return append(attrs, attribute.String(key, clip(value, maxName)))
}

// clip returns at most limit bytes of valid UTF-8. One invalid string would make
// an OTLP exporter lose its whole batch.
func clip[T ~string | ~[]byte](text T, limit int) string {
	if len(text) > limit {
		return strings.Clone(strings.ToValidUTF8(string(text[:limit]), ""))
	}
	return strings.ToValidUTF8(string(text), "")
}
