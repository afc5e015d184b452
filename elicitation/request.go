package elicitation

import "encoding/json"

// Kind says what a question asks for.
type Kind string

// The kinds of question.
const (
	KindApproval     Kind = "approval"     // the host asks whether a tool may run; no server can make one
	KindConfirm      Kind = "confirm"      // a form with no fields
	KindForm         Kind = "form"         // a form with fields, or an opaque one
	KindURL          Kind = "url"          // a link for the person to visit
	KindVerification Kind = "verification" // a challenge for the person's authenticator to sign
)

// A Request is one question. Its text may come from a server, so escape it
// before showing it. A Reviewer must not change what it points to.
type Request struct {
	// ID is the host's name for the question, never the wire's. A Router makes
	// one up if it is empty. It stays the same when the question is repeated.
	ID string
	// Kind says which of the other fields apply.
	Kind Kind
	// Message is the question in words. It may be empty.
	Message string

	// Tenant and SessionID say whose question it is. Server says who asks,
	// CallID and TurnID during what. Each is empty when there is none.
	Tenant, SessionID, Server, CallID, TurnID string
	// ParentCallID names the call of the script that made that call, if one did.
	ParentCallID string

	// Method is the server's request, or empty for a question of the host's own.
	Method string
	// Params is that request's parameters as sent, or nil.
	Params json.RawMessage
	// Meta holds the members of its _meta, or is nil.
	Meta map[string]json.RawMessage

	// Schema is a form's schema as sent. When it is nil, Fields alone describe the form.
	Schema json.RawMessage
	// Fields are a standard form's inputs in the server's order. Other questions have none.
	Fields []Field
	// Opaque marks a custom form. Its schema is not interpreted, so it gets no
	// defaults and no validation, and policy never accepts it.
	Opaque bool
	// OpaqueInput marks an opaque form that has fields, and so counts for [Policy.FormInput].
	OpaqueInput bool

	// URL is the http or https link of a KindURL question. This package never opens it.
	URL string
	// Approval is set with KindApproval and with Nested, and is otherwise nil.
	Approval *Approval
	// Verification is set with KindVerification, and is otherwise nil.
	Verification *Verification

	// Remember lists the choices that can be honoured. When it is empty an answer counts once.
	Remember []Remember
	// Extents lists the narrower approvals that can be remembered in place of the whole tool.
	Extents []ExtentOffer
	// Nested marks a server's request to approve an action inside a running
	// call. Kind stays KindConfirm, and Approval holds the server's own claims.
	Nested bool
	// Suggestion marks a server's offer to install a tool, which is declined.
	Suggestion bool
	// Strict demands that only the automatic reviewer answer.
	Strict bool
	// Malformed, unless empty, is a reason to decline the question unasked.
	Malformed string
	// Problem says why the previous answer was refused. It is empty on the first asking.
	Problem string
}

// An Approval describes an action that waits for permission. What is unknown is left empty.
type Approval struct {
	// Name is the tool's name in the catalog, and Tool its name on the server.
	Name, Tool string
	// Title and Description are the server's words for the tool.
	Title, Description string
	// ConnectorID, ConnectorName and PluginID say where the tool comes from.
	ConnectorID, ConnectorName, PluginID string
	// Rule names the rule that demands approval, if one does, and Reason is its reason.
	Rule, Reason string
	// Arguments are what will be sent, sorted by name.
	Arguments []Argument
	// Files will be read and uploaded if the call is approved.
	Files []File
	// Annotations are the tool's hints, as the server sent them.
	Annotations json.RawMessage
	// Evidence holds recent results, for an automatic reviewer.
	Evidence []Evidence
}

// An Argument is one top-level argument of a call.
type Argument struct {
	// Name is its key, and Value its JSON as it will be sent.
	Name  string
	Value json.RawMessage
}

// A File is a path that an argument names.
type File struct {
	// Argument is the parameter's name, and Path the file that it names.
	Argument, Path string
}

// Evidence is the text of an earlier call's result.
type Evidence struct {
	// Server, Tool and CallID name the call. Text is the server's own, and may be cut.
	Server, Tool, CallID, Text string
}

// A Verification asks a person to prove their presence. The content of an
// accepting answer is exactly {"credentialId": string, "signature": string}.
type Verification struct {
	// Title and Description say what is being confirmed. Description may be empty.
	Title, Description string
	// Challenge is what to sign, in unpadded base64url.
	Challenge string
}
