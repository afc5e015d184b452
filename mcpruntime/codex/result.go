package codex

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// AuthFailure is a gateway's report that a connector needs signing in. What it
// left out is zero.
type AuthFailure struct {
	// Reason is oauth_upgrade_required, reauthentication_required, missing_link or
	// a newer one.
	Reason string
	// ConnectorID and LinkID are the app and the account.
	ConnectorID, LinkID string
	// ErrorCode, ErrorAction and HTTPStatus are the app's own account of it.
	ErrorCode, ErrorAction string
	HTTPStatus             int
}

// ReadAuthFailure returns the report in a tool's error result, or nil. Any server
// can write one, so believe it only of a gateway, about the called tool's own
// connector. The [Profile] checks both before it offers a link.
func ReadAuthFailure(res *mcpruntime.Result) *AuthFailure {
	if res == nil || !errors.Is(res.Err, mcpruntime.ErrTool) {
		return nil
	}
	report := parseObject(res.Meta).child(keyApps).child("connector_auth_failure")
	if !report.isTrue("is_auth_failure") {
		return nil
	}
	text := func(key string) string { return strings.TrimSpace(report.text(key)) }
	failure := &AuthFailure{
		Reason: text("auth_reason"), ConnectorID: text("connector_id"), LinkID: text("link_id"),
		ErrorCode: text("error_code"), ErrorAction: text("error_action"),
	}
	if status := member[int](report, "error_http_status_code"); status != nil {
		failure.HTTPStatus = *status
	}
	return failure
}

func readSignIn(res *mcpruntime.Result) *mcpruntime.SignIn {
	failure := ReadAuthFailure(res)
	if failure == nil {
		return nil
	}
	signIn := &mcpruntime.SignIn{ConnectorID: failure.ConnectorID, QuestionID: "codex_apps_auth_" + res.CallID, Meta: failure.questionMeta}
	if failure.Reason == "oauth_upgrade_required" || failure.Reason == "reauthentication_required" {
		signIn.Action = "Reconnect"
	}
	return signIn
}

// questionMeta is the report as Codex's front ends expect it in the question. The
// connector, its name and its link are the host's, whatever the result said.
func (f *AuthFailure) questionMeta(connectorID string, link mcpruntime.Link) map[string]json.RawMessage {
	report := object{"is_auth_failure": json.RawMessage("true")}
	for key, value := range map[string]string{
		"connector_id": connectorID, "connector_name": cmp.Or(link.Name, connectorID), "install_url": link.URL,
		"auth_reason": f.Reason, "link_id": f.LinkID, "error_code": f.ErrorCode, "error_action": f.ErrorAction,
	} {
		report.setText(key, value)
	}
	if f.HTTPStatus != 0 {
		report["error_http_status_code"] = json.RawMessage(strconv.Itoa(f.HTTPStatus))
	}
	return object{keyApps: object{"connector_auth_failure": report.encode()}.encode()}
}

// Telemetry is what a server suggests adding to its call's span.
type Telemetry struct {
	// TargetID names what the call acted on, in at most 256 characters. Empty
	// means that the server did not say.
	TargetID string
	// DidTriggerServerUserFlow says whether the call led the server to involve the
	// user. Nil means that it did not say.
	DidTriggerServerUserFlow *bool
}

// ReadTelemetry returns the hints under codex/telemetry in a result's _meta. It
// ignores any other key, and any value of the wrong type.
func ReadTelemetry(res *mcpruntime.Result) Telemetry {
	if res == nil {
		return Telemetry{}
	}
	span := parseObject(res.Meta).child("codex/telemetry").child("span")
	return Telemetry{
		TargetID:                 fmt.Sprintf("%.256s", span.text("target_id")),
		DidTriggerServerUserFlow: member[bool](span, "did_trigger_server_user_flow"),
	}
}
