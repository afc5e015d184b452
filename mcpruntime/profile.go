package mcpruntime

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// Profile teaches a Session a family of protocol extensions: what to advertise,
// and which keys carry which meaning. It is fixed when the Session starts, and
// subagents inherit it. The zero Profile is plain MCP.
type Profile struct {
	// Extensions are advertised to servers.
	Extensions []Extension
	// ToolKeys says where a tool's metadata names its connector, widget and files.
	ToolKeys ToolKeys
	// Meta adds request metadata, before the Session's own functions. Nil adds none.
	Meta MetaFunc
	// ReadQuestion turns a server's request into a question. It sees every
	// request except ping, roots and sampling. Returning nil leaves
	// elicitation/create to the standard reading, and refuses any other method.
	// For a nested approval it sets CallID to the running call that the request
	// names. A question of KindApproval is refused: only the Session asks those.
	ReadQuestion func(*ServerQuestion) (*elicitation.Request, error)
	// WriteAnswer returns the response to send for an outcome, usually with
	// Meta added. It cannot turn a refusal into an acceptance. Nil sends the
	// outcome as it is.
	WriteAnswer func(*elicitation.Request, elicitation.Outcome) elicitation.Response
	// ReadSignIn recognises a gateway's error result which reports that a
	// connector needs signing in, and otherwise returns nil.
	ReadSignIn func(*Result) *SignIn
	// FormInput lets forms reach the person under FullAccess with NeverAsk. It
	// is for a person's own top-level conversation; subagents do not inherit it.
	FormInput bool
	// Verification lets a gateway ask the person for user verification.
	Verification bool
}

// Extension is one entry of the client's capabilities.extensions.
type Extension struct {
	// ID is its key, such as "io.modelcontextprotocol/ui".
	ID string
	// Settings is the JSON object that servers are told. Nil tells them nothing
	// of the extension.
	Settings json.RawMessage
	// GatewaySettings replaces Settings for a server with a [Gateway]. Nil means Settings.
	GatewaySettings json.RawMessage
}

// ToolKeys names keys of a tool's _meta. In a list the first key present wins.
// The standard keys ui.visibility and ui.resourceUri are always read.
type ToolKeys struct {
	// ConnectorID, ConnectorName, ConnectorDescription and Account are read
	// from gateways only. A call whose arguments name another account, under
	// one of the Account keys, cannot authorize a widget read.
	ConnectorID, ConnectorName, ConnectorDescription, Account []string
	// Widget names the tool's widget when the standard keys do not.
	Widget []string
	// FileParams lists the top-level arguments that take files. It is read
	// from servers with FileArguments only.
	FileParams []string
}

// ServerQuestion is a request from a server, as it arrived.
type ServerQuestion struct {
	// Server is the server's name.
	Server string
	// Gateway says that the server is a trusted [Gateway].
	Gateway bool
	// Method and Params are the JSON-RPC request's. Params may be nil.
	Method string
	Params json.RawMessage
}

// SignIn is a gateway's report that a connector needs signing in.
type SignIn struct {
	// ConnectorID must be the called tool's own connector, or the report is
	// ignored. Empty means that connector.
	ConnectorID string
	// QuestionID is the id of the question to the person. Empty means a generated one.
	QuestionID string
	// Action says what the person is to do, before the app's name, such as
	// "Reconnect". Empty means "Sign in to".
	Action string
	// Meta returns the question's Meta, given the tool's connector and the host's
	// link. Nil gives none.
	Meta func(connectorID string, link Link) map[string]json.RawMessage

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// MetaFunc returns keys to add to a request's _meta. It runs just before the
// request is sent, after approval. An error stops the turn.
type MetaFunc func(context.Context, *MetaRequest) (map[string]json.RawMessage, error)

// MetaRequest describes the request that a [MetaFunc] may add to.
type MetaRequest struct {
	// Call is the call being sent. When a widget is read, it stands for the
	// call that produced the widget, without arguments.
	Call *Call
	// Gateway says that the server is a trusted [Gateway].
	Gateway bool
	// ToolMeta is the _meta object of the tool's live definition, or nil.
	ToolMeta json.RawMessage

	capabilities json.RawMessage
}

// Advertises reports whether the server lists name among its capabilities: at
// the top level, under experimental, or under extensions.
func (r *MetaRequest) Advertises(name string) bool {
	return rawjson.Get(r.capabilities, name) != nil ||
		rawjson.Get(r.capabilities, "experimental", name) != nil ||
		rawjson.Get(r.capabilities, "extensions", name) != nil
}

func (p *Profile) clone() *Profile {
	if p == nil {
		return &Profile{}
	}
	c := *p
	c.Extensions = slices.Clone(p.Extensions)
	for i, e := range c.Extensions {
		c.Extensions[i] = Extension{ID: e.ID, Settings: slices.Clone(e.Settings), GatewaySettings: slices.Clone(e.GatewaySettings)}
	}
	k := &c.ToolKeys
	for _, keys := range []*[]string{&k.ConnectorID, &k.ConnectorName, &k.ConnectorDescription, &k.Account, &k.Widget, &k.FileParams} {
		*keys = slices.Clone(*keys)
	}
	return &c
}
