package codex

import (
	"encoding/json"
	"errors"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	extensionForm        = "openai/form"
	extensionElicitation = "openai/elicitation"
	extensionFormInput   = "openai/standard-form-input"
	extensionUI          = "io.modelcontextprotocol/ui"
)

// Extensions says what a host can show or ask. The zero value has none.
type Extensions struct {
	// Form advertises openai/form, and takes that request as an opaque form.
	Form bool
	// Elicitation advertises the forms of openai/elicitation, and takes them, from
	// openai/elicitation/create, as opaque forms. Form does not imply it.
	Elicitation bool
	// UserVerification lets a gateway ask the person's authenticator to sign a
	// challenge. No other server is told of it.
	UserVerification bool
	// StandardFormInput lets standard forms, and those of openai/elicitation, reach the
	// person under [FullAccess] if they have fields. No server is told of it, and subagents do not inherit it.
	StandardFormInput bool
	// WidgetMIMETypes advertises io.modelcontextprotocol/ui with these types.
	// Empty advertises no widgets.
	WidgetMIMETypes []string
}

// ParseExtensions reads the capabilities that a Codex front end declares: its
// "extensions" object, and the older flag mcpServerOpenaiFormElicitation. An
// extension that is unknown, or whose settings are not an object, stays off.
func ParseExtensions(capabilities json.RawMessage) (Extensions, error) {
	declared := parseObject(capabilities)
	if declared == nil {
		return Extensions{}, errors.New("codex: the capabilities are not a JSON object")
	}
	all := declared.child("extensions")
	e := Extensions{
		Form:              all.child(extensionForm) != nil || declared.isTrue("mcpServerOpenaiFormElicitation"),
		Elicitation:       all.child(extensionElicitation).child("form") != nil,
		UserVerification:  all.child(extensionElicitation).child("userVerification") != nil,
		StandardFormInput: all.child(extensionFormInput) != nil,
	}
	if types := member[[]string](all.child(extensionUI), "mimeTypes"); types != nil {
		e.WidgetMIMETypes = *types
	}
	return e, nil
}

func (e *Extensions) advertised() []mcpruntime.Extension {
	var list []mcpruntime.Extension
	if e.Form {
		list = append(list, mcpruntime.Extension{ID: extensionForm, Settings: object{}.encode()})
	}
	if e.Elicitation || e.UserVerification {
		extension, settings := mcpruntime.Extension{ID: extensionElicitation}, object{}
		if e.Elicitation {
			settings["form"] = object{}.encode()
			extension.Settings = settings.encode()
		}
		if e.UserVerification {
			settings["userVerification"] = object{}.encode()
			extension.GatewaySettings = settings.encode()
		}
		list = append(list, extension)
	}
	if e.StandardFormInput {
		list = append(list, mcpruntime.Extension{ID: extensionFormInput})
	}
	if len(e.WidgetMIMETypes) > 0 {
		types, _ := json.Marshal(e.WidgetMIMETypes) // Strings always encode.
		list = append(list, mcpruntime.Extension{ID: extensionUI, Settings: object{"mimeTypes": types}.encode()})
	}
	return list
}
